// Matching. Each thread prices one vector, and a cell takes the cheapest; the first wins a tie. Twin: search.rs.
#include "common.slang"

static const float LEAST_DIFFERENCE = 0.5, IMPROVEMENT = 0.8, NOISE = 0.0001, GOOD_FIT = 0.25;
static const float SCAN_HANDICAP = 1.3, SCAN_COST_A_PIXEL = 0.0002, SHIFT_COST_A_PIXEL = 0.003;
static const float NEVER = 1e30;

// A cost, and the number of the vector that has it.
groupshared float2 offers[256];

float2 cheaper(float2 a, float2 b) { return b.x < a.x || (b.x == a.x && b.y < a.y) ? b : a; }

// The cheapest offer of all 256 threads.
float2 cheapest(uint thread, float2 offer) {
    offers[thread] = offer;
    [ForceUnroll] for (uint stride = 64; stride > 0; stride /= 4) {
        GroupMemoryBarrierWithGroupSync();
        if (thread < stride) {
            float2 others = cheaper(offers[thread + 2 * stride], offers[thread + 3 * stride]);
            offers[thread] = cheaper(cheaper(offers[thread], offers[thread + stride]), others);
        }
    }
    GroupMemoryBarrierWithGroupSync();
    return offers[0];
}

float2 gradient(StructuredBuffer<float> image, int index, int width) {
    return float2(image[index + 1], image[index + width]) - image[index];
}

// counts: the reach. A workgroup for each shift.
[shader("compute")][numthreads(256, 1, 1)]
void flow_shift_costs(uint3 group : SV_GroupID, uint3 thread : SV_GroupThreadID, uniform StructuredBuffer<float> first,
                      uniform StructuredBuffer<float> second, uniform RWStructuredBuffer<float> costs, uniform Grid p) {
    int2 shift = int2(group.xy) - p.counts();
    float2 sums = 0;
    for (int index = int(thread.x); index < p.width * p.height; index += 256) {
        int2 at = int2(index % p.width, index / p.width), to = at + shift;
        if (all(to >= 0) && all(max(at, to) < p.size() - 1)) {
            float2 a = gradient(first, index, p.width), b = gradient(second, to.y * p.width + to.x, p.width);
            sums += float2(dot(abs(a - b), float2(1)), dot(abs(a) + abs(b), float2(1)));
        }
    }
    offers[thread.x] = sums;
    [ForceUnroll] for (uint stride = 128; stride > 0; stride /= 2) {
        GroupMemoryBarrierWithGroupSync();
        if (thread.x < stride) offers[thread.x] += offers[thread.x + stride];
    }
    if (thread.x == 0) {
        float toll = SHIFT_COST_A_PIXEL * float(abs(shift.x) + abs(shift.y));
        costs[group.y * uint(2 * p.count0 + 1) + group.x] = offers[0].x / (offers[0].y + 1e-6) + toll;
    }
}

// counts: the reach. One workgroup.
[shader("compute")][numthreads(256, 1, 1)]
void flow_shift(uint3 thread : SV_GroupThreadID, uniform StructuredBuffer<float> costs, uniform RWStructuredBuffer<float2> flow, uniform Grid p) {
    int2 span = 2 * p.counts() + 1;
    float2 offer = NEVER;
    for (int index = int(thread.x); index < span.x * span.y; index += 256) offer = cheaper(offer, float2(costs[index], float(index)));
    int best = int(cheapest(thread.x, offer).y);
    for (int index = int(thread.x); index < p.width * p.height; index += 256) flow[index] = float2(int2(best % span.x, best / span.x) - p.counts());
}

// The spread of the differences between the patch around a cell and `gain` times the second frame under a vector.
// A gain of 0 gives the patch's contrast.
float cost<let N : int>(StructuredBuffer<float> first, StructuredBuffer<float> second, int2 size, int2 cell, float2 vector, float gain) {
    int2 corner = cell + 2 - N / 2;
    float2 position = float2(corner) + vector, whole = floor(position), t = position - whole;
    if (!(all(position >= float(-N / 2)) && all(position <= float2(size - N / 2)))) return NEVER;
    float differences[N * N], above[N], sum = 0;
    [ForceUnroll] for (int j = 0; j <= N; j++) {
        int row = mirror_once(int(whole.y) + j, size.y) * size.x, own_row = mirror_once(corner.y + j - 1, size.y) * size.x;
        float near = second[row + mirror_once(int(whole.x), size.x)];
        [ForceUnroll] for (int i = 0; i < N; i++) {
            float far = second[row + mirror_once(int(whole.x) + i + 1, size.x)], below = (far - near) * t.x + near;
            if (j > 0) {
                float difference = ((below - above[i]) * t.y + above[i]) * gain - first[own_row + mirror_once(corner.x + i, size.x)];
                differences[max(j - 1, 0) * N + i] = difference;
                sum += difference;
            }
            above[i] = below;
            near = far;
        }
    }
    float distance = 0;
    [ForceUnroll] for (int pixel = 0; pixel < N * N; pixel++) distance += abs(differences[pixel] - sum / float(N * N));
    return distance / float(N * N);
}

bool is_new(float2 other, float2 own) { return abs(other.x - own.x) + abs(other.y - own.y) >= LEAST_DIFFERENCE; }

