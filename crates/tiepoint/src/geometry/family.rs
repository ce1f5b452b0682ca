//! The kinds of model. Each is a surface among 3 × 3 matrices, with an error for a pair of points.

use fearless_simd::prelude::*;
use nalgebra::SMatrix;

use super::Transform;
use crate::matrix::{Entries, Matrix, cofactors, to_entries};

pub(crate) type Square = SMatrix<f64, 9, 9>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Planar(Transform),
    Fundamental,
}

impl Family {
    pub const HOMOGRAPHY: Self = Self::Planar(Transform::Homography);

    pub fn name(self) -> String {
        match self {
            Self::Planar(Transform::Rigid) => "a rigid transform".into(),
            Self::Planar(Transform::Affine) => "an affine transform".into(),
            Self::Planar(transform) => format!("a {transform}"),
            Self::Fundamental => "a fundamental matrix".into(),
        }
    }

    pub fn is_planar(self) -> bool {
        self != Self::Fundamental
    }

    /// The number of parameters.
    pub fn freedom(self) -> usize {
        match self {
            Self::Planar(Transform::Translation) => 2,
            Self::Planar(Transform::Rigid) => 3,
            Self::Planar(Transform::Similarity) => 4,
            Self::Planar(Transform::Affine) => 6,
            Self::Planar(Transform::Homography) => 8,
            Self::Fundamental => 7,
        }
    }

    /// The number of equations that one pair gives.
    pub fn equations(self) -> usize {
        if self.is_planar() { 2 } else { 1 }
    }

    /// The fewest pairs that determine a model.
    pub fn sample_size(self) -> usize {
        self.freedom().div_ceil(self.equations())
    }

    /// Whether the model or its error changes when one image alone is scaled.
    pub fn needs_one_scale(self) -> bool {
        matches!(self, Self::Fundamental | Self::Planar(Transform::Translation | Transform::Rigid))
    }

    /// The orthogonal projector on the directions in which `model` can move and stay in the family.
    pub fn tangent(self, model: &Matrix) -> Square {
        let along = |direction: Entries| direction * direction.transpose() / direction.norm_squared().max(1e-300);
        let entries = |free: &[usize]| Square::from_diagonal(&Entries::from_fn(|at, _| f64::from(free.contains(&at))));
        let turn = |cos: f64, sin: f64| along(Entries::from([cos, -sin, 0.0, sin, cos, 0.0, 0.0, 0.0, 0.0]));
        match self {
            Self::Planar(Transform::Translation) => entries(&[2, 5]),
            Self::Planar(Transform::Rigid) => entries(&[2, 5]) + turn(-model[(1, 0)], model[(0, 0)]),
            Self::Planar(Transform::Similarity) => entries(&[2, 5]) + turn(1.0, 0.0) + turn(0.0, 1.0),
            Self::Planar(Transform::Affine) => entries(&[0, 1, 2, 3, 4, 5]),
            Self::Planar(Transform::Homography) => Square::identity() - along(to_entries(model)),
            // The two normals are orthogonal, because their product is 3 det F.
            Self::Fundamental => Square::identity() - along(to_entries(model)) - along(to_entries(&cofactors(model))),
        }
    }

    /// The member of the family near a matrix that has left it by a little.
    pub fn retract(self, mut model: Matrix) -> Matrix {
        match self {
            Self::Planar(Transform::Rigid) => {
                let scale = model[(0, 0)].hypot(model[(1, 0)]);
                let (cos, sin) = if scale > 0.0 { (model[(0, 0)] / scale, model[(1, 0)] / scale) } else { (1.0, 0.0) };
                Matrix::new(cos, -sin, model[(0, 2)], sin, cos, model[(1, 2)], 0.0, 0.0, 1.0)
            }
            Self::Planar(Transform::Homography) => model.normalize(),
            Self::Planar(_) => model,
            Self::Fundamental => {
                // Newton's method on det F = 0, along the gradient.
                model.normalize_mut();
                for _ in 0..16 {
                    let gradient = cofactors(&model);
                    let determinant = gradient.column(0).dot(&model.column(0));
                    if determinant.abs() <= 1e-17 {
                        break;
                    }
                    model -= gradient * (determinant / gradient.norm_squared());
                }
                model.normalize()
            }
        }
    }

    /// The squared forward transfer error, or Sampson distance, of one pair. It may be NaN.
    #[inline(always)]
    pub fn squared_error(self, model: &Matrix, [x, y, u, v]: [f64; 4]) -> f64 {
        let [[m0, m3, m6], [m1, m4, m7], [m2, m5, m8]] = model.data.0;
        let (a, b, c) = (m0 * x + m1 * y + m2, m3 * x + m4 * y + m5, m6 * x + m7 * y + m8);
        if self.is_planar() {
            return ((a - u * c).powi(2) + (b - v * c).powi(2)) / (c * c);
        }
        let (d, e) = (m0 * u + m3 * v + m6, m1 * u + m4 * v + m7);
        (a * u + b * v + c).powi(2) / (a * a + b * b + d * d + e * e)
    }
}

/// `a·x + b·y + c` in each lane.
#[inline(always)]
pub(super) fn linear<S: Simd, V: SimdFloat<S>>([a, b, c]: [V; 3], x: V, y: V) -> V {
    a.mul_add(x, b.mul_add(y, c))
}

/// The product of a matrix with the point `(x, y, 1)` in each lane.
#[inline(always)]
pub(super) fn apply<S: Simd, V: SimdFloat<S>>(m: &[V; 9], x: V, y: V) -> [V; 3] {
    [linear([m[0], m[1], m[2]], x, y), linear([m[3], m[4], m[5]], x, y), linear([m[6], m[7], m[8]], x, y)]
}

/// [`Family::squared_error`] in each lane.
#[inline(always)]
pub(super) fn squared_errors<S: Simd, V: SimdFloat<S>>(planar: bool, m: &[V; 9], [x, y, u, v]: [V; 4]) -> V {
    let [a, b, c] = apply(m, x, y);
    if planar {
        let (across, down) = (u.mul_sub(c, a), v.mul_sub(c, b));
        return across.mul_add(across, down * down) / (c * c);
    }
    let (d, e) = (linear([m[0], m[3], m[6]], u, v), linear([m[1], m[4], m[7]], u, v));
    let algebraic = linear([a, b, c], u, v);
    algebraic * algebraic / a.mul_add(a, b.mul_add(b, d.mul_add(d, e * e)))
}
