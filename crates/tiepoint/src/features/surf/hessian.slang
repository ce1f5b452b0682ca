// The responses of one octave. It fuses both passes of the separable filters, with the first kept in shared memory.
// A workgroup takes part of a row through all filter sizes, whose reads of the integral image overlap in the cache.
// Twin: `hessian.rs`.
#include "plan.slang"

struct Responding {
    DeviceFilter filters[MOST_INTERVALS];
    SampleGrid grid;
    int outputs;  // of a workgroup, along a row
    float cross_weight;
};

[Shared] static const int HESSIAN_THREADS = 256;
// The columns of the integral image that a workgroup may read.
[Shared] static const int LONGEST_SPAN = 1024;

// Sums down the columns: over the spans WIDTH, LENGTH and MIDDLE, and the lower minus the upper squares.
static const int SQUARES = 3;
groupshared int strips[4][LONGEST_SPAN];

// The entries at both ends of a span of rows, the upper with `sign`, times `unit`.
int down(StructuredBuffer<int> sums, int at, int pitch, int whole, float part, int unit, int sign) {
    int outer_weight = int(part * unit);
    int lower = at + (whole + 1) * pitch;
    int upper = at - whole * pitch;
    int inner = (unit - outer_weight) * (sums[lower] + sign * sums[upper]);
    return inner + outer_weight * (sums[lower + pitch] + sign * sums[upper - pitch]);
}

// The sum of a strip over a span around column `x`.
float across(int strip, int x, int whole, float part) {
    float inner = strips[strip][x + whole + 1] - strips[strip][x - whole];
    float outer = strips[strip][x + whole + 2] - strips[strip][x - whole - 1];
    return (outer - inner) * part + inner;
}

int ends(int x, int whole) {
    return strips[SQUARES][x + whole + 1] + strips[SQUARES][x - whole];
}

// The squares to the right of column `x`, minus those to its left.
float opposed(int x, DeviceFilter filter) {
    int far = ends(x, filter.wholes[FAR]);
    int near = ends(x, filter.near_whole);
    float far_rim = ends(x, filter.wholes[FAR] + 1) - far;
    float near_rim = ends(x, filter.near_whole + 1) - near;
    return float(far - near) + far_rim * filter.parts[FAR] - near_rim * filter.near_part;
}

[Occupancy(3)]
[shader("compute")][numthreads(HESSIAN_THREADS, 1, 1)]
void surf_hessian(uint3 group : SV_GroupID, uint thread : SV_GroupIndex,
                  uniform StructuredBuffer<int> sums,
                  uniform RWStructuredBuffer<float> responses,
                  uniform Responding p) {
    SampleGrid grid = p.grid;
    int first = group.x * p.outputs;
    int outputs = min(p.outputs, grid.columns - first);
    int columns = (outputs - 1) * grid.step + 2 * grid.border + 2;
    int y = grid.first + int(group.y) * grid.step;
    int start = y * grid.pitch + grid.first + first * grid.step - grid.border;
    [ForceUnroll] for (int interval = 0; interval < MOST_INTERVALS; interval++) {
        if (interval >= grid.intervals) break;
        DeviceFilter filter = p.filters[interval];
        for (int i = thread; i < columns; i += HESSIAN_THREADS) {
            int at = start + i;
            [ForceUnroll] for (int span = WIDTH; span <= MIDDLE; span++) {
                strips[span][i] = down(sums, at, grid.pitch, filter.wholes[span], filter.parts[span], filter.unit, -1);
            }
            int far = down(sums, at, grid.pitch, filter.wholes[FAR], filter.parts[FAR], filter.unit, 1);
            int near = down(sums, at, grid.pitch, filter.near_whole, filter.near_part, filter.unit, 1);
            strips[SQUARES][i] = far - near;
        }
        GroupMemoryBarrierWithGroupSync();

        for (int i = thread; i < outputs; i += HESSIAN_THREADS) {
            int x = grid.border + i * grid.step;
            float all_across = across(WIDTH, x, filter.wholes[LENGTH], filter.parts[LENGTH]);
            float middle_across = across(WIDTH, x, filter.wholes[MIDDLE], filter.parts[MIDDLE]);
            float xx = (all_across - filter.ratio * middle_across) * filter.gain;
            float all_down = across(LENGTH, x, filter.wholes[WIDTH], filter.parts[WIDTH]);
            float middle_down = across(MIDDLE, x, filter.wholes[WIDTH], filter.parts[WIDTH]);
            float yy = (all_down - filter.ratio * middle_down) * filter.gain;
            float xy = opposed(x, filter) * filter.gain;
            uint at = grid.start + (interval * grid.rows + group.y) * grid.columns + first + i;
            responses[at] = xx * yy - p.cross_weight * xy * xy;
        }
        GroupMemoryBarrierWithGroupSync();
    }
}
