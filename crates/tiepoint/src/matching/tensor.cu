// All distances between bytes on tensor cores, with the same buffers and results as `dense.slang`.
//
// A warp keeps its rows in registers and streams the columns past them, with no shared memory. With only 128
// values in a descriptor the selection costs more than the product, so it works on keys: 64 × (norm − 2a·b) plus
// a 6-bit local index. One multiply-add makes a key, and one integer minimum selects and breaks ties.

typedef unsigned int uint;
typedef unsigned long long uint64;

template <typename T> struct Buffer { T* __restrict__ at; size_t bytes; };
struct Pair { uint first_start, first_count, second_start, second_count, row_offset, column_offset; };
struct Shape { uint depth, is_float, splits, bands, rows, columns; };

constexpr uint FAR = 0x7f800000, ALL = 0xffffffff;
// Stands for the norm of padding and of zero descriptors: above 288 × 255², and still fitting a key.
constexpr int HUGE_NORM = (1 << 25) - 1;
constexpr int NO_KEY = 0x7fffffff;
constexpr long long NO_ENTRY = (long long)HUGE_NORM << 32;

__device__ int usable(int norm) { return min((uint)norm, (uint)HUGE_NORM); }

template <typename T> __device__ void keep_two(T& best, T& second, T offered) {
    second = min(second, max(best, offered));
    best = min(best, offered);
}

// Halves the values that each lane holds, by trading with the lane that differs in `bit`.
template <int KEPT> __device__ void fold(int* keys, int lane, int bit) {
#pragma unroll
    for (int i = 0; i < KEPT; i++) {
        int kept = lane & bit ? keys[i + KEPT] : keys[i], given = lane & bit ? keys[i] : keys[i + KEPT];
        keys[i] = min(kept, __shfl_xor_sync(ALL, given, bit));
    }
}

// STEPS × 32 bytes in a descriptor; TILES × 16 rows in a warp.
template <int STEPS, int TILES>
__device__ void search(Pair pair, const uint2* __restrict__ arena, const int2* __restrict__ norms, uint4* rows,
                       uint64* columns, Shape p) {
    const int lane = threadIdx.x % 32, quad = lane / 4, member = lane % 4;
    const uint top = (blockIdx.x * 4 + threadIdx.x / 32) * 16 * TILES;
    if (top >= pair.first_count) return;
    const uint split = ((pair.second_count + 63) / 64 + p.splits - 1) / p.splits * 64;
    const uint begin = blockIdx.y * split, end = min(begin + split, pair.second_count);

    uint2 a[2 * TILES][STEPS];
    int row_key[2 * TILES];
    long long best[2 * TILES], second[2 * TILES];
#pragma unroll
    for (int r = 0; r < 2 * TILES; r++) {
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            a[r][step] = arena[((size_t)((pair.first_start + top) / 8 + r) * STEPS + step) * 32 + lane];
        }
        row_key[r] = usable(norms[pair.first_start + top + 8 * r + quad].x) * 64 + 8 * r + quad;
        best[r] = second[r] = NO_ENTRY;
    }

    // Loads run one panel ahead; the arena has a spare one at its end.
    const uint2* panel = arena + (size_t)((pair.second_start + min(begin, end)) / 8) * STEPS * 32 + lane;
    const int4* panel_norms = (const int4*)(norms + pair.second_start + (min(begin, end) & ~7u)) + member;
    uint2 next[STEPS];
    int4 next_norms = *panel_norms;
#pragma unroll
    for (int step = 0; step < STEPS; step++) next[step] = panel[32 * step];

    for (uint window = begin; window < end; window += 256) {
        int best_key[2 * TILES], second_key[2 * TILES];
#pragma unroll
        for (int r = 0; r < 2 * TILES; r++) best_key[r] = second_key[r] = NO_KEY;
        for (uint left = window; left < min(window + 256, end); left += 32) {
            int column_key[8];
#pragma unroll
            for (int n = 0; n < 4; n++) {
                uint2 b[STEPS];
                const int local = (left - window) / 4 + 2 * n;
                const int base[2] = {usable(next_norms.x) * 64 + local, usable(next_norms.z) * 64 + local + 1};
                panel += 32 * STEPS, panel_norms += 4;
                next_norms = *panel_norms;
#pragma unroll
                for (int step = 0; step < STEPS; step++) b[step] = next[step], next[step] = panel[32 * step];
#pragma unroll
                for (int tile = 0; tile < TILES; tile++) {
                    int dot[4] = {};
#pragma unroll
                    for (int step = 0; step < STEPS; step++) {
                        const uint2 upper = a[2 * tile][step], lower = a[2 * tile + 1][step];
                        asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                            : "+r"(dot[0]), "+r"(dot[1]), "+r"(dot[2]), "+r"(dot[3])
                            : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(b[step].x), "r"(b[step].y));
                    }
#pragma unroll
                    for (int i = 0; i < 4; i++) {
                        const int r = 2 * tile + i / 2, key = row_key[r] - 128u * dot[i];
                        keep_two(best_key[r], second_key[r], (int)(base[i % 2] - 128u * dot[i]));
                        column_key[2 * n + i % 2] = r == 0 ? key : min(column_key[2 * n + i % 2], key);
                    }
                }
            }
            fold<4>(column_key, lane, 16), fold<2>(column_key, lane, 8), fold<1>(column_key, lane, 4);
            // The ranks of a column all lack its own norm, so they are only offset to be positive.
            const uint64 entry = (uint64)((column_key[0] >> 6) + HUGE_NORM) << 32 | top + (column_key[0] & 63);
            atomicMax(columns + pair.column_offset + left + 8 * (quad / 2) + 2 * member + quad % 2, ~entry);
        }
        auto entry = [&](int key) { return (long long)(key >> 6) << 32 | window + 4 * (key & 62) + 2 * member + (key & 1); };
#pragma unroll
        for (int r = 0; r < 2 * TILES; r++) {
            keep_two(best[r], second[r], entry(best_key[r]));
            second[r] = min(second[r], entry(second_key[r]));
        }
    }

#pragma unroll
    for (int r = 0; r < 2 * TILES; r++) {
#pragma unroll
        for (int bit = 1; bit < 4; bit *= 2) {
            const long long other_best = __shfl_xor_sync(ALL, best[r], bit), other_second = __shfl_xor_sync(ALL, second[r], bit);
            keep_two(best[r], second[r], other_best);
            second[r] = min(second[r], other_second);
        }
        const int norm = row_key[r] >> 6;
        auto rank = [&](long long entry) { return norm == HUGE_NORM || entry >= NO_ENTRY ? FAR : (uint)(norm + (int)(entry >> 32)); };
        if (member == r % 4) {
            rows[blockIdx.y * p.rows + pair.row_offset + top + 8 * r + quad] = make_uint4(best[r], second[r], rank(best[r]), rank(second[r]));
        }
    }
}

#define ARGUMENTS Buffer<const Pair> pairs, Buffer<const uint2> arena, Buffer<const int2> norms, Buffer<uint4> rows, Buffer<uint64> columns, Shape p

#ifdef ENTRY_match_tensor_128
extern "C" __global__ void __launch_bounds__(128, 3) match_tensor_128(ARGUMENTS) {
    search<4, 4>(pairs.at[blockIdx.z], arena.at, norms.at, rows.at, columns.at, p);
}
#endif

#ifdef ENTRY_match_tensor_288
extern "C" __global__ void __launch_bounds__(128, 3) match_tensor_288(ARGUMENTS) {
    search<9, 2>(pairs.at[blockIdx.z], arena.at, norms.at, rows.at, columns.at, p);
}
#endif
