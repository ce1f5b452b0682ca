// Homography hypotheses. The CPU twins are `Sampler::rows`, `solvers::homography`, `score::support` and `score::median`.

struct Params {
    uint pairs;
    uint first_trial;
    uint trials;
    uint seed;
    uint ranked;
    uint rank;
    float falloff;
};

static const uint TILE = 256;
static const float VOTE = 256.0;
static const float FLAT = 1e-6;
static const uint INFINITE_BITS = 0x7f800000;

uint mix_bits(uint word) {
    word = (word ^ (word >> 16)) * 0x7feb352du;
    word = (word ^ (word >> 15)) * 0x846ca68bu;
    return word ^ (word >> 16);
}

// The high word of a product, which WGSL lacks.
uint high_product(uint a, uint b) {
    uint middle = (a >> 16) * (b & 0xffff) + ((a & 0xffff) * (b & 0xffff) >> 16);
    return (a >> 16) * (b >> 16) + (middle >> 16) + (((a & 0xffff) * (b >> 16) + (middle & 0xffff)) >> 16);
}

float3 join_points(float2 p, float2 q) {
    return float3(p.y - q.y, q.x - p.x, p.x * q.y - p.y * q.x);
}

// One thread for each trial. A degenerate sample gets the zero matrix, which no pair supports.
[shader("compute")][numthreads(64, 1, 1)]
void homography_solve(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<float4> pairs,
                      uniform RWStructuredBuffer<float> models, uniform RWStructuredBuffer<uint> scores,
                      uniform Params p) {
    if (id.x >= p.trials) return;
    uint trial = p.first_trial + id.x, pool = p.pairs;
    if (p.ranked != 0 && trial % 2 == 1) pool = min(max(p.pairs >> (1 + trial / 2 % 8), 12 + trial / 64), p.pairs);
    uint state = mix_bits(trial ^ p.seed);
    uint4 rows = 0xffffffff;
    float4 sample[4];
    [ForceUnroll] for (uint k = 0; k < 4; k++) {
        uint last = pool - (4 - k);
        uint drawn = high_product(mix_bits(state + k * 0x9e3779b9u), last + 1);
        drawn = any(rows == drawn) ? last : drawn;
        rows[k] = drawn;
        sample[k] = pairs[drawn];
    }
    float3 top = 0.0, middle = 0.0, bottom = 0.0, senses = 0.0;
    float2 whole = 0.0;
    float smallest = 1.0;
    [ForceUnroll] for (uint corner = 0; corner < 3; corner++) {
        float4 next = sample[(corner + 1) % 3], last = sample[(corner + 2) % 3];
        float3 side = join_points(next.xy, last.xy);
        float before = dot(side, float3(sample[3].xy, 1.0));
        float after = dot(join_points(next.zw, last.zw), float3(sample[3].zw, 1.0));
        whole += float2(before, after);
        senses[corner] = before * after;
        smallest = min(smallest, min(abs(before), abs(after)));
        float3 term = side * (after / (abs(before) > FLAT ? before : 1.0));
        top += term * sample[corner].z;
        middle += term * sample[corner].w;
        bottom += term;
    }
    bool valid = all(senses * (whole.x * whole.y) > 0.0) && min(smallest, min(abs(whole.x), abs(whole.y))) > FLAT;
    float scale = valid ? rsqrt(dot(top, top) + dot(middle, middle) + dot(bottom, bottom)) : 0.0;
    [ForceUnroll] for (uint column = 0; column < 3; column++) {
        models[column * p.trials + id.x] = top[column] * scale;
        models[(3 + column) * p.trials + id.x] = middle[column] * scale;
        models[(6 + column) * p.trials + id.x] = bottom[column] * scale;
    }
    scores[id.x] = 0;
}

struct Homography {
    float3 top, middle, bottom;

