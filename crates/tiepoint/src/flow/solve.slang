// Up to eight solver steps for each load of a tile of 64 × 32 pixels. A thread keeps the equations and both iterates
// of 2 × 4 pixels in registers, and trades only the latest iterate through shared memory. Each step spoils one more
// pixel of the tile's rim, so tiles overlap. Beyond the image the tile holds mirror images, which evolve like the
// pixels they mirror, so that the loop has no edge case. Twin: solve.rs.
#include "common.slang"

struct Launch {
    float4 steps[8];  // the weights of the neighbours, of the constant and of the iterate before the last
    int width, height;
    int count;
    uint is_first, is_last;
}

// [step % 2][column % 2][row][column / 2]: neighbouring threads use neighbouring banks.
groupshared float2 exchange[2 * 2 * 32 * 32];

int slot_of(int step, int parity, int place) { return (step % 2 * 2 + parity) * 1024 + place; }

void solve<let ROBUST : bool>(int2 group, int2 thread, StructuredBuffer<float4> terms, StructuredBuffer<float4> offsets,
                              StructuredBuffer<float2> flow, StructuredBuffer<float4> state,
                              RWStructuredBuffer<float4> next_state, RWStructuredBuffer<float2> result, Launch p) {
    int2 size = int2(p.width, p.height), local = thread * int2(2, 4);
    int2 corner = group * (int2(64, 32) - 2 * p.count) - p.count + local;
    float4 term[8], offset[8];
    float2 last[8], before[8];
    float lowest_ties[2];
    int columns[2] = { mirror(corner.x, size.x), mirror(corner.x + 1, size.x) }, rows[5];
    [ForceUnroll] for (int j = 0; j < 5; j++) rows[j] = mirror(corner.y + j, size.y) * size.x;
    [ForceUnroll] for (int pixel = 0; pixel < 8; pixel++) {
        int index = rows[pixel / 2] + columns[pixel % 2];
        term[pixel] = terms[index];
        if (ROBUST) offset[pixel] = offsets[index];
        // Horn-Schunck iterates on an increment from zero, and the robust energy on the flow itself.
        float4 start = 0;
        if (p.is_first == 0) start = state[index];
        else if (ROBUST) start = flow[index].xyxy;
        last[pixel] = start.xy;
        before[pixel] = start.zw;
    }
    if (ROBUST) {
        // A pixel's tie below is the next row's tie above, which must be zero where that row is beyond the image.
        [ForceUnroll] for (int i = 0; i < 2; i++) lowest_ties[i] = corner.y + 4 < size.y ? terms[rows[4] + columns[i]].w : 0;
        [ForceUnroll] for (int pixel = 0; pixel < 8; pixel++) {
            if (uint(corner.y + pixel / 2) >= uint(size.y) || uint(corner.x + pixel % 2) >= uint(size.x)) term[pixel] = 0;
        }
    }
    // Threads at the tile's edge read anything in place of the neighbours that they lack.
    int home = local.y * 32 + thread.x, sides[2] = { home - int(thread.x > 0), home + int(thread.x < 31) };
    int upper = home - (thread.y > 0 ? 32 : 0), lower = home + (thread.y < 7 ? 4 * 32 : 0);

    [ForceUnroll] for (int step = 0; step < 8; step++) {
        if (step >= p.count) break;
        float4 weights = p.steps[step];
        [ForceUnroll] for (int pixel = 0; pixel < 8; pixel++) exchange[slot_of(step, pixel % 2, home + pixel / 2 * 32)] = last[pixel];
        GroupMemoryBarrierWithGroupSync();
        float2 next[8];
        [ForceUnroll] for (int pixel = 0; pixel < 8; pixel++) {
            int i = pixel % 2, j = pixel / 2;
            float2 beside = exchange[slot_of(step, 1 - i, sides[i] + j * 32)];
            float2 left = i == 0 ? beside : last[pixel ^ 1], right = i == 0 ? last[pixel ^ 1] : beside;
            float2 above = j > 0 ? last[(pixel + 6) % 8] : exchange[slot_of(step, i, upper)];
            float2 below = j < 3 ? last[(pixel + 2) % 8] : exchange[slot_of(step, i, lower)];
            float4 t = term[pixel];
            if (ROBUST) {
                float tie_below = j < 3 ? term[(pixel + 2) % 8].w : lowest_ties[i];
                float2 sum = (left * offset[pixel].z + right * offset[pixel].w + below * tie_below + above * t.w) * weights.x;
                next[pixel] = t.xy * sum.x + (t.yz * sum.y + (offset[pixel].xy * weights.y + before[pixel] * weights.z));
            } else {
                float2 sum = ((left + right) + (above + below)) * (0.25 * weights.x);
                float excess = -(t.x * sum.x + (t.y * sum.y + t.z * weights.y)) * t.w;
                next[pixel] = t.xy * excess + (sum + before[pixel] * weights.z);
            }
        }
        before = last;
        last = next;
    }

    [ForceUnroll] for (int pixel = 0; pixel < 8; pixel++) {
        int2 offset_in_block = int2(pixel % 2, pixel / 2), in_tile = local + offset_in_block, at = corner + offset_in_block;
        if (all(in_tile >= p.count) && all(in_tile < int2(64, 32) - p.count) && all(at < size)) {
            int index = at.y * size.x + at.x;
            if (p.is_last == 0) next_state[index] = float4(last[pixel], before[pixel]);
            else if (ROBUST) result[index] = last[pixel];
            else result[index] = last[pixel] + flow[index];
        }
    }
}

[shader("compute")][numthreads(32, 8, 1)]
void flow_quadratic_solve(uint3 group : SV_GroupID, uint3 thread : SV_GroupThreadID, uniform StructuredBuffer<float4> terms,
                          uniform StructuredBuffer<float2> flow, uniform StructuredBuffer<float4> state,
                          uniform RWStructuredBuffer<float4> next_state, uniform RWStructuredBuffer<float2> result, uniform Launch p) {
    solve<false>(int2(group.xy), int2(thread.xy), terms, terms, flow, state, next_state, result, p);
}

[shader("compute")][numthreads(32, 8, 1)]
void flow_robust_solve(uint3 group : SV_GroupID, uint3 thread : SV_GroupThreadID, uniform StructuredBuffer<float4> inverses,
                       uniform StructuredBuffer<float4> offsets, uniform StructuredBuffer<float2> flow,
                       uniform StructuredBuffer<float4> state, uniform RWStructuredBuffer<float4> next_state,
                       uniform RWStructuredBuffer<float2> result, uniform Launch p) {
    solve<true>(int2(group.xy), int2(thread.xy), inverses, offsets, flow, state, next_state, result, p);
}
