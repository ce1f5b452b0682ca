// The scale space for options that `octave.slang` does not cover: any levels and radii, one pass in each launch,
// and every level stored. Twins: `blur.rs` and `extrema.rs`.
#include "space.slang"

struct Pass {
    Octave octave;
    uint level, halved_level;
    int radius;
    uint taps;
    float threshold;
    uint capacity;
};

[shader("compute")][numthreads(64, 4, 1)]
void sift_blur_down(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<uint> pixels, uniform StructuredBuffer<float> bases,
                    uniform StructuredBuffer<float> taps, uniform RWStructuredBuffer<float> halfway, uniform Pass p) {
    int x = id.x, y = id.y;
    if (x >= p.octave.source_width || y >= p.octave.height) return;
    float sum = 0;
    for (int source = (y + p.radius) >> p.octave.shift; source << p.octave.shift >= y - p.radius; source--) {
        sum += taps[p.taps + abs(y - (source << p.octave.shift))] * source_at(pixels, bases, p.octave, x, source);
    }
    halfway[id.y * p.octave.source_width + id.x] = sum;
}

[shader("compute")][numthreads(64, 4, 1)]
void sift_blur_across(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<float> halfway, uniform StructuredBuffer<float> taps,
                      uniform RWStructuredBuffer<float> levels, uniform RWStructuredBuffer<float> bases, uniform Pass p) {
    int x = id.x, width = p.octave.source_width;
    if (x >= p.octave.width || id.y >= p.octave.height) return;
    float sum = 0;
    for (int source = (x + p.radius) >> p.octave.shift; source << p.octave.shift >= x - p.radius; source--) {
        sum += taps[p.taps + abs(x - (source << p.octave.shift))] * halfway[id.y * width + clamp(source, 0, width - 1)];
    }
    levels[level_start(p.octave, p.level) + id.y * p.octave.pitch + id.x] = sum;
    if (p.level == p.halved_level && (id.x | id.y) % 2 == 0) bases[p.octave.next + id.y / 2 * ((p.octave.width + 1) / 2) + id.x / 2] = sum;
}

float magnitude(StructuredBuffer<float> levels, uint at, uint plane) {
    return abs(levels[at + plane] - levels[at]);
}

[shader("compute")][numthreads(64, 4, 1)]
void sift_extrema(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<float> levels, uniform RWStructuredBuffer<uint2> candidates,
                  uniform RWStructuredBuffer<Atomic<uint>> counts, uniform Pass p) {
    if (!contains(p.octave.search, id.x, id.y)) return;
    uint pitch = p.octave.pitch, plane = pitch * p.octave.height, at = level_start(p.octave, id.z + 1) + id.y * pitch + id.x;
    float own = magnitude(levels, at, plane) * NEAR_TIE;
    if (own < p.threshold) return;
    float rival = magnitude(levels, at - plane, plane);
    if (id.z + 1 < p.halved_level) rival = max(rival, magnitude(levels, at + plane, plane));
    [ForceUnroll] for (uint i = 0; i < 9; i++) rival = max(rival, magnitude(levels, at - pitch - 1 + i / 3 * pitch + i % 3, plane));
    if (own < rival) return;
    uint slot = counts[CANDIDATES + p.octave.list].add(1);
    if (slot < p.capacity) candidates[p.octave.list * p.capacity + slot] = candidate(p.octave, id.x, id.y, id.z + 1);
}
