// SURF's direction and descriptor in one launch, with a workgroup for each keypoint. Twin: `describe.rs`.
#include "../site.slang"

[Shared] static const uint ORIENT_NOT = 0;
[Shared] static const uint ORIENT_BY_WINDOW = 1;
[Shared] static const uint ORIENT_BY_SUM = 2;

struct Describing {
    uint limit;  // of the sites to describe
    uint workgroups;
    int width, height, left, top;  // of the tile in the image
    uint orientation;
    uint dimension;  // 0 for no descriptor
    uint weighted;
};

static const uint THREADS = 128;
static const float LARGEST_SCALE = 128;
// The places in the disc that gives the direction, and in the square of 20 × 20 that gives the descriptor.
static const uint DISC_PLACES = 113;
static const uint SIDE = 20;
// A sum or a maximum over the workgroup is taken by this many threads, and then over their results.
static const uint LEADERS = 8;

groupshared float2 responses[SIDE * SIDE];
groupshared uint directions[THREADS];
// An entry for each thread, and then one for each leader. The descriptor's leaders have entries of their own, which
// saves a barrier.
groupshared float2 totals[THREADS + LEADERS];
groupshared float squares[THREADS + 3 * LEADERS];

// The Haar response of half-side `side` × scale at `place`, in the frame turned by `turn`, its cosine and sine.
// `keypoint` is x, y and scale. A filter that leaves the tile gives 0.
float2 haar(StructuredBuffer<int> sums, float3 keypoint, float2 place, float side, float2 turn, Describing p) {
    float scale = min(keypoint.z, LARGEST_SCALE);
    float2 centre = clamp(keypoint.xy, -FARTHEST_POSITION, FARTHEST_POSITION);
    float2 offset = place * scale;
    // The corner between pixels that is nearest to the place.
    offset = offset.x * turn + (offset.y * float2(-turn.y, turn.x) + (centre - floor(centre) + 1));
    int2 corner = int2(floor(offset)) + int2(floor(centre)) - int2(p.left, p.top);
    int reach = max(int(side * scale + 0.5), 1);
    if (any(corner < reach) || any(corner + reach > int2(p.width, p.height))) return 0;

    int at = corner.y * (p.width + 1) + corner.x;
    int rows = reach * (p.width + 1);
    // The differences along the two diagonals serve both responses.
    int falling = sums[at + rows + reach] - sums[at - rows - reach];
    int rising = sums[at + rows - reach] - sums[at - rows + reach];
    float dx = falling + rising - 2 * (sums[at + rows] - sums[at - rows]);
    float dy = falling - rising - 2 * (sums[at + reach] - sums[at - reach]);
    return float2(dx * turn.x + dy * turn.y, dy * turn.x - dx * turn.y);
}

// The places within 6 of the centre, row by row.
float2 disc_place(int index) {
    const int halves[13] = { 0, 3, 4, 5, 5, 5, 6, 5, 5, 5, 4, 3, 0 };
    float2 place = 0;
    int start = 0;
    [ForceUnroll] for (int row = 0; row < 13; row++) {
        if (index >= start) place = float2(index - start - halves[row], row - 6);
        start += 2 * halves[row] + 1;
    }
    return place;
}

// Each thread sums the window that starts at the direction of its own response, and the longest sum wins.
float orient(StructuredBuffer<int> sums, float3 keypoint, uint thread, Describing p) {
    float2 place = disc_place(min(thread, DISC_PLACES - 1));
    // A Gaussian with a σ of 2.5.
    float2 response = haar(sums, keypoint, place, 2, float2(1, 0), p) * exp(-0.08 * dot(place, place));
    // In steps of 2⁻¹² turns, and in units of 2⁻³², so that differences wrap by themselves.
    uint start = uint(int(floor(turns(response.y, response.x) * 4096))) << 20;
    responses[thread] = response;
    directions[thread] = start;
    GroupMemoryBarrierWithGroupSync();

    uint window = p.orientation == ORIENT_BY_WINDOW ? 0xffffffff / 6 : 0xffffffff;
    float2 total = 0;
    for (uint other = 0; other < DISC_PLACES; other++) {
        total += directions[other] - start < window ? responses[other] : float2(0);
    }
    totals[thread] = total;
    squares[thread] = dot(total, total);
    GroupMemoryBarrierWithGroupSync();

    if (thread < LEADERS) {
        uint first = THREADS / LEADERS * thread;
        uint best = first;
        [ForceUnroll] for (uint i = 1; i < THREADS / LEADERS; i++) {
            best = squares[first + i] > squares[best] ? first + i : best;
        }
        totals[THREADS + thread] = totals[best];
        squares[THREADS + thread] = squares[best];
    }
    GroupMemoryBarrierWithGroupSync();

    uint best = THREADS;
    [ForceUnroll] for (uint i = THREADS + 1; i < THREADS + LEADERS; i++) best = squares[i] > squares[best] ? i : best;
    return wrap(TAU * turns(totals[best].y, totals[best].x));
}

