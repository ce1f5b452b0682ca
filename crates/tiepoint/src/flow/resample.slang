// Pyramids, and the use of a guess, with a thread for each pixel. Other warping is fused into the kernels that need
// it. Twin: `resample.rs`, which has the formulas.
#include "common.slang"

struct Loading {
    int2 size;
    uint is_bytes;
    float smoothing;
};

[shader("compute")][numthreads(32, 8, 1)]
void flow_load(uint3 id : SV_DispatchThreadID,
               uniform StructuredBuffer<uint> pixels,
               uniform RWStructuredBuffer<float> image,
               uniform Loading p) {
    int2 at = int2(id.xy);
    if (!holds(p.size, at)) return;
    float3 columns;
    [ForceUnroll] for (int i = 0; i < 3; i++) {
        float3 column;
        [ForceUnroll] for (int j = 0; j < 3; j++) {
            // As `pixel_at`, but with one load for both kinds of pixels, so that all nine are in flight together.
            uint index = uint(nearest_index(at + int2(i - 1, j - 1), p.size));
            uint word = pixels[p.is_bytes != 0 ? index / 4 : index];
            column[j] = p.is_bytes != 0 ? float((word >> (index % 4 * 8)) & 255) * (1.0 / 255.0) : asfloat(word);
        }
        columns[i] = (column.x + column.z) * p.smoothing + column.y * (1 - 2 * p.smoothing);
    }
    image[index_of(at, p.size)] = (columns.x + columns.z) * p.smoothing + columns.y * (1 - 2 * p.smoothing);
}

struct Reducing {
    int2 size, finer_size;
    float outer_tap;
};

[shader("compute")][numthreads(32, 8, 1)]
void flow_reduce(uint3 id : SV_DispatchThreadID,
                 uniform StructuredBuffer<float> finer,
                 uniform RWStructuredBuffer<float> image,
                 uniform Reducing p) {
    int2 at = int2(id.xy);
    if (!holds(p.size, at)) return;
    float4 columns;
    [ForceUnroll] for (int i = 0; i < 4; i++) {
        int x = mirror_once(2 * at.x + i - 1, p.finer_size.x);
        float4 column;
        [ForceUnroll] for (int j = 0; j < 4; j++) {
            column[j] = finer[mirror_once(2 * at.y + j - 1, p.finer_size.y) * p.finer_size.x + x];
        }
        columns[i] = (column.x + column.w) * p.outer_tap + (column.y + column.z) * (0.5 - p.outer_tap);
    }
    int index = index_of(at, p.size);
    image[index] = (columns.x + columns.w) * p.outer_tap + (columns.y + columns.z) * (0.5 - p.outer_tap);
}

struct Enlarging {
    int2 size, coarser_size;
    float2 ratio;
};

[shader("compute")][numthreads(32, 8, 1)]
void flow_enlarge(uint3 id : SV_DispatchThreadID,
                  uniform StructuredBuffer<float2> coarser,
                  uniform RWStructuredBuffer<float2> flow,
                  uniform Enlarging p) {
    int2 at = int2(id.xy);
    if (!holds(p.size, at)) return;
    float2 ratio = p.ratio;
    // Positions count from one pixel before the first, so that they are never negative.
    float2 position = (float2(at) + 0.5) / ratio + 0.5;
    float2 t = position - floor(position);
    float2 columns[2];
    [ForceUnroll] for (int i = 0; i < 2; i++) {
        float2 above = coarser[nearest_index(int2(position) + int2(i - 1, -1), p.coarser_size)];
        float2 below = coarser[nearest_index(int2(position) + int2(i - 1, 0), p.coarser_size)];
        columns[i] = (above + t.y * (below - above)) * ratio;
    }
    flow[index_of(at, p.size)] = columns[0] + t.x * (columns[1] - columns[0]);
}

[shader("compute")][numthreads(32, 8, 1)]
void flow_prewarp(uint3 id : SV_DispatchThreadID,
                  uniform StructuredBuffer<float> first,
                  uniform StructuredBuffer<float> second,
                  uniform StructuredBuffer<float2> guess,
                  uniform RWStructuredBuffer<float> warped,
                  uniform Extent p) {
    if (!holds(p.size, int2(id.xy))) return;
    int index = index_of(int2(id.xy), p.size);
    float2 to = float2(id.xy) + guess[index];
    float2 outside = outside_of(p.size, to);
    warped[index] = max(outside.x, outside.y) > 0.5 ? first[index] : sample_cubic(second, p.size, to);
}

[shader("compute")][numthreads(32, 8, 1)]
void flow_compose(uint3 id : SV_DispatchThreadID,
                  uniform StructuredBuffer<float2> rest,
                  uniform StructuredBuffer<float2> guess,
                  uniform RWStructuredBuffer<float2> flow,
                  uniform Extent p) {
    if (!holds(p.size, int2(id.xy))) return;
    int index = index_of(int2(id.xy), p.size);
    LinearTaps taps = linear_taps(p.size, float2(id.xy) + rest[index]);
    float2 guessed = guess[taps.at.x] * taps.weights.x + guess[taps.at.y] * taps.weights.y
                   + guess[taps.at.z] * taps.weights.z + guess[taps.at.w] * taps.weights.w;
    flow[index] = rest[index] + guessed;
}
