// The integral image, in wrapping integers: sums along each row, then down each column. Twin: `integral.rs`.
#include "../../device/attributes.slang"
#include "../../image/source.slang"

struct Summing {
    uint width, height;  // of the pixels; the sums have one more of each
    uint is_bytes;
};

static const float FLOAT_WHITE = 4080;
static const float FARTHEST = 2;

// A row has 16 teams of 16 threads, and each thread takes a run of entries.
static const uint TEAM = 16;
static const uint THREADS = TEAM * TEAM;
static const uint RUN = 8;

groupshared int thread_totals[THREADS];
groupshared int team_totals[TEAM];

int integer_at(StructuredBuffer<uint> pixels, uint index, bool is_bytes) {
    if (is_bytes) return byte_at(pixels, index);
    return int(round(clamp(asfloat(pixels[index]), -FARTHEST, FARTHEST) * FLOAT_WHITE));
}

// A workgroup for each row of the result, of which the first is zero.
[shader("compute")][numthreads(256, 1, 1)]
void surf_sum_rows(uint3 group : SV_GroupID, uint thread : SV_GroupIndex,
                   uniform StructuredBuffer<uint> pixels,
                   uniform RWStructuredBuffer<int> row_sums,
                   uniform Summing p) {
    uint row = group.x;
    uint team = thread / TEAM;
    uint member = thread % TEAM;
    int carry = 0;
    for (uint start = 0; start <= p.width; start += THREADS * RUN) {
        int in_run[RUN];
        int total = 0;
        [ForceUnroll] for (uint i = 0; i < RUN; i++) {
            uint x = start + RUN * thread + i;
            in_run[i] = total;
            if (row > 0 && x < p.width) total += integer_at(pixels, (row - 1) * p.width + x, p.is_bytes != 0);
        }
        thread_totals[thread] = total;
        GroupMemoryBarrierWithGroupSync();

        int in_team = 0;
        [ForceUnroll] for (uint i = 0; i < TEAM - 1; i++) in_team += i < member ? thread_totals[team * TEAM + i] : 0;
        if (member == TEAM - 1) team_totals[team] = in_team + total;
        GroupMemoryBarrierWithGroupSync();

        int before_team = carry;
        [ForceUnroll] for (uint i = 0; i < TEAM; i++) {
            before_team += i < team ? team_totals[i] : 0;
            carry += team_totals[i];
        }
        [ForceUnroll] for (uint i = 0; i < RUN; i++) {
            uint x = start + RUN * thread + i;
            if (x <= p.width) row_sums[row * (p.width + 1) + x] = before_team + in_team + in_run[i];
        }
    }
}

// A workgroup takes a strip of columns, and cuts each into parts, with a thread for each.
[Shared] static const uint STRIP_WIDTH = 8;
static const uint PARTS = THREADS / STRIP_WIDTH;

[shader("compute")][numthreads(256, 1, 1)]
void surf_sum_columns(uint3 group : SV_GroupID, uint thread : SV_GroupIndex,
                      uniform StructuredBuffer<int> row_sums,
                      uniform RWStructuredBuffer<int> sums,
                      uniform Summing p) {
    uint pitch = p.width + 1;
    uint column = thread % STRIP_WIDTH;
    uint part = thread / STRIP_WIDTH;
    uint x = STRIP_WIDTH * group.x + column;
    uint length = p.height / PARTS + 1;
    uint start = part * length;
    uint end = x <= p.width ? min(start + length, p.height + 1) : 0;

    int total = 0;
    for (uint y = start; y < end; y += RUN) {
        [ForceUnroll] for (uint i = 0; i < RUN; i++) {
            total += y + i < end ? row_sums[min(y + i, end - 1) * pitch + x] : 0;
        }
    }
    thread_totals[thread] = total;
    GroupMemoryBarrierWithGroupSync();

    int sum = 0;
    [ForceUnroll] for (uint i = 0; i < PARTS - 1; i++) sum += i < part ? thread_totals[STRIP_WIDTH * i + column] : 0;
    for (uint y = start; y < end; y += RUN) {
        // All loads of a run come before its stores, so that they are in flight together.
        int values[RUN];
        [ForceUnroll] for (uint i = 0; i < RUN; i++) values[i] = row_sums[min(y + i, end - 1) * pitch + x];
        [ForceUnroll] for (uint i = 0; i < RUN; i++) {
            sum += values[i];
            if (y + i < end) sums[(y + i) * pitch + x] = sum;
        }
    }
}
