// The samples of the `DeviceImage` of `device_image.rs`.
#pragma once
#include "../device/list.slang"
#include "source.slang"

[Shared] static const uint SAMPLE_U8 = 0;
[Shared] static const uint SAMPLE_U16 = 1;
[Shared] static const uint SAMPLE_I16 = 2;
[Shared] static const uint SAMPLE_F32 = 3;

struct Layout {
    uint width, height, channels;
    uint stride;  // in samples
    uint sample_type;
    uint has_validity;
    uint2 padding;
};

// WGSL may assume that there is no NaN and no infinity, so they are told by their bits.
static const uint NOT_A_NUMBER = 0x7fc00000;
static const uint EXPONENT_MASK = 0x7f800000;

bool is_finite(uint bits) {
    return (bits & EXPONENT_MASK) != EXPONENT_MASK;
}

[ForceInline] uint first_sample(uint2 pixel, Layout layout) {
    return pixel.y * layout.stride + pixel.x * layout.channels;
}

// A sample of any integer type.
int integer_at(StructuredBuffer<uint> samples, uint index, uint sample_type) {
    if (sample_type == SAMPLE_U8) return int(byte_at(samples, index));
    uint in_upper_half = samples[index / 2] << (16 - 16 * (index % 2));
    return sample_type == SAMPLE_U16 ? int(in_upper_half >> 16) : int(in_upper_half) >> 16;
}

// The bits of a sample as a float.
uint float_bits_at(StructuredBuffer<uint> samples, uint index, uint sample_type) {
    if (sample_type == SAMPLE_F32) return samples[index];
    return asuint(float(integer_at(samples, index, sample_type)));
}

// A value in the bits of a sample.
uint to_sample(float value, uint sample_type) {
    if (sample_type == SAMPLE_F32) return asuint(value);
    float least = sample_type == SAMPLE_I16 ? -32768 : 0;
    float greatest = sample_type == SAMPLE_U8 ? 255 : least + 65535;
    return uint(int(clamp(value + (value < 0 ? -0.5 : 0.5), least, greatest))) & 0xffff;
}

uint bits_a_sample(uint sample_type) {
    return sample_type == SAMPLE_U8 ? 8 : sample_type == SAMPLE_F32 ? 32 : 16;
}

[ForceInline] bool is_valid_at(StructuredBuffer<uint> validity, uint2 pixel, Layout layout) {
    if (layout.has_validity == 0) return true;
    return byte_at(validity, pixel.y * layout.width + pixel.x) != 0;
}

uint2 next_pixel(uint2 pixel, uint width) {
    return pixel.x + 1 < width ? uint2(pixel.x + 1, pixel.y) : uint2(0, pixel.y + 1);
}

uint packed_bytes(uint4 bytes) {
    return bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
}
