//! Extrema in position and scale, and the quadratic fit that places them between samples. Twin: `fit.slang`.

/// Samples around one, as `[level][row][column]`.
pub(super) struct Cube(pub [[[f32; 3]; 3]; 3]);

/// Values this near count as tied, and then the first in memory wins. Rounding thus neither loses nor doubles the
/// extremum of a blob that lies exactly between samples.
pub(super) const TIE: f32 = 1.00005;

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
        let (samples, sign, peak) = (self.0.as_flattened().as_flattened(), self.centre().signum(), self.centre().abs());
        samples[..13].iter().all(|other| peak > sign * other * TIE)
            && samples[14..].iter().all(|other| peak * TIE >= sign * other)
    }

    /// Solves H·δ = −g, with central differences for both.
    pub fn fit(&self) -> Fit {
        let [below, here, above] = &self.0;
        let [xx, xy, yy] = curvature(here);
        let (gx, gy, gs) =
            (0.5 * (here[1][2] - here[1][0]), 0.5 * (here[2][1] - here[0][1]), 0.5 * (above[1][1] - below[1][1]));
        let ss = above[1][1] + below[1][1] - 2.0 * here[1][1];
        let xs = 0.25 * ((above[1][2] - above[1][0]) - (below[1][2] - below[1][0]));
        let ys = 0.25 * ((above[2][1] - above[0][1]) - (below[2][1] - below[0][1]));
        // The cofactors of H.
        let (cxx, cxy, cxs) = (yy * ss - ys * ys, xs * ys - xy * ss, xy * ys - xs * yy);
        let (cyy, cys, css) = (xx * ss - xs * xs, xy * xs - xx * ys, xx * yy - xy * xy);
        let scale = 1.0 / (xx * cxx + xy * cxy + xs * cxs);
        let offset =
            [[cxx, cxy, cxs], [cxy, cyy, cys], [cxs, cys, css]].map(|[x, y, s]| -scale * (x * gx + y * gy + s * gs));
        let value = here[1][1] + 0.5 * (gx * offset[0] + gy * offset[1] + gs * offset[2]);
        Fit { offset: self.polish(offset), value, inverse: [cxx * scale, cxy * scale, cyy * scale] }
    }

    /// One Newton step in x and y on the triquadratic through all 27 samples. The plain quadratic takes the spatial
    /// curvature to be the same on all levels, which misplaces a blob between levels by up to 0.15 samples.
    fn polish(&self, [x, y, level]: [f32; 3]) -> [f32; 3] {
        // The weights of three samples for the value, the slope and the curvature at `t`.
        let weights = |t: f32| {
            [[0.5 * t * (t - 1.0), 1.0 - t * t, 0.5 * t * (t + 1.0)], [t - 0.5, -2.0 * t, t + 0.5], [1.0, -2.0, 1.0]]
        };
        let dot = |a: [f32; 3], b: [f32; 3]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
        let (across, down, deep) = (weights(x), weights(y), weights(level)[0]);
        let plane = [0, 1, 2].map(|row| [0, 1, 2].map(|column| dot(deep, self.0.map(|plane| plane[row][column]))));
        let derivative = |in_x: usize, in_y: usize| dot(down[in_y], plane.map(|row| dot(across[in_x], row)));
        let (gx, gy, xx, xy, yy) =
            (derivative(1, 0), derivative(0, 1), derivative(2, 0), derivative(1, 1), derivative(0, 2));
        let (determinant, step) = (xx * yy - xy * xy, [xy * gy - yy * gx, xy * gx - xx * gy]);
        let is_safe = [x, y, level].iter().all(|offset| offset.abs() < 1.5)
            && step.iter().all(|step| step.abs() < 0.5 * determinant);
        if is_safe { [x + step[0] / determinant, y + step[1] / determinant, level] } else { [x, y, level] }
    }
}

/// The second derivatives xx, xy and yy.
pub(super) fn curvature(plane: &[[f32; 3]; 3]) -> [f32; 3] {
    let xy = 0.25 * ((plane[2][2] - plane[2][0]) - (plane[0][2] - plane[0][0]));
    [plane[1][0] + plane[1][2] - 2.0 * plane[1][1], xy, plane[0][1] + plane[2][1] - 2.0 * plane[1][1]]
}
