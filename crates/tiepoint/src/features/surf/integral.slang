// The integral image, in wrapping integers: sums along each row, then down each column. Twin: `integral.rs`.

struct Size { uint width, height, is_bytes; };

groupshared int totals[256], sixteens[16];

int level_of(StructuredBuffer<uint> pixels, uint index, bool is_bytes) {
    if (is_bytes) return (pixels[index >> 2] >> (8 * (index & 3))) & 255;
    return int(round(clamp(asfloat(pixels[index]), -64, 64) * 4080));
}

// A workgroup takes a row of the result, 2048 entries at a time.
[shader("compute")][numthreads(256, 1, 1)]
void surf_sum_rows(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<uint> pixels,
                   uniform RWStructuredBuffer<int> sums, uniform Size p) {
    int carry = 0;
    for (uint start = 0; start <= p.width; start += 2048) {
        int running[8], total = 0, before = carry;
        [ForceUnroll] for (uint i = 0; i < 8; i++) {
            uint x = start + 8 * thread + i;
            running[i] = total;
            if (group.x > 0 && x < p.width) total += level_of(pixels, (group.x - 1) * p.width + x, p.is_bytes != 0);
        }
        totals[thread] = total;
        GroupMemoryBarrierWithGroupSync();
        int within = 0;
        [ForceUnroll] for (uint i = 0; i < 15; i++) within += i < thread % 16 ? totals[thread / 16 * 16 + i] : 0;
        if (thread % 16 == 15) sixteens[thread / 16] = within + total;
        GroupMemoryBarrierWithGroupSync();
        [ForceUnroll] for (uint i = 0; i < 16; i++) {
            before += i < thread / 16 ? sixteens[i] : 0;
            carry += sixteens[i];
        }
        [ForceUnroll] for (uint i = 0; i < 8; i++) {
            uint x = start + 8 * thread + i;
            if (x <= p.width) sums[group.x * (p.width + 1) + x] = before + within + running[i];
        }
    }
}

// A workgroup takes 8 columns, each cut into 32 parts.
[shader("compute")][numthreads(256, 1, 1)]
void surf_sum_columns(uint3 group : SV_GroupID, uint thread : SV_GroupIndex, uniform StructuredBuffer<int> rows,
                      uniform RWStructuredBuffer<int> sums, uniform Size p) {
    uint x = 8 * group.x + thread % 8, length = p.height / 32 + 1, start = thread / 8 * length, pitch = p.width + 1;
    uint end = x <= p.width ? min(start + length, p.height + 1) : 0;
    int total = 0, before = 0;
    for (uint y = start; y < end; y += 8) {
        [ForceUnroll] for (uint i = 0; i < 8; i++) total += y + i < end ? rows[min(y + i, end - 1) * pitch + x] : 0;
    }
    totals[thread] = total;
    GroupMemoryBarrierWithGroupSync();
    [ForceUnroll] for (uint i = 0; i < 31; i++) before += i < thread / 8 ? totals[8 * i + thread % 8] : 0;
    for (uint y = start; y < end; y += 8) {
        int values[8];
        [ForceUnroll] for (uint i = 0; i < 8; i++) values[i] = rows[min(y + i, end - 1) * pitch + x];
        [ForceUnroll] for (uint i = 0; i < 8; i++) {
            before += values[i];
            if (y + i < end) sums[(y + i) * pitch + x] = before;
        }
    }
}
