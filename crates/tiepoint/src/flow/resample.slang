// Pyramids, and the use of a guess. Other warping is fused into the kernels that need it. Twin: resample.rs.
#include "common.slang"

// count0: whether the pixels are packed bytes. value0: the smoothing.
[shader("compute")][numthreads(32, 8, 1)]
void flow_load(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<uint> pixels, uniform RWStructuredBuffer<float> image, uniform Grid p) {
    int2 at = int2(id.xy);
    if (!p.holds(at)) return;
    float3 columns;
    [ForceUnroll] for (int i = 0; i < 3; i++) {
        float3 column;
        [ForceUnroll] for (int j = 0; j < 3; j++) {
            uint index = uint(nearest_index(at + int2(i - 1, j - 1), p.size()));
            uint word = pixels[p.count0 != 0 ? index / 4 : index];
            column[j] = p.count0 != 0 ? float((word >> (index % 4 * 8)) & 255) * (1.0 / 255.0) : asfloat(word);
        }
        columns[i] = (column.x + column.z) * p.value0 + column.y * (1 - 2 * p.value0);
    }
    image[at.y * p.width + at.x] = (columns.x + columns.z) * p.value0 + columns.y * (1 - 2 * p.value0);
}

// counts: the size of the finer level. value0: the outer tap.
[shader("compute")][numthreads(32, 8, 1)]
void flow_reduce(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<float> finer, uniform RWStructuredBuffer<float> image, uniform Grid p) {
    int2 at = int2(id.xy);
    if (!p.holds(at)) return;
    float4 columns;
    [ForceUnroll] for (int i = 0; i < 4; i++) {
        float4 column;
        int x = mirror_once(2 * at.x + i - 1, p.count0);
        [ForceUnroll] for (int j = 0; j < 4; j++) column[j] = finer[mirror_once(2 * at.y + j - 1, p.count1) * p.count0 + x];
        columns[i] = (column.x + column.w) * p.value0 + (column.y + column.z) * (0.5 - p.value0);
    }
    image[at.y * p.width + at.x] = (columns.x + columns.w) * p.value0 + (columns.y + columns.z) * (0.5 - p.value0);
}

// counts: the size of the coarser level. values: the ratio.
[shader("compute")][numthreads(32, 8, 1)]
void flow_enlarge(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<float2> coarser, uniform RWStructuredBuffer<float2> flow, uniform Grid p) {
    int2 at = int2(id.xy);
    if (!p.holds(at)) return;
    float2 ratio = float2(p.value0, p.value1), position = (float2(at) + 0.5) / ratio + 0.5, t = position - floor(position);
    float2 columns[2];
    [ForceUnroll] for (int i = 0; i < 2; i++) {
        float2 above = coarser[nearest_index(int2(position) + int2(i - 1, -1), p.counts())];
        float2 below = coarser[nearest_index(int2(position) + int2(i - 1, 0), p.counts())];
        columns[i] = (above + t.y * (below - above)) * ratio;
    }
    flow[at.y * p.width + at.x] = columns[0] + t.x * (columns[1] - columns[0]);
}

[shader("compute")][numthreads(32, 8, 1)]
void flow_prewarp(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<float> first, uniform StructuredBuffer<float> second,
                  uniform StructuredBuffer<float2> guess, uniform RWStructuredBuffer<float> warped, uniform Grid p) {
    if (!p.holds(int2(id.xy))) return;
    uint index = id.y * uint(p.width) + id.x;
    float2 to = float2(id.xy) + guess[index], outside = max(-to, to - float2(p.size() - 1));
    warped[index] = max(outside.x, outside.y) > 0.5 ? first[index] : sample_cubic(second, p.size(), to);
}

[shader("compute")][numthreads(32, 8, 1)]
void flow_compose(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<float2> rest, uniform StructuredBuffer<float2> guess,
                  uniform RWStructuredBuffer<float2> flow, uniform Grid p) {
    if (!p.holds(int2(id.xy))) return;
    uint index = id.y * uint(p.width) + id.x;
    LinearTaps taps = linear_taps(p.size(), float2(id.xy) + rest[index]);
    float4 w = taps.weights;
    flow[index] = rest[index] + (guess[taps.at.x] * w.x + guess[taps.at.y] * w.y + guess[taps.at.z] * w.z + guess[taps.at.w] * w.w);
}
