// The hypotheses of a homography. The CPU twins are `Sampler::rows`, `solve_four_points`, and `support` and `median`
// in robust/score.rs.

#include "../../device/attributes.slang"

struct Params {
    uint pairs;
    uint first_trial;
    uint trials;
    uint seed;
    // Whether the pairs come with the best first.
    uint ranked;
    // The rank of the median error.
    uint rank;
    // -1 / cutoff^2.
    float falloff;
};

// As in robust/sampler.rs.
static const uint SAMPLE_SIZE = 4;
static const uint POOLS = 8;
static const uint LEAST_POOL_IN_SAMPLES = 3;
static const uint TRIALS_TO_GROW_POOL = 64;
static const uint GOLDEN_STEP = 0x9e3779b9u;
// As in matrix_model.rs.
static const float LEAST_EXTENT = 1e-6;
// The pairs that one workgroup scores, which take 5 KB of its shared memory.
[Shared] static const uint TILE = 256;
// Supports are summed as integers, whose sums ignore order. This many make a support of 1.
[Shared] static const uint SUPPORT_UNIT = 256;
// A block of robust/blocks.rs has a row of 16 values each for x, y, u, v and the weight.
static const uint LANES = 16;
static const uint WEIGHT_ROW = 4;

static const uint NO_ROW = 0xffffffff;
static const uint INFINITY_BITS = 0x7f800000;

// The "lowbias32" integer hash (Wellons 2018).
uint mix_bits(uint word) {
    word = (word ^ (word >> 16)) * 0x7feb352du;
    word = (word ^ (word >> 15)) * 0x846ca68bu;
    return word ^ (word >> 16);
}

// The high word of a product, which WGSL lacks, by long multiplication of half words.
uint high_product(uint a, uint b) {
    uint a_high = a >> 16;
    uint a_low = a & 0xffff;
    uint b_high = b >> 16;
    uint b_low = b & 0xffff;
    uint first_middle = a_high * b_low + (a_low * b_low >> 16);
    uint second_middle = a_low * b_high + (first_middle & 0xffff);
    return a_high * b_high + (first_middle >> 16) + (second_middle >> 16);
}

// How many of the first pairs a trial draws from.
uint pool_of(uint trial, uint pairs, bool is_ranked) {
    if (!is_ranked || trial % 2 == 0) return pairs;
    uint halvings = 1 + trial / 2 % POOLS;
    uint least = LEAST_POOL_IN_SAMPLES * SAMPLE_SIZE + trial / TRIALS_TO_GROW_POOL;
    return min(max(pairs >> halvings, least), pairs);
}

// Four distinct rows, by Floyd's algorithm.
uint4 draw_rows(uint trial, uint pool, uint seed) {
    uint state = mix_bits(trial ^ seed);
    uint4 rows = NO_ROW;
    [ForceUnroll] for (uint k = 0; k < SAMPLE_SIZE; k++) {
        uint last = pool - (SAMPLE_SIZE - k);
        uint drawn = high_product(mix_bits(state + k * GOLDEN_STEP), last + 1);
        rows[k] = any(rows == drawn) ? last : drawn;
    }
    return rows;
}

// The line through two points.
float3 join_points(float2 p, float2 q) {
    return float3(p.y - q.y, q.x - p.x, p.x * q.y - p.y * q.x);
}

