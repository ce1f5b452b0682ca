// The directions of a keypoint, with a workgroup for each. Twin: `orient.rs`.
#include "window.slang"

struct Orienting {
    uint list, capacity, groups, first_index, most;  // `most` is 0 for upright
    float radius, peak_ratio;
    uint listed, weakest, coarseness;
};

static const uint BINS = 36;
static const float VOTE_SIGMA = 1.5;

// The last bin stands for the first.
groupshared Atomic<uint> votes[(BINS + 1) * 8];
groupshared float histogram[BINS], smooth[BINS], peaks[BINS];

// Whether this thread's bin is one of the site's directions, and its angle if so.
bool orient(Site site, Octave octave, uint thread, StructuredBuffer<float> levels, Orienting p, out float angle) {
    Window window = Window(site, octave);
    float sigma = VOTE_SIGMA * window.sigma, radius = p.radius * sigma, falloff = -0.7213475 / (sigma * sigma);
    window.cut(float2(radius), levels);
    float unit = window.unit(2.6 * sigma);
    for (uint i = thread; i < (BINS + 1) * 8; i += 64) votes[i].store(0);
    GroupMemoryBarrierWithGroupSync();
    for (int row = window.region.y + thread / 8; row < window.region.w; row += 8) {
        float dy = float(row - window.y) - window.rest.y;
        int2 ends = window.columns(disc_span(radius, dy));
        int start = window.start + row * window.pitch, column = ends.x + thread % 8;
        float dx = float(column - window.x) - window.rest.x;
        for (int at = start + column; at < start + ends.y; at += 8, dx += 8) {
            float2 gradient = window.polar(at, levels);
            float weight = gradient.x * unit * exp2((dx * dx + dy * dy) * falloff);
            float position = (gradient.y < 0 ? gradient.y + 1 : gradient.y) * (BINS - 1e-5);
            uint bin = uint(position), slot = 8 * bin + thread % 8;
            float upper = weight * (position - bin);
            votes[slot].add(vote(weight - upper));
            votes[slot + 8].add(vote(upper));
        }
    }
    GroupMemoryBarrierWithGroupSync();
    uint bin = min(thread, BINS - 1), previous = (bin + BINS - 1) % BINS, next = (bin + 1) % BINS;
    if (thread < BINS) {
        uint sum = 0;
        [ForceUnroll] for (uint i = 0; i < 8; i++) sum += tally(votes[8 * bin + (i + bin / 4) % 8].load());
        for (uint i = 0; i < 8 && bin == 0; i++) sum += tally(votes[8 * BINS + i].load());
        histogram[bin] = sum;
    }
    GroupMemoryBarrierWithGroupSync();
    float outer = histogram[(bin + BINS - 2) % BINS] + histogram[(bin + 2) % BINS];
    float here = outer + 4 * (histogram[previous] + histogram[next]) + 6 * histogram[bin];
    if (thread < BINS) smooth[bin] = here;
    GroupMemoryBarrierWithGroupSync();
    float before = smooth[previous], after = smooth[next];
    bool is_peak = thread < BINS && here > before && here >= after;
    if (thread < BINS) peaks[bin] = is_peak ? here : 0;
    GroupMemoryBarrierWithGroupSync();
    angle = 0;
    if (!is_peak && thread > 0) return false;
    float highest = 0;
    uint higher = 0;
    [ForceUnroll] for (uint i = 0; i < BINS; i++) {
        highest = max(highest, peaks[i]);
        higher += peaks[i] > here || (peaks[i] == here && i < bin) ? 1 : 0;
    }
    if (!is_peak) return highest == 0;
    angle = wrap((bin + 0.5 * (before - after) / ((before - here) + (after - here))) * (TAU / BINS));
    return higher < p.most && here >= p.peak_ratio * highest;
}

// occupancy 24
[shader("compute")][numthreads(64, 1, 1)]
void sift_orient(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<Octave> octaves,
                 uniform StructuredBuffer<float> levels, uniform StructuredBuffer<Site> places,
                 uniform RWStructuredBuffer<Atomic<uint>> counts, uniform RWStructuredBuffer<Site> sites, uniform Orienting p) {
    uint count = min(counts[PLACES + p.list].load(), p.capacity);
    Listing listing = { p.listed, p.weakest, p.coarseness };
    for (uint item = group.x; item < count; item += p.groups) {
        Site site = places[p.list * p.capacity + item];
        bool is_direction = thread == 0;
        float angle = 0;
        if (p.most > 0) is_direction = orient(site, octaves[(site.origin >> 8) - p.first_index], thread, levels, p, angle);
        site.keypoint.angle = angle;
        if (is_direction) append(site, sites, counts, listing);
    }
}

// The strongest direction of each of `capacity` given sites.
[shader("compute")][numthreads(64, 1, 1)]
void sift_orient_given(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<Octave> octaves,
                       uniform StructuredBuffer<float> levels, uniform StructuredBuffer<Site> places,
                       uniform RWStructuredBuffer<Site> sites, uniform Orienting p) {
    for (uint item = group.x; item < p.capacity; item += p.groups) {
        Site site = places[item];
        float angle;
        if (!orient(site, octaves[(site.origin >> 8) - p.first_index], thread, levels, p, angle)) continue;
        site.keypoint.angle = angle;
        sites[item] = site;
    }
}
