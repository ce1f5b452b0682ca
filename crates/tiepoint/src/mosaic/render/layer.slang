// One image on a part of the canvas. Twins: `trace_row` and `uncover_missing` in `layer.rs`.
#include "../../image/samples.slang"

static const float LEAST_DEPTH = 2e-3;
// Positions are held within this many pixels, so that their squares stay finite.
static const float FARTHEST = 1e9;

struct Tracing {
    uint2 size;         // of the layer
    float2 half_sides;  // of the image
    float2 centre;      // of the image, from the corner of the part of it that is warped
    float bend;         // k over the squared radius of the corners
    uint padding;
};

// A pixel sees the point `column · row.w + row`, which is homogeneous and counted from the image's centre.
[shader("compute")][numthreads(32, 8, 1)]
void mosaic_trace(uint3 id : SV_DispatchThreadID,
                  uniform StructuredBuffer<float4> columns,
                  uniform StructuredBuffer<float4> rows,
                  uniform RWStructuredBuffer<uint2> flow,
                  uniform Tracing p) {
    if (any(id.xy >= p.size)) return;
    float4 row = rows[id.y];
    float3 point = columns[id.x].xyz * row.w + row.xyz;
    float2 straight = clamp(point.xy / max(point.z, 1e-20), -FARTHEST, FARTHEST);
    float bend = p.bend * dot(straight, straight);
    float2 position = straight + straight * bend;
    bool is_covered = point.z > 0 && 3 * bend > -1 && all(p.half_sides - abs(position) >= LEAST_DEPTH);
    uint2 vector = asuint(position + (p.centre - float2(id.xy)));
    flow[id.y * p.size.x + id.x] = is_covered ? vector : uint2(NOT_A_NUMBER);
}

struct Gathering {
    Layout layout;  // of a warped band
    uint first_channel;
};

// Puts the channels of a band among those of its layer, each as a plane of floats, and clears `covered` where they have
// no data. The first band sets it elsewhere.
[shader("compute")][numthreads(32, 8, 1)]
void mosaic_gather(uint3 id : SV_DispatchThreadID,
                   uniform StructuredBuffer<uint> samples,
                   uniform StructuredBuffer<uint> validity,
                   uniform RWStructuredBuffer<uint> values,
                   uniform RWStructuredBuffer<uint> covered,
                   uniform Gathering p) {
    if (id.x >= p.layout.width || id.y >= p.layout.height) return;
    uint area = p.layout.width * p.layout.height;
    uint index = id.y * p.layout.width + id.x;
    bool has_data = is_valid_at(validity, id.xy, p.layout);
    for (uint channel = 0; channel < p.layout.channels; channel++) {
        uint bits = float_bits_at(samples, first_sample(id.xy, p.layout) + channel, p.layout.sample_type);
        bool is_alpha = p.layout.channels % 2 == 0 && channel + 1 == p.layout.channels;
        bool is_zero = bits << 1 == 0;
        has_data = has_data && is_finite(bits) && !(is_alpha && is_zero);
        values[(p.first_channel + channel) * area + index] = bits;
    }
    if (p.first_channel == 0 || !has_data) covered[index] = has_data ? 1 : 0;
}
