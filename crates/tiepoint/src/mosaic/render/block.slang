// One block of the picture, from the layers that show in it. Twin: `block.rs`, which has the reasons.
//
// Each buffer of pixels or cells holds a plane after the other. A launch takes one layer, so no sum needs an atomic.
#include "../../image/samples.slang"

// The planes of a level of a layer: the pixels that it owns, those that it covers, and each channel's sum of Iᵢ − C.
static const uint OWNED = 0;
static const uint COVERED = 1;
[Shared] static const uint FIRST_DIFFERENCE = 2;
// The planes of a level of the block: the sum of the layers' weights, and each channel's weighted sum of their bands.
static const uint WEIGHT = 0;
[Shared] static const uint FIRST_BAND = 1;

// A layer in its block. Corners are counted from that of the block with its margin.
struct Placing {
    uint2 corner, size;
    uint2 block_size;
    uint2 pyramid_corner;
    uint2 pyramid_size;  // in the cells of its first level
    uint channels;
    uint owner;          // its place among the layers, counted from 1
    uint image;
    uint padding;
};

uint index_in(uint2 size, uint2 pixel, uint plane) {
    return (plane * size.y + pixel.y) * size.x + pixel.x;
}

float at_or_edge(StructuredBuffer<float> planes, uint2 size, int2 cell, uint plane) {
    return planes[index_in(size, uint2(clamp(cell, 0, int2(size) - 1)), plane)];
}

float quotient(float sum, float weight) {
    return weight > 0 ? sum / weight : 0;
}

// Of the coarse cell `step` from the one under the fine cell `index`. Twin: `Plane::doubled`.
float doubling_weight(uint index, int step) {
    if (index % 2 == 0) return step == 0 ? 0.75 : 0.125;
    return step < 0 ? 0 : 0.5;
}

// The mean of Iᵢ − C in a cell of a layer's level.
float difference_at(StructuredBuffer<float> level, uint2 size, int2 cell, uint channel) {
    return quotient(at_or_edge(level, size, cell, FIRST_DIFFERENCE + channel), at_or_edge(level, size, cell, COVERED));
}

// The same from the next coarser level, which has `size`.
float doubled_difference_at(StructuredBuffer<float> coarser, uint2 size, uint2 cell, uint channel) {
    float sum = 0;
    for (int row = -1; row <= 1; row++) {
        for (int column = -1; column <= 1; column++) {
            float weight = doubling_weight(cell.x, column) * doubling_weight(cell.y, row);
            sum += weight * difference_at(coarser, size, int2(cell / 2) + int2(column, row), channel);
        }
    }
    return sum;
}

// Without a gain, a value keeps every bit.
uint evened(uint bits, float gain) {
    return gain == 1 ? bits : asuint(asfloat(bits) * gain);
}

// Gives a layer the pixels that the seams chose it for, and those that nobody has yet. `owners` is cleared at first.
[shader("compute")][numthreads(32, 8, 1)]
void mosaic_claim(uint3 id : SV_DispatchThreadID,
                  uniform StructuredBuffer<uint> values,
                  uniform StructuredBuffer<uint> covered,
                  uniform StructuredBuffer<float> gains,
                  uniform StructuredBuffer<uint> cell_columns,
                  uniform StructuredBuffer<uint> cell_rows,
                  uniform StructuredBuffer<uint> chosen,
                  uniform RWStructuredBuffer<uint> owners,
                  uniform RWStructuredBuffer<uint> composite,
                  uniform Placing p) {
    if (any(id.xy >= p.size) || covered[index_in(p.size, id.xy, 0)] == 0) return;
    uint2 pixel = p.corner + id.xy;
    uint index = index_in(p.block_size, pixel, 0);
    if (owners[index] != 0 && chosen[cell_rows[pixel.y] + cell_columns[pixel.x]] != p.image) return;
    owners[index] = p.owner;
    for (uint channel = 0; channel < p.channels; channel++) {
        uint bits = values[index_in(p.size, id.xy, channel)];
        composite[index_in(p.block_size, pixel, channel)] = evened(bits, gains[channel]);
    }
}

