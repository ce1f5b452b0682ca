// SURF's direction and descriptor in one launch, with a workgroup for each keypoint. Twin: `describe.rs`.
#include "../site.slang"

struct Describing {
    uint limit, groups;
    int width, height, left, top;
    uint orientation;  // 0 keeps the angle, 1 slides a window, 2 sums all
    uint length, weighted;
};

static const float LARGEST_SCALE = 128;

groupshared float2 responses[400];
groupshared uint directions[128];
groupshared float2 totals[136];
groupshared float squares[152];

// The Haar response of half-side `side` × scale at `place`, in the frame turned by `turn`, its cosine and sine.
float2 haar(StructuredBuffer<int> sums, float3 keypoint, float2 place, float side, float2 turn, Describing p) {
    float scale = min(keypoint.z, LARGEST_SCALE);
    float2 centre = clamp(keypoint.xy, -1e8, 1e8), offset = place * scale;
    offset = offset.x * turn + (offset.y * float2(-turn.y, turn.x) + (centre - floor(centre) + 1));
    int reach = max(int(side * scale + 0.5), 1), rows = reach * (p.width + 1);
    int2 corner = int2(floor(offset)) + int2(floor(centre)) - int2(p.left, p.top);
    if (any(corner < reach) || any(corner + reach > int2(p.width, p.height))) return 0;
    int at = corner.y * (p.width + 1) + corner.x;
    int falling = sums[at + rows + reach] - sums[at - rows - reach], rising = sums[at + rows - reach] - sums[at - rows + reach];
    float dx = falling + rising - 2 * (sums[at + rows] - sums[at - rows]), dy = falling - rising - 2 * (sums[at + reach] - sums[at - reach]);
    return float2(dx * turn.x + dy * turn.y, dy * turn.x - dx * turn.y);
}

// The 113 places within 6 of the centre, row by row.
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

float orient(StructuredBuffer<int> sums, float3 keypoint, uint thread, Describing p) {
    uint own = min(thread, 112);
    float2 place = disc_place(own), response = haar(sums, keypoint, place, 2, float2(1, 0), p) * exp(-0.08 * dot(place, place));
    uint start = uint(int(floor(turns(response.y, response.x) * 4096))) << 20;
    responses[thread] = response;
    directions[thread] = start;
    GroupMemoryBarrierWithGroupSync();
    float2 total = 0;
    uint window = p.orientation == 1 ? 0xffffffff / 6 : 0xffffffff;
    for (uint other = 0; other < 113; other++) total += directions[other] - start < window ? responses[other] : float2(0);
    totals[thread] = total;
    squares[thread] = dot(total, total);
    GroupMemoryBarrierWithGroupSync();
    // Each of 8 threads finds the longest of 16, and then all find the longest of those.
    if (thread < 8) {
        uint best = 16 * thread;
        [ForceUnroll] for (uint i = 1; i < 16; i++) best = squares[16 * thread + i] > squares[best] ? 16 * thread + i : best;
        totals[128 + thread] = totals[best];
        squares[128 + thread] = squares[best];
    }
    GroupMemoryBarrierWithGroupSync();
    uint best = 128;
    [ForceUnroll] for (uint i = 129; i < 136; i++) best = squares[i] > squares[best] ? i : best;
    return wrap(TAU * turns(totals[best].y, totals[best].x));
}

[shader("compute")][numthreads(128, 1, 1)]
void surf_describe(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<int> sums,
                   uniform StructuredBuffer<Site> sites, uniform StructuredBuffer<uint> counts,
                   uniform RWStructuredBuffer<float> keypoints, uniform RWStructuredBuffer<float> descriptors, uniform Describing p) {
    for (uint item = group.x; item < min(counts[FOUND], p.limit); item += p.groups) {
        Site site = sites[item];
        float3 keypoint = float3(site.keypoint.x, site.keypoint.y, site.keypoint.scale);
        float angle = site.keypoint.angle;
        if (p.orientation != 0) angle = orient(sums, keypoint, thread, p);
        if (thread == 0) keypoints[6 * item + 3] = angle;
        // The hardware's sine is accurate only within ±π.
        float2 turn = angle == 0 ? float2(1, 0) : -float2(cos(angle - TAU / 2), sin(angle - TAU / 2));
        for (uint i = thread; i < 400 && p.length > 0; i += 128) {
            float2 place = float2(i % 20, i / 20) - 9.5;
            responses[i] = haar(sums, keypoint, place, 1, turn, p) * (p.weighted != 0 ? exp(dot(place, place) / -21.78) : 1);
        }
        GroupMemoryBarrierWithGroupSync();
        float value = 0;
        if (thread < p.length) {
            bool is_extended = p.length == 128;
            uint cell = thread >> (is_extended ? 3 : 2), axis = thread >> (is_extended ? 2 : 1) & 1;
            [ForceUnroll] for (uint i = 0; i < 25; i++) {
                float2 response = responses[cell / 4 * 100 + cell % 4 * 5 + i / 5 * 20 + i % 5];
                if (axis == 1) response = response.yx;
                if (!is_extended || (response.y < 0) == ((thread & 2) != 0)) value += thread % 2 == 0 ? response.x : abs(response.x);
            }
        }
        squares[thread] = value * value;
        GroupMemoryBarrierWithGroupSync();
        if (thread < 8) {
            float sum = 0;
            [ForceUnroll] for (uint i = 0; i < 16; i++) sum += squares[8 * i + thread];
            squares[144 + thread] = sum;
        }
        GroupMemoryBarrierWithGroupSync();
        float sum = 0;
        [ForceUnroll] for (uint i = 0; i < 8; i++) sum += squares[144 + i];
        if (thread < p.length) descriptors[item * p.length + thread] = value / max(sqrt(sum), 1e-20);
    }
}

struct Gathering { uint limit, capacity; };

// The covariances in the order of the sorted sites.
[shader("compute")][numthreads(64, 1, 1)]
void surf_gather(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<Site> sites, uniform StructuredBuffer<uint> counts,
                 uniform StructuredBuffer<float> covariances, uniform RWStructuredBuffer<float> sorted, uniform Gathering p) {
    uint item = id.y * 65536 + id.x;
    if (item >= min(counts[FOUND], p.limit)) return;
    [ForceUnroll] for (uint i = 0; i < 3; i++) sorted[3 * item + i] = covariances[3 * min(sites[item].origin, p.capacity - 1) + i];
}
