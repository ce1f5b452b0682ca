// The responses of one octave. It fuses both passes of the separable filters, with the first kept in shared memory.
// A workgroup takes part of a row through all filter sizes, whose reads of the integral image overlap in the cache.
// Twin: `hessian.rs`.
#include "plan.slang"

struct Responding {
    Filter filters[6];
    Grid grid;
    int outputs;  // of a workgroup, along a row
    float cross_weight;
};

// As `Strips` in `hessian.rs`.
groupshared int strips[4][1024];

// The entries at both ends of a span of rows, the upper with `side` as its sign.
int down(StructuredBuffer<int> sums, int at, int pitch, int whole, float part, int unit, int side) {
    int outer = int(part * unit), lower = at + (whole + 1) * pitch, upper = at - whole * pitch;
    return (unit - outer) * (sums[lower] + side * sums[upper]) + outer * (sums[lower + pitch] + side * sums[upper - pitch]);
}

float across(int strip, int x, int whole, float part) {
    float inner = strips[strip][x + whole + 1] - strips[strip][x - whole];
    return (float(strips[strip][x + whole + 2] - strips[strip][x - whole - 1]) - inner) * part + inner;
}

int ends(int x, int whole) {
    return strips[3][x + whole + 1] + strips[3][x - whole];
}

[shader("compute")][numthreads(256, 1, 1)]
void surf_hessian(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<int> sums,
                  uniform RWStructuredBuffer<float> responses, uniform Responding p) {
    Grid grid = p.grid;
    int first = group.x * p.outputs, outputs = min(p.outputs, grid.columns - first);
    int count = (outputs - 1) * grid.step + 2 * grid.border + 2;
    int start = (grid.first + int(group.y) * grid.step) * grid.pitch + grid.first + first * grid.step - grid.border;
    [ForceUnroll] for (int interval = 0; interval < 6; interval++) {
        if (interval >= grid.intervals) break;
        Filter f = p.filters[interval];
        for (int i = thread; i < count; i += 256) {
            [ForceUnroll] for (int k = 0; k < 3; k++) strips[k][i] = down(sums, start + i, grid.pitch, f.wholes[k], f.parts[k], f.unit, -1);
            strips[3][i] = down(sums, start + i, grid.pitch, f.wholes.w, f.parts.w, f.unit, 1)
                - down(sums, start + i, grid.pitch, f.near_whole, f.near_part, f.unit, 1);
        }
        GroupMemoryBarrierWithGroupSync();
        for (int i = thread; i < outputs; i += 256) {
            int x = grid.border + i * grid.step, far = ends(x, f.wholes.w), near = ends(x, f.near_whole);
            float xx = (across(0, x, f.wholes.y, f.parts.y) - f.ratio * across(0, x, f.wholes.z, f.parts.z)) * f.gain;
            float yy = (across(1, x, f.wholes.x, f.parts.x) - f.ratio * across(2, x, f.wholes.x, f.parts.x)) * f.gain;
            float xy = (float(far - near) + float(ends(x, f.wholes.w + 1) - far) * f.parts.w - float(ends(x, f.near_whole + 1) - near) * f.near_part) * f.gain;
            responses[grid.start + (interval * grid.rows + group.y) * grid.columns + first + i] = xx * yy - p.cross_weight * xy * xy;
        }
        GroupMemoryBarrierWithGroupSync();
    }
}
