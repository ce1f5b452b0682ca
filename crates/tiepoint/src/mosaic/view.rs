//! Where one image lies in the scene.

use nalgebra::{Vector2, Vector3};

use crate::error::{Error, Result};
use crate::matrix::{Matrix, from_rows, homogeneous, inverse, is_finite, scaling, to_rows};

/// Newton's method undoes any distortion that does not fold the image in so many steps.
const NEWTON_STEPS: usize = 5;

/// The map from an image's pixels to the scene: to a plane in homogeneous coordinates, or to the rays of a camera.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MosaicView {
    pub(super) to_scene: Matrix,
    pub(super) to_pixels: Matrix,
    pub(super) distortion: f64,
    pub(super) size: [usize; 2],
    /// Of the centre from the corners, to the power −2.
    radius_factor: f64,
}

impl MosaicView {
    /// For an image with this width and height. See [`Self::matrix`] and [`Self::distortion`].
    pub fn new(matrix: &[[f64; 3]; 3], distortion: f64, size: [usize; 2]) -> Result<Self> {
        let view = Self::of_matrix(from_rows(matrix), distortion, size);
        if !(is_finite(&view.to_pixels) && distortion.is_finite()) || size.contains(&0) {
            return Err(Error::InvalidInput("a view needs a finite, invertible matrix and a size".into()));
        }
        Ok(view)
    }

    pub(super) fn of_matrix(to_scene: Matrix, distortion: f64, size: [usize; 2]) -> Self {
        let radius_factor = 4.0 / size.iter().map(|&length| (length as f64).powi(2)).sum::<f64>();
        Self { to_scene, to_pixels: inverse(&to_scene), distortion, size, radius_factor }
    }

    /// From undistorted pixels to the scene, row by row.
    pub fn matrix(&self) -> [[f64; 3]; 3] {
        to_rows(&self.to_scene)
    }

    /// The k with which the lens moves a point from the radius r to r (1 + k r²), where the corners have r = 1.
    pub fn distortion(&self) -> f64 {
        self.distortion
    }

    /// The width and height of the image.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// In pixels. It has a meaning for a turning camera alone.
    pub fn focal_length(&self) -> f64 {
        self.axis().norm() / self.to_scene.column(0).norm()
    }

    #[inline(always)]
    pub(super) fn centre(&self) -> [f64; 2] {
        self.size.map(|length| (length as f64 - 1.0) / 2.0)
    }

    /// Where the centre lies in the scene.
    pub(super) fn axis(&self) -> Vector3<f64> {
        self.to_scene * homogeneous(self.centre())
    }

    /// After a `motion` of its own pixels, which has the centre at 0 and the corners at the radius 1.
    pub(super) fn after(&self, motion: &Matrix) -> Matrix {
        let to_pixels = scaling(self.radius_factor.sqrt().recip(), self.centre());
        // As a change, so that entries which it leaves alone keep every bit.
        self.to_scene + self.to_scene * to_pixels * (motion - Matrix::identity()) * inverse(&to_pixels)
    }

    /// The same image in a scene that `change` has moved.
    pub(super) fn moved_by(&self, change: &Matrix) -> Self {
        Self::of_matrix(change * self.to_scene, self.distortion, self.size)
    }

    pub(super) fn ray(&self, pixel: [f64; 2]) -> Vector3<f64> {
        if self.distortion == 0.0 {
            return self.to_scene * homogeneous(pixel);
        }
        let centre = Vector2::from(self.centre());
        let offset = Vector2::from(pixel) - centre;
        // The factor s with s (1 + k s² r²) = 1.
        let bend = self.distortion * offset.norm_squared() * self.radius_factor;
        let mut factor: f64 = 1.0;
        for _ in 0..NEWTON_STEPS {
            factor -= (factor + bend * factor.powi(3) - 1.0) / (1.0 + 3.0 * bend * factor.powi(2));
        }
        self.to_scene * homogeneous((centre + offset * factor).into())
    }

    /// None behind the camera, and where the distortion would fold back.
    pub(super) fn pixel(&self, ray: &Vector3<f64>) -> Option<[f64; 2]> {
        let (pixel, is_seen) = self.project(ray);
        is_seen.then_some(pixel)
    }

    /// [`Self::pixel`], and whether there is one. It has no branch, so that a row of them runs in vector lanes.
    #[inline(always)]
    pub(super) fn project(&self, ray: &Vector3<f64>) -> ([f64; 2], bool) {
        let m = &self.to_pixels;
        let ahead = m.m31 * ray.x + m.m32 * ray.y + m.m33 * ray.z;
        let x = (m.m11 * ray.x + m.m12 * ray.y + m.m13 * ray.z) / ahead;
        let y = (m.m21 * ray.x + m.m22 * ray.y + m.m23 * ray.z) / ahead;
        let right = x - self.centre()[0];
        let down = y - self.centre()[1];
        let bend = self.distortion * (right * right + down * down) * self.radius_factor;
        ([x + right * bend, y + down * bend], (ahead > 0.0) & (3.0 * bend > -1.0))
    }

    /// What a squared radius in pixels is multiplied by, for the share by which the lens lengthens that radius.
    pub(super) fn bend_factor(&self) -> f64 {
        self.distortion * self.radius_factor
    }

    /// How many pixels a position lies within the outer edges of the image.
    #[inline(always)]
    pub(super) fn depth(&self, [x, y]: [f64; 2]) -> f64 {
        let [width, height] = self.size.map(|length| length as f64);
        f64::min((x + 0.5).min(width - 0.5 - x), (y + 0.5).min(height - 0.5 - y))
    }

    /// Points along the outer edges, once around.
    pub(super) fn outline(&self) -> Vec<[f64; 2]> {
        const POINTS_A_SIDE: usize = 32;
        let [right, bottom] = self.size.map(|length| length as f64 - 0.5);
        let corners = [[-0.5, -0.5], [right, -0.5], [right, bottom], [-0.5, bottom], [-0.5, -0.5]].map(Vector2::from);
        let mut points = Vec::new();
        for side in corners.windows(2) {
            let shares = (0..POINTS_A_SIDE).map(|step| step as f64 / POINTS_A_SIDE as f64);
            points.extend(shares.map(|share| <[f64; 2]>::from(side[0].lerp(&side[1], share))));
        }
        points
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distortion_follows_its_formula_and_is_undone() {
        // The corners are 250 from the centre, and the point 125.
        let view = MosaicView::of_matrix(Matrix::identity(), -0.1, [400, 300]);
        let bent = view.pixel(&Vector3::new(199.5 + 125.0, 149.5, 1.0)).unwrap();
        assert!((bent[0] - (199.5 + 125.0 * 0.975)).abs() < 1e-9);
        for point in view.outline() {
            let back = view.pixel(&view.ray(point)).unwrap();
            assert!((Vector2::from(back) - Vector2::from(point)).norm() < 1e-6);
        }
        assert_eq!(view.pixel(&Vector3::new(0.0, 0.0, -1.0)), None);
    }
}
