// The linear equations of one warp, for 32 × 16 pixels a workgroup. The warp is fused in: the second frame is sampled
// into shared memory with a rim of two pixels, and never written out. Twin: equations.rs, which has the formulas.
#include "common.slang"

static const float BRIGHTNESS_WEIGHT = 0.15, FLAT_BRIGHTNESS = 0.015 * 0.015, FLAT_GRADIENT = 0.006 * 0.006;
static const float DATA_SOFTNESS = 0.1 * 0.1, EDGE_SENSITIVITY = 10, EDGE_LEAK = 0.05, LEAST_DAMPING = 1e-4;
static const int PITCH = 36, AREA = 36 * 20;

// The first frame and the warped second; and the flow.
groupshared float2 frames[AREA], vectors[AREA];

void fill<let CUBIC : bool>(int2 origin, uint thread, StructuredBuffer<float> first, StructuredBuffer<float> second,
                            StructuredBuffer<float2> flow, int2 size) {
    [ForceUnroll] for (int round = 0; round < 3; round++) {
        int slot = int(thread) + 256 * round;
        if (slot < AREA) {
            int2 at = origin + int2(slot % PITCH, slot / PITCH) - 2;
            at = int2(mirror_once(at.x, size.x), mirror_once(at.y, size.y));
            float2 vector = flow[at.y * size.x + at.x], position = float2(at) + vector;
            float warped;
            if (CUBIC) warped = sample_cubic(second, size, position);
            else warped = sample_linear(second, size, position);
            frames[slot] = float2(first[at.y * size.x + at.x], warped);
            vectors[slot] = vector;
        }
    }
    GroupMemoryBarrierWithGroupSync();
}

float sum(int slot) { return frames[slot].y + frames[slot].x; }
float change(int slot) { return frames[slot].y - frames[slot].x; }
float slope(int slot, int step) {
    return ((sum(slot + step) - sum(slot - step)) * 8 - (sum(slot + 2 * step) - sum(slot - 2 * step))) * (0.5 / 12);
}

// value0: alpha. Writes Ix, Iy, It and 1 / (Ix² + Iy² + α).
[shader("compute")][numthreads(32, 8, 1)]
void flow_quadratic_equations(uint3 group : SV_GroupID, uint3 thread : SV_GroupThreadID, uniform StructuredBuffer<float> first,
                              uniform StructuredBuffer<float> second, uniform StructuredBuffer<float2> flow,
                              uniform RWStructuredBuffer<float4> terms, uniform Grid p) {
    int2 origin = int2(group.xy) * int2(32, 16);
    fill<false>(origin, thread.y * 32 + thread.x, first, second, flow, p.size());
    [ForceUnroll] for (int row = 0; row < 2; row++) {
        int2 local = int2(int(thread.x), 2 * int(thread.y) + row), at = origin + local;
        int slot = (local.y + 2) * PITCH + local.x + 2;
        float ix = slope(slot, 1), iy = slope(slot, PITCH);
        if (p.holds(at)) terms[at.y * p.width + at.x] = float4(ix, iy, change(slot), 1 / (ix * ix + iy * iy + p.value0));
    }
}

float tie(int slot, int other, Grid p) {
    float2 difference = vectors[other] - vectors[slot];
    float step = frames[other].x - frames[slot].x, edge = step * step * (EDGE_SENSITIVITY * EDGE_SENSITIVITY) + 1;
    return (edge * EDGE_LEAK + 1) / edge * rsqrt(dot(difference, difference) + p.value1 * p.value1) * p.value0;
}

// values: alpha, softness and damping. Writes (P₁₁, P₁₂, P₂₂, the tie above) and (b₁, b₂, the ties left and right).
[shader("compute")][numthreads(32, 8, 1)]
void flow_robust_equations(uint3 group : SV_GroupID, uint3 thread : SV_GroupThreadID, uniform StructuredBuffer<float> first,
                           uniform StructuredBuffer<float> second, uniform StructuredBuffer<float2> flow,
                           uniform RWStructuredBuffer<float4> inverses, uniform RWStructuredBuffer<float4> offsets, uniform Grid p) {
    int2 origin = int2(group.xy) * int2(32, 16);
    fill<true>(origin, thread.y * 32 + thread.x, first, second, flow, p.size());
    [ForceUnroll] for (int row = 0; row < 2; row++) {
        int2 local = int2(int(thread.x), 2 * int(thread.y) + row), at = origin + local;
        int slot = (local.y + 2) * PITCH + local.x + 2;
        float4 sides = float4(tie(slot - 1, slot, p), tie(slot, slot + 1, p), tie(slot - PITCH, slot, p), tie(slot, slot + PITCH, p));
        sides *= float4(float(at.x > 0), float(at.x + 1 < p.width), float(at.y > 0), float(at.y + 1 < p.height));
        float ties = (sides.x + sides.y) + (sides.z + sides.w);

        float ixx = (sum(slot + 1) + sum(slot - 1)) * 0.5 - sum(slot), iyy = (sum(slot + PITCH) + sum(slot - PITCH)) * 0.5 - sum(slot);
        float ixy = ((sum(slot + PITCH + 1) - sum(slot + PITCH - 1)) - (sum(slot - PITCH + 1) - sum(slot - PITCH - 1))) * 0.125;
        // The derivatives of brightness, of its slope in x and of its slope in y.
        float3 dx = float3(slope(slot, 1), ixx, ixy), dy = float3(slope(slot, PITCH), ixy, iyy);
        float3 dt = float3(change(slot), (change(slot + 1) - change(slot - 1)) * 0.5, (change(slot + PITCH) - change(slot - PITCH)) * 0.5);

        float2 vector = vectors[slot], to = float2(at) + vector, outside = max(-to, to - float2(p.size() - 1));
        float2 inside = min(-outside - 0.5, float2(min(at, p.size() - 1 - at)));
        float in_view = saturate(min(inside.x, inside.y));
        float3 norms = 1 / (dx * dx + dy * dy + float3(FLAT_BRIGHTNESS, FLAT_GRADIENT, FLAT_GRADIENT)), errors = norms * dt * dt;
        float error = errors.y + errors.z, gradient_weight = rsqrt(error + DATA_SOFTNESS), doubt = in_view * error / (error + 1);
        float diagonal = doubt * doubt * p.value2 + (ties + LEAST_DAMPING);
        float3 k = in_view * norms * float3(BRIGHTNESS_WEIGHT * rsqrt(errors.x + DATA_SOFTNESS), gradient_weight, gradient_weight);

        float j11 = dot(k * dx, dx) + diagonal, j12 = dot(k * dx, dy), j22 = dot(k * dy, dy) + diagonal;
        float2 g = float2(dot(k * dx, dt), dot(k * dy, dt)) + ties * vector;
        float3 inverse = float3(j22, -j12, j11) / (j11 * j22 - j12 * j12);
        if (p.holds(at)) {
            inverses[at.y * p.width + at.x] = float4(inverse, sides.z);
            offsets[at.y * p.width + at.x] = float4(vector - float2(dot(inverse.xy, g), dot(inverse.yz, g)), sides.xy);
        }
    }
}
