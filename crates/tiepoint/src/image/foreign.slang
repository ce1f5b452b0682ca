// The interface of the kernels in `foreign.cu`, which read an image that another library holds.
#include "../device/attributes.slang"

// The types of samples.
[Shared] static const uint SAMPLE_U8 = 0;
[Shared] static const uint SAMPLE_U16 = 1;
[Shared] static const uint SAMPLE_I16 = 2;
[Shared] static const uint SAMPLE_F16 = 3;
[Shared] static const uint SAMPLE_F32 = 4;
[Shared] static const uint SAMPLE_F64 = 5;

struct Foreign {
    uint64_t address;
    // In samples.
    int64_t row_stride, column_stride, channel_stride;
    uint width, height, channels;
    uint sample_type;
};

struct Sampling {
    Foreign image;
    uint first_row, rows;
    uint step;
    uint columns;  // of the result: ⌈width / step⌉
};

struct Scaling {
    Foreign image;
    double black, gain, farthest;
};

// The luma of every `step`th pixel of some rows, with NaN where there is no data or the row has ended.
[CudaBody("foreign.cu")]
[shader("compute")][numthreads(256, 1, 1)]
void foreign_sample(uniform RWStructuredBuffer<double> lumas, uniform Sampling p) {}

// Packed grey bytes from an image of bytes. Sets `holes` if a pixel is transparent.
[CudaBody("foreign.cu")]
[shader("compute")][numthreads(256, 1, 1)]
void foreign_bytes(uniform RWStructuredBuffer<uint> pixels, uniform RWStructuredBuffer<uint> holes,
                   uniform Foreign p) {}

// Grey floats with black at 0 and white at 1. Where there is no data it writes NaN and sets `holes`.
[CudaBody("foreign.cu")]
[shader("compute")][numthreads(256, 1, 1)]
void foreign_floats(uniform RWStructuredBuffer<float> pixels, uniform RWStructuredBuffer<uint> holes,
                    uniform Scaling p) {}
