// One octave with three levels, in one launch. It fuses five separable blurs, their differences, the search for
// candidates and the halving for the next octave, so that memory sees one read of the source and a write of only
// the three levels that descriptors need. Twins: `blur.rs` and `extrema.rs`.
//
// A workgroup makes a tile of 64 × 48 pixels, of which 60 × 46 are its own. Each thread first loads one column of
// the source into registers. For each level it filters that column into shared memory, and then filters along rows
// for a block of 4 × 4 pixels. Radii are fixed, so that all loops unroll and weights are operands.
#include "space.slang"
#include "../fit.slang"

struct Settings {
    float4 taps[20];  // 16 for each level
    Octave octave;
    float threshold, edge_bound;
    uint capacity;
};

// Both hold four rows in each entry. The pitches and the order of threads keep wide loads free of bank conflicts.
groupshared float4 columns[12 * 97];
groupshared float4 differences[12 * 68];

[ForceInline] float tap(Settings p, int level, int distance) {
    return p.taps[4 * level + distance / 4 % 4][distance % 4];
}

// Four columns of four rows.
struct Block { float4 at[4]; };

struct Tile<let SHIFT : int, let WIDEST : int> {
    static const int MARGIN = 16 >> SHIFT, COLUMNS = 96 >> SHIFT, ROWS = 24 >> SHIFT;
    static const int ABOVE = WIDEST >> SHIFT, HELD = ABOVE + ((ROWS - 1 + WIDEST) >> SHIFT) + 1;

    float held[HELD];
    int column, part;  // of the first pass
    int across, down;  // of the second

    Block blur<let LEVEL : int, let RADIUS : int>(Settings p) {
        [ForceUnroll] for (int quad = 0; quad < ROWS / 4; quad++) {
            float4 sums = 0;
            [ForceUnroll] for (int i = 0; i < 4; i++) {
                int row = 4 * quad + i;
                [ForceUnroll] for (int k = 0; k <= (2 * RADIUS) >> SHIFT; k++) {
                    int source = ((row + RADIUS) >> SHIFT) - k, distance = abs(row - (source << SHIFT));
                    if (distance <= RADIUS) sums[i] += tap(p, LEVEL, distance) * held[max(ABOVE + source, 0)];
                }
            }
            columns[(part * (ROWS / 4) + quad) * (COLUMNS + 1) + column] = sums;
        }
        GroupMemoryBarrierWithGroupSync();
        Block block = { { float4(0), float4(0), float4(0), float4(0) } };
        int start = down * (COLUMNS + 1) + MARGIN + ((4 * across) >> SHIFT);
        [ForceUnroll] for (int source = -(RADIUS >> SHIFT); source <= (3 + RADIUS) >> SHIFT; source++) {
            float4 values = columns[start + source];
            [ForceUnroll] for (int i = 0; i < 4; i++) {
                int distance = abs(i - (source << SHIFT));
                if (distance <= RADIUS) block.at[i] += tap(p, LEVEL, distance) * values;
            }
        }
        return block;
    }
};

Block minus(Block upper, Block lower) {
    [ForceUnroll] for (int i = 0; i < 4; i++) upper.at[i] -= lower.at[i];
    return upper;
}

// Bit 4·column + row, for where `a` is at least `b` but for a near tie.
uint reaches(Block a, Block b) {
    uint bits = 0;
    [ForceUnroll] for (int i = 0; i < 16; i++) bits |= abs(a.at[i / 4][i % 4]) * NEAR_TIE >= abs(b.at[i / 4][i % 4]) ? 1u << i : 0;
    return bits;
}

// Where `differences` holds one column of a block.
int slot_of(int column, int down, int pitch) {
    return down * pitch + (column & 3) * 16 + (column >> 2);
}

float3 three_around(int column, int row, int pitch) {
    int at = slot_of(column, row >> 2, pitch);
    float4 middle = differences[at];
    float above = differences[max(at - pitch, 0)].w, under = differences[min(at + pitch, 12 * 68 - 1)].x;
    float4 four = (row & 2) == 0 ? float4(above, middle.xyz) : float4(middle.yzw, under);
    return (row & 1) == 0 ? four.xyz : four.yzw;
}

