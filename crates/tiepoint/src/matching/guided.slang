// Guided matching: the geometry is tested for all pairs, and distances only for the few that pass.
// A thread takes one keypoint against one span of the other image's. Layer 0 does so for rows, layer 1 for columns.
#include "neighbours.slang"

struct Guidance {
    float4 bounds;
    uint test, depth, is_float, spans, rows, columns;
};

groupshared float4 others[64];

// `guide.rs` explains the probes.
bool allows(float4 a, float4 b, Guidance p) {
    float2 offset = a.xy - b.xy;
    if (p.test == 0) return dot(offset, offset) <= p.bounds.x;
    float residual = b.x * a.x + (b.y * a.y + a.z);
    if (p.test == 1) return residual * residual <= p.bounds.x * (a.w + b.w);
    return abs(offset.y) <= p.bounds.x && offset.x >= p.bounds.y && offset.x <= p.bounds.z
        && min(a.z, b.z) >= p.bounds.w * max(a.z, b.z);
}

[shader("compute")][numthreads(64, 1, 1)]
void match_guided(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<Pair> pairs,
                  uniform StructuredBuffer<uint> arena, uniform StructuredBuffer<int2> norms,
                  uniform StructuredBuffer<float4> probes, uniform RWStructuredBuffer<uint4> rows,
                  uniform RWStructuredBuffer<uint2> columns, uniform Guidance p) {
    Pair pair = pairs[0];
    bool is_row = group.z == 0;
    // The start in the arena, the count, and the start among the probes.
    uint3 first = uint3(pair.first_start, pair.first_count, 0);
    uint3 second = uint3(pair.second_start, pair.second_count, pair.first_count);
    uint3 own = is_row ? first : second, other = is_row ? second : first;
    if (group.x * 64 >= own.y) return;
    uint index = min(group.x * 64 + thread, own.y - 1), span = span_of(other.y, p.spans);
    float4 probe = probes[own.z + index];
    uint4 nearest = NONE;
    for (uint start = group.y * span; start < min((group.y + 1) * span, other.y); start += 64) {
        others[thread] = probes[other.z + min(start + thread, other.y - 1)];
        GroupMemoryBarrierWithGroupSync();
        for (uint base = 0; base < 64; base += 32) {
            uint allowed = 0;
            [ForceUnroll] for (uint bit = 0; bit < 32; bit++) {
                if (is_row ? allows(probe, others[base + bit], p) : allows(others[base + bit], probe, p)) allowed |= 1u << bit;
            }
            for (; allowed != 0; allowed &= allowed - 1) {
                uint partner = start + base + firstbitlow(allowed), sum = 0;
                uint a = word_index(own.x + index, 0, p.depth), b = word_index(other.x + partner, 0, p.depth);
                for (uint eight = 0; eight < 8 * p.depth; eight += 64) {
                    [ForceUnroll] for (uint word = 0; word < 8; word++) {
                        sum = accumulate(arena[a + eight + word], arena[b + eight + word], sum, p.is_float != 0);
                    }
                }
                offer(nearest, partner, rank_of(sum, norms[own.x + index], norms[other.x + partner], p.is_float != 0));
            }
        }
        GroupMemoryBarrierWithGroupSync();
    }
    if (group.x * 64 + thread != index) return;
    if (is_row) rows[group.y * p.rows + index] = nearest;
    else columns[group.y * p.columns + index] = ~nearest.xz;
}
