// From a candidate to a keypoint, with a workgroup for each. Twin: `refine.rs`.
//
// Levels that were not stored are filtered here from the octave's source, for just the 3 × 3 pixels in question.
// That is far cheaper than making and storing them everywhere.
#include "space.slang"
#include "../fit.slang"

struct Refining {
    float4 taps[15];  // 20 for each of the levels 0, 4 and 5
    uint list, candidate_capacity, capacity, groups;
    uint first_index, levels, last_stored, tap_stride;
    uint subpixel, darkness, is_signed;
    float threshold, loose_edge_bound, edge_bound, sigma;
};

static const int MOST_MOVES = 4;
static const float MOVE_BEYOND = 0.6, LARGEST_OFFSET = 1.0, SEAM_DISCOUNT = 0.994;

// For each of those levels: its taps from −24 on, and four rows of source columns filtered downwards.
groupshared float weights[3][48];
groupshared float halfway[3][4][41];
groupshared float gaussians[36];
groupshared int3 verdict;

struct Reach<let SHIFT : int, let WIDEST : int> {
    static const int ROWS = 3 + SHIFT, ABOVE = WIDEST >> SHIFT, HELD = ABOVE + ((ROWS - 1 + WIDEST) >> SHIFT) + 1;
};

// Filters one source column into `halfway`, for `COUNT` levels from `FIRST` on. `top` is the row of the first result.
void filter_down<let SHIFT : int, let FIRST : int, let COUNT : int, let RADIUS : int, let WIDEST : int>(
    StructuredBuffer<uint> pixels, StructuredBuffer<float> bases, Octave octave, int column, int top, uint thread, Refining p) {
    typealias Own = Reach<SHIFT, WIDEST>;
    float held[Own.HELD];
    uint indices[Own.HELD], x = clamp(column, 0, octave.source_width - 1);
    [ForceUnroll] for (int i = 0; i < Own.HELD; i++) {
        indices[i] = uint(clamp((top >> SHIFT) - Own.ABOVE + i, 0, octave.source_height - 1)) * uint(octave.source_width) + x;
    }
    if (octave.source == BYTES) {
        [ForceUnroll] for (int i = 0; i < Own.HELD; i++) held[i] = pixel_at(pixels, indices[i], true);
    } else if (octave.source == FLOATS) {
        [ForceUnroll] for (int i = 0; i < Own.HELD; i++) held[i] = pixel_at(pixels, indices[i], false);
    } else {
        [ForceUnroll] for (int i = 0; i < Own.HELD; i++) held[i] = bases[octave.source + indices[i]];
    }
    [ForceUnroll] for (int level = FIRST; level < FIRST + COUNT; level++) {
        [ForceUnroll] for (int row = 0; row < Own.ROWS; row++) {
            float sum = 0;
            [ForceUnroll] for (int i = 0; i < Own.HELD; i++) {
                int distance = abs(row - ((i - Own.ABOVE) << SHIFT));
                if (distance <= (level == FIRST ? RADIUS : WIDEST)) sum += p.taps[5 * level + distance / 4 % 5][distance % 4] * held[i];
            }
            halfway[level][row][thread] = sum;
        }
    }
}