// The largest magnitude among each pixel and its 8 neighbours.
Block largest_around(Block here, int across, int down, int pitch) {
    int at = slot_of(4 * across, down, pitch);
    [ForceUnroll] for (int i = 0; i < 4; i++) differences[at + 16 * i] = here.at[i];
    GroupMemoryBarrierWithGroupSync();
    // Blocks at the tile's rim read a wrong neighbour here, for pixels that are not wanted.
    int up = down > 0 ? at - pitch : at, under = down < 11 ? at + pitch : at;
    float4 tallest[6];
    [ForceUnroll] for (int i = 0; i < 6; i++) {
        int offset = i == 0 ? 47 : i == 5 ? 1 : 16 * (i - 1);
        float4 own = abs(i == 0 || i == 5 ? differences[at + offset] : here.at[clamp(i - 1, 0, 3)]);
        float upper = max(own.x, own.y), lower = max(own.z, own.w);
        tallest[i] = float4(max(abs(differences[up + offset].w), upper), max(upper, own.z), max(own.y, lower),
                            max(lower, abs(differences[under + offset].x)));
    }
    Block largest;
    [ForceUnroll] for (int i = 0; i < 4; i++) largest.at[i] = max(max(tallest[i | 1], tallest[(i | 1) + 1]), tallest[i % 2 == 0 ? i : i + 2]);
    return largest;
}

// Among `wanted`, the pixels that outdo their neighbours here and `below`, and do not lie on an edge.
// `below` becomes the largest magnitudes here, and `earlier` loses the candidates that these outdo.
uint peaks<let SHIFT : int>(Block here, inout Block below, inout uint earlier, uint wanted, int across, int down, Settings p) {
    int pitch = 66 + 2 * SHIFT;
    Block largest = largest_around(here, across, down, pitch), rivals;
    if (earlier != 0) earlier &= reaches(below, largest);
    [ForceUnroll] for (int i = 0; i < 4; i++) rivals.at[i] = max(largest.at[i], max(abs(below.at[i]), p.threshold));
    below = largest;
    uint found = wanted & reaches(here, rivals);
    for (uint rest = found; rest != 0; rest &= rest - 1) {
        int bit = firstbitlow(rest), column = 4 * across + (bit >> 2), row = 4 * down + (bit & 3);
        float3 bend = curvature(three_around(column - 1, row, pitch), three_around(column, row, pitch), three_around(column + 1, row, pitch));
        if (!is_corner(bend, p.edge_bound)) found &= ~(1u << bit);
    }
    return found;
}

void store(Block block, uint level, int x, int y, int rows, RWStructuredBuffer<float4> levels, Octave octave) {
    uint at = (level_start(octave, level) + uint(y) * uint(octave.pitch) + uint(x)) / 4;
    [ForceUnroll] for (int i = 0; i < 4; i++) {
        if (i < rows) levels[at + i * (octave.pitch / 4)] = float4(block.at[0][i], block.at[1][i], block.at[2][i], block.at[3][i]);
    }
}

