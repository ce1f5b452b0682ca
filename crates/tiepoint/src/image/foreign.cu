// The grey form of an image of any type and strides. It is CUDA C++ because it follows a raw address.
// `foreign.slang` declares the kernels. Twins: `grey.rs` and `range.rs`, whose results these equal exactly.

__device__ double not_a_number() {
    return __longlong_as_double(0x7ff8000000000000ll);
}

__device__ long long first_sample_of(const Foreign& image, unsigned x, unsigned y) {
    return y * image.row_stride + x * image.column_stride;
}

__device__ double sample_at(const Foreign& image, long long index) {
    float widened;
    switch (image.sample_type) {
    case SAMPLE_U8:
        return ((const unsigned char*)image.address)[index];
    case SAMPLE_U16:
        return ((const unsigned short*)image.address)[index];
    case SAMPLE_I16:
        return ((const short*)image.address)[index];
    case SAMPLE_F16:
        asm("cvt.f32.f16 %0, %1;" : "=f"(widened) : "h"(((const short*)image.address)[index]));
        return widened;
    case SAMPLE_F32:
        return ((const float*)image.address)[index];
    default:
        return ((const double*)image.address)[index];
    }
}

// Rec. 601, or NaN for a fully transparent pixel. The intrinsics keep the compiler from fusing what the host does not.
__device__ double luma_at(const Foreign& image, unsigned x, unsigned y) {
    const long long first = first_sample_of(image, x, y);
    const bool has_alpha = image.channels % 2 == 0;
    if (has_alpha && sample_at(image, first + (image.channels - 1) * image.channel_stride) == 0) {
        return not_a_number();
    }
    if (image.channels < 3) return sample_at(image, first);
    const double red = __dmul_rn(0.299, sample_at(image, first));
    const double green = __dmul_rn(0.587, sample_at(image, first + image.channel_stride));
    const double blue = __dmul_rn(0.114, sample_at(image, first + 2 * image.channel_stride));
    return __dadd_rn(__dadd_rn(red, green), blue);
}

#ifdef ENTRY_foreign_sample
KERNEL {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= p.rows * p.columns) return;
    const unsigned y = p.first_row + index / p.columns;
    const unsigned first_column = (y * 0x9e3779b9ull >> 8) % p.step;
    const unsigned x = first_column + index % p.columns * p.step;
    lumas.at[index] = x < p.image.width ? luma_at(p.image, x, y) : not_a_number();
}
#endif

#ifdef ENTRY_foreign_bytes
KERNEL {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= p.width * p.height) return;
    const unsigned char* pixel = (const unsigned char*)p.address + first_sample_of(p, index % p.width, index / p.width);
    if (p.channels % 2 == 0 && pixel[(p.channels - 1) * p.channel_stride] == 0) *holes.at = 1;
    unsigned grey = pixel[0];
    if (p.channels >= 3) {
        // Rec. 601 in units of 2⁻¹⁶, rounded.
        grey = (19595 * grey + 38470 * pixel[p.channel_stride] + 7471 * pixel[2 * p.channel_stride] + 32768) >> 16;
    }
    ((unsigned char*)pixels.at)[index] = grey;
}
#endif

#ifdef ENTRY_foreign_floats
KERNEL {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= p.image.width * p.image.height) return;
    const double luma = luma_at(p.image, index % p.image.width, index / p.image.width);
    if (isfinite(luma)) {
        pixels.at[index] = fmin(fmax((luma - p.black) * p.gain, -p.farthest), p.farthest);
    } else {
        pixels.at[index] = not_a_number();
        *holes.at = 1;
    }
}
#endif