// The first level of a layer. A thread sums the four pixels of a cell of one plane.
[shader("compute")][numthreads(32, 8, 1)]
void mosaic_differences(uint3 id : SV_DispatchThreadID,
                        uniform StructuredBuffer<float> values,
                        uniform StructuredBuffer<uint> covered,
                        uniform StructuredBuffer<float> gains,
                        uniform StructuredBuffer<uint> owners,
                        uniform StructuredBuffer<float> composite,
                        uniform RWStructuredBuffer<float> level,
                        uniform Placing p) {
    if (any(id.xy >= p.pyramid_size)) return;
    float sum = 0;
    for (uint i = 0; i < 4; i++) {
        uint2 pixel = p.pyramid_corner + 2 * id.xy + uint2(i % 2, i / 2);
        if (any(pixel < p.corner) || any(pixel >= p.corner + p.size)) continue;
        if (covered[index_in(p.size, pixel - p.corner, 0)] == 0) continue;
        bool is_owned = owners[index_in(p.block_size, pixel, 0)] == p.owner;
        if (id.z == COVERED || (id.z == OWNED && is_owned)) sum += 1;
        if (id.z < FIRST_DIFFERENCE || is_owned) continue;
        uint channel = id.z - FIRST_DIFFERENCE;
        float own = values[index_in(p.size, pixel - p.corner, channel)] * gains[channel];
        sum += own - composite[index_in(p.block_size, pixel, channel)];
    }
    level[index_in(p.pyramid_size, id.xy, id.z)] = sum;
}

// Of the result. The other side is twice as large.
struct Halving {
    uint2 size;
};

float binomial_weight(int step) {
    return step == 0 ? 6.0 / 16 : abs(step) == 1 ? 4.0 / 16 : 1.0 / 16;
}

// Twin: `Plane::halved`.
[shader("compute")][numthreads(32, 8, 1)]
void mosaic_halve(uint3 id : SV_DispatchThreadID,
                  uniform StructuredBuffer<float> finer,
                  uniform RWStructuredBuffer<float> coarser,
                  uniform Halving p) {
    if (any(id.xy >= p.size)) return;
    float sum = 0;
    for (int row = -2; row <= 2; row++) {
        for (int column = -2; column <= 2; column++) {
            float value = at_or_edge(finer, 2 * p.size, 2 * int2(id.xy) + int2(column, row), id.z);
            sum += binomial_weight(column) * binomial_weight(row) * value;
        }
    }
    coarser[index_in(p.size, id.xy, id.z)] = sum;
}

// A level of a layer in that of its block, in their cells.
struct Banding {
    uint2 corner, size;
    uint2 block_size;
    uint has_coarser;
    uint padding;
};

// Adds what a level of a layer has and the next lacks to the sums of the block, which are cleared at first.
[shader("compute")][numthreads(32, 8, 1)]
void mosaic_add_band(uint3 id : SV_DispatchThreadID,
                     uniform StructuredBuffer<float> level,
                     uniform StructuredBuffer<float> coarser,
                     uniform RWStructuredBuffer<float> sums,
                     uniform Banding p) {
    if (any(id.xy >= p.size)) return;
    float weight = level[index_in(p.size, id.xy, OWNED)];
    if (weight == 0) return;
    float band = difference_at(level, p.size, int2(id.xy), id.z);
    if (p.has_coarser != 0) band -= doubled_difference_at(coarser, p.size / 2, id.xy, id.z);
    sums[index_in(p.block_size, p.corner + id.xy, FIRST_BAND + id.z)] += weight * band;
    if (id.z == 0) sums[index_in(p.block_size, p.corner + id.xy, WEIGHT)] += weight;
}

struct Collapsing {
    uint2 size;
    uint has_coarser;
    uint padding;
};

