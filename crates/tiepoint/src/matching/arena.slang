// The steps around a search: packing a set into the arena, and merging the partial results.
#include "neighbours.slang"
#include "../image/source.slang"

struct Packing {
    uint start, count, padded;  // rows
    uint bytes;                 // in a descriptor
    uint depth;
    uint is_float, is_signed;
};

[Shared] static const uint PACKED_ROWS = 32;  // of a workgroup

// Each thread's share of the squared norm, and of the bits that are set.
groupshared uint2 shares[PACKED_ROWS * PANEL];

// A word of a descriptor, with zeros past its end.
uint word_of(StructuredBuffer<uint> descriptors, uint row, uint word, uint bytes) {
    uint value = 0;
    if (bytes % 4 == 0) {
        if (4 * word < bytes) value = descriptors[row * (bytes / 4) + word];
    } else {
        for (uint byte = 4 * word; byte < min(4 * word + 4, bytes); byte++) {
            value |= byte_at(descriptors, row * bytes + byte) << (8 * (byte % 4));
        }
    }
    return value;
}

// Eight threads take a row: they pad it, and find its squared norm and its sign.
[shader("compute")][numthreads(256, 1, 1)]
void match_pack(uint3 group : SV_GroupID, uint thread : SV_GroupIndex,
                uniform StructuredBuffer<uint> descriptors,
                uniform StructuredBuffer<int> signs,
                uniform RWStructuredBuffer<uint> arena,
                uniform RWStructuredBuffer<int2> norms,
                uniform Packing p) {
    uint row = (group.y * GRID_WIDTH + group.x) * PACKED_ROWS + thread / PANEL;
    uint norm = 0;
    uint set_bits = 0;
    for (uint word = thread % PANEL; word < p.depth && row < p.padded; word += PANEL) {
        uint value = 0;
        if (row < p.count) value = word_of(descriptors, row, word, p.bytes);
        arena[word_index(p.start + row, word, p.depth)] = value;
        norm = add_dot(value, value, norm);
        // The shift drops a float's sign, so that −0 counts as zero.
        set_bits |= p.is_float != 0 ? value << 1 : value;
    }
    shares[thread] = uint2(norm, set_bits);
    GroupMemoryBarrierWithGroupSync();

    if (thread % PANEL != 0 || row >= p.padded) return;
    for (uint other = 1; other < PANEL; other++) {
        norm += shares[thread + other].x;
        set_bits |= shares[thread + other].y;
    }
    int sign = 0;
    if (p.is_signed != 0 && row < p.count) sign = signs[row];
    norms[p.start + row] = int2(set_bits == 0 ? EXCLUDED : int(norm), sign);
}

// Columns hold the complement of (row, rank), so that a cleared buffer means "none" and the nearest is the maximum.
[shader("compute")][numthreads(TILE, 1, 1)]
void match_finish(uint3 group : SV_GroupID, uint thread : SV_GroupIndex,
                  uniform StructuredBuffer<Pair> pairs,
                  uniform StructuredBuffer<uint4> rows,
                  uniform StructuredBuffer<uint2> columns,
                  uniform RWStructuredBuffer<uint4> result,
                  uniform Shape p) {
    Pair pair = pairs[group.z];
    uint row = (group.y * GRID_WIDTH + group.x) * TILE + thread;
    if (row >= pair.first_count) return;
    uint4 nearest = NONE;
    for (uint split = 0; split < p.splits; split++) merge(nearest, rows[split * p.rows + pair.row_offset + row]);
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
