// Extrema in position and scale, and the quadratic fit. Twin: `fit.rs`. A cube's index is 9·level + 3·row + column.

static const float TIE = 1.00005;

// The level above counts `discount` times its value.
bool is_extremum(float cube[27], float discount) {
    float side = cube[13] < 0 ? -1 : 1, earlier = 0, later = 0;
    [ForceUnroll] for (int i = 0; i < 13; i++) {
        earlier = max(earlier, side * cube[i]);
        later = max(later, side * cube[14 + i] * (i < 4 ? 1 : discount));
    }
    return abs(cube[13]) > earlier * TIE && abs(cube[13]) * TIE >= later;
}

// xx, xy and yy, from three rows of three.
float3 curvature(float3 upper, float3 middle, float3 lower) {
    float xy = 0.25 * ((lower.z - lower.x) - (upper.z - upper.x));
    return float3(middle.x + middle.z - 2 * middle.y, xy, upper.y + lower.y - 2 * middle.y);
}

float3 curvature(float c[27]) {
    return curvature(float3(c[9], c[10], c[11]), float3(c[12], c[13], c[14]), float3(c[15], c[16], c[17]));
}

struct Fit {
    float3 offset;
    float value;
    float3 inverse;
};

float3 value_weights(float t) { return float3(0.5 * t * (t - 1), 1 - t * t, 0.5 * t * (t + 1)); }
float3 slope_weights(float t) { return float3(t - 0.5, -2 * t, t + 0.5); }

float3 polish(float c[27], float3 offset) {
    if (any(abs(offset) >= 1.5)) return offset;
    float3 deep = value_weights(offset.z), bend = float3(1, -2, 1), values = 0, slopes = 0, bends = 0;
    [ForceUnroll] for (int row = 0; row < 3; row++) {
        float3 samples = 0;
        [ForceUnroll] for (int i = 0; i < 3; i++) samples[i] = dot(deep, float3(c[3 * row + i], c[9 + 3 * row + i], c[18 + 3 * row + i]));
        values[row] = dot(value_weights(offset.x), samples);
        slopes[row] = dot(slope_weights(offset.x), samples);
        bends[row] = dot(bend, samples);
    }
    float gx = dot(value_weights(offset.y), slopes), gy = dot(slope_weights(offset.y), values);
    float xx = dot(value_weights(offset.y), bends), xy = dot(slope_weights(offset.y), slopes), yy = dot(bend, values);
    float determinant = xx * yy - xy * xy;
    float2 change = float2(xy * gy - yy * gx, xy * gx - xx * gy);
    return all(abs(change) < 0.5 * determinant) ? offset + float3(change / determinant, 0) : offset;
}

Fit fit(float c[27]) {
    float3 plane = curvature(c), g = 0.5 * float3(c[14] - c[12], c[16] - c[10], c[22] - c[4]);
    float xx = plane.x, xy = plane.y, yy = plane.z, ss = c[22] + c[4] - 2 * c[13];
    float xs = 0.25 * ((c[23] - c[21]) - (c[5] - c[3])), ys = 0.25 * ((c[25] - c[19]) - (c[7] - c[1]));
    float3 first = float3(yy * ss - ys * ys, xs * ys - xy * ss, xy * ys - xs * yy);
    float3 second = float3(first.y, xx * ss - xs * xs, xy * xs - xx * ys);
    float3 third = float3(first.z, second.z, xx * yy - xy * xy);
    // WGSL may assume that there is no infinity, so a singular fit gets a huge offset instead.
    float determinant = dot(float3(xx, xy, xs), first), scale = 1 / (abs(determinant) > 1e-36 ? determinant : 1e-36);
    Fit result;
    result.offset = -scale * float3(dot(first, g), dot(second, g), dot(third, g));
    result.value = c[13] + 0.5 * dot(g, result.offset);
    result.offset = polish(c, result.offset);
    result.inverse = scale * float3(first.x, first.y, second.y);
    return result;
}
