// Several solver steps for each load of a tile. A thread keeps the equations and both iterates of a block of 2 × 4
// pixels in registers, and trades only the latest iterate through shared memory. Each step spoils one more pixel of
// the tile's rim, so tiles overlap. Beyond the image the tile holds mirror images, which evolve like the pixels they
// mirror, so that the loop has no edge case. Twin: `solve.rs`.
#include "common.slang"

[Shared] static const int SOLVER_WIDTH = 64;
[Shared] static const int SOLVER_HEIGHT = 32;
[Shared] static const int MOST_STEPS = 8;
// The blocks of a tile. A block's pixel 2·j + i is in its column i and row j.
static const int BLOCKS_ACROSS = SOLVER_WIDTH / 2;
static const int BLOCKS_DOWN = SOLVER_HEIGHT / 4;

struct Solving {
    // The weights of the neighbours, of the constant and of the iterate before the last: `Step` in `schedule.rs`.
    float4 steps[MOST_STEPS];
    int2 size;
    int count;  // of the steps
    uint is_first, is_last;  // among the launches of one warp
}

// [step % 2][column % 2][row][column / 2]: neighbouring threads use neighbouring banks.
groupshared float2 exchange[2 * SOLVER_WIDTH * SOLVER_HEIGHT];

int slot_of(int step, int parity, int place) {
    return (step % 2 * 2 + parity) * (BLOCKS_ACROSS * SOLVER_HEIGHT) + place;
}

// `terms` and `offsets` are what the kernels of `equations.slang` wrote; the quadratic energy has only the first.
void solve<let ROBUST : bool>(int2 group, int2 thread, StructuredBuffer<float4> terms, StructuredBuffer<float4> offsets,
                              StructuredBuffer<float2> flow, StructuredBuffer<float4> state,
                              RWStructuredBuffer<float4> next_state, RWStructuredBuffer<float2> result, Solving p) {
    const int2 TILE = int2(SOLVER_WIDTH, SOLVER_HEIGHT);
    int2 size = p.size;
    int2 local = thread * int2(2, 4);
    int2 corner = group * (TILE - 2 * p.count) - p.count + local;
    int columns[2] = { mirror(corner.x, size.x), mirror(corner.x + 1, size.x) };
    int rows[5];
    [ForceUnroll] for (int j = 0; j < 5; j++) rows[j] = mirror(corner.y + j, size.y) * size.x;

    float4 term[8];
    float4 offset[8];
    // The last iterate, and the one before it.
    float2 last[8];
    float2 before[8];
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
    // A pixel's diffusivity below is the next row's above, which must be zero where that row is beyond the image.
    float under_block[2];
    if (ROBUST) {
        [ForceUnroll] for (int i = 0; i < 2; i++) {
            under_block[i] = corner.y + 4 < size.y ? terms[rows[4] + columns[i]].w : 0;
        }
        [ForceUnroll] for (int pixel = 0; pixel < 8; pixel++) {
            bool is_beyond = uint(corner.y + pixel / 2) >= uint(size.y) || uint(corner.x + pixel % 2) >= uint(size.x);
            if (is_beyond) term[pixel] = 0;
        }
    }

    // The places of this block and of those around it. At the tile's edge, anything stands in for a missing one.
    int home = local.y * BLOCKS_ACROSS + thread.x;
    int sides[2] = { home - int(thread.x > 0), home + int(thread.x < BLOCKS_ACROSS - 1) };
    int upper = home - (thread.y > 0 ? BLOCKS_ACROSS : 0);
    int lower = home + (thread.y < BLOCKS_DOWN - 1 ? 4 * BLOCKS_ACROSS : 0);

    [ForceUnroll] for (int step = 0; step < MOST_STEPS; step++) {
        if (step >= p.count) break;
        float4 weights = p.steps[step];
        [ForceUnroll] for (int pixel = 0; pixel < 8; pixel++) {
            exchange[slot_of(step, pixel % 2, home + pixel / 2 * BLOCKS_ACROSS)] = last[pixel];
        }
        GroupMemoryBarrierWithGroupSync();

        float2 next[8];
        [ForceUnroll] for (int pixel = 0; pixel < 8; pixel++) {
            int i = pixel % 2;
            int j = pixel / 2;
            // The modulos only keep the indices in range in unrolled branches that are never taken.
            float2 beside = exchange[slot_of(step, 1 - i, sides[i] + j * BLOCKS_ACROSS)];
            float2 left = i == 0 ? beside : last[pixel ^ 1];
            float2 right = i == 0 ? last[pixel ^ 1] : beside;
            float2 above = j > 0 ? last[(pixel + 6) % 8] : exchange[slot_of(step, i, upper)];
            float2 below = j < 3 ? last[(pixel + 2) % 8] : exchange[slot_of(step, i, lower)];
            float4 own = term[pixel];
            if (ROBUST) {
                // P Σ cⱼ wⱼ + b.
                float weight_below = j < 3 ? term[(pixel + 2) % 8].w : under_block[i];
                float2 sum = left * offset[pixel].z + right * offset[pixel].w + below * weight_below + above * own.w;
                sum *= weights.x;
                float2 constant = offset[pixel].xy * weights.y + before[pixel] * weights.z;
                next[pixel] = own.xy * sum.x + (own.yz * sum.y + constant);
            } else {
                // The mean w̄ of the neighbours, less ∇I (∇I · w̄ + It) / (|∇I|² + α).
                float2 mean = ((left + right) + (above + below)) * (0.25 * weights.x);
                float excess = -(own.x * mean.x + (own.y * mean.y + own.z * weights.y)) * own.w;
                next[pixel] = own.xy * excess + (mean + before[pixel] * weights.z);
            }
        }
        before = last;
        last = next;
    }

    [ForceUnroll] for (int pixel = 0; pixel < 8; pixel++) {
        int2 in_block = int2(pixel % 2, pixel / 2);
        int2 in_tile = local + in_block;
        int2 at = corner + in_block;
        if (all(in_tile >= p.count) && all(in_tile < TILE - p.count) && all(at < size)) {
            int index = index_of(at, size);
            if (p.is_last == 0) next_state[index] = float4(last[pixel], before[pixel]);
            else if (ROBUST) result[index] = last[pixel];
            else result[index] = last[pixel] + flow[index];
        }
    }
}

[shader("compute")][numthreads(BLOCKS_ACROSS, BLOCKS_DOWN, 1)]
void flow_quadratic_solve(uint3 group : SV_GroupID, uint3 thread : SV_GroupThreadID,
                          uniform StructuredBuffer<float4> terms,
                          uniform StructuredBuffer<float2> flow,
                          uniform StructuredBuffer<float4> state,
                          uniform RWStructuredBuffer<float4> next_state,
                          uniform RWStructuredBuffer<float2> result,
                          uniform Solving p) {
    solve<false>(int2(group.xy), int2(thread.xy), terms, terms, flow, state, next_state, result, p);
}

[shader("compute")][numthreads(BLOCKS_ACROSS, BLOCKS_DOWN, 1)]
void flow_robust_solve(uint3 group : SV_GroupID, uint3 thread : SV_GroupThreadID,
                       uniform StructuredBuffer<float4> inverses,
                       uniform StructuredBuffer<float4> offsets,
                       uniform StructuredBuffer<float2> flow,
                       uniform StructuredBuffer<float4> state,
                       uniform RWStructuredBuffer<float4> next_state,
                       uniform RWStructuredBuffer<float2> result,
                       uniform Solving p) {
    solve<true>(int2(group.xy), int2(thread.xy), inverses, offsets, flow, state, next_state, result, p);
}
