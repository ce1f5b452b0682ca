//! Extrema in position and scale, and the quadratic fit that places them between samples (Brown and Lowe 2002).
//! Twin: `fit.slang`.

/// Values this near count as tied, and then the first in memory wins. Rounding thus neither loses nor doubles the
/// extremum of a blob that lies exactly between samples.
const TIE: f32 = 1.00005;
/// A quick test with this factor lets through everything that [`TIE`] could call a tie.
pub(super) const NEAR_TIE: f32 = 1.0002;
/// The Newton step is taken only this near the middle sample, where the samples still say something.
const FARTHEST_START: f32 = 1.5;
/// It is dropped if it moves farther than this many samples.
const LONGEST_STEP: f32 = 0.5;

/// The samples around one on its level, as `[row][column]`.
pub(super) type Patch = [[f32; 3]; 3];

/// The samples around one, as `[level][row][column]`.
pub(super) struct Cube(pub [Patch; 3]);

/// The stationary point of the quadratic through a [`Cube`].
pub(super) struct Fit {
    /// From the middle sample, in x, y and level. It is not finite where the quadratic has no stationary point.
    pub offset: [f32; 3],
    pub value: f32,
    /// The spatial block of the inverse Hessian: xx, xy, yy.
    #[cfg_attr(not(feature = "surf"), expect(dead_code))]
    pub inverse: [f32; 3],
}

impl Cube {
    pub fn centre(&self) -> f32 {
        self.0[1][1][1]
    }

    /// Whether the middle sample is farther from zero, on its side, than all 26 others.
    pub fn is_extremum(&self) -> bool {
        let samples = self.0.as_flattened().as_flattened();
        let sign = self.centre().signum();
        let peak = self.centre().abs();
        let beats_earlier = samples[..13].iter().all(|other| peak > sign * other * TIE);
        beats_earlier && samples[14..].iter().all(|other| peak * TIE >= sign * other)
    }

    /// Solves H·δ = −g, with central differences for the gradient g and the Hessian H in x, y and the level s.
    pub fn fit(&self) -> Fit {
        let [below, here, above] = &self.0;
        let gradient =
            [0.5 * (here[1][2] - here[1][0]), 0.5 * (here[2][1] - here[0][1]), 0.5 * (above[1][1] - below[1][1])];
        let [xx, xy, yy] = curvature(here);
        let ss = above[1][1] + below[1][1] - 2.0 * here[1][1];
        let xs = 0.25 * ((above[1][2] - above[1][0]) - (below[1][2] - below[1][0]));
        let ys = 0.25 * ((above[2][1] - above[0][1]) - (below[2][1] - below[0][1]));

        // H⁻¹ = adj H / det H, and both are symmetric.
        let first = [yy * ss - ys * ys, xs * ys - xy * ss, xy * ys - xs * yy];
        let second = [first[1], xx * ss - xs * xs, xy * xs - xx * ys];
        let third = [first[2], second[2], xx * yy - xy * xy];
        let scale = 1.0 / dot([xx, xy, xs], first);
        let offset = [first, second, third].map(|row| -scale * dot(row, gradient));
        Fit {
            offset: self.newton_step(offset),
            value: here[1][1] + 0.5 * dot(gradient, offset),
            inverse: [first[0] * scale, first[1] * scale, second[1] * scale],
        }
    }

    /// One Newton step in x and y on the triquadratic through all 27 samples. The plain quadratic takes the spatial
    /// curvature to be the same on all levels, which misplaces a blob between levels by up to 0.15 samples.
    fn newton_step(&self, offset: [f32; 3]) -> [f32; 3] {
        let [x, y, level] = offset;
        let across = derivative_weights(x);
        let down = derivative_weights(y);
        let [between_levels, ..] = derivative_weights(level);
        let interpolated = |row: usize, column: usize| dot(between_levels, self.0.map(|patch| patch[row][column]));
        let patch = [0, 1, 2].map(|row| [0, 1, 2].map(|column| interpolated(row, column)));
        let derivative = |in_x: usize, in_y: usize| dot(down[in_y], patch.map(|row| dot(across[in_x], row)));
        let gx = derivative(1, 0);
        let gy = derivative(0, 1);
        let xx = derivative(2, 0);
        let xy = derivative(1, 1);
        let yy = derivative(0, 2);

        // The step −H⁻¹g, times det H. A saddle has det H < 0, and fails the test of its length.
        let determinant = xx * yy - xy * xy;
        let step = [xy * gy - yy * gx, xy * gx - xx * gy];
        let starts_near = offset.iter().all(|offset| offset.abs() < FARTHEST_START);
        if starts_near && step.iter().all(|step| step.abs() < LONGEST_STEP * determinant) {
            [x + step[0] / determinant, y + step[1] / determinant, level]
        } else {
            offset
        }
    }
}

/// The weights of the samples at −1, 0 and 1 for the value, the slope and the curvature of their parabola at `t`.
fn derivative_weights(t: f32) -> [[f32; 3]; 3] {
    [[0.5 * t * (t - 1.0), 1.0 - t * t, 0.5 * t * (t + 1.0)], [t - 0.5, -2.0 * t, t + 0.5], [1.0, -2.0, 1.0]]
}

fn dot(a: [f32; 3], b: [f32; 3]) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// The second derivatives xx, xy and yy.
pub(super) fn curvature(patch: &Patch) -> [f32; 3] {
    let xx = patch[1][0] + patch[1][2] - 2.0 * patch[1][1];
    let xy = 0.25 * ((patch[2][2] - patch[2][0]) - (patch[0][2] - patch[0][0]));
    let yy = patch[0][1] + patch[2][1] - 2.0 * patch[1][1];
    [xx, xy, yy]
}
