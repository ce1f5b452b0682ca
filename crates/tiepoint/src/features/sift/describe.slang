// SIFT and GLOH descriptors, with a workgroup for each. It fuses gradients, binning and normalisation, so that no
// gradient image is ever stored. Twin: `describe.rs`.
//
// The histogram has a spare bin on each axis, in place of a test or a wrap. So the 8 votes of a sample lie at fixed
// offsets from one address. Shared memory is the limit: of the four threads in a warp that share a copy, two start
// with the even direction and two with the odd one, so that at most two meet in a bank.
#include "window.slang"

struct Describing {
    uint limit, groups, first_index;
    uint normalization, is_float;
    float cell;
};

// All of them vote, and the first 64 then make the descriptor.
static const uint THREADS = 128;
static const uint ROOT = 0, PLAIN = 1, RAW = 2;
static const float GLOH_RADIUS = 3.5355339, CLAMP = 0.2;

// 6 × 6 × 10 and 3 × 9 × 18 bins, each in 8 copies.
groupshared Atomic<uint> sift_votes[23 * THREADS];
groupshared Atomic<uint> gloh_votes[31 * THREADS];
groupshared float values[272];
groupshared float partial[2][64];

uint bin_index<let GLOH : bool>(uint row, uint column, uint direction) {
    return GLOH ? (row * 9 + column) * 18 + direction : (row * 6 + column) * 10 + direction;
}

uint copies_of<let GLOH : bool>(uint bin, uint thread) {
    uint sum = 0;
    [ForceUnroll] for (uint copy = 0; copy < 8; copy++) {
        uint at = 8 * bin + (copy ^ (thread / 4 % 8));
        if (GLOH) sum += tally(gloh_votes[at].load());
        else sum += tally(sift_votes[at].load());
    }
    return sum;
}

// The spare direction stands for the first.
uint total_of<let GLOH : bool>(uint row, uint column, uint direction, uint thread) {
    uint bin = bin_index<GLOH>(row, column, direction), sum = copies_of<GLOH>(bin, thread);
    if (direction == 0) sum += copies_of<GLOH>(bin + (GLOH ? 16 : 8), thread);
    return sum;
}

