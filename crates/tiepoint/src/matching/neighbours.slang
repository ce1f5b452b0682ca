// What the matching kernels share. `neighbours.rs` explains ranks, and `gpu.rs` the layout of the buffers.

static const uint FAR = 0x7f800000;
static const uint MUTUAL = 0x80000000;
// The norm of padding and of zero descriptors.
static const int EXCLUDED = -1;

// One pair of sets: where their rows lie in the arena, and where their results go.
struct Pair {
    uint first_start, first_count, second_start, second_count, row_offset, column_offset;
};

struct Shape {
    uint depth;  // words in a packed row, a multiple of 8
    uint is_float;
    uint splits;  // of the columns: each keeps its own two nearest for every row
    uint bands;   // of the rows: each keeps its own nearest for every column
    uint rows, columns;  // padded, over all pairs
};

// Eight rows lie together, eight words at a time, which is the order in which tensor cores read them.
uint word_index(uint row, uint word, uint depth) {
    return (row & ~7u) * depth + (word >> 3) * 64 + (row & 7) * 8 + (word & 7);
}

uint add_dot(uint a, uint b, uint sum) {
    __target_switch {
    case cuda: __intrinsic_asm "[](uint a, uint b, uint c) { asm(\"dp4a.u32.u32 %0, %1, %2, %0;\" : \"+r\"(c) : \"r\"(a), \"r\"(b)); return c; }($0, $1, $2)";
    case wgsl: __intrinsic_asm "(dot4U8Packed($0, $1) + $2)";
    }
}

// Adds one word's share to a dot product of bytes, or to the bits of a squared distance between floats.
uint accumulate(uint a, uint b, uint sum, bool is_float) {
    if (!is_float) return add_dot(a, b, sum);
    float difference = asfloat(a) - asfloat(b);
    return asuint(difference * difference + asfloat(sum));
}

// `a` and `b` are the squared norm and the sign of each side.
uint rank_of(uint sum, int2 a, int2 b, bool is_float) {
    if (a.x == EXCLUDED || b.x == EXCLUDED || a.y * b.y < 0) return FAR;
    return is_float ? sum : uint(a.x + b.x) - 2 * sum;
}

// `nearest` is two indices and then two ranks. A tie takes the lower index, in whatever order they come.
void offer(inout uint4 nearest, uint index, uint rank) {
    if (rank < nearest.z || (rank == nearest.z && index < nearest.x)) {
        nearest = uint4(index, nearest.x, rank, nearest.z);
    } else if (rank < nearest.w || (rank == nearest.w && index < nearest.y)) {
        nearest.y = index;
        nearest.w = rank;
    }
}

static const uint4 NONE = uint4(0, 0, FAR, FAR);

// The length of each of `parts` spans of whole tiles that together cover `count`.
uint span_of(uint count, uint parts) {
    return ((count + 63) / 64 + parts - 1) / parts * 64;
}
