// All distances on any GPU. A workgroup walks 64 × 64 tiles of one band of rows and one split of columns, with
// 4 × 4 distances in each thread. Selection is fused in, so no distance reaches memory.
#include "neighbours.slang"

static const uint CHUNK = 32;  // words of each row held at once

// [word][row / 4], with one spare entry in each line against bank conflicts.
groupshared uint4 first_tile[CHUNK * 17], second_tile[CHUNK * 17];
groupshared uint4 exchange[256 * 3];

uint4 four_rows(StructuredBuffer<uint> arena, uint row, uint word, uint depth) {
    uint at = word_index(row, word, depth);
    return uint4(arena[at], arena[at + 8], arena[at + 16], arena[at + 24]);
}

void search<let IS_FLOAT : bool>(uint3 group, uint thread, Pair pair, StructuredBuffer<uint> arena,
                                 StructuredBuffer<int2> norms, RWStructuredBuffer<uint4> rows,
                                 RWStructuredBuffer<uint2> columns, Shape p) {
    uint across = thread % 16, down = thread / 16;
    uint band = span_of(pair.first_count, p.bands), split = span_of(pair.second_count, p.splits);
    for (uint top = group.x * band; top < min((group.x + 1) * band, pair.first_count); top += 64) {
        uint4 nearest[4] = { NONE, NONE, NONE, NONE };
        int2 row_norms[4];
        [ForceUnroll] for (uint i = 0; i < 4; i++) row_norms[i] = norms[pair.first_start + top + 4 * down + i];
        for (uint left = group.y * split; left < min((group.y + 1) * split, pair.second_count); left += 64) {
            uint4 sums[4] = { uint4(0), uint4(0), uint4(0), uint4(0) };
            for (uint start = 0; start < p.depth; start += CHUNK) {
                uint words = min(CHUNK, p.depth - start);
                for (uint word = thread % 8 + thread / 128 * 8; word < words; word += 16) {
                    uint quad = thread / 8 % 16;
                    if (p.depth > CHUNK || left == group.y * split) {
                        first_tile[word * 17 + quad] = four_rows(arena, pair.first_start + top + 4 * quad, start + word, p.depth);
                    }
                    second_tile[word * 17 + quad] = four_rows(arena, pair.second_start + left + 4 * quad, start + word, p.depth);
                }
                GroupMemoryBarrierWithGroupSync();
                for (uint eight = 0; eight < words; eight += 8) {
                    [ForceUnroll] for (uint word = 0; word < 8; word++) {
                        uint4 a = first_tile[(eight + word) * 17 + down], b = second_tile[(eight + word) * 17 + across];
                        [ForceUnroll] for (uint i = 0; i < 4; i++) {
                            [ForceUnroll] for (uint j = 0; j < 4; j++) sums[i][j] = accumulate(a[i], b[j], sums[i][j], IS_FLOAT);
                        }
                    }
                }
                GroupMemoryBarrierWithGroupSync();
            }
            uint4 column_rank = uint4(FAR), column_row = uint4(0);
            [ForceUnroll] for (uint j = 0; j < 4; j++) {
                uint column = left + 4 * across + j;
                int2 column_norm = norms[pair.second_start + column];
                [ForceUnroll] for (uint i = 0; i < 4; i++) {
                    uint rank = rank_of(sums[i][j], row_norms[i], column_norm, IS_FLOAT);
                    if (rank < nearest[i].w) offer(nearest[i], column, rank);
                    if (rank < column_rank[j]) {
                        column_rank[j] = rank;
                        column_row[j] = top + 4 * down + i;
                    }
                }
            }
            exchange[thread] = column_rank;
            exchange[256 + thread] = column_row;
            GroupMemoryBarrierWithGroupSync();
            if (thread < 64) {
                uint at = group.x * p.columns + pair.column_offset + left + thread;
                uint least = ~columns[at].y, winner = 16;
                [ForceUnroll] for (uint other = 0; other < 16; other++) {
                    uint rank = exchange[other * 16 + thread / 4][thread % 4];
                    if (rank < least) {
                        least = rank;
                        winner = other;
                    }
                }
                if (winner < 16) columns[at] = ~uint2(exchange[256 + winner * 16 + thread / 4][thread % 4], least);
            }
        }
        [ForceUnroll] for (uint i = 0; i < 4; i++) {
            exchange[512 + thread] = nearest[i];
            GroupMemoryBarrierWithGroupSync();
            if (thread < 16) {
                uint4 merged = NONE;
                for (uint other = 0; other < 16; other++) {
                    uint4 part = exchange[512 + thread * 16 + other];
                    offer(merged, part.x, part.z);
                    offer(merged, part.y, part.w);
                }
                rows[group.y * p.rows + pair.row_offset + top + 4 * thread + i] = merged;
            }
            GroupMemoryBarrierWithGroupSync();
        }
    }
}

[shader("compute")][numthreads(256, 1, 1)]
void match_bytes(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<Pair> pairs,
                 uniform StructuredBuffer<uint> arena, uniform StructuredBuffer<int2> norms,
                 uniform RWStructuredBuffer<uint4> rows, uniform RWStructuredBuffer<uint2> columns, uniform Shape p) {
    search<false>(group, thread, pairs[group.z], arena, norms, rows, columns, p);
}

[shader("compute")][numthreads(256, 1, 1)]
void match_floats(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<Pair> pairs,
                  uniform StructuredBuffer<uint> arena, uniform StructuredBuffer<int2> norms,
                  uniform RWStructuredBuffer<uint4> rows, uniform RWStructuredBuffer<uint2> columns, uniform Shape p) {
    search<true>(group, thread, pairs[group.z], arena, norms, rows, columns, p);
}
