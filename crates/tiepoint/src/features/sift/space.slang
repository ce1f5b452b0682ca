// The scale space on the device. `space.rs` holds the same layouts, and `plan.rs` explains the filters.
#include "../site.slang"

// An octave, or the part of it that a tile covers. Rectangles are left, top, right, bottom, in its own pixels.
struct Octave {
    int4 inside;  // where the fit may go
    int4 search;  // where candidates are taken
    int4 core;    // where the fit must end
    int width, height, pitch;
    uint levels;  // where its stored levels start
    int source_width, source_height;
    uint source;  // where its source starts among the bases, or BYTES or FLOATS for the buffer of pixels
    uint next;    // where the next octave's source starts
    int left, top;
    uint shift, taps;
    float pixel_size;
    uint index, list, first_stored;
};

static const uint BYTES = 0xffffffff, FLOATS = 0xfffffffe;

// Twin: `NEAR_TIE` in `extrema.rs`.
static const float NEAR_TIE = 1.0002;

uint level_start(Octave octave, uint level) {
    return octave.levels + (level - octave.first_stored) * uint(octave.pitch * octave.height);
}

bool contains(int4 rectangle, int x, int y) {
    return x >= rectangle.x && y >= rectangle.y && x < rectangle.z && y < rectangle.w;
}

float source_at(StructuredBuffer<uint> pixels, StructuredBuffer<float> bases, Octave octave, int x, int y) {
    uint index = uint(clamp(y, 0, octave.source_height - 1)) * uint(octave.source_width) + uint(clamp(x, 0, octave.source_width - 1));
    if (octave.source >= FLOATS) return pixel_at(pixels, index, octave.source == BYTES);
    return bases[octave.source + index];
}

uint2 candidate(Octave octave, int x, int y, uint level) {
    return uint2(uint(x) | octave.index << 24, uint(y) | level << 24);
}

// trace² / determinant < bound, with a positive determinant.
bool is_corner(float3 curvature, float bound) {
    float trace = curvature.x + curvature.z;
    return trace * trace < bound * (curvature.x * curvature.z - curvature.y * curvature.y);
}
