// What the flow kernels share. Planes are rows without gaps, mirrored beyond their edges.

// The size of the plane that a kernel writes. Each kernel says what its counts and values are.
struct Grid {
    int width, height;
    int count0, count1;
    float value0, value1, value2;

    int2 size() { return int2(width, height); }
    int2 counts() { return int2(count0, count1); }
    bool holds(int2 at) { return at.x < width && at.y < height; }
}

// −1 is 0, and −2 is 1.
int mirror(int position, int length) {
    if (uint(position) < uint(length)) return position;
    int folded = int(uint(position < 0 ? -1 - position : position) % uint(2 * length));
    return min(folded, 2 * length - 1 - folded);
}

// The same up to one length beyond the edges, with no branch; farther out it stays inside.
int mirror_once(int position, int length) {
    int folded = max(position, -1 - position);
    return max(min(folded, 2 * length - 1 - folded), 0);
}

int index_of(int2 at, int2 size) { return mirror(at.y, size.y) * size.x + mirror(at.x, size.x); }
int nearest_index(int2 at, int2 size) { return clamp(at.y, 0, size.y - 1) * size.x + clamp(at.x, 0, size.x - 1); }

static const float CUBIC_SLOPE = -0.75;

float4 cubic_weights(float t) {
    float rest = 1 - t, first = t * rest * rest * CUBIC_SLOPE, last = rest * t * t * CUBIC_SLOPE;
    float second = (t * (CUBIC_SLOPE + 2) - (CUBIC_SLOPE + 3)) * t * t + 1;
    return float4(first, second, 1 - first - second - last, last);
}

float sample_cubic(StructuredBuffer<float> image, int2 size, float2 position) {
    float2 inside = clamp(position, 0, float2(size - 1)), corner = floor(inside);
    float4 across = cubic_weights(inside.x - corner.x), down = cubic_weights(inside.y - corner.y);
    float sum = 0;
    [ForceUnroll] for (int j = 0; j < 4; j++) {
        int row = mirror_once(int(corner.y) + j - 1, size.y) * size.x;
        float line = 0;
        [ForceUnroll] for (int i = 0; i < 4; i++) line += image[row + mirror_once(int(corner.x) + i - 1, size.x)] * across[i];
        sum += line * down[j];
    }
    return sum;
}

struct LinearTaps {
    int4 at;
    float4 weights;
}

LinearTaps linear_taps(int2 size, float2 position) {
    float2 length = float2(size), folded = position - floor((position + 0.5) * (0.5 / length) + 0.5) * (2 * length);
    float2 inside = clamp(max(folded, -1 - folded), 0, length - 1), t = inside - floor(inside);
    int2 low = int2(inside), high = min(low + 1, size - 1);
    int4 at = int4(low.yy, high.yy) * size.x + int4(low.x, high.x, low.x, high.x);
    return { at, float4(1 - t.yy, t.yy) * float4(1 - t.x, t.x, 1 - t.x, t.x) };
}

float sample_linear(StructuredBuffer<float> image, int2 size, float2 position) {
    LinearTaps taps = linear_taps(size, position);
    return dot(float4(image[taps.at.x], image[taps.at.y], image[taps.at.z], image[taps.at.w]), taps.weights);
}