// The blend of a level and of all that are coarser.
[shader("compute")][numthreads(32, 8, 1)]
void mosaic_collapse(uint3 id : SV_DispatchThreadID,
                     uniform StructuredBuffer<float> sums,
                     uniform StructuredBuffer<float> coarser,
                     uniform RWStructuredBuffer<float> blended,
                     uniform Collapsing p) {
    if (any(id.xy >= p.size)) return;
    float sum = quotient(sums[index_in(p.size, id.xy, FIRST_BAND + id.z)], sums[index_in(p.size, id.xy, WEIGHT)]);
    for (int row = -1; row <= 1 && p.has_coarser != 0; row++) {
        for (int column = -1; column <= 1; column++) {
            float weight = doubling_weight(id.x, column) * doubling_weight(id.y, row);
            sum += weight * at_or_edge(coarser, p.size / 2, int2(id.xy / 2) + int2(column, row), id.z);
        }
    }
    blended[index_in(p.size, id.xy, id.z)] = sum;
}

// Adds the blend, less a layer's own difference, to the pixels that it owns. `level` and `coarser` are its first two.
[shader("compute")][numthreads(32, 8, 1)]
void mosaic_correct(uint3 id : SV_DispatchThreadID,
                    uniform StructuredBuffer<uint> owners,
                    uniform StructuredBuffer<float> level,
                    uniform StructuredBuffer<float> coarser,
                    uniform StructuredBuffer<float> blended,
                    uniform RWStructuredBuffer<float> composite,
                    uniform Placing p) {
    uint2 pixel = p.corner + id.xy;
    if (any(id.xy >= p.size) || owners[index_in(p.block_size, pixel, 0)] != p.owner) return;
    uint2 within = pixel - p.pyramid_corner;
    // A pixel is a quarter of a cell from the centre of its own, toward the next.
    int2 toward = 2 * int2(within % 2) - 1;
    float added = 0;
    for (int i = 0; i < 4; i++) {
        int2 step = int2(i % 2, i / 2);
        int2 cell = clamp(int2(within / 2) + step * toward, 0, int2(p.pyramid_size) - 1);
        float own = difference_at(level, p.pyramid_size, cell, id.z);
        if (at_or_edge(level, p.pyramid_size, cell, COVERED) == 0) {
            own = doubled_difference_at(coarser, p.pyramid_size / 2, uint2(cell), id.z);
        }
        float blend = blended[index_in(p.block_size / 2, p.pyramid_corner / 2 + uint2(cell), id.z)];
        float2 shares = 0.75 - 0.5 * float2(step);
        added += shares.x * shares.y * (blend - own);
    }
    composite[index_in(p.block_size, pixel, id.z)] += added;
}

// The block without its margin.
struct Packing {
    uint2 corner, size;
    uint2 block_size;
    uint channels;
    uint sample_type;
    uint fill;  // the bits of a float
    uint padding;
};

// A thread makes one word of the samples, which have the channels of a pixel side by side.
[shader("compute")][numthreads(256, 1, 1)]
void mosaic_pack(uint3 id : SV_DispatchThreadID,
                 uniform StructuredBuffer<uint> owners,
                 uniform StructuredBuffer<uint> composite,
                 uniform RWStructuredBuffer<uint> samples,
                 uniform Packing p) {
    uint sample_bits = bits_a_sample(p.sample_type);
    uint first = list_index(id) * (32 / sample_bits);
    uint count = p.size.x * p.size.y * p.channels;
    if (first >= count) return;
    uint word = 0;
    for (uint sample = first; sample < min(first + 32 / sample_bits, count); sample++) {
        uint place = sample / p.channels;
        uint2 pixel = p.corner + uint2(place % p.size.x, place / p.size.x);
        uint bits = p.fill;
        if (owners[index_in(p.block_size, pixel, 0)] != 0) {
            bits = composite[index_in(p.block_size, pixel, sample % p.channels)];
        }
        if (p.sample_type != SAMPLE_F32) bits = to_sample(asfloat(bits), p.sample_type);
        word |= bits << sample_bits * (sample - first);
    }
    samples[list_index(id)] = word;
}
