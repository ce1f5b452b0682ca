// The filters and samples of one octave. `plan.rs` explains them.
#include "../../device/attributes.slang"

[Shared] static const int MOST_INTERVALS = 6;

// The places of the spans in `wholes` and `parts`.
static const int WIDTH = 0;
static const int LENGTH = 1;
static const int MIDDLE = 2;
static const int FAR = 3;

struct DeviceFilter {
    int4 wholes;
    float4 parts;
    int near_whole;
    float near_part;
    int unit;
    float ratio;
    float gain;
    float size;
    int2 padding;  // an array among parameters has elements of a multiple of 16 bytes
};

struct SampleGrid {
    int pitch;  // of the integral image
    int first, step, border;
    int columns, rows, intervals;
    uint start;  // of its responses
};