// What a new vector must cost less than.
float bar(float own_cost, float contrast) {
    return own_cost < NEVER && own_cost > GOOD_FIT * contrast ? min(own_cost * IMPROVEMENT - NOISE, contrast * IMPROVEMENT) : -1;
}

groupshared float own_costs[2];

// count0: the radius. A workgroup for each cell.
[shader("compute")][numthreads(256, 1, 1)]
void flow_scan(uint3 group : SV_GroupID, uint3 thread : SV_GroupThreadID, uniform StructuredBuffer<float> first,
               uniform StructuredBuffer<float> second, uniform StructuredBuffer<float2> flow,
               uniform RWStructuredBuffer<float2> chosen, uniform Grid p) {
    int2 cell = int2(group.xy) * 4;
    int span = 2 * p.count0 + 1;
    float2 own = flow[nearest_index(cell + 2, p.size())], offer = NEVER;
    if (thread.x < 2) own_costs[thread.x] = cost<8>(first, second, p.size(), cell, own, float(1 - thread.x));
    GroupMemoryBarrierWithGroupSync();
    float limit = bar(own_costs[0], own_costs[1]);
    for (int index = int(thread.x); index < span * span; index += 256) {
        int2 step = int2(index % span, index / span) - p.count0;
        float2 other = floor(own + 0.5) + float2(step);
        float toll = SCAN_COST_A_PIXEL * float(abs(step.x) + abs(step.y));
        if (toll < limit && is_new(other, own)) {
            offer = cheaper(offer, float2(cost<8>(first, second, p.size(), cell, other, 1) * SCAN_HANDICAP + toll, float(index)));
        }
    }
    float2 best = cheapest(thread.x, offer);
    int2 at = cell + int2(int(thread.x % 4), int(thread.x / 4));
    if (thread.x < 16 && p.holds(at)) {
        float2 vector = flow[at.y * p.width + at.x];
        if (best.x < limit) vector = floor(own + 0.5) + float2(int2(int(best.y) % span, int(best.y) / span) - p.count0);
        chosen[at.y * p.width + at.x] = vector;
    }
}

groupshared float prices[128];
groupshared float2 candidates[128];
groupshared uint is_contested[8];

// Neighbours 0 to 3 and 8 to 11 lie along the axes, and 4 to 7 on the diagonals. From 12 on it is the cell itself.
int2 neighbour(int number) {
    int sign = 1 - 2 * (number % 2), is_second_pair = number / 2 % 2;
    if (number / 4 == 1) return 10 * int2(sign, 1 - 2 * is_second_pair);
    return (number < 4 ? 4 : number < 12 ? 24 : 0) * sign * int2(1 - is_second_pair, is_second_pair);
}

// Eight cells in a row, with 16 threads each: twelve price neighbours, one the cell's own vector and one its contrast.
// Where the flow is smooth no vector is new, and nothing is priced.
void propagate<let N : int>(int2 origin, int2 thread, StructuredBuffer<float> first, StructuredBuffer<float> second,
                            StructuredBuffer<float2> flow, RWStructuredBuffer<float2> chosen, Grid p) {
    int slot = thread.y * 32 + thread.x, number = slot % 16;
    int2 cell = origin + int2(slot / 16 * 4, 0), at = origin + thread;
    float2 own = flow[nearest_index(cell + 2, p.size())], other = flow[nearest_index(cell + 2 + neighbour(number), p.size())];
    float2 vector = flow[nearest_index(at, p.size())];
    candidates[slot] = other;
    if (number == 0) is_contested[slot / 16] = 0;
    GroupMemoryBarrierWithGroupSync();
    if (is_new(other, own)) is_contested[slot / 16] = 1;
    GroupMemoryBarrierWithGroupSync();
    float price = NEVER;
    if (number < 12 ? is_new(other, own) : number < 14 && is_contested[slot / 16] != 0) {
        price = cost<N>(first, second, p.size(), cell, other, float(number != 13));
    }
    prices[slot] = price;
    GroupMemoryBarrierWithGroupSync();
    int start = thread.x / 4 * 16;
    float limit = bar(prices[start + 12], prices[start + 13]);
    if (limit > 0) {
        [ForceUnroll] for (int index = 0; index < 12; index++) {
            if (prices[start + index] < limit) {
                limit = prices[start + index];
                vector = candidates[start + index];
            }
        }
    }
    if (p.holds(at)) chosen[at.y * p.width + at.x] = vector;
}

[shader("compute")][numthreads(32, 4, 1)]
void flow_propagate_4(uint3 group : SV_GroupID, uint3 thread : SV_GroupThreadID, uniform StructuredBuffer<float> first,
                      uniform StructuredBuffer<float> second, uniform StructuredBuffer<float2> flow,
                      uniform RWStructuredBuffer<float2> chosen, uniform Grid p) {
    propagate<4>(int2(group.xy) * int2(32, 4), int2(thread.xy), first, second, flow, chosen, p);
}

[shader("compute")][numthreads(32, 4, 1)]
void flow_propagate_8(uint3 group : SV_GroupID, uint3 thread : SV_GroupThreadID, uniform StructuredBuffer<float> first,
                      uniform StructuredBuffer<float> second, uniform StructuredBuffer<float2> flow,
                      uniform RWStructuredBuffer<float2> chosen, uniform Grid p) {
    propagate<8>(int2(group.xy) * int2(32, 4), int2(thread.xy), first, second, flow, chosen, p);
}
