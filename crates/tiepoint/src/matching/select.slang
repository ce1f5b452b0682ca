// The tests of `Matches::select`, for matches that stay on the device. One workgroup keeps them in order.
#include "neighbours.slang"

struct Selecting {
    uint rows;
    uint is_float;
    uint mutual;
    float ratio, max_distance;
};

static const uint THREADS = 256;

groupshared uint kept[THREADS];

float distance_of(uint rank, Selecting p) {
    return sqrt(p.is_float != 0 ? asfloat(rank) : float(rank));
}

bool passes(uint4 nearest, Selecting p, out float distance, out float ratio) {
    distance = nearest.z < FAR ? distance_of(nearest.z, p) : 0;
    ratio = nearest.w >= FAR ? 0 : nearest.w == nearest.z ? 1 : distance / distance_of(nearest.w, p);
    bool is_mutual = p.mutual == 0 || (nearest.x & MUTUAL) != 0;
    return nearest.z < FAR && is_mutual && distance <= p.max_distance && (ratio < p.ratio || p.ratio == 1);
}

// Each thread counts the matches in its share of the rows, and then writes them after those of the threads before.
// A pair is two 64-bit integers.
[shader("compute")][numthreads(THREADS, 1, 1)]
void match_select(uint thread : SV_GroupIndex,
                  uniform StructuredBuffer<uint4> rows,
                  uniform RWStructuredBuffer<uint4> pairs,
                  uniform RWStructuredBuffer<float> distances,
                  uniform RWStructuredBuffer<float> ratios,
                  uniform RWStructuredBuffer<uint> count,
                  uniform Selecting p) {
    uint share = (p.rows + THREADS - 1) / THREADS;
    uint start = thread * share;
    uint end = min(start + share, p.rows);
    float distance;
    float ratio;
    uint own = 0;
    for (uint row = start; row < end; row++) own += passes(rows[row], p, distance, ratio) ? 1 : 0;
    kept[thread] = own;
    GroupMemoryBarrierWithGroupSync();

    uint slot = 0;
    for (uint other = 0; other < thread; other++) slot += kept[other];
    if (thread == THREADS - 1) count[0] = slot + own;
    for (uint row = start; row < end; row++) {
        if (!passes(rows[row], p, distance, ratio)) continue;
        pairs[slot] = uint4(row, 0, rows[row].x & ~MUTUAL, 0);
        distances[slot] = distance;
        ratios[slot] = ratio;
        slot++;
    }
}
