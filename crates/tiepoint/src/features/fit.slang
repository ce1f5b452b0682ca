// Extrema in position and scale, and the quadratic fit. Twin: `fit.rs`, which has the formulas and the reasons.
//
// A cube holds the 27 samples around one, at 9·level + 3·row + column.

static const float TIE = 1.00005;
static const float NEAR_TIE = 1.0002;
static const float FARTHEST_START = 1.5;
static const float LONGEST_STEP = 0.5;

static const int CENTRE = 13;
// The steps from a sample to the next along each axis.
static const int X = 1;
static const int Y = 3;
static const int S = 9;

// The level above counts `discount` times its value.
bool is_extremum(float cube[27], float discount) {
    float side = cube[CENTRE] < 0 ? -1 : 1;
    float earlier = 0;
    float later = 0;
    [ForceUnroll] for (int i = 0; i < CENTRE; i++) {
        int after = CENTRE + 1 + i;
        earlier = max(earlier, side * cube[i]);
        later = max(later, side * cube[after] * (after < 2 * S ? 1 : discount));
    }
    return abs(cube[CENTRE]) > earlier * TIE && abs(cube[CENTRE]) * TIE >= later;
}

// xx, xy and yy, from three rows of three.
float3 curvature(float3 upper, float3 middle, float3 lower) {
    float xy = 0.25 * ((lower.z - lower.x) - (upper.z - upper.x));
    float xx = middle.x + middle.z - 2 * middle.y;
    float yy = upper.y + lower.y - 2 * middle.y;
    return float3(xx, xy, yy);
}

// On the middle level.
float3 curvature(float cube[27]) {
    float3 upper = float3(cube[CENTRE - Y - X], cube[CENTRE - Y], cube[CENTRE - Y + X]);
    float3 middle = float3(cube[CENTRE - X], cube[CENTRE], cube[CENTRE + X]);
    float3 lower = float3(cube[CENTRE + Y - X], cube[CENTRE + Y], cube[CENTRE + Y + X]);
    return curvature(upper, middle, lower);
}

struct Fit {
    float3 offset;
    float value;
    float3 inverse;
};

float3 value_weights(float t) {
    return float3(0.5 * t * (t - 1), 1 - t * t, 0.5 * t * (t + 1));
}

float3 slope_weights(float t) {
    return float3(t - 0.5, -2 * t, t + 0.5);
}

float3 newton_step(float cube[27], float3 offset) {
    if (any(abs(offset) >= FARTHEST_START)) return offset;
    float3 between_levels = value_weights(offset.z);
    float3 curvature_weights = float3(1, -2, 1);

    // The value and its two derivatives in x, on each row.
    float3 values = 0;
    float3 slopes = 0;
    float3 curvatures = 0;
    [ForceUnroll] for (int row = 0; row < 3; row++) {
        float3 samples = 0;
        [ForceUnroll] for (int column = 0; column < 3; column++) {
            int at = Y * row + column;
            samples[column] = dot(between_levels, float3(cube[at], cube[at + S], cube[at + 2 * S]));
        }
        values[row] = dot(value_weights(offset.x), samples);
        slopes[row] = dot(slope_weights(offset.x), samples);
        curvatures[row] = dot(curvature_weights, samples);
    }
    float gx = dot(value_weights(offset.y), slopes);
    float gy = dot(slope_weights(offset.y), values);
    float xx = dot(value_weights(offset.y), curvatures);
    float xy = dot(slope_weights(offset.y), slopes);
    float yy = dot(curvature_weights, values);

    float determinant = xx * yy - xy * xy;
    float2 step = float2(xy * gy - yy * gx, xy * gx - xx * gy);
    return all(abs(step) < LONGEST_STEP * determinant) ? offset + float3(step / determinant, 0) : offset;
}

Fit fit(float cube[27]) {
    const int ABOVE = CENTRE + S;
    const int BELOW = CENTRE - S;
    float3 spatial = curvature(cube);
    float3 gradient = 0.5 * float3(cube[CENTRE + X] - cube[CENTRE - X],
                                   cube[CENTRE + Y] - cube[CENTRE - Y],
                                   cube[ABOVE] - cube[BELOW]);
    float xx = spatial.x;
    float xy = spatial.y;
    float yy = spatial.z;
    float ss = cube[ABOVE] + cube[BELOW] - 2 * cube[CENTRE];
    float xs = 0.25 * ((cube[ABOVE + X] - cube[ABOVE - X]) - (cube[BELOW + X] - cube[BELOW - X]));
    float ys = 0.25 * ((cube[ABOVE + Y] - cube[ABOVE - Y]) - (cube[BELOW + Y] - cube[BELOW - Y]));

    // The rows of the adjugate.
    float3 first = float3(yy * ss - ys * ys, xs * ys - xy * ss, xy * ys - xs * yy);
    float3 second = float3(first.y, xx * ss - xs * xs, xy * xs - xx * ys);
    float3 third = float3(first.z, second.z, xx * yy - xy * xy);
    float determinant = dot(float3(xx, xy, xs), first);
    // WGSL may assume that there is no infinity, so a singular fit gets a huge offset instead.
    float scale = 1 / (abs(determinant) > 1e-36 ? determinant : 1e-36);

    Fit result;
    float3 offset = -scale * float3(dot(first, gradient), dot(second, gradient), dot(third, gradient));
    result.value = cube[CENTRE] + 0.5 * dot(gradient, offset);
    result.offset = newton_step(cube, offset);
    result.inverse = scale * float3(first.x, first.y, second.y);
    return result;
}
