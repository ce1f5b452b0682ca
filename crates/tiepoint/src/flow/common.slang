// What the flow kernels share. Planes are rows without gaps, mirrored beyond their edges.
#include "../device/attributes.slang"

// The parameters of a kernel that needs only the size of its planes.
struct Extent {
    int2 size;
};

bool holds(int2 size, int2 at) {
    return at.x < size.x && at.y < size.y;
}

int index_of(int2 at, int2 size) {
    return at.y * size.x + at.x;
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

int mirrored_index(int2 at, int2 size) {
    return mirror(at.y, size.y) * size.x + mirror(at.x, size.x);
}

int nearest_index(int2 at, int2 size) {
    return clamp(at.y, 0, size.y - 1) * size.x + clamp(at.x, 0, size.x - 1);
}

// How far a position lies outside the centres of a plane's pixels, along each axis; negative within.
float2 outside_of(int2 size, float2 position) {
    return max(-position, position - float2(size - 1));
}

static const float CUBIC_SLOPE = -0.75;

// The weights of the pixels at −1, 0, 1 and 2 for a position `t` from 0 to 1. Twin: `weights` in `resample.rs`.
float4 cubic_weights(float t) {
    float rest = 1 - t;
    float first = t * rest * rest * CUBIC_SLOPE;
    float last = rest * t * t * CUBIC_SLOPE;
    float second = (t * (CUBIC_SLOPE + 2) - (CUBIC_SLOPE + 3)) * t * t + 1;
    return float4(first, second, 1 - first - second - last, last);
}

// It stops at the edge.
float sample_cubic(StructuredBuffer<float> image, int2 size, float2 position) {
    float2 inside = clamp(position, 0, float2(size - 1));
    float2 corner = floor(inside);
    float4 across = cubic_weights(inside.x - corner.x);
    float4 down = cubic_weights(inside.y - corner.y);
    float sum = 0;
    [ForceUnroll] for (int j = 0; j < 4; j++) {
        int row = mirror_once(int(corner.y) + j - 1, size.y) * size.x;
        float line = 0;
        [ForceUnroll] for (int i = 0; i < 4; i++) {
            line += image[row + mirror_once(int(corner.x) + i - 1, size.x)] * across[i];
        }
        sum += line * down[j];
    }
    return sum;
}

// The four pixels around a position, row by row.
struct LinearTaps {
    int4 at;
    float4 weights;
}

// It sees the plane mirrored beyond its edge, with a period of twice its size.
LinearTaps linear_taps(int2 size, float2 position) {
    float2 length = float2(size);
    float2 folded = position - floor((position + 0.5) * (0.5 / length) + 0.5) * (2 * length);
    float2 inside = clamp(max(folded, -1 - folded), 0, length - 1);
    float2 t = inside - floor(inside);
    int2 low = int2(inside);
    int2 high = min(low + 1, size - 1);
    int4 at = int4(low.yy, high.yy) * size.x + int4(low.x, high.x, low.x, high.x);
    return { at, float4(1 - t.yy, t.yy) * float4(1 - t.x, t.x, 1 - t.x, t.x) };
}

float sample_linear(StructuredBuffer<float> image, int2 size, float2 position) {
    LinearTaps taps = linear_taps(size, position);
    return dot(float4(image[taps.at.x], image[taps.at.y], image[taps.at.z], image[taps.at.w]), taps.weights);
}
