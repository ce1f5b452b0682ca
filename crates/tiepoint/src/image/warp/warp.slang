// Resamples an image by a homography or a flow. Twins: `interpolate.rs` and `shrink.rs`, which have the rules.
#include "../patch.slang"
#include "../samples.slang"

// Below this, linear interpolation draws on nearly every pixel of the image by itself.
[Shared] static const uint LEAST_SHRINKING_PERCENT = 150;
// This bounds the work near a horizon.
[Shared] static const uint LONGEST_RADIUS = 64;
static const float ELLIPSE_OVER_SQUARE = 8.0 / 6;

struct Warping {
    Layout layout;
    uint2 size;
    uint taps;           // along each axis: 1 for the nearest pixel, 2 for linear and 4 for cubic
    uint is_by_flow;     // and not by the patches
    uint is_filtered;    // where the patches shrink the image
    uint fill, no_data;  // the bits of a sample
    uint is_marked;      // whether the result has a validity
};

// A position in the image.
struct Place {
    int2 whole;
    float2 part;
};

[ForceInline] Place place_of(StructuredBuffer<Patch> patches, StructuredBuffer<uint2> flow, uint2 pixel, Warping p) {
    int2 base = int2(pixel);
    float2 offset = -FARTHEST_OFFSET;
    if (p.is_by_flow == 0) {
        Patch patch = patch_of(patches, pixel, p.size.x);
        base = patch.base;
        offset = offset_of(patch, pixel);
    } else {
        uint2 bits = flow[pixel.y * p.size.x + pixel.x];
        if (is_finite(bits.x) && is_finite(bits.y)) offset = clamp(asfloat(bits), -FARTHEST_OFFSET, FARTHEST_OFFSET);
    }
    return { base + int2(floor(offset)), offset - floor(offset) };
}

bool is_covered(int whole, float part, uint length) {
    int last = int(length) - 1;
    return (whole >= 0 || (whole == -1 && part >= 0.5)) && (whole < last || (whole == last && part <= 0.5));
}

// The weight of the pixel `step` after the whole part of a position.
float weight_of(int step, float part, uint taps) {
    if (taps == 1) return (step == 1) == (part >= 0.5) ? 1 : 0;
    // From the far side, the filters are the same.
    float t = step >= 1 ? 1 - part : part;
    if (taps == 2) return step == 1 ? part : 1 - part;
    if (step == 0 || step == 1) return 1 + t * t * (1.5 * t - 2.5);
    return -0.5 * t * (1 - t) * (1 - t);
}

// The entries xx, xy and yy of a pixel's ellipse, which are zero if it is not filtered.
[ForceInline] float3 ellipse_at(StructuredBuffer<Patch> patches, uint2 pixel, Warping p) {
    if (p.is_filtered == 0) return 0;
    Patch patch = patch_of(patches, pixel, p.size.x);
    float2 offset = offset_of(patch, pixel);
    float2 across = clamp((patch.across - offset * patch.depth_across) / depth_at(patch, pixel), -1e8, 1e8);
    float2 down = clamp((patch.down - offset * patch.depth_down) / depth_at(patch, pixel), -1e8, 1e8);
    float3 square = across.xxy * across.xyy + down.xxy * down.xyy;
    float largest = (square.x + square.z) / 2 + length(float2((square.x - square.z) / 2, square.y));
    if (1e4 * largest < LEAST_SHRINKING_PERCENT * LEAST_SHRINKING_PERCENT) return 0;
    float gain = min(ELLIPSE_OVER_SQUARE, LONGEST_RADIUS * LONGEST_RADIUS / largest);
    return gain * square + float3(ELLIPSE_OVER_SQUARE, 0, ELLIPSE_OVER_SQUARE);
}

float weight_in(float3 ellipse, float2 gap) {
    float form = ellipse.z * gap.x * gap.x - 2 * ellipse.y * gap.x * gap.y + ellipse.x * gap.y * gap.y;
    float rest = max(1 - form / (ellipse.x * ellipse.z - ellipse.y * ellipse.y), 0);
    return rest * rest;
}

[ForceInline] uint2 clamped(int2 pixel, Layout layout) {
    return uint2(clamp(pixel, 0, int2(uint2(layout.width, layout.height)) - 1));
}