// Value `index` of the descriptor, before it is scaled. From its lowest bit up, the index tells whether magnitudes
// are summed; if extended, the sign of the other response; the axis; and the cell.
float value_of(uint index, bool is_extended) {
    uint cell = index >> (is_extended ? 3 : 2);
    uint axis = index >> (is_extended ? 2 : 1) & 1;
    uint corner = 5 * (cell / 4 * SIDE + cell % 4);
    float value = 0;
    [ForceUnroll] for (uint i = 0; i < 25; i++) {
        float2 response = responses[corner + i / 5 * SIDE + i % 5];
        if (axis == 1) response = response.yx;
        bool counts = !is_extended || (response.y < 0) == ((index & 2) != 0);
        if (counts) value += index % 2 == 0 ? response.x : abs(response.x);
    }
    return value;
}

float length_over_group(float value, uint thread) {
    const uint PARTIALS = THREADS + 2 * LEADERS;
    squares[thread] = value * value;
    GroupMemoryBarrierWithGroupSync();
    if (thread < LEADERS) {
        float sum = 0;
        [ForceUnroll] for (uint i = 0; i < THREADS / LEADERS; i++) sum += squares[LEADERS * i + thread];
        squares[PARTIALS + thread] = sum;
    }
    GroupMemoryBarrierWithGroupSync();
    float sum = 0;
    [ForceUnroll] for (uint i = 0; i < LEADERS; i++) sum += squares[PARTIALS + i];
    return sqrt(sum);
}

[shader("compute")][numthreads(128, 1, 1)]
void surf_describe(uint3 group : SV_GroupID, uint thread : SV_GroupIndex,
                   uniform StructuredBuffer<int> sums,
                   uniform StructuredBuffer<Site> sites,
                   uniform StructuredBuffer<uint> counts,
                   uniform RWStructuredBuffer<Keypoint> keypoints,
                   uniform RWStructuredBuffer<float> descriptors,
                   uniform Describing p) {
    for (uint item = group.x; item < min(counts[FOUND], p.limit); item += p.workgroups) {
        Site site = sites[item];
        float3 keypoint = float3(site.keypoint.x, site.keypoint.y, site.keypoint.scale);
        float angle = site.keypoint.angle;
        if (p.orientation != ORIENT_NOT) angle = orient(sums, keypoint, thread, p);
        if (thread == 0) keypoints[item].angle = angle;

        // The hardware's sine is accurate only within ±π.
        float2 turn = angle == 0 ? float2(1, 0) : -float2(cos(angle - TAU / 2), sin(angle - TAU / 2));
        for (uint i = thread; i < SIDE * SIDE && p.dimension > 0; i += THREADS) {
            float2 place = float2(i % SIDE, i / SIDE) - 9.5;
            // A Gaussian with a σ of 3.3, as 2σ² = 21.78.
            float weight = p.weighted != 0 ? exp(dot(place, place) / -21.78) : 1;
            responses[i] = haar(sums, keypoint, place, 1, turn, p) * weight;
        }
        GroupMemoryBarrierWithGroupSync();

        float value = 0;
        if (thread < p.dimension) value = value_of(thread, p.dimension == 128);
        float length = length_over_group(value, thread);
        if (thread < p.dimension) descriptors[item * p.dimension + thread] = value / max(length, 1e-20);
    }
}
