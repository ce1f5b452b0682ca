// All distances between bytes on tensor cores, with the same buffers and results as `dense.slang`.
// `tensor.slang` declares the kernels.
//
// A warp keeps its rows in registers and streams the columns past them, with no shared memory. With only 128
// values in a descriptor the selection costs more than the product, so it works on *keys*: 64 × (norm − 2a·b) plus
// a 6-bit local index. One multiply-add makes a key, and one integer minimum selects and breaks ties. Over more
// than the 64 indices of a key, the selection goes on with *entries*: the same rank above a 32-bit index.
//
// One `mma` multiplies 16 rows by 8 columns over 32 bytes. The lanes of a warp make 8 quads of 4 members. A quad
// gets the results for its row in each panel of 8 rows, and each member those for two neighbouring columns.

typedef unsigned int uint;
typedef unsigned long long uint64;

constexpr int WARPS = 4;
constexpr uint ALL_LANES = 0xffffffff;
constexpr int INDEX_BITS = 6;
constexpr int INDICES = 1 << INDEX_BITS;
// A member sees a quarter of the columns, so its keys can tell this many apart.
constexpr uint WINDOW = 4 * INDICES;
// The columns of four panels give each lane one result to write.
constexpr uint STRIDE = 4 * PANEL;
// Stands for the norm of padding and of zero descriptors: above 288 × 255², and still fitting a key.
constexpr int HUGE_NORM = (1 << 25) - 1;
constexpr int NO_KEY = 0x7fffffff;
constexpr long long NO_ENTRY = (long long)HUGE_NORM << 32;

// An excluded norm is negative, which is huge without its sign.
__device__ int usable(int norm) {
    return min((uint)norm, (uint)HUGE_NORM);
}

// The key of a norm and an index, less 2a·b.
__device__ int with_product(int key, int dot) {
    return key - 2u * INDICES * dot;
}

template <typename T> __device__ void keep_two(T& best, T& second, T offered) {
    second = min(second, max(best, offered));
    best = min(best, offered);
}

// Halves the keys that each lane holds, by trading with the lane that differs in `bit`.
template <int KEPT> __device__ void fold(int* keys, int lane, int bit) {
#pragma unroll
    for (int i = 0; i < KEPT; i++) {
        const int kept = lane & bit ? keys[i + KEPT] : keys[i];
        const int given = lane & bit ? keys[i] : keys[i + KEPT];
        keys[i] = min(kept, __shfl_xor_sync(ALL_LANES, given, bit));
    }
}

// Adds the products of two panels of rows with one of columns, over 32 bytes.
__device__ void multiply(int (&dot)[4], uint2 upper, uint2 lower, uint2 columns) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+r"(dot[0]), "+r"(dot[1]), "+r"(dot[2]), "+r"(dot[3])
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(columns.x), "r"(columns.y));
}

// A descriptor has STEPS × 32 bytes, and a warp takes PANELS × 8 rows.
template <int STEPS, int PANELS>
__device__ void search(Pair pair, const uint2* __restrict__ arena, const int2* __restrict__ norms, uint4* rows,
                       uint64* columns, Shape p) {
    const int lane = threadIdx.x % 32;
    const int quad = lane / 4;
    const int member = lane % 4;
    const uint top = (blockIdx.x * WARPS + threadIdx.x / 32) * PANEL * PANELS;
    if (top >= pair.first_count) return;
    // As `span_of`.
    const uint split = ((pair.second_count + TILE - 1) / TILE + p.splits - 1) / p.splits * TILE;
    const uint begin = blockIdx.y * split;
    const uint end = min(begin + split, pair.second_count);

    uint2 own_rows[PANELS][STEPS];
    int row_key[PANELS];
    long long best[PANELS];
    long long second[PANELS];
#pragma unroll
    for (int r = 0; r < PANELS; r++) {
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            own_rows[r][step] = arena[((size_t)((pair.first_start + top) / PANEL + r) * STEPS + step) * 32 + lane];
        }
        row_key[r] = usable(norms[pair.first_start + top + PANEL * r + quad].x) * INDICES + PANEL * r + quad;
        best[r] = NO_ENTRY;
        second[r] = NO_ENTRY;
    }

    // Loads run one panel ahead; the arena has a spare one at its end.
    const uint2* panel = arena + (size_t)((pair.second_start + min(begin, end)) / PANEL) * STEPS * 32 + lane;
    const int4* panel_norms = (const int4*)(norms + pair.second_start + min(begin, end) / PANEL * PANEL) + member;
    uint2 next[STEPS];
    int4 next_norms = *panel_norms;
