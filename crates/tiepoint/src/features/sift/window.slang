// The gradients around a keypoint. Twin: `window.rs`.
//
// Eight neighbouring threads read a row, over just its own span.
#include "space.slang"

struct Window {
    int x, y;     // the whole pixel of the site
    float2 rest;  // and its offset from there
    float sigma;
    int4 region;
    int start, pitch;
    float largest_magnitude;

    __init(Site site, Octave octave) {
        float2 position = clamp(float2(site.keypoint.x, site.keypoint.y) * (1 / octave.pixel_size), -1e8, 1e8);
        x = int(floor(position.x)) - octave.left;
        y = int(floor(position.y)) - octave.top;
        rest = position - floor(position);
        sigma = clamp(site.keypoint.scale * (1 / octave.pixel_size), 0.05, 1e6);
        region = int4(1, 1, octave.width - 1, octave.height - 1);
        start = level_start(octave, site.origin & 255);
        pitch = octave.pitch;
        largest_magnitude = 2;
    }

    // `reach` is half the width and height of the box around the window.
    [mutating] void cut(float2 reach, StructuredBuffer<float> levels) {
        int2 least = int2(max(ceil(rest - reach), -1e8)) + int2(x, y), most = int2(min(floor(rest + reach), 1e8)) + int2(x, y);
        region = int4(max(region.xy, least), min(region.zw, most + 1));
        if (any(region.zw <= region.xy)) {
            region = 0;
            return;
        }
        int2 centre = clamp(int2(x, y), region.xy, region.zw - 1);
        largest_magnitude = 2 * max(abs(levels[start + centre.y * pitch + centre.x]), 1);
    }

    // The first column, and the one after the last, for a least and a greatest dx.
    int2 columns(float2 span) {
        int2 ends = int2(clamp(float2(ceil(rest.x + span.x), floor(rest.x + span.y)), -1e8, 1e8)) + x;
        return int2(max(ends.x, region.x), min(ends.y + 1, region.z));
    }

    // The gradient's magnitude, and its direction in turns.
    float2 polar(int at, StructuredBuffer<float> levels) {
        float gx = levels[at + 1] - levels[at - 1], gy = levels[at + pitch] - levels[at - pitch];
        return float2(min(sqrt(gx * gx + gy * gy), largest_magnitude), turns(gy, gx));
    }

    // Votes are summed as integers, whose sum does not depend on order. Each of eight neighbouring threads has its
    // own copy of the histogram. With this unit a copy stays within 24 bits, if its bins are `extent` pixels across.
    float unit(float extent) {
        float2 size = min(float2(region.zw - region.xy), extent);
        return 16e6 / ((size.x / 8 + 1) * (size.y + 2) * largest_magnitude);
    }
};

// Adding 2²³ rounds a vote without the slow conversion unit. It leaves the integer in the low 24 bits, and the
// exponent's bits above them are masked off once, from the sum.
uint vote(float value) {
    return asuint(value + 8388608.0);
}

uint tally(uint votes) {
    return votes & 0xffffff;
}

float2 disc_span(float radius, float dy) {
    return float2(-1, 1) * sqrt(max(radius * radius - dy * dy, 0));
}