// The radii of the levels 0, 4 and 5 are at most 6, 15 and 18 + SHIFT.
void refine<let SHIFT : int>(uint group, uint thread, StructuredBuffer<Octave> octaves, StructuredBuffer<uint> pixels,
                             StructuredBuffer<float> bases, StructuredBuffer<float> levels, StructuredBuffer<uint2> candidates,
                             RWStructuredBuffer<Atomic<uint>> counts, RWStructuredBuffer<Site> places, StructuredBuffer<float> taps,
                             Refining p) {
    const int THREADS = 64 >> SHIFT, LEFT = 18 >> SHIFT, COLUMNS = 39 - 18 * SHIFT;
    uint count = min(counts[CANDIDATES + p.list].load(), p.candidate_capacity);
    if (group >= count) return;
    [ForceUnroll] for (uint i = 0; i < 3; i++) {
        for (int at = thread; at < 48 && p.last_stored == p.levels; at += THREADS) weights[i][at] = taps[(6 * min(p.list, 1) + (i == 0 ? 0 : 3 + i)) * p.tap_stride + abs(at - 24)];
    }
    for (uint item = group; item < count; item += p.groups) {
        uint2 packed = candidates[p.list * p.candidate_capacity + item];
        Octave octave = octaves[(packed.x >> 24) - p.first_index];
        int x = packed.x & 0xffffff, y = packed.y & 0xffffff, level = packed.y >> 24;
        for (int moves = 0;; moves++) {
            for (uint i = thread; i < 36; i += THREADS) {
                uint own = level - 1 + i / 9, at = uint(y - 1 + i / 3 % 3) * uint(octave.pitch) + uint(x - 1 + i % 3);
                if (own >= octave.first_stored && own <= p.last_stored) gaussians[i] = levels[level_start(octave, own) + at];
            }
            if (octave.first_stored > 0) {
                int first = ((x - 1) >> SHIFT) - LEFT, top = (y - 1) >> SHIFT << SHIFT;
                if (thread < COLUMNS) {
                    if (level == 1) filter_down<SHIFT, 0, 1, 6, 6>(pixels, bases, octave, first + thread, top, thread, p);
                    else if (level == 2) filter_down<SHIFT, 1, 1, 15, 15>(pixels, bases, octave, first + thread, top, thread, p);
                    else filter_down<SHIFT, 1, 2, 15, 18 + SHIFT>(pixels, bases, octave, first + thread, top, thread, p);
                }
                GroupMemoryBarrierWithGroupSync();
                if (thread < (level == 3 ? 18 : 9)) {
                    uint which = min(level - 1, 1) + thread / 9, row = y - 1 - top + thread / 3 % 3;
                    int start = 24 + x - 1 + int(thread % 3) - (first << SHIFT);
                    float2 sums = 0;
                    [ForceUnroll] for (int i = 0; i < COLUMNS; i++) sums[i % 2] += weights[which][start - (i << SHIFT)] * halfway[which][row][i];
                    gaussians[(level == 1 ? 0 : level == 2 ? 27 : 18) + thread] = sums.x + sums.y;
                }
            }
            GroupMemoryBarrierWithGroupSync();
            if (thread == 0) {
                float cube[27];
                [ForceUnroll] for (uint i = 0; i < 27; i++) cube[i] = gaussians[i + 9] - gaussians[i];
                int3 move = 0;
                if (moves > 0 || (is_extremum(cube, level == p.levels ? SEAM_DISCOUNT : 1) && is_corner(curvature(cube), p.loose_edge_bound))) {
                    Fit fitted = fit(cube);
                    float3 offset = p.subpixel != 0 ? fitted.offset : float3(0);
                    float peak = p.subpixel != 0 ? fitted.value : cube[13];
                    [ForceUnroll] for (uint i = 0; i < 3; i++) move[i] = offset[i] > MOVE_BEYOND ? 1 : offset[i] < -MOVE_BEYOND ? -1 : 0;
                    move.z = clamp(level + move.z, 1, int(p.levels)) - level;
                    if (moves == MOST_MOVES || !contains(octave.inside, x + move.x, y + move.y)) move = 0;
                    float darkness = p.darkness != 0 ? clamp(2 * gaussians[13] + 0.1, 0.1, 1.0) : 1;
                    if (all(move == 0) && all(abs(offset) < LARGEST_OFFSET) && abs(peak) > p.threshold * darkness
                        && is_corner(curvature(cube), p.edge_bound) && contains(octave.core, x, y)) {
                        // Candidates that end on one sample give equal sites, so it does not matter which comes first.
                        uint sample = level_start(octave, level) + uint(y) * uint(octave.pitch) + uint(x), bit = 1u << sample % 32;
                        if ((counts[COUNTS_END + sample / 32].or(bit) & bit) == 0) {
                            float2 position = (float2(int2(x + octave.left, y + octave.top)) + offset.xy) * octave.pixel_size;
                            float scale = p.sigma * exp2((level + offset.z) / p.levels) * octave.pixel_size;
                            float side = p.is_signed == 0 ? 0 : peak < 0 ? -1 : 1;
                            Site site = { { position.x, position.y, scale, 0, abs(peak), side }, octave.index << 8 | level, 0 };
                            uint place = counts[PLACES + p.list / 2].add(1);
                            if (place < p.capacity) places[p.list / 2 * p.capacity + place] = site;
                        }
                    }
                }
                verdict = move;
            }
            GroupMemoryBarrierWithGroupSync();
            int3 move = verdict;
            if (all(move == 0)) break;
            x += move.x;
            y += move.y;
            level += move.z;
        }
    }
}

// occupancy 32
[shader("compute")][numthreads(32, 1, 1)]
void sift_refine_doubled(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<Octave> octaves,
    uniform StructuredBuffer<float> taps, uniform StructuredBuffer<uint> pixels, uniform StructuredBuffer<float> bases,
    uniform StructuredBuffer<float> levels, uniform StructuredBuffer<uint2> candidates,
    uniform RWStructuredBuffer<Atomic<uint>> counts, uniform RWStructuredBuffer<Site> places, uniform Refining p) {
    refine<1>(group.x, thread, octaves, pixels, bases, levels, candidates, counts, places, taps, p);
}

// occupancy 16
[shader("compute")][numthreads(64, 1, 1)]
void sift_refine(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<Octave> octaves,
    uniform StructuredBuffer<float> taps, uniform StructuredBuffer<uint> pixels, uniform StructuredBuffer<float> bases,
    uniform StructuredBuffer<float> levels, uniform StructuredBuffer<uint2> candidates,
    uniform RWStructuredBuffer<Atomic<uint>> counts, uniform RWStructuredBuffer<Site> places, uniform Refining p) {
    refine<0>(group.x, thread, octaves, pixels, bases, levels, candidates, counts, places, taps, p);
}
