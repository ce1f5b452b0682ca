// The scale space for options that `octave.slang` does not cover: any levels and radii, one pass in each launch,
// and every level stored. Twins: `blur.rs` and `extrema.rs`.
#include "space.slang"
#include "../fit.slang"

struct Blurring {
    DeviceOctave octave;
    uint level;
    uint halved_level;  // the one that makes the next octave's source
    int radius;
    uint taps_start;
};

[ForceInline]
float source_at(StructuredBuffer<uint> pixels, StructuredBuffer<float> sources, DeviceOctave octave, int x, int y) {
    uint index = source_row(octave, y) + source_column(octave, x);
    if (octave.source >= SOURCE_FLOATS) return pixel_at(pixels, index, octave.source == SOURCE_BYTES);
    return sources[octave.source + index];
}

// The result has the columns of the source and the rows of the octave.
[shader("compute")][numthreads(64, 4, 1)]
void sift_blur_down(uint3 id : SV_DispatchThreadID,
                    uniform StructuredBuffer<uint> pixels,
                    uniform StructuredBuffer<float> sources,
                    uniform StructuredBuffer<float> taps,
                    uniform RWStructuredBuffer<float> halfway,
                    uniform Blurring p) {
    int x = id.x;
    int y = id.y;
    if (x >= p.octave.source_width || y >= p.octave.height) return;
    float sum = 0;
    for (int source = (y + p.radius) >> p.octave.shift; source << p.octave.shift >= y - p.radius; source--) {
        int distance = abs(y - (source << p.octave.shift));
        sum += taps[p.taps_start + distance] * source_at(pixels, sources, p.octave, x, source);
    }
    halfway[id.y * p.octave.source_width + id.x] = sum;
}

[shader("compute")][numthreads(64, 4, 1)]
void sift_blur_across(uint3 id : SV_DispatchThreadID,
                      uniform StructuredBuffer<float> halfway,
                      uniform StructuredBuffer<float> taps,
                      uniform RWStructuredBuffer<float> levels,
                      uniform RWStructuredBuffer<float> sources,
                      uniform Blurring p) {
    int x = id.x;
    int source_width = p.octave.source_width;
    if (x >= p.octave.width || id.y >= p.octave.height) return;
    float sum = 0;
    for (int source = (x + p.radius) >> p.octave.shift; source << p.octave.shift >= x - p.radius; source--) {
        int distance = abs(x - (source << p.octave.shift));
        sum += taps[p.taps_start + distance] * halfway[id.y * source_width + clamp(source, 0, source_width - 1)];
    }
    levels[level_start(p.octave, p.level) + id.y * p.octave.pitch + id.x] = sum;
    if (p.level == p.halved_level && (id.x | id.y) % 2 == 0) {
        sources[p.octave.next_source + id.y / 2 * ((p.octave.width + 1) / 2) + id.x / 2] = sum;
    }
}

struct Screening {
    DeviceOctave octave;
    uint last_level;  // that is searched
    float threshold;
    uint capacity;  // of a list of candidates
};

// |D| of the sample at `at`, where levels are `level_step` apart.
float magnitude(StructuredBuffer<float> levels, uint at, uint level_step) {
    return abs(levels[at + level_step] - levels[at]);
}

// A thread for each pixel of each searched level.
[shader("compute")][numthreads(64, 4, 1)]
void sift_extrema(uint3 id : SV_DispatchThreadID,
                  uniform StructuredBuffer<float> levels,
                  uniform RWStructuredBuffer<uint2> candidates,
                  uniform RWStructuredBuffer<Atomic<uint>> counts,
                  uniform Screening p) {
    if (!contains(p.octave.search, id.x, id.y)) return;
    uint level = id.z + 1;
    uint pitch = p.octave.pitch;
    uint level_step = pitch * p.octave.height;
    uint at = level_start(p.octave, level) + id.y * pitch + id.x;
    float own = magnitude(levels, at, level_step) * NEAR_TIE;
    if (own < p.threshold) return;

    float largest = magnitude(levels, at - level_step, level_step);
    if (level < p.last_level) largest = max(largest, magnitude(levels, at + level_step, level_step));
    [ForceUnroll] for (uint i = 0; i < 9; i++) {
        largest = max(largest, magnitude(levels, at - pitch - 1 + i / 3 * pitch + i % 3, level_step));
    }
    if (own < largest) return;
    uint slot = counts[CANDIDATES + p.octave.list].add(1);
    if (slot < p.capacity) candidates[p.octave.list * p.capacity + slot] = candidate(p.octave, id.x, id.y, level);
}
