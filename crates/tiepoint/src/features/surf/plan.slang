// The filters and samples of one octave. `plan.rs` and `gpu.rs` hold the same layouts.

struct Filter {
    int4 wholes;   // of the spans across the lobes, along all three, along the middle one, and to the far edge
    float4 parts;
    int near_whole;
    float near_part;
    int unit;
    float ratio;
    float gain;
    float size;
    int2 unused;
};

struct Grid {
    int pitch;  // of the integral image
    int first, step, border;
    int columns, rows, intervals;
    uint start;  // of its responses
};
