// The grey form of an image of any type and strides. It is CUDA C++ because it follows a raw address.
// Twin: `image/grey.rs`.

template <typename T> struct Buffer { T* at; size_t bytes; };

struct Reading {
    const char* address;
    long long strides[3];
    double black, gain, farthest;
    unsigned width, height, channels, sample, count, to_bytes;
};

__device__ double sample_at(const Reading& p, long long index) {
    float widened;
    switch (p.sample) {
    case 0: return ((const unsigned char*)p.address)[index];
    case 1: return ((const unsigned short*)p.address)[index];
    case 2: return ((const short*)p.address)[index];
    case 3: asm("cvt.f32.f16 %0, %1;" : "=f"(widened) : "h"(((const short*)p.address)[index])); return widened;
    case 4: return ((const float*)p.address)[index];
    default: return ((const double*)p.address)[index];
    }
}

extern "C" __global__ void __launch_bounds__(256) grey_from_foreign(Buffer<float> pixels, Buffer<unsigned> holes, Reading p) {
    const unsigned index = blockIdx.x * 256 + threadIdx.x, total = p.width * p.height;
    if (index >= p.count) return;
    // A sample steps by the golden ratio, which falls in step with no pattern.
    const unsigned pixel = p.count == total ? index : (unsigned long long)(index * 0x9e3779b9u) * total >> 32;
    const long long at = pixel / p.width * p.strides[0] + pixel % p.width * p.strides[1], next = p.strides[2];
    if (p.to_bytes) {
        const unsigned char* bytes = (const unsigned char*)p.address + at;
        ((unsigned char*)pixels.at)[index] = p.channels == 1 ? *bytes : (19595 * *bytes + 38470 * bytes[next] + 7471 * bytes[2 * next] + 32768) >> 16;
        return;
    }
    double luma = sample_at(p, at);
    if (p.channels >= 3) luma = 0.299 * luma + 0.587 * sample_at(p, at + next) + 0.114 * sample_at(p, at + 2 * next);
    const bool is_missing = !(fabs(luma) < 1e300) || (p.channels % 2 == 0 && sample_at(p, at + (p.channels - 1) * next) == 0);
    if (is_missing) *holes.at = 1;
    pixels.at[index] = is_missing ? __int_as_float(0x7fc00000) : fmin(fmax((luma - p.black) * p.gain, -p.farthest), p.farthest);
}