// One thread for each trial. A degenerate sample gets the zero matrix, which no pair supports.
// `models` holds the first entry of every trial, then the second, and so on.
[shader("compute")][numthreads(64, 1, 1)]
void homography_solve(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<float4> pairs,
                      uniform RWStructuredBuffer<float> models, uniform RWStructuredBuffer<uint> scores,
                      uniform Params p) {
    if (id.x >= p.trials) return;
    uint trial = p.first_trial + id.x;
    uint4 rows = draw_rows(trial, pool_of(trial, p.pairs, p.ranked != 0), p.seed);
    float4 sample[SAMPLE_SIZE];
    [ForceUnroll] for (uint k = 0; k < SAMPLE_SIZE; k++) sample[k] = pairs[rows[k]];

    // The rows of the matrix.
    float3 top = 0.0;
    float3 middle = 0.0;
    float3 bottom = 0.0;
    // The area of the triangle of the first three points, before and after.
    float2 whole = 0.0;
    // Positive where a triangle keeps its sense.
    float3 senses = 0.0;
    float least_area = 1.0;
    [ForceUnroll] for (uint corner = 0; corner < 3; corner++) {
        float4 next = sample[(corner + 1) % 3];
        float4 last = sample[(corner + 2) % 3];
        float3 side = join_points(next.xy, last.xy);
        float area_before = dot(side, float3(sample[3].xy, 1.0));
        float area_after = dot(join_points(next.zw, last.zw), float3(sample[3].zw, 1.0));
        whole += float2(area_before, area_after);
        senses[corner] = area_before * area_after;
        least_area = min(least_area, min(abs(area_before), abs(area_after)));

        // WGSL need not have infinities, so a degenerate sample must not divide by zero.
        float gain = area_after / (abs(area_before) > LEAST_EXTENT ? area_before : 1.0);
        float3 term = side * gain;
        top += term * sample[corner].z;
        middle += term * sample[corner].w;
        bottom += term;
    }
    bool is_oriented = all(senses * (whole.x * whole.y) > 0.0);
    bool is_spread = min(least_area, min(abs(whole.x), abs(whole.y))) > LEAST_EXTENT;
    float scale = is_oriented && is_spread ? rsqrt(dot(top, top) + dot(middle, middle) + dot(bottom, bottom)) : 0.0;
    [ForceUnroll] for (uint column = 0; column < 3; column++) {
        models[column * p.trials + id.x] = top[column] * scale;
        models[(3 + column) * p.trials + id.x] = middle[column] * scale;
        models[(6 + column) * p.trials + id.x] = bottom[column] * scale;
    }
    scores[id.x] = 0;
}

// At unit norm.
struct Homography {
    float3 top;
    float3 middle;
    float3 bottom;

    // The small constants make the error 10^6, and not NaN, for the zero matrix, and huge at the horizon.
    float squared_error(float4 pair) {
        float depth = bottom.x * pair.x + (bottom.y * pair.y + bottom.z);
        float across = pair.z * depth - (top.x * pair.x + (top.y * pair.y + top.z));
        float down = pair.w * depth - (middle.x * pair.x + (middle.y * pair.y + middle.z));
        return (across * across + (down * down + 1e-20)) / (depth * depth + 1e-26);
    }
};

Homography load_model(StructuredBuffer<float> models, uint trial, uint trials) {
    Homography model;
    [ForceUnroll] for (uint column = 0; column < 3; column++) {
        model.top[column] = models[column * trials + trial];
        model.middle[column] = models[(3 + column) * trials + trial];
        model.bottom[column] = models[(6 + column) * trials + trial];
    }
    return model;
}

// Where the x of a pair lies among the blocks.
uint block_offset(uint row) {
    return row / LANES * (LANES * (WEIGHT_ROW + 1)) + row % LANES;
}

float4 load_pair(StructuredBuffer<float> blocks, uint row) {
    uint at = block_offset(row);
    return float4(blocks[at], blocks[at + LANES], blocks[at + 2 * LANES], blocks[at + 3 * LANES]);
}

static const uint SUPPORT_THREADS = 128;
// Pairs in one turn of the loop, so that their loads and divisions overlap.
static const uint UNROLLED = 8;

groupshared float4 tile_pairs[TILE];
groupshared float tile_weights[TILE];