// The samples of the pixel at a covered place, and whether it has data.
[ForceInline] bool interpolate(StructuredBuffer<uint> samples, StructuredBuffer<uint> validity, Place place,
                               float3 ellipse, Warping p, out uint4 result) {
    uint channels = p.layout.channels;
    uint sample_type = p.layout.sample_type;
    bool has_alpha = channels % 2 == 0 && sample_type != SAMPLE_F32;
    // Sums are of the differences from the first tap, so that what is flat stays so.
    float4 reference = 0;
    bool has_reference = false;
    float4 sums = 0;
    float4 visible_sums = 0;
    float visible_weight = 0;
    bool has_transparent_tap = false;
    // The bits of the taps that are not finite.
    uint4 flaws = 0;
    bool has_data = true;
    bool is_filtered = ellipse.x > 0;
    float total_weight = 0;

    int2 reach = is_filtered ? int2(sqrt(ellipse.xz)) : int2(p.taps == 4 ? 1 : 0);
    for (int row = -reach.y; row <= 1 + reach.y; row++) {
        for (int column = -reach.x; column <= 1 + reach.x; column++) {
            float weight = weight_of(row, place.part.y, p.taps) * weight_of(column, place.part.x, p.taps);
            if (is_filtered) weight = weight_in(ellipse, float2(int2(column, row)) - place.part);
            if (weight == 0) continue;
            total_weight += weight;
            uint2 tap = clamped(place.whole + int2(column, row), p.layout);
            has_data = has_data && is_valid_at(validity, tap, p.layout);
            float4 values = 0;
            [ForceUnroll] for (uint channel = 0; channel < 4; channel++) {
                if (channel >= channels) continue;
                uint bits = float_bits_at(samples, first_sample(tap, p.layout) + channel, sample_type);
                if (is_finite(bits)) values[channel] = asfloat(bits);
                else flaws[channel] |= bits;
            }
            if (!has_reference) reference = values;
            has_reference = true;
            sums += weight * (values - reference);
            bool is_transparent = has_alpha && (channels == 2 ? values.y : values.w) == 0;
            has_transparent_tap = has_transparent_tap || is_transparent;
            if (is_transparent || weight < 0) continue;
            visible_sums += weight * values;
            visible_weight += weight;
        }
    }

    result = p.no_data;
    if (!has_data) return false;
    if (is_filtered) sums /= total_weight;
    [ForceUnroll] for (uint channel = 0; channel < 4; channel++) {
        float value = reference[channel] + sums[channel];
        if (has_transparent_tap && visible_weight > 0 && channel + 1 < channels) {
            value = visible_sums[channel] / visible_weight;
        }
        result[channel] = flaws[channel] != 0 ? flaws[channel] : to_sample(value, sample_type);
    }
    return true;
}

// A thread makes four pixels, which are a whole number of words.
[shader("compute")][numthreads(128, 1, 1)]
void warp_image(uint3 id : SV_DispatchThreadID,
                uniform StructuredBuffer<uint> samples,
                uniform StructuredBuffer<uint> validity,
                uniform StructuredBuffer<Patch> patches,
                uniform StructuredBuffer<uint2> flow,
                uniform RWStructuredBuffer<uint> warped,
                uniform RWStructuredBuffer<uint> warped_validity,
                uniform Warping p) {
    uint quad = list_index(id);
    uint count = p.size.x * p.size.y;
    if (4 * quad >= count) return;
    uint sample_bits = bits_a_sample(p.layout.sample_type);
    uint next_word = quad * p.layout.channels * (sample_bits / 8);
    uint word = 0;
    uint filled_bits = 0;
    uint marks = 0;
    uint2 pixel = uint2(4 * quad % p.size.x, 4 * quad / p.size.x);
    for (uint i = 0; i < 4; i++) {
        Place place = place_of(patches, flow, pixel, p);
        uint4 result = p.fill;
        if (is_covered(place.whole.x, place.part.x, p.layout.width)
            && is_covered(place.whole.y, place.part.y, p.layout.height)) {
            marks |= interpolate(samples, validity, place, ellipse_at(patches, pixel, p), p, result) ? 1u << 8 * i : 0;
        }
        [ForceUnroll] for (uint channel = 0; channel < 4; channel++) {
            if (channel >= p.layout.channels) continue;
            word |= result[channel] << filled_bits;
            filled_bits += sample_bits;
            if (filled_bits < 32) continue;
            warped[next_word] = word;
            next_word++;
            word = 0;
            filled_bits = 0;
        }
        if (4 * quad + i + 1 < count) pixel = next_pixel(pixel, p.size.x);
    }
    if (p.is_marked != 0) warped_validity[quad] = marks;
}