void run<let SHIFT : int, let R0 : int, let R1 : int, let R2 : int, let R3 : int, let R4 : int>(
    uint3 group, int thread, StructuredBuffer<uint> pixels, RWStructuredBuffer<float> bases, RWStructuredBuffer<float4> levels,
    RWStructuredBuffer<uint2> candidates, RWStructuredBuffer<Atomic<uint>> counts, Settings p) {
    typealias Own = Tile<SHIFT, R4>;
    Octave octave = p.octave;
    int left = 60 * group.x, top = 46 * group.y;
    Own tile;
    tile.column = uint(thread) % Own.COLUMNS;
    tile.part = uint(thread) / Own.COLUMNS;
    tile.across = SHIFT == 0 ? (thread & 1) | (thread >> 2 & 14) : (thread & 3) | (thread >> 1 & 12);
    tile.down = SHIFT == 0 ? (thread >> 1 & 3) | (thread >> 6 << 2) : (thread >> 2 & 1) | (thread >> 5 << 1);

    uint source_x = clamp((left >> SHIFT) - Own.MARGIN + tile.column, 0, octave.source_width - 1);
    int source_top = ((top + tile.part * Own.ROWS) >> SHIFT) - Own.ABOVE;
    uint indices[Own.HELD];
    [ForceUnroll] for (int i = 0; i < Own.HELD; i++) {
        indices[i] = uint(clamp(source_top + i, 0, octave.source_height - 1)) * uint(octave.source_width) + source_x;
    }
    if (R0 == 0) {
        [ForceUnroll] for (int i = 0; i < Own.HELD; i++) tile.held[i] = bases[octave.source + indices[i]];
    } else if (octave.source == BYTES) {
        [ForceUnroll] for (int i = 0; i < Own.HELD; i++) tile.held[i] = pixel_at(pixels, indices[i], true);
    } else {
        [ForceUnroll] for (int i = 0; i < Own.HELD; i++) tile.held[i] = pixel_at(pixels, indices[i], false);
    }

    int x = left + 4 * tile.across, y = top + 4 * tile.down;
    int rows = tile.across < 15 && x < octave.width ? min(top + 46, octave.height) - y : 0;
    int4 search = int4(max(octave.search.xy, int2(left, top) + 1), min(octave.search.zw, int2(left + 61, top + 47)));
    uint4 cut = uint4(clamp(search - int4(x, y, x, y), 0, 4));
    uint wanted = (0xffffu << 4 * cut.x) & ~(0xffffu << 4 * cut.z) & 0x1111 * ((15u << cut.y) & ~(15u << cut.w) & 15) & 0xffff;

    Block lower = tile.blur<0, R0>(p);
    GroupMemoryBarrierWithGroupSync();
    Block upper = tile.blur<1, R1>(p), below = minus(upper, lower);
    store(upper, 1, x, y, rows, levels, octave);
    GroupMemoryBarrierWithGroupSync();

    lower = tile.blur<2, R2>(p);
    store(lower, 2, x, y, rows, levels, octave);
    uint unused = 0, first = peaks<SHIFT>(minus(lower, upper), below, unused, wanted, tile.across, tile.down, p);

    upper = tile.blur<3, R3>(p);
    store(upper, 3, x, y, rows, levels, octave);
    [ForceUnroll] for (int i = 0; i < 4; i++) {
        uint at = octave.next + uint(y / 2 + i / 2) * uint((octave.width + 1) / 2) + uint(x / 2 + i % 2);
        if ((i & 2) < rows && x + 2 * (i % 2) < octave.width) bases[at] = upper.at[2 * (i % 2)][i & 2];
    }
    uint second = peaks<SHIFT>(minus(upper, lower), below, first, wanted, tile.across, tile.down, p);
    uint third = peaks<SHIFT>(minus(tile.blur<4, R4>(p), upper), below, second, wanted, tile.across, tile.down, p);

    uint3 found = uint3(first, second, third);
    if ((found.x | found.y | found.z) == 0) return;
    uint slot = counts[CANDIDATES + octave.list].add(countbits(found.x) + countbits(found.y) + countbits(found.z));
    [ForceUnroll] for (uint level = 0; level < 3; level++) {
        for (uint rest = found[level]; rest != 0 && slot < p.capacity; rest &= rest - 1) {
            int bit = firstbitlow(rest);
            candidates[octave.list * p.capacity + slot++] = candidate(octave, x + bit / 4, y + bit % 4, level + 1);
        }
    }
}

// The radii are those of the default options; `space.rs` repeats them. Smaller filters are padded with zeros.

// occupancy 3
[shader("compute")][numthreads(192, 1, 1)]
void sift_octave_doubled(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<uint> pixels,
                         uniform RWStructuredBuffer<float> bases, uniform RWStructuredBuffer<float4> levels,
                         uniform RWStructuredBuffer<uint2> candidates, uniform RWStructuredBuffer<Atomic<uint>> counts,
                         uniform Settings p) {
    run<1, 6, 8, 10, 12, 15>(group, thread, pixels, bases, levels, candidates, counts, p);
}

// occupancy 2
[shader("compute")][numthreads(192, 1, 1)]
void sift_octave_first(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<uint> pixels,
                       uniform RWStructuredBuffer<float> bases, uniform RWStructuredBuffer<float4> levels,
                       uniform RWStructuredBuffer<uint2> candidates, uniform RWStructuredBuffer<Atomic<uint>> counts,
                       uniform Settings p) {
    run<0, 6, 7, 10, 12, 15>(group, thread, pixels, bases, levels, candidates, counts, p);
}

// occupancy 2
[shader("compute")][numthreads(192, 1, 1)]
void sift_octave_later(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<uint> pixels,
                       uniform RWStructuredBuffer<float> bases, uniform RWStructuredBuffer<float4> levels,
                       uniform RWStructuredBuffer<uint2> candidates, uniform RWStructuredBuffer<Atomic<uint>> counts,
                       uniform Settings p) {
    run<0, 0, 5, 7, 10, 13>(group, thread, pixels, bases, levels, candidates, counts, p);
}