// One thread for each trial and tile of pairs.
[shader("compute")][numthreads(SUPPORT_THREADS, 1, 1)]
void homography_support(uint3 id : SV_DispatchThreadID, uint3 local : SV_GroupThreadID,
                        uniform StructuredBuffer<float> blocks, uniform StructuredBuffer<float> models,
                        uniform RWStructuredBuffer<Atomic<uint>> scores, uniform Params p) {
    for (uint slot = local.x; slot < TILE; slot += SUPPORT_THREADS) {
        // Past the end, the last pair is repeated with no weight.
        uint row = id.y * TILE + slot;
        uint held = min(row, p.pairs - 1);
        tile_pairs[slot] = load_pair(blocks, held);
        tile_weights[slot] = row < p.pairs ? blocks[block_offset(held) + WEIGHT_ROW * LANES] : 0.0;
    }
    GroupMemoryBarrierWithGroupSync();
    if (id.x >= p.trials) return;
    Homography model = load_model(models, id.x, p.trials);
    float sum = 0.0;
    for (uint start = 0; start < TILE; start += UNROLLED) {
        [ForceUnroll] for (uint step = 0; step < UNROLLED; step++) {
            float closeness = max(model.squared_error(tile_pairs[start + step]) * p.falloff + 1.0, 0.0);
            sum += closeness * closeness * tile_weights[start + step];
        }
    }
    if (sum > 0.0) scores[id.x].add(uint(sum * float(SUPPORT_UNIT) + 0.5));
}

// One bin for each value of a byte, and one thread for each bin.
static const uint BINS = 256;
// The bins are searched in runs of this many, which is the square root of their number.
static const uint RUN = 16;

groupshared Atomic<uint> histogram[BINS];
groupshared uint run_counts[BINS / RUN];
groupshared uint found_bits;
groupshared uint rank_left;

// One workgroup for each trial. Positive floats order as their bits do, so the median is found by radix selection:
// each pass counts the next byte of the errors that share the bytes found so far.
[shader("compute")][numthreads(BINS, 1, 1)]
void homography_median(uint3 group : SV_GroupID, uint3 local : SV_GroupThreadID,
                       uniform StructuredBuffer<float> blocks, uniform StructuredBuffer<float> models,
                       uniform RWStructuredBuffer<uint> scores, uniform Params p) {
    Homography model = load_model(models, group.x, p.trials);
    // The zero matrix reads no pair, but must still pass the barriers.
    uint pairs = any(model.bottom != 0.0) ? p.pairs : 0;
    uint bits = 0;
    uint rank = p.rank;
    for (uint pass = 0; pass < 4; pass++) {
        uint shift = 24 - 8 * pass;
        histogram[local.x].store(0);
        GroupMemoryBarrierWithGroupSync();
        for (uint row = local.x; row < pairs; row += BINS) {
            // The sign bit is dropped, so that the first pass sorts by the whole exponent.
            uint key = asuint(model.squared_error(load_pair(blocks, row))) << 1;
            // In two shifts, because one of 32 bits is not defined.
            bool shares_found_bytes = (key ^ bits) >> shift >> 8 == 0;
            if (shares_found_bytes) histogram[(key >> shift) & (BINS - 1)].add(1);
        }
        GroupMemoryBarrierWithGroupSync();
        if (local.x < BINS / RUN) {
            uint count = 0;
            for (uint bin = 0; bin < RUN; bin++) count += histogram[RUN * local.x + bin].load();
            run_counts[local.x] = count;
        }
        GroupMemoryBarrierWithGroupSync();
        if (local.x == 0) {
            uint bin = 0;
            while (bin < BINS - RUN && run_counts[bin / RUN] <= rank) {
                rank -= run_counts[bin / RUN];
                bin += RUN;
            }
            while (bin < BINS - 1 && histogram[bin].load() <= rank) {
                rank -= histogram[bin].load();
                bin++;
            }
            found_bits = bits | (bin << shift);
            rank_left = rank;
        }
        GroupMemoryBarrierWithGroupSync();
        bits = found_bits;
        rank = rank_left;
    }
    if (local.x == 0) scores[group.x] = pairs > 0 ? bits >> 1 : INFINITY_BITS;
}