#pragma unroll
    for (int step = 0; step < STEPS; step++) next[step] = panel[32 * step];

    for (uint window = begin; window < end; window += WINDOW) {
        int best_key[PANELS];
        int second_key[PANELS];
#pragma unroll
        for (int r = 0; r < PANELS; r++) {
            best_key[r] = NO_KEY;
            second_key[r] = NO_KEY;
        }
        for (uint left = window; left < min(window + WINDOW, end); left += STRIDE) {
            // The nearest of this quad's rows, for this member's two columns of each panel.
            int column_key[8];
#pragma unroll
            for (int n = 0; n < 4; n++) {
                const int index = (left - window) / 4 + 2 * n;
                const int own_key[2] = {
                    usable(next_norms.x) * INDICES + index,
                    usable(next_norms.z) * INDICES + index + 1,
                };
                panel += 32 * STEPS;
                panel_norms += 4;
                next_norms = *panel_norms;
                uint2 current[STEPS];
#pragma unroll
                for (int step = 0; step < STEPS; step++) {
                    current[step] = next[step];
                    next[step] = panel[32 * step];
                }
#pragma unroll
                for (int upper = 0; upper < PANELS; upper += 2) {
                    int dot[4] = {};
#pragma unroll
                    for (int step = 0; step < STEPS; step++) {
                        multiply(dot, own_rows[upper][step], own_rows[upper + 1][step], current[step]);
                    }
#pragma unroll
                    for (int i = 0; i < 4; i++) {
                        const int r = upper + i / 2;
                        const int column = 2 * n + i % 2;
                        const int key = with_product(row_key[r], dot[i]);
                        keep_two(best_key[r], second_key[r], with_product(own_key[i % 2], dot[i]));
                        column_key[column] = r == 0 ? key : min(column_key[column], key);
                    }
                }
            }
            // The minimum over the 8 quads leaves each lane with one column.
            fold<4>(column_key, lane, 16);
            fold<2>(column_key, lane, 8);
            fold<1>(column_key, lane, 4);
            // The ranks of a column all lack its own norm, so they are only offset to be positive.
            const uint64 rank = (column_key[0] >> INDEX_BITS) + HUGE_NORM;
            const uint64 entry = rank << 32 | top + (column_key[0] & (INDICES - 1));
            atomicMax(columns + pair.column_offset + left + PANEL * (quad / 2) + 2 * member + quad % 2, ~entry);
        }
        // The index in a key counts this member's columns: two in each panel.
        auto entry = [&](int key) {
            const uint column = window + 4 * (key & (INDICES - 2)) + 2 * member + (key & 1);
            return (long long)(key >> INDEX_BITS) << 32 | column;
        };
#pragma unroll
        for (int r = 0; r < PANELS; r++) {
            keep_two(best[r], second[r], entry(best_key[r]));
            second[r] = min(second[r], entry(second_key[r]));
        }
    }

    // The members of a quad merge their results, and take turns to write them.
#pragma unroll
    for (int r = 0; r < PANELS; r++) {
#pragma unroll
        for (int bit = 1; bit < 4; bit *= 2) {
            const long long other_best = __shfl_xor_sync(ALL_LANES, best[r], bit);
            const long long other_second = __shfl_xor_sync(ALL_LANES, second[r], bit);
            keep_two(best[r], second[r], other_best);
            second[r] = min(second[r], other_second);
        }
        const int norm = row_key[r] >> INDEX_BITS;
        auto rank = [&](long long entry) {
            return norm == HUGE_NORM || entry >= NO_ENTRY ? FAR : (uint)(norm + (int)(entry >> 32));
        };
        if (member == r % 4) {
            const uint at = blockIdx.y * p.rows + pair.row_offset + top + PANEL * r + quad;
            rows[at] = make_uint4(best[r], second[r], rank(best[r]), rank(second[r]));
        }
    }
}

#ifdef ENTRY_match_tensor_128
constexpr int DEPTH = SHORT_DEPTH;
constexpr int ROWS = SHORT_ROWS;
#else
constexpr int DEPTH = LONG_DEPTH;
constexpr int ROWS = LONG_ROWS;
#endif

KERNEL {
    search<DEPTH / PANEL, ROWS / WARPS / PANEL>(pairs.at[blockIdx.z], (const uint2*)arena.at, (const int2*)norms.at,
                                                (uint4*)rows.at, (uint64*)columns.at, p);
}