    // The small constants make the error huge, and not NaN, at the horizon and for the zero matrix.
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

// Blocks hold 16 values each of x, y, u, v and the vote.
uint block_offset(uint row) {
    return row / 16 * 80 + row % 16;
}

float4 load_pair(StructuredBuffer<float> blocks, uint row) {
    uint at = block_offset(row);
    return float4(blocks[at], blocks[at + 16], blocks[at + 32], blocks[at + 48]);
}

groupshared float4 tile_pairs[TILE];
groupshared float tile_votes[TILE];

// One thread for each trial and tile of pairs.
[shader("compute")][numthreads(128, 1, 1)]
void homography_support(uint3 id : SV_DispatchThreadID, uint3 local : SV_GroupThreadID,
                        uniform StructuredBuffer<float> blocks, uniform StructuredBuffer<float> models,
                        uniform RWStructuredBuffer<Atomic<uint>> scores, uniform Params p) {
    for (uint slot = local.x; slot < TILE; slot += 128) {
        uint row = id.y * TILE + slot, held = min(row, p.pairs - 1);
        tile_pairs[slot] = load_pair(blocks, held);
        tile_votes[slot] = row < p.pairs ? blocks[block_offset(held) + 64] : 0.0;
    }
    GroupMemoryBarrierWithGroupSync();
    if (id.x >= p.trials) return;
    Homography model = load_model(models, id.x, p.trials);
    float sum = 0.0;
    for (uint start = 0; start < TILE; start += 8) {
        [ForceUnroll] for (uint step = 0; step < 8; step++) {
            float closeness = max(model.squared_error(tile_pairs[start + step]) * p.falloff + 1.0, 0.0);
            sum += closeness * closeness * tile_votes[start + step];
        }
    }
    if (sum > 0.0) scores[id.x].add(uint(sum * VOTE + 0.5));
}

groupshared Atomic<uint> histogram[256];
groupshared uint coarse_counts[16];
groupshared uint found_bits;
groupshared uint rank_left;

// One workgroup for each trial. Positive floats order as their bits do, so the median is found a byte at a time.
[shader("compute")][numthreads(256, 1, 1)]
void homography_median(uint3 group : SV_GroupID, uint3 local : SV_GroupThreadID,
                       uniform StructuredBuffer<float> blocks, uniform StructuredBuffer<float> models,
                       uniform RWStructuredBuffer<uint> scores, uniform Params p) {
    Homography model = load_model(models, group.x, p.trials);
    uint pairs = any(model.bottom != 0.0) ? p.pairs : 0;
    uint bits = 0, rank = p.rank;
    for (uint pass = 0; pass < 4; pass++) {
        uint shift = 24 - 8 * pass;
        histogram[local.x].store(0);
        GroupMemoryBarrierWithGroupSync();
        for (uint row = local.x; row < pairs; row += 256) {
            // The sign bit is dropped, so that the first pass sorts by the whole exponent.
            uint key = asuint(model.squared_error(load_pair(blocks, row))) << 1;
            if ((key ^ bits) >> shift >> 8 == 0) histogram[(key >> shift) & 255].add(1);
        }
        GroupMemoryBarrierWithGroupSync();
        if (local.x < 16) {
            uint count = 0;
            for (uint bin = 0; bin < 16; bin++) count += histogram[16 * local.x + bin].load();
            coarse_counts[local.x] = count;
        }
        GroupMemoryBarrierWithGroupSync();
        if (local.x == 0) {
            uint bin = 0;
            for (; bin < 240 && coarse_counts[bin / 16] <= rank; bin += 16) rank -= coarse_counts[bin / 16];
            for (; bin < 255 && histogram[bin].load() <= rank; bin++) rank -= histogram[bin].load();
            found_bits = bits | (bin << shift);
            rank_left = rank;
        }
        GroupMemoryBarrierWithGroupSync();
        bits = found_bits;
        rank = rank_left;
    }
    if (local.x == 0) scores[group.x] = pairs > 0 ? bits >> 1 : INFINITE_BITS;
}
