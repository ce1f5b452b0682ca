// From a candidate to a keypoint, with a workgroup for each. Twin: `refine.rs`.
//
// Levels that were not stored are filtered here from the octave's source, for just the 3 × 3 pixels in question.
// That is far cheaper than making and storing them everywhere.
#include "space.slang"
#include "../fit.slang"

struct Refining {
    uint list, candidate_capacity, capacity, groups;
    uint first_index, levels, last_stored, tap_stride;
    uint subpixel, darkness, is_signed;
    float threshold, loose_edge_bound, edge_bound, sigma;
};

static const int MOST_MOVES = 4;
static const float MOVE_BEYOND = 0.6, LARGEST_OFFSET = 1.0, SEAM_DISCOUNT = 0.994;

// For each of four levels: its taps from −32 on, and three rows of source columns filtered downwards.
groupshared float weights[4][64];
groupshared float halfway[4][3][49];
groupshared float gaussians[36];
groupshared int3 verdict;

// occupancy 20
[shader("compute")][numthreads(64, 1, 1)]
void sift_refine(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<Octave> octaves,
                 uniform StructuredBuffer<float> taps, uniform StructuredBuffer<uint> pixels, uniform StructuredBuffer<float> bases,
                 uniform StructuredBuffer<float> levels, uniform StructuredBuffer<uint2> candidates,
                 uniform RWStructuredBuffer<Atomic<uint>> counts, uniform RWStructuredBuffer<Site> places, uniform Refining p) {
    uint count = min(counts[CANDIDATES + p.list].load(), p.candidate_capacity);
    for (uint item = group.x; item < count; item += p.groups) {
        uint2 packed = candidates[p.list * p.candidate_capacity + item];
        Octave octave = octaves[(packed.x >> 24) - p.first_index];
        int x = packed.x & 0xffffff, y = packed.y & 0xffffff, level = packed.y >> 24, shift = octave.shift;
        for (int moves = 0;; moves++) {
            // The first 36 threads each stand for one value.
            uint slot = min(thread / 9, 3), own_level = level - 1 + slot;
            int dx = int(thread % 3) - 1, row = thread / 3 % 3, own_radius = -1;
            float value = 0;
            if (own_level >= octave.first_stored && own_level <= p.last_stored) {
                value = levels[level_start(octave, own_level) + uint(y + row - 1) * uint(octave.pitch) + uint(x + dx)];
            }
            int radii[4];
            [ForceUnroll] for (uint i = 0; i < 4; i++) {
                uint needed = level - 1 + i, start = octave.taps + needed * p.tap_stride;
                radii[i] = -1;
                if (needed < octave.first_stored || needed > p.last_stored) {
                    radii[i] = int(taps[start]);
                    weights[i][thread] = taps[start + 1 + abs(int(thread) - 32)];
                }
                if (i == slot) own_radius = radii[i];
            }
            GroupMemoryBarrierWithGroupSync();
            for (uint i = 0; i < 4; i++) {
                int radius = i == 0 ? radii[0] : i == 1 ? radii[1] : i == 2 ? radii[2] : radii[3];
                int column = ((x + 1 + radius) >> shift) - int(thread);
                if (radius < 0 || column << shift < x - 1 - radius) continue;
                float3 sums = 0;
                for (int source = (y + 1 + radius) >> shift; source << shift >= y - 1 - radius; source -= 4) {
                    float values[4];
                    [ForceUnroll] for (int k = 0; k < 4; k++) values[k] = source_at(pixels, bases, octave, column, source - k);
                    [ForceUnroll] for (int k = 0; k < 4; k++) {
                        int at = 32 + y - ((source - k) << shift);
                        sums += float3(weights[i][at - 1], weights[i][at], weights[i][at + 1]) * values[k];
                    }
                }
                [ForceUnroll] for (int k = 0; k < 3; k++) halfway[i][k][thread] = sums[k];
            }
            GroupMemoryBarrierWithGroupSync();
            if (thread < 36) {
                int last = (x + 1 + own_radius) >> shift;
                for (int source = last; own_radius >= 0 && source << shift >= x - 1 - own_radius; source--) {
                    value += weights[slot][32 + x + dx - (source << shift)] * halfway[slot][row][last - source];
                }
                gaussians[thread] = value;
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
                            uint place = counts[PLACES + p.list].add(1);
                            if (place < p.capacity) places[p.list * p.capacity + place] = site;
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
