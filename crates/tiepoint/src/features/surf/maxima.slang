// Maxima of the response in position and scale, with a thread for each column of four samples. Twin: `maxima.rs`.
#include "../site.slang"
#include "../fit.slang"
#include "plan.slang"

struct Searching {
    Filter filters[6];
    int4 core;
    Grid grid;
    int left, top;
    uint subpixel, is_signed;
    float threshold;
    uint capacity, weakest, coarseness;
};

static const float LARGEST_OFFSET = 1.0, SCALE_A_SIZE = 0.8;

float mean(StructuredBuffer<int> sums, int pitch, int2 at, int across, int down) {
    int upper = (at.y - down) * pitch + at.x, lower = (at.y + down + 1) * pitch + at.x;
    return float(sums[lower + across + 1] - sums[lower - across] - sums[upper + across + 1] + sums[upper - across]) / ((2 * across + 1) * (2 * down + 1));
}

[shader("compute")][numthreads(64, 2, 1)]
void surf_maxima(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<int> sums, uniform StructuredBuffer<float> responses,
                 uniform RWStructuredBuffer<Atomic<uint>> counts, uniform RWStructuredBuffer<Site> sites,
                 uniform RWStructuredBuffer<float> covariances, uniform Searching p) {
    Grid grid = p.grid;
    int column = id.x + 1, top = 4 * id.y, interval = id.z + 1, plane = grid.columns * grid.rows;
    if (column >= grid.columns - 1) return;
    int start = grid.start + interval * plane + column;
    float own[6];
    [ForceUnroll] for (int i = 0; i < 6; i++) own[i] = responses[start + min(top + i, grid.rows - 1) * grid.columns];
    uint passed = 0;
    [ForceUnroll] for (int i = 1; i < 5; i++) {
        if (top + i < grid.rows - 1 && own[i] >= p.threshold && own[i] * 1.0002 >= max(own[i - 1], own[i + 1])) passed |= 1u << i;
    }
    for (; passed != 0; passed &= passed - 1) {
        int row = top + firstbitlow(passed), at = start + row * grid.columns;
        float rival = max(max(responses[at - 1], responses[at + 1]), max(responses[at - plane], responses[at + plane])), cube[27];
        if (responses[at] * 1.0002 < rival) continue;
        [ForceUnroll] for (int i = 0; i < 27; i++) cube[i] = responses[at + (i / 9 - 1) * plane + (i / 3 % 3 - 1) * grid.columns + i % 3 - 1];
        int2 pixel = grid.first + int2(column, row) * grid.step, whole = pixel + int2(p.left, p.top);
        if (!is_extremum(cube, 1) || any(whole < p.core.xy) || any(whole >= p.core.zw)) continue;
        Fit fitted = fit(cube);
        float3 covariance = -float(grid.step * grid.step) * fitted.inverse, offset = p.subpixel != 0 ? fitted.offset : float3(0);
        if (!(all(abs(fitted.offset) < LARGEST_OFFSET) && covariance.x > 0 && covariance.x * covariance.z > covariance.y * covariance.y)) continue;

        Filter f = p.filters[1];
        [ForceUnroll] for (int i = 2; i < 5; i++) {
            if (interval == i) f = p.filters[i];
        }
        int3 halves = max(f.wholes.xyz + int3(ceil(f.parts.xyz - 0.5)), 0);
        float lobes = mean(sums, grid.pitch, pixel, halves.y, halves.x) + mean(sums, grid.pitch, pixel, halves.x, halves.y);
        float middle = mean(sums, grid.pitch, pixel, halves.z, halves.x) + mean(sums, grid.pitch, pixel, halves.x, halves.z);
        float side = p.is_signed == 0 ? 0 : lobes > middle ? 1 : -1, response = p.subpixel != 0 ? fitted.value : cube[13];
        float scale = SCALE_A_SIZE * (f.size + offset.z * (p.filters[1].size - p.filters[0].size));
        float2 position = float2(whole) + grid.step * offset.xy;
        uint slot = counts[PLACES].add(1);
        if (slot < p.capacity) {
            [ForceUnroll] for (uint i = 0; i < 3; i++) covariances[3 * slot + i] = covariance[i];
        }
        Site site = { { position.x, position.y, scale, 0, response, side }, slot, 0 };
        Listing listing = { p.capacity, p.weakest, p.coarseness };
        append(site, sites, counts, listing);
    }
}
