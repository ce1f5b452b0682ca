// The steps around a search: packing a set into the arena, and merging the partial results.
#include "neighbours.slang"

struct Packing {
    uint start, count, padded;  // rows
    uint bytes;                 // in a descriptor
    uint depth, is_float, is_signed;
};

groupshared uint2 sums[256];

// Eight threads take a row: they pad it, and find its squared norm and its sign.
[shader("compute")][numthreads(256, 1, 1)]
void match_pack(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<uint> descriptors,
                uniform StructuredBuffer<int> signs, uniform RWStructuredBuffer<uint> arena,
                uniform RWStructuredBuffer<int2> norms, uniform Packing p) {
    uint row = (group.y * 256 + group.x) * 32 + thread / 8, norm = 0, any = 0;
    for (uint word = thread % 8; word < p.depth && row < p.padded; word += 8) {
        uint value = 0;
        if (row < p.count && p.bytes % 4 == 0) {
            if (4 * word < p.bytes) value = descriptors[row * (p.bytes / 4) + word];
        } else if (row < p.count) {
            for (uint byte = 4 * word; byte < min(4 * word + 4, p.bytes); byte++) {
                uint at = row * p.bytes + byte;
                value |= ((descriptors[at / 4] >> (8 * (at % 4))) & 255) << (8 * (byte % 4));
            }
        }
        arena[word_index(p.start + row, word, p.depth)] = value;
        norm = add_dot(value, value, norm);
        any |= p.is_float != 0 ? value << 1 : value;
    }
    sums[thread] = uint2(norm, any);
    GroupMemoryBarrierWithGroupSync();
    if (thread % 8 != 0 || row >= p.padded) return;
    for (uint other = 1; other < 8; other++) {
        norm += sums[thread + other].x;
        any |= sums[thread + other].y;
    }
    int sign = 0;
    if (p.is_signed != 0 && row < p.count) sign = signs[row];
    norms[p.start + row] = int2(any == 0 ? EXCLUDED : int(norm), sign);
}

// Columns hold the complement of (row, rank), so that a cleared buffer means "none" and the nearest is the maximum.
[shader("compute")][numthreads(64, 1, 1)]
void match_finish(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<Pair> pairs,
                  uniform StructuredBuffer<uint4> rows, uniform StructuredBuffer<uint2> columns,
                  uniform RWStructuredBuffer<uint4> result, uniform Shape p) {
    Pair pair = pairs[group.z];
    uint row = (group.y * 256 + group.x) * 64 + thread;
    if (row >= pair.first_count) return;
    uint4 nearest = NONE;
    for (uint split = 0; split < p.splits; split++) {
        uint4 part = rows[split * p.rows + pair.row_offset + row];
        offer(nearest, part.x, part.z);
        offer(nearest, part.y, part.w);
    }
    if (nearest.z < FAR) {
        uint2 best = uint2(0, 0);
        for (uint band = 0; band < p.bands; band++) {
            uint2 part = columns[band * p.columns + pair.column_offset + nearest.x];
            if (part.y > best.y || (part.y == best.y && part.x > best.x)) best = part;
        }
        if (~best.x == row) nearest.x |= MUTUAL;
    }
    result[pair.row_offset + row] = nearest;
}
