// The tests of `Matches::select`, for matches that stay on the device. One workgroup keeps them in order.
#include "neighbours.slang"

struct Tests { uint rows, is_float, mutual; float ratio, max_distance; };

groupshared uint kept[256];

float distance_of(uint rank, Tests p) {
    return sqrt(p.is_float != 0 ? asfloat(rank) : float(rank));
}

bool passes(uint4 nearest, Tests p, out float distance, out float ratio) {
    distance = nearest.z < FAR ? distance_of(nearest.z, p) : 0;
    ratio = nearest.w >= FAR ? 0 : nearest.w == nearest.z ? 1 : distance / distance_of(nearest.w, p);
    bool is_mutual = p.mutual == 0 || (nearest.x & MUTUAL) != 0;
    return nearest.z < FAR && is_mutual && distance <= p.max_distance && (ratio < p.ratio || p.ratio == 1);
}

// Pairs are of 64-bit integers.
[shader("compute")][numthreads(256, 1, 1)]
void match_select(uint thread : SV_GroupIndex, uniform StructuredBuffer<uint4> rows, uniform RWStructuredBuffer<uint4> pairs,
                  uniform RWStructuredBuffer<float> distances, uniform RWStructuredBuffer<float> ratios,
                  uniform RWStructuredBuffer<uint> count, uniform Tests p) {
    uint share = (p.rows + 255) / 256, end = min((thread + 1) * share, p.rows), own = 0, slot = 0;
    float distance, ratio;
    for (uint row = thread * share; row < end; row++) own += passes(rows[row], p, distance, ratio) ? 1 : 0;
    kept[thread] = own;
    GroupMemoryBarrierWithGroupSync();
    for (uint other = 0; other < thread; other++) slot += kept[other];
    if (thread == 255) count[0] = slot + own;
    for (uint row = thread * share; row < end; row++) {
        if (!passes(rows[row], p, distance, ratio)) continue;
        pairs[slot] = uint4(row, 0, rows[row].x & ~MUTUAL, 0);
        distances[slot] = distance;
        ratios[slot++] = ratio;
    }
}
