// SIFT and GLOH descriptors, with a workgroup for each. It fuses gradients, binning and normalisation, so that no
// gradient image is ever stored. Twin: `describe.rs`.
//
// The 8 bins that a sample votes for differ in the parities of their row, column and direction. The histogram is
// laid out so that these parities, and one of four copies, pick the bank of shared memory. Each of eight
// neighbouring threads starts with other parities, so 32 threads always hit 32 banks, and atomic additions never wait.
#include "window.slang"

struct Describing {
    uint limit, groups, first_index;
    uint normalization, is_float;
    float cell;
};

static const uint ROOT = 0, PLAIN = 1, RAW = 2;
static const float GLOH_RADIUS = 3.5355339, CLAMP = 0.2;

groupshared Atomic<uint> sift_votes[36 * 32];
groupshared Atomic<uint> gloh_votes[64 * 32];
groupshared float values[272];
groupshared float partial[2][64];

// The two bins on one axis that a position lies between: their parts of an address, and their shares.
struct Split {
    uint2 address;
    float2 share;

    // The first has this `parity`. Pairs of bins are `stride` apart, and wrap by `mask`.
    __init(float position, uint parity, uint bit, uint stride, uint mask) {
        uint lower = uint(position);
        float upper_share = position - lower, first = ((lower ^ parity) & 1) != 0 ? upper_share : 1 - upper_share;
        address = ((lower + uint2(1 - parity, parity)) >> 1 & mask) * stride + uint2(parity, 1 - parity) * bit;
        share = float2(first, 1 - first);
    }
};

float total_of<let GLOH : bool>(uint row, uint column, uint direction) {
    uint pair = GLOH ? (row / 2 * 4 + column / 2) * 8 + direction / 2 : (row / 2 * 3 + column / 2) * 4 + direction / 2;
    uint at = 32 * pair + row % 2 * 4 + column % 2 * 2 + direction % 2, sum = 0;
    [ForceUnroll] for (uint copy = 0; copy < 4; copy++) {
        uint word = at + 8 * ((copy + pair) % 4);
        if (GLOH) sum += gloh_votes[word].load();
        else sum += sift_votes[word].load();
    }
    return sum;
}

float sum_over_group(float own, uint round, uint thread) {
    partial[round][thread] = own;
    GroupMemoryBarrierWithGroupSync();
    float4 sums = 0;
    [ForceUnroll] for (uint i = 0; i < 64; i++) sums[i % 4] += partial[round][i];
    return (sums.x + sums.y) + (sums.z + sums.w);
}

