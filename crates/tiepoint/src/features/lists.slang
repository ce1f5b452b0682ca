// Sorts sites on the device: into buckets by response, and then by counting within each small bucket.
#include "site.slang"

groupshared uint totals[256], sixteens[16];

// Turns the sizes of the buckets into their starts, which `order_scatter` then advances to their ends.
[shader("compute")][numthreads(256, 1, 1)]
void order_scan(uint thread : SV_GroupIndex, uniform RWStructuredBuffer<uint4> counts, uniform Listing p) {
    uint4 sizes[4];
    uint total = 0, start = 0;
    [ForceUnroll] for (uint i = 0; i < 4; i++) {
        sizes[i] = counts[SIZES / 4 + 4 * thread + i];
        total += sizes[i].x + sizes[i].y + sizes[i].z + sizes[i].w;
    }
    totals[thread] = total;
    GroupMemoryBarrierWithGroupSync();
    [ForceUnroll] for (uint i = 0; i < 15; i++) start += i < thread % 16 ? totals[thread / 16 * 16 + i] : 0;
    if (thread % 16 == 15) sixteens[thread / 16] = start + total;
    GroupMemoryBarrierWithGroupSync();
    [ForceUnroll] for (uint i = 0; i < 15; i++) start += i < thread / 16 ? sixteens[i] : 0;
    [ForceUnroll] for (uint i = 0; i < 4; i++) {
        uint4 size = sizes[i];
        counts[ENDS / 4 + 4 * thread + i] = start + uint4(0, size.x, size.x + size.y, size.x + size.y + size.z);
        start += size.x + size.y + size.z + size.w;
    }
}

[shader("compute")][numthreads(64, 1, 1)]
void order_scatter(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<Site> sites,
                   uniform RWStructuredBuffer<Atomic<uint>> counts, uniform RWStructuredBuffer<Site> grouped,
                   uniform RWStructuredBuffer<float> responses, uniform Listing p) {
    uint index = id.y * 65536 + id.x;
    if (index >= min(counts[FOUND].load(), p.capacity)) return;
    Site site = sites[index];
    uint slot = counts[ENDS + bucket_of(site.keypoint.response, p)].add(1);
    grouped[slot] = site;
    responses[slot] = site.keypoint.response;
}

// Twin: `Site::order`, for equal responses.
bool comes_first(Site first, Site second, bool if_equal) {
    Keypoint a = first.keypoint, b = second.keypoint;
    if (a.y != b.y) return a.y < b.y;
    if (a.x != b.x) return a.x < b.x;
    if (a.scale != b.scale) return a.scale < b.scale;
    return a.angle != b.angle ? a.angle < b.angle : if_equal;
}

// Counting is quadratic in a bucket's size. A fuller one, as from a checkerboard, is left for the host to sort.
static const uint FULLEST = 8192;

[shader("compute")][numthreads(64, 1, 1)]
void order_rank(uint3 id : SV_DispatchThreadID, uniform StructuredBuffer<Site> grouped,
                uniform StructuredBuffer<float> responses, uniform RWStructuredBuffer<uint> counts,
                uniform RWStructuredBuffer<Site> sites, uniform RWStructuredBuffer<Keypoint> keypoints, uniform Listing p) {
    uint slot = id.y * 65536 + id.x, row = slot;
    if (slot >= min(counts[FOUND], p.capacity)) return;
    Site site = grouped[slot];
    uint bucket = bucket_of(site.keypoint.response, p), end = counts[ENDS + bucket], start = end - counts[SIZES + bucket];
    if (end - start > FULLEST) {
        if (slot == start) counts[CROWDED] = 1;
    } else {
        row = start;
        for (uint chunk = start; chunk < end; chunk += 8) {
            uint tied = 0;
            [ForceUnroll] for (uint i = 0; i < 8; i++) {
                float response = chunk + i < end ? responses[min(chunk + i, end - 1)] : -1;
                row += response > site.keypoint.response ? 1 : 0;
                tied |= response == site.keypoint.response && chunk + i != slot ? 1u << i : 0;
            }
            for (; tied != 0; tied &= tied - 1) {
                uint other = chunk + firstbitlow(tied);
                row += comes_first(grouped[other], site, other < slot) ? 1 : 0;
            }
        }
    }
    sites[row] = site;
    keypoints[row] = site.keypoint;
}
