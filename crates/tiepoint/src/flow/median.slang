// Median filters of the flow, for 32 × 8 pixels a workgroup. Twin: median.rs, which has the formulas.
#include "common.slang"

static const float DISTANCE = 10, BRIGHTNESS = 0.06, MISFIT = 0.03, CONVERGENCE = 0.3;
static const int SIDE = 7, REACH = SIDE - 1, BISECTIONS = 5;

float2 middle(float2 a, float2 b, float2 c, float2 d, float2 e) {
    float2 low = max(min(a, b), min(c, d)), high = min(max(a, b), max(c, d));
    return max(min(low, high), min(max(low, high), e));
}

groupshared float2 column_medians[8 * 36];

[shader("compute")][numthreads(32, 8, 1)]
void flow_median(uint3 group : SV_GroupID, uint3 thread : SV_GroupThreadID, uniform StructuredBuffer<float2> flow,
                 uniform RWStructuredBuffer<float2> filtered, uniform Grid p) {
    int2 origin = int2(group.xy) * int2(32, 8), at = origin + int2(thread.xy);
    for (int slot = int(thread.y * 32 + thread.x); slot < 8 * 36; slot += 256) {
        int x = mirror_once(origin.x + slot % 36 - 2, p.width);
        float2 column[5];
        [ForceUnroll] for (int j = 0; j < 5; j++) column[j] = flow[mirror_once(origin.y + slot / 36 + j - 2, p.height) * p.width + x];
        column_medians[slot] = middle(column[0], column[1], column[2], column[3], column[4]);
    }
    GroupMemoryBarrierWithGroupSync();
    uint left = thread.y * 36 + thread.x;
    if (!p.holds(at)) return;
    filtered[at.y * p.width + at.x] = middle(column_medians[left], column_medians[left + 1], column_medians[left + 2],
                                             column_medians[left + 3], column_medians[left + 4]);
}

// Packs all that the weighted median needs of a pixel: u, v, brightness and visibility.
[shader("compute")][numthreads(32, 8, 1)]
void flow_visibility(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<float> first, uniform StructuredBuffer<float> second,
                     uniform StructuredBuffer<float2> flow, uniform RWStructuredBuffer<float4> samples, uniform Grid p) {
    int2 at = int2(id.xy), size = p.size();
    if (!p.holds(at)) return;
    int index = at.y * p.width + at.x;
    float misfit = (sample_cubic(second, size, float2(at) + flow[index]) - first[index]) * (1 / MISFIT);
    float across = flow[nearest_index(at + int2(1, 0), size)].x - flow[nearest_index(at - int2(1, 0), size)].x;
    float down = flow[nearest_index(at + int2(0, 1), size)].y - flow[nearest_index(at - int2(0, 1), size)].y;
    float convergence = min(across + down, 0) * (0.5 / CONVERGENCE);
    float doubt = min(misfit * misfit + (convergence * convergence + 1), 1e6);
    samples[index] = float4(flow[index], first[index], 1 / (doubt * doubt));
}

static const int PITCH = 32 + 2 * REACH, AREA = PITCH * (8 + 2 * REACH);
groupshared float components[2 * AREA];
groupshared float2 looks[AREA];

// The 49 weights and the 49 samples of one component stay in registers through the bisection.
[shader("compute")][numthreads(32, 8, 1)]
void flow_weighted_median(uint3 group : SV_GroupID, uint3 thread : SV_GroupThreadID, uniform StructuredBuffer<float4> samples,
                          uniform RWStructuredBuffer<float2> filtered, uniform Grid p) {
    int2 origin = int2(group.xy) * int2(32, 8), at = origin + int2(thread.xy);
    for (int slot = int(thread.y * 32 + thread.x); slot < AREA; slot += 256) {
        float4 sample = samples[index_of(origin + int2(slot % PITCH, slot / PITCH) - REACH, p.size())];
        components[slot] = sample.x;
        components[AREA + slot] = sample.y;
        looks[slot] = sample.zw;
    }
    GroupMemoryBarrierWithGroupSync();
    if (!p.holds(at)) return;
    int corner = int(thread.y) * PITCH + int(thread.x);
    float weights[SIDE * SIDE], own = looks[corner + REACH * PITCH + REACH].x, total = 0;
    [ForceUnroll] for (int tap = 0; tap < SIDE * SIDE; tap++) {
        float2 look = looks[corner + 2 * (tap / SIDE * PITCH + tap % SIDE)];
        float2 offset = float2(int2(tap % SIDE, tap / SIDE) * 2 - REACH) * (1 / DISTANCE);
        float step = look.x - own, doubt = (step * step * (1 / (BRIGHTNESS * BRIGHTNESS)) + 1) * (1 + dot(offset, offset));
        weights[tap] = look.y / (doubt * doubt);
        total += weights[tap];
    }
    float2 result = 0;
    for (int component = 0; component < 2; component++) {
        float values[SIDE * SIDE], low = 1e30, high = -1e30;
        [ForceUnroll] for (int tap = 0; tap < SIDE * SIDE; tap++) {
            values[tap] = components[component * AREA + corner + 2 * (tap / SIDE * PITCH + tap % SIDE)];
            low = min(low, values[tap]);
            high = max(high, values[tap]);
        }
        for (int bisection = 0; bisection < BISECTIONS; bisection++) {
            float centre = (low + high) * 0.5, below = 0;
            [ForceUnroll] for (int tap = 0; tap < SIDE * SIDE; tap++) below += values[tap] <= centre ? weights[tap] : 0;
            if (below >= total * 0.5) high = centre;
            else low = centre;
        }
        float moment = 0, mass = 0;
        [ForceUnroll] for (int tap = 0; tap < SIDE * SIDE; tap++) {
            float weight = values[tap] >= low && values[tap] <= high ? weights[tap] : 0;
            moment += weight * (values[tap] - low);
            mass += weight;
        }
        result = float2(result.y, low + moment / max(mass, 1e-30));
    }
    filtered[at.y * p.width + at.x] = result;
}
