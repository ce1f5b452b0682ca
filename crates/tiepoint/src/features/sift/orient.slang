// The directions of a keypoint, with a workgroup for each. Twin: `orient.rs`.
#include "window.slang"

struct Orienting {
    uint first_octave;  // the index of the tile's first
    uint most;          // directions at one site
    float radius;       // in units of the window's σ
    float peak_ratio;
};

// WGSL cannot pass a member of the parameters to a function, and Slang sees through a plain copy.
[ForceInline] Orienting copy_of(Orienting member) {
    return { member.first_octave, member.most, member.radius, member.peak_ratio };
}

static const uint THREADS = 64;
static const uint BINS = 36;
static const float WINDOW_SIGMA = 1.5;

// The last bin stands for the first.
groupshared Atomic<uint> sums[(BINS + 1) * COPIES];
groupshared float histogram[BINS];
groupshared float smooth[BINS];
groupshared float peaks[BINS];

// Adds each gradient's weighted magnitude to the two nearest bins of `sums`.
void accumulate(Site site, DeviceOctave octave, uint thread, StructuredBuffer<float> levels, float radius_in_sigmas) {
    Window window = Window(site, octave);
    float sigma = WINDOW_SIGMA * window.sigma;
    float radius = radius_in_sigmas * sigma;
    // exp(−r² / 2σ²) = 2^(r² · falloff), with log₂ e / 2 = 0.72.
    float falloff = -0.7213475 / (sigma * sigma);
    window.cut(float2(radius), levels);
    // The weights add up to those of a square with sides of √(2π)·σ = 2.51 σ.
    float unit = window.unit(2.6 * sigma);
    for (uint i = thread; i < (BINS + 1) * COPIES; i += THREADS) sums[i].store(0);
    GroupMemoryBarrierWithGroupSync();

    uint copy = thread % COPIES;
    for (int row = window.region.y + thread / COPIES; row < window.region.w; row += THREADS / COPIES) {
        float dy = float(row - window.y) - window.rest.y;
        int2 ends = window.columns(disc_span(radius, dy));
        int start = window.start + row * window.pitch;
        int column = ends.x + copy;
        float dx = float(column - window.x) - window.rest.x;
        for (int at = start + column; at < start + ends.y; at += COPIES, dx += COPIES) {
            float2 gradient = window.polar(at, levels);
            float weight = gradient.x * unit * exp2((dx * dx + dy * dy) * falloff);
            // A whole turn stays just short of the spare bin.
            float position = (gradient.y < 0 ? gradient.y + 1 : gradient.y) * (BINS - 1e-5);
            uint bin = uint(position);
            uint slot = COPIES * bin + copy;
            float upper = weight * (position - bin);
            sums[slot].add(rounded(weight - upper));
            sums[slot + COPIES].add(rounded(upper));
        }
    }
    GroupMemoryBarrierWithGroupSync();
}

// Whether this thread's bin is one of the site's directions, and its angle if so.
bool orient(Site site, DeviceOctave octave, uint thread, StructuredBuffer<float> levels, Orienting p, out float angle) {
    accumulate(site, octave, thread, levels, p.radius);
    bool has_bin = thread < BINS;
    uint bin = min(thread, BINS - 1);
    uint previous = (bin + BINS - 1) % BINS;
    uint next = (bin + 1) % BINS;
    if (has_bin) {
        uint sum = 0;
        // Threads start at different copies, to use different banks.
        [ForceUnroll] for (uint i = 0; i < COPIES; i++) {
            sum += without_exponents(sums[COPIES * bin + (i + bin / 4) % COPIES].load());
        }
        for (uint i = 0; i < COPIES && bin == 0; i++) sum += without_exponents(sums[COPIES * BINS + i].load());
        histogram[bin] = sum;
    }
    GroupMemoryBarrierWithGroupSync();

    // The binomial filter 1 4 6 4 1.
    float outer = histogram[(bin + BINS - 2) % BINS] + histogram[(bin + 2) % BINS];
    float here = outer + 4 * (histogram[previous] + histogram[next]) + 6 * histogram[bin];
    if (has_bin) smooth[bin] = here;
    GroupMemoryBarrierWithGroupSync();

    float before = smooth[previous];
    float after = smooth[next];
    bool is_peak = has_bin && here > before && here >= after;
    if (has_bin) peaks[bin] = is_peak ? here : 0;
    GroupMemoryBarrierWithGroupSync();

    angle = 0;
    if (!is_peak && thread > 0) return false;
    float highest = 0;
    uint higher = 0;
    [ForceUnroll] for (uint i = 0; i < BINS; i++) {
        highest = max(highest, peaks[i]);
        higher += peaks[i] > here || (peaks[i] == here && i < bin) ? 1 : 0;
    }
    // A flat histogram has no peak, and the first thread then gives the angle 0.
    if (!is_peak) return highest == 0;
    // The top of the parabola through three bins.
    float offset = 0.5 * (before - after) / ((before - here) + (after - here));
    angle = wrap((bin + offset) * (TAU / BINS));
    return higher < p.most && here >= p.peak_ratio * highest;
}

struct OrientingFound {
    Orienting orienting;
    uint list, capacity;  // of the extrema
    uint workgroups;
    uint upright;
    Listing listing;
};

// Appends a site for each direction of each extremum.
[Occupancy(24)]
[shader("compute")][numthreads(64, 1, 1)]
void sift_orient(uint3 group : SV_GroupID, uint thread : SV_GroupIndex,
                 uniform StructuredBuffer<DeviceOctave> octaves,
                 uniform StructuredBuffer<float> levels,
                 uniform StructuredBuffer<Site> extrema,
                 uniform RWStructuredBuffer<Atomic<uint>> counts,
                 uniform RWStructuredBuffer<Site> sites,
                 uniform OrientingFound p) {
    Orienting orienting = copy_of(p.orienting);
    Listing listing = { p.listing.capacity, p.listing.weakest, p.listing.bucket_shift };
    uint count = min(counts[EXTREMA + p.list].load(), p.capacity);
    for (uint item = group.x; item < count; item += p.workgroups) {
        Site site = extrema[p.list * p.capacity + item];
        bool is_direction = thread == 0;
        float angle = 0;
        if (p.upright == 0) {
            DeviceOctave octave = octaves[octave_of(site) - orienting.first_octave];
            is_direction = orient(site, octave, thread, levels, orienting, angle);
        }
        site.keypoint.angle = angle;
        if (is_direction) append(site, sites, counts, listing);
    }
}

struct OrientingGiven {
    Orienting orienting;  // with `most` at 1
    uint count;
    uint workgroups;
};

// Gives each site its strongest direction.
[shader("compute")][numthreads(64, 1, 1)]
void sift_orient_given(uint3 group : SV_GroupID, uint thread : SV_GroupIndex,
                       uniform StructuredBuffer<DeviceOctave> octaves,
                       uniform StructuredBuffer<float> levels,
                       uniform StructuredBuffer<Site> given,
                       uniform RWStructuredBuffer<Site> oriented,
                       uniform OrientingGiven p) {
    Orienting orienting = copy_of(p.orienting);
    for (uint item = group.x; item < p.count; item += p.workgroups) {
        Site site = given[item];
        DeviceOctave octave = octaves[octave_of(site) - orienting.first_octave];
        float angle;
        if (!orient(site, octave, thread, levels, orienting, angle)) continue;
        site.keypoint.angle = angle;
        oriented[item] = site;
    }
}
