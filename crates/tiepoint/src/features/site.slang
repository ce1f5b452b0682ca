// Keypoints on the device, and the counters that go with them. `site.rs` and `lists.rs` hold the same layouts.

struct Keypoint { float x, y, scale, angle, response, sign; };
struct Site { Keypoint keypoint; uint origin; float aspect; };

// Words of the buffer `counts`. A count runs on past its list's capacity, so that the host can grow it and rerun.
static const uint FOUND = 0, CROWDED = 1, CANDIDATES = 2, PLACES = 5;
static const uint BUCKETS = 4096, SIZES = 16, ENDS = SIZES + BUCKETS, COUNTS_END = ENDS + BUCKETS;

static const float TAU = 6.28318530718;

struct Listing {
    uint capacity;
    uint weakest;  // the bits of the least response
    uint coarseness;
};

// Buckets are even in the logarithm of the response, the strongest first.
uint bucket_of(float response, Listing listing) {
    return BUCKETS - 1 - min((max(asuint(response), listing.weakest) - listing.weakest) >> listing.coarseness, BUCKETS - 1);
}

// The order of arrival varies from run to run; `lists.slang` then sorts.
void append(Site site, RWStructuredBuffer<Site> sites, RWStructuredBuffer<Atomic<uint>> counts, Listing listing) {
    uint slot = counts[FOUND].add(1);
    if (slot >= listing.capacity) return;
    sites[slot] = site;
    counts[SIZES + bucket_of(site.keypoint.response, listing)].add(1);
}

float wrap(float angle) {
    float turned = angle < 0 ? angle + TAU : angle;
    return turned > 0 && turned < TAU ? turned : 0;
}

// Twin: `turns` in `lanes.rs`.
float turns(float y, float x) {
    float slope = min(abs(x), abs(y)) / max(max(abs(x), abs(y)), 1e-30), square = slope * slope;
    float turn = slope * (((square * -0.0062049 + 0.0232787) * square - 0.0511166) * square + 0.1590298);
    if (abs(y) > abs(x)) turn = 0.25 - turn;
    if (x < 0) turn = 0.5 - turn;
    return y < 0 ? -turn : turn;
}

// Rounds 0..2²³ to an integer without the slow conversion unit.
uint fixed_point(float value) {
    return asuint(value + 8388608.0) & 0x7fffff;
}

// Pixel `index` of packed bytes or of floats, with black at 0 and white at 1.
float pixel_at(StructuredBuffer<uint> pixels, uint index, bool is_bytes) {
    if (is_bytes) return float((pixels[index >> 2] >> (8 * (index & 3))) & 255) * (1.0 / 255);
    return asfloat(pixels[index]);
}