float sum_over_group(float own, uint round, uint thread) {
    if (thread < 64) partial[round][thread] = own;
    GroupMemoryBarrierWithGroupSync();
    if (thread >= 64) return 0;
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
    float unit = window.unit((GLOH ? 2.2 : 1.4) * max(cell.x, cell.y));
    float2 over = 1 / (max(slant, 1e-6) * float2(cosine < 0 ? -1 : 1, sine < 0 ? -1 : 1));
    float2 along = float2(cosine, sine) / cell.x, across = float2(-sine, cosine) / cell.y;
    float falloff = site.aspect == 0 ? -0.18033688 : 0, own_turn = site.keypoint.angle / TAU;
    float copy = thread % 8, log_unit = log2(unit);

    [ForceUnroll] for (uint i = 0; i < (GLOH ? 31 : 23); i++) {
        if (GLOH) gloh_votes[THREADS * i + thread].store(0);
        else sift_votes[THREADS * i + thread].store(0);
    }
    GroupMemoryBarrierWithGroupSync();
    for (int y = window.region.y + thread / 8; y < window.region.w; y += THREADS / 8) {
        float dy = float(y - window.y) - window.rest.y;
        float2 middles = dy * float2(-sine, cosine) * over, halves = sides * abs(over);
        float2 span = float2(max(middles.x - halves.x, middles.y - halves.y), min(middles.x + halves.x, middles.y + halves.y));
        int2 ends = window.columns(GLOH ? disc_span(GLOH_RADIUS * cell.x, dy) : span);
        int start = window.start + y * window.pitch, x = ends.x + thread % 8;
        float2 uv = (float(x - window.x) - window.rest.x) * float2(along.x, across.x) + dy * float2(along.y, across.y);
        for (int at = start + x; at < start + ends.y; at += 8, uv += 8 * float2(along.x, across.x)) {
            float2 gradient = window.polar(at, levels), grid = saturate(0.2 * uv + 0.5) * 4.99999;
            float square = uv.x * uv.x + uv.y * uv.y;
            if (GLOH) {
                float radius = sqrt(square) * (15 / GLOH_RADIUS), sector = turns(uv.y, uv.x);
                float ring = max(max(radius / 12 - 0.25, radius * 0.1 - 0.35), radius * 0.125 - 0.625);
                grid = float2((sector < 0 ? sector + 1 : sector) * 7.99999, saturate(ring) * 1.99999);
            }
            float3 position = float3(grid, frac(own_turn - gradient.y) * (GLOH ? 15.99999 : 7.99999)), lower = floor(position);
            float3 upper_share = position - lower, lower_share = 1 - upper_share;
            int slot = int(lower.y * (GLOH ? 1296 : 480) + (lower.x * (GLOH ? 144 : 80) + (lower.z * 8 + copy)));
            int swap = (slot ^ thread) & 8;
            int2 slots = int2(slot + swap, slot + 8 - swap);
            float first_share = swap != 0 ? upper_share.z : lower_share.z;
            float weight = gradient.x * exp2(square * falloff + log_unit);
            [ForceUnroll] for (uint i = 0; i < 8; i++) {
                float share = weight * (i / 4 == 0 ? lower_share.y : upper_share.y) * (i / 2 % 2 == 0 ? lower_share.x : upper_share.x);
                uint value = vote(share * (i % 2 == 0 ? first_share : 1 - first_share));
                int word = slots[i % 2] + 8 * int(bin_index<GLOH>(i / 4, i / 2 % 2, 0));
                if (GLOH) gloh_votes[word].add(value);
                else sift_votes[word].add(value);
            }
        }
    }
    GroupMemoryBarrierWithGroupSync();

    float own[(LENGTH + 63) / 64], squares = 0, norm = 0;
    [ForceUnroll] for (uint i = 0; i < (LENGTH + 63) / 64; i++) {
        uint bin = 64 * i + thread;
        own[i] = 0;
        if (thread >= 64) continue;
        if (!GLOH) {
            own[i] = total_of<GLOH>(bin / 32 + 1, bin / 8 % 4 + 1, bin % 8, thread);
        } else if (bin < LENGTH) {
            // The disc takes all sectors of ring 0, and the spare sector stands for the first.
            uint ring = (bin + 112) / 128, sector = bin < 16 ? 0 : (bin + 112) / 16 % 8, sum = 0;
            for (uint column = sector; column < 9; column += bin < 16 ? 1 : 8) sum += total_of<GLOH>(ring, column, bin % 16, thread);
            own[i] = sum;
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
        if (thread >= 64 || 64 * i + thread >= LENGTH) continue;
        if (p.is_float != 0) descriptors[item * LENGTH + 64 * i + thread] = asuint(value);
        values[64 * i + thread] = value;
    }
    GroupMemoryBarrierWithGroupSync();
    for (uint word = thread; word < LENGTH / 4 && p.is_float == 0; word += THREADS) {
        uint bytes = 0;
        [ForceUnroll] for (uint i = 0; i < 4; i++) bytes |= fixed_point(min(512 * values[4 * word + i], 255)) << 8 * i;
        descriptors[item * (LENGTH / 4) + word] = bytes;
    }
}

// occupancy 10
[shader("compute")][numthreads(128, 1, 1)]
void sift_describe(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<Octave> octaves,
                   uniform StructuredBuffer<float> levels, uniform StructuredBuffer<Site> sites, uniform StructuredBuffer<uint> counts,
                   uniform RWStructuredBuffer<uint> descriptors, uniform Describing p) {
    for (uint item = group.x; item < min(counts[FOUND], p.limit); item += p.groups) {
        describe<false, 128>(sites[item], item, octaves[(sites[item].origin >> 8) - p.first_index], thread, levels, descriptors, p);
    }
}

// occupancy 8
[shader("compute")][numthreads(128, 1, 1)]
void gloh_describe(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<Octave> octaves,
                   uniform StructuredBuffer<float> levels, uniform StructuredBuffer<Site> sites, uniform StructuredBuffer<uint> counts,
                   uniform RWStructuredBuffer<uint> descriptors, uniform Describing p) {
    for (uint item = group.x; item < min(counts[FOUND], p.limit); item += p.groups) {
        describe<true, 272>(sites[item], item, octaves[(sites[item].origin >> 8) - p.first_index], thread, levels, descriptors, p);
    }
}
