// Median filters of the flow, with a thread for each pixel. Twin: `median.rs`, which has the formulas and explains
// the constants.
#include "common.slang"

static const float DISTANCE = 10;
static const float BRIGHTNESS = 0.06;
static const float MISFIT = 0.03;
static const float CONVERGENCE = 0.3;
static const float LARGEST_OCCLUSION = 1e6;
static const int SIDE = 7;
static const int REACH = SIDE - 1;
static const int BISECTIONS = 5;

// The pixels of a workgroup.
static const int WIDTH = 32;
static const int HEIGHT = 8;

float2 median_of_five(float2 a, float2 b, float2 c, float2 d, float2 e) {
    float2 low = max(min(a, b), min(c, d));
    float2 high = min(max(a, b), max(c, d));
    return max(min(low, high), min(max(low, high), e));
}

static const int MEDIAN_PITCH = WIDTH + 4;
groupshared float2 column_medians[HEIGHT * MEDIAN_PITCH];

[shader("compute")][numthreads(WIDTH, HEIGHT, 1)]
void flow_median(uint3 group : SV_GroupID, uint3 thread : SV_GroupThreadID,
                 uniform StructuredBuffer<float2> flow,
                 uniform RWStructuredBuffer<float2> filtered,
                 uniform Extent p) {
    int2 origin = int2(group.xy) * int2(WIDTH, HEIGHT);
    for (int slot = int(thread.y * WIDTH + thread.x); slot < HEIGHT * MEDIAN_PITCH; slot += WIDTH * HEIGHT) {
        int x = mirror_once(origin.x + slot % MEDIAN_PITCH - 2, p.size.x);
        float2 column[5];
        [ForceUnroll] for (int j = 0; j < 5; j++) {
            column[j] = flow[mirror_once(origin.y + slot / MEDIAN_PITCH + j - 2, p.size.y) * p.size.x + x];
        }
        column_medians[slot] = median_of_five(column[0], column[1], column[2], column[3], column[4]);
    }
    GroupMemoryBarrierWithGroupSync();

    int2 at = origin + int2(thread.xy);
    if (!holds(p.size, at)) return;
    uint left = thread.y * MEDIAN_PITCH + thread.x;
    filtered[index_of(at, p.size)] = median_of_five(column_medians[left], column_medians[left + 1],
                                                    column_medians[left + 2], column_medians[left + 3],
                                                    column_medians[left + 4]);
}

// Packs all that the weighted median needs of a pixel: u, v, brightness and visibility.
[shader("compute")][numthreads(WIDTH, HEIGHT, 1)]
void flow_visibility(uint3 id : SV_DispatchThreadID,
                     uniform StructuredBuffer<float> first,
                     uniform StructuredBuffer<float> second,
                     uniform StructuredBuffer<float2> flow,
                     uniform RWStructuredBuffer<float4> samples,
                     uniform Extent p) {
    int2 at = int2(id.xy);
    int2 size = p.size;
    if (!holds(size, at)) return;
    int index = index_of(at, size);
    float misfit = (sample_cubic(second, size, float2(at) + flow[index]) - first[index]) * (1 / MISFIT);
    float across = flow[nearest_index(at + int2(1, 0), size)].x - flow[nearest_index(at - int2(1, 0), size)].x;
    float down = flow[nearest_index(at + int2(0, 1), size)].y - flow[nearest_index(at - int2(0, 1), size)].y;
    float convergence = min(across + down, 0) * (0.5 / CONVERGENCE);
    float occlusion = min(misfit * misfit + (convergence * convergence + 1), LARGEST_OCCLUSION);
    samples[index] = float4(flow[index], first[index], 1 / (occlusion * occlusion));
}

static const int PITCH = WIDTH + 2 * REACH;
static const int AREA = PITCH * (HEIGHT + 2 * REACH);
static const int TAPS = SIDE * SIDE;
// All u, and then all v.
groupshared float components[2 * AREA];
// Brightness and visibility.
groupshared float2 appearances[AREA];

// From the corner of a pixel's window to one of its samples, which are every second pixel.
int offset_of(int tap) {
    return 2 * (tap / SIDE * PITCH + tap % SIDE);
}

// The 49 weights and the 49 samples of one component stay in registers through the bisection.
[shader("compute")][numthreads(WIDTH, HEIGHT, 1)]
void flow_weighted_median(uint3 group : SV_GroupID, uint3 thread : SV_GroupThreadID,
                          uniform StructuredBuffer<float4> samples,
                          uniform RWStructuredBuffer<float2> filtered,
                          uniform Extent p) {
    int2 origin = int2(group.xy) * int2(WIDTH, HEIGHT);
    for (int slot = int(thread.y * WIDTH + thread.x); slot < AREA; slot += WIDTH * HEIGHT) {
        float4 sample = samples[mirrored_index(origin + int2(slot % PITCH, slot / PITCH) - REACH, p.size)];
        components[slot] = sample.x;
        components[AREA + slot] = sample.y;
        appearances[slot] = sample.zw;
    }
    GroupMemoryBarrierWithGroupSync();

    int2 at = origin + int2(thread.xy);
    if (!holds(p.size, at)) return;
    int corner = int(thread.y) * PITCH + int(thread.x);
    float brightness = appearances[corner + REACH * PITCH + REACH].x;
    float weights[TAPS];
    float total = 0;
    [ForceUnroll] for (int tap = 0; tap < TAPS; tap++) {
        float2 appearance = appearances[corner + offset_of(tap)];
        float2 offset = float2(int2(tap % SIDE, tap / SIDE) * 2 - REACH) * (1 / DISTANCE);
        float step = appearance.x - brightness;
        float unlike = (step * step * (1 / (BRIGHTNESS * BRIGHTNESS)) + 1) * (1 + dot(offset, offset));
        weights[tap] = appearance.y / (unlike * unlike);
        total += weights[tap];
    }

    float2 result = 0;
    for (int component = 0; component < 2; component++) {
        float values[TAPS];
        float low = 1e30;
        float high = -1e30;
        [ForceUnroll] for (int tap = 0; tap < TAPS; tap++) {
            values[tap] = components[component * AREA + corner + offset_of(tap)];
            low = min(low, values[tap]);
            high = max(high, values[tap]);
        }
        for (int bisection = 0; bisection < BISECTIONS; bisection++) {
            float middle = (low + high) * 0.5;
            float below = 0;
            [ForceUnroll] for (int tap = 0; tap < TAPS; tap++) below += values[tap] <= middle ? weights[tap] : 0;
            if (below >= total * 0.5) high = middle;
            else low = middle;
        }
        float moment = 0;
        float mass = 0;
        [ForceUnroll] for (int tap = 0; tap < TAPS; tap++) {
            float weight = values[tap] >= low && values[tap] <= high ? weights[tap] : 0;
            moment += weight * (values[tap] - low);
            mass += weight;
        }
        // Shifting it in needs no index, which would move the vector out of registers.
        result = float2(result.y, low + moment / max(mass, 1e-30));
    }
    filtered[index_of(at, p.size)] = result;
}