void describe<let GLOH : bool, let LENGTH : int>(Site site, uint item, Octave octave, uint thread, StructuredBuffer<float> levels,
                                                 RWStructuredBuffer<uint> descriptors, Describing p) {
    Window window = Window(site, octave);
    float2 cell = site.aspect == 0 ? float2(p.cell * window.sigma) : 3 * window.sigma * float2(max(site.aspect, 1), 1 / min(site.aspect, 1));
    // The hardware's sine is accurate only within ±π.
    float sine = -sin(site.keypoint.angle - TAU / 2), cosine = -cos(site.keypoint.angle - TAU / 2);
    float2 sides = 2.5 * cell, slant = abs(float2(cosine, sine));
    window.cut(GLOH ? GLOH_RADIUS * cell : float2(dot(sides, slant), dot(sides, slant.yx)), levels);
    float unit = window.unit((GLOH ? 3 : 1) * (cell.x + 2) * (cell.y + 2));
    float2 over = 1 / (max(slant, 1e-6) * float2(cosine < 0 ? -1 : 1, sine < 0 ? -1 : 1));
    float2 along = float2(cosine, sine) / cell.x, across = float2(-sine, cosine) / cell.y;
    float falloff = site.aspect == 0 ? -0.18033688 : 0, own_turn = site.keypoint.angle / TAU;

    [ForceUnroll] for (uint i = 0; i < (GLOH ? 32 : 18); i++) {
        if (GLOH) gloh_votes[64 * i + thread].store(0);
        else sift_votes[64 * i + thread].store(0);
    }
    GroupMemoryBarrierWithGroupSync();
    for (int y = window.region.y + thread / 8; y < window.region.w; y += 8) {
        float dy = float(y - window.y) - window.rest.y;
        float2 middles = dy * float2(-sine, cosine) * over, halves = sides * abs(over);
        float2 span = float2(max(middles.x - halves.x, middles.y - halves.y), min(middles.x + halves.x, middles.y + halves.y));
        int2 ends = window.columns(GLOH ? disc_span(GLOH_RADIUS * cell.x, dy) : span);
        for (int x = ends.x + thread % 8; x < ends.y; x += 8) {
            float2 offset = float2(float(x - window.x) - window.rest.x, dy), gradient = window.polar(x, y, levels);
            float u = dot(offset, along), v = dot(offset, across), square = u * u + v * v;
            float2 grid = clamp(float2(u, v) + 2.5, 0, 4.9999);
            if (GLOH) {
                float radius = sqrt(square) * (15 / GLOH_RADIUS);
                float ring = max(max(radius / 6 - 0.5, radius * 0.2 - 0.7), radius * 0.25 - 1.25);
                grid = float2(8 * turns(v, u) + 8, clamp(ring, 0, 1.9999));
            }
            Split row = Split(grid.y, thread >> 2 & 1, 4, GLOH ? 1024 : 384, 0xffffffff);
            Split column = Split(grid.x, thread >> 1 & 1, 2, GLOH ? 256 : 128, GLOH ? 3 : 0xffffffff);
            Split direction = Split((GLOH ? 16 : 8) * (own_turn + 1 - gradient.y), thread & 1, 1, 32, GLOH ? 7 : 3);
            float weight = gradient.x * unit * exp2(square * falloff);
            [ForceUnroll] for (uint i = 0; i < 8; i++) {
                uint at = ((thread & 24) + row.address[i / 4]) + column.address[i / 2 % 2] + direction.address[i % 2];
                uint vote = fixed_point(weight * row.share[i / 4] * column.share[i / 2 % 2] * direction.share[i % 2]);
                if (GLOH) gloh_votes[at].add(vote);
                else sift_votes[at].add(vote);
            }
        }
    }
    GroupMemoryBarrierWithGroupSync();

    float own[(LENGTH + 63) / 64], squares = 0, norm = 0;
    [ForceUnroll] for (uint i = 0; i < (LENGTH + 63) / 64; i++) {
        uint bin = 64 * i + thread;
        own[i] = 0;
        if (!GLOH) {
            own[i] = total_of<GLOH>(bin / 32 + 1, bin / 8 % 4 + 1, bin % 8);
        } else if (bin < 16) {
            for (uint sector = 0; sector < 8; sector++) own[i] += total_of<GLOH>(0, sector, bin);
        } else if (bin < LENGTH) {
            own[i] = total_of<GLOH>((bin + 112) / 128, (bin + 112) / 16 % 8, bin % 16);
        }
        own[i] /= unit;
        squares += own[i] * own[i];
    }
    float length = sqrt(sum_over_group(squares, 0, thread));
    [ForceUnroll] for (uint i = 0; i < (LENGTH + 63) / 64; i++) {
        if (p.normalization != RAW) own[i] = length < 1e-4 ? 0 : min(own[i], CLAMP * length);
        norm += p.normalization == ROOT ? own[i] : own[i] * own[i];
    }
    norm = max(sum_over_group(norm, 1, thread), 1e-30);
    [ForceUnroll] for (uint i = 0; i < (LENGTH + 63) / 64; i++) {
        float value = p.normalization == ROOT ? sqrt(own[i] / norm) : p.normalization == PLAIN ? own[i] * rsqrt(norm) : own[i];
        if (64 * i + thread >= LENGTH) continue;
        if (p.is_float != 0) descriptors[item * LENGTH + 64 * i + thread] = asuint(value);
        values[64 * i + thread] = value;
    }
    GroupMemoryBarrierWithGroupSync();
    for (uint word = thread; word < LENGTH / 4 && p.is_float == 0; word += 64) {
        uint bytes = 0;
        [ForceUnroll] for (uint i = 0; i < 4; i++) bytes |= fixed_point(min(512 * values[4 * word + i], 255)) << 8 * i;
        descriptors[item * (LENGTH / 4) + word] = bytes;
    }
}

// occupancy 16
[shader("compute")][numthreads(64, 1, 1)]
void sift_describe(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<Octave> octaves,
                   uniform StructuredBuffer<float> levels, uniform StructuredBuffer<Site> sites, uniform StructuredBuffer<uint> counts,
                   uniform RWStructuredBuffer<uint> descriptors, uniform Describing p) {
    for (uint item = group.x; item < min(counts[FOUND], p.limit); item += p.groups) {
        describe<false, 128>(sites[item], item, octaves[(sites[item].origin >> 8) - p.first_index], thread, levels, descriptors, p);
    }
}

// occupancy 12
[shader("compute")][numthreads(64, 1, 1)]
void gloh_describe(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<Octave> octaves,
                   uniform StructuredBuffer<float> levels, uniform StructuredBuffer<Site> sites, uniform StructuredBuffer<uint> counts,
                   uniform RWStructuredBuffer<uint> descriptors, uniform Describing p) {
    for (uint item = group.x; item < min(counts[FOUND], p.limit); item += p.groups) {
        describe<true, 272>(sites[item], item, octaves[(sites[item].origin >> 8) - p.first_index], thread, levels, descriptors, p);
    }
}
