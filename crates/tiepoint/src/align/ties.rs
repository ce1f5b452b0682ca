//! Fitting a transform to pairs of points that are each better placed in some directions than in others.
//!
//! A step moves the mapped points by a small homography of the second image. Its eight motions are ordered so that the
//! first 2, 3, 4 and 6 make a translation, a rigid transform, a similarity and an affine map.

use fearless_simd::{Level, dispatch};
use nalgebra::{Matrix2, SMatrix, SVector, Vector2};
use rayon::prelude::*;

use crate::error::Result;
use crate::geometry::{PointPairs, Transform};
use crate::matrix::{Matrix, inverse, is_finite, jacobian, project, scaling};

/// From the simplest on. Each holds all before it.
pub(super) const MODELS: [Transform; 5] =
    [Transform::Translation, Transform::Rigid, Transform::Similarity, Transform::Affine, Transform::Homography];
/// This share of the trace along the diagonal keeps a motion that nothing determines at zero.
const RIDGE: f64 = 1e-10;
/// The motions are nearly linear, so Gauss-Newton steps converge in so many.
const STEPS: usize = 4;

pub(super) type Motions = SMatrix<f64, 8, 8>;

/// A point of the first image and its partner in the second.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tie {
    pub first: [f64; 2],
    pub second: [f64; 2],
    /// The inverse covariance of `second`, up to a factor that all ties share.
    pub weight: Matrix2<f64>,
}

impl Tie {
    /// As well placed in every direction as any other.
    pub fn new(first: [f64; 2], second: [f64; 2]) -> Self {
        Self { first, second, weight: Matrix2::identity() }
    }

    pub fn all_of(points: &PointPairs) -> Vec<Self> {
        points.iter().map(|[x, y, u, v]| Self::new([x, y], [u, v])).collect()
    }

    pub fn points(ties: &[Self]) -> Result<PointPairs> {
        PointPairs::new(ties.iter().map(|tie| tie.first).collect(), ties.iter().map(|tie| tie.second).collect())
    }

    /// From where `matrix` puts the first point to the second.
    pub fn residual(&self, matrix: &Matrix) -> Vector2<f64> {
        Vector2::from(self.second) - Vector2::from(project(matrix, self.first))
    }
}

pub(crate) fn parameter_count(model: Transform) -> usize {
    match model {
        Transform::Translation => 2,
        Transform::Rigid => 3,
        Transform::Similarity => 4,
        Transform::Affine => 6,
        Transform::Homography => 8,
    }
}

/// The one with fewer parameters.
pub(super) fn simpler(one: Transform, other: Transform) -> Transform {
    if parameter_count(one) < parameter_count(other) { one } else { other }
}

/// The transforms that are `base`, followed by one of the kind `model`.
#[derive(Clone, Copy)]
pub(crate) struct Family {
    pub model: Transform,
    /// The identity, but for maps whose pixels differ in size or direction.
    pub base: Matrix,
}

impl Family {
    pub fn with_model(self, model: Transform) -> Self {
        Self { model, ..self }
    }

    /// A kind of transform that holds all members.
    pub fn in_pixels(&self) -> Transform {
        let is_free = self.base == Matrix::identity() || self.model == Transform::Homography;
        if is_free { self.model } else { Transform::Affine }
    }

    /// The member that is most like `matrix` at the point `around` of the first image.
    pub fn nearest(&self, matrix: &Matrix, around: [f64; 2]) -> Matrix {
        let relative = matrix * inverse(&self.base);
        let from = project(&self.base, around);
        let [[a, b], [c, d]] = jacobian(&relative, from);
        let (sin, cos) = (c - b).atan2(a + d).sin_cos();
        let scale = (a + d).hypot(c - b) / 2.0;
        let linear = match self.model {
            Transform::Translation => Matrix2::identity(),
            Transform::Rigid => Matrix2::new(cos, -sin, sin, cos),
            Transform::Similarity => Matrix2::new(cos, -sin, sin, cos) * scale,
            Transform::Affine => Matrix2::new(a, b, c, d),
            Transform::Homography => return *matrix,
        };
        scaling(1.0, project(matrix, around)) * linear.to_homogeneous() * scaling(1.0, from.map(|at| -at)) * self.base
    }

    /// The member with the least weighted squared error, from a `start` that is near it.
    pub fn fit(&self, ties: &[Tie], start: &Matrix) -> Option<Matrix> {
        let mut matrix = self.nearest(start, mean(ties.iter().map(|tie| tie.first)));
        for _ in 0..STEPS {
            matrix = step(self.model, ties, &matrix)?;
        }
        Some(matrix)
    }
}

pub(super) fn mean(points: impl ExactSizeIterator<Item = [f64; 2]>) -> [f64; 2] {
    let count = points.len() as f64;
    (points.map(Vector2::from).sum::<Vector2<f64>>() / count).into()
}

/// The normal equations of a step.
#[derive(Clone, Copy)]
pub(super) struct Equations {
    /// The motions are about this point of the second image, and 1 at this distance from it.
    centre: [f64; 2],
    unit: f64,
    hessian: Motions,
    gradient: SVector<f64, 8>,
}

impl Equations {
    pub fn new(ties: &[Tie], matrix: &Matrix) -> Self {
        Self::around(ties).with(ties, matrix)
    }

    /// On the threads that the caller runs on, with sums that do not depend on their number.
    pub fn in_parallel(ties: &[Tie], matrix: &Matrix) -> Self {
        const TIES_A_TASK: usize = 512;
        let empty = Self::around(ties);
        let parts: Vec<Self> = ties.par_chunks(TIES_A_TASK).map(|part| empty.with(part, matrix)).collect();
        empty.with_parts(&parts)
    }

    /// With the ties of `parts`, which were each made from these equations while they were empty.
    pub fn with_parts(mut self, parts: &[Self]) -> Self {
        for part in parts {
            self.hessian += part.hessian;
            self.gradient += part.gradient;
        }
        self
    }

    /// Without any tie yet, and scaled for ties that lie about where these do.
    pub fn around(ties: &[Tie]) -> Self {
        let centre = mean(ties.iter().map(|tie| tie.second));
        let distance = |tie: &Tie| (tie.second[0] - centre[0]).abs().max((tie.second[1] - centre[1]).abs());
        let unit = ties.iter().map(distance).fold(1.0, f64::max);
        Self { centre, unit, hessian: Motions::zeros(), gradient: SVector::zeros() }
    }

    pub fn with(mut self, ties: &[Tie], matrix: &Matrix) -> Self {
        // As arrays, since a column of eight then fills vector lanes.
        let mut hessian: [[f64; 8]; 8] = self.hessian.into();
        let mut gradient: [f64; 8] = self.gradient.into();
        dispatch!(Level::new(), _ => for tie in ties {
            let mapped = project(matrix, tie.first);
            let [across, down]: [[f64; 8]; 2] = self.motions_at(mapped).into();
            let mut weighted = [[0.0; 8]; 2];
            for (axis, column) in weighted.iter_mut().enumerate() {
                add_product(column, &[across, down], [tie.weight[(0, axis)], tie.weight[(1, axis)]]);
            }
            for (motion, column) in hessian.iter_mut().enumerate() {
                add_product(column, &weighted, [across[motion], down[motion]]);
            }
            add_product(&mut gradient, &weighted, [tie.second[0] - mapped[0], tie.second[1] - mapped[1]]);
        });
        self.hessian = hessian.into();
        self.gradient = gradient.into();
        self
    }

    /// How each motion moves a point of the second image: two shifts, a turn, a zoom, two shears and two tilts.
    #[inline(always)]
    pub fn motions_at(&self, point: [f64; 2]) -> SMatrix<f64, 8, 2> {
        let x = (point[0] - self.centre[0]) / self.unit;
        let y = (point[1] - self.centre[1]) / self.unit;
        SMatrix::from([[1.0, 0.0, -y, x, x, y, x * x, x * y], [0.0, 1.0, x, y, -y, x, x * y, y * y]])
    }

    /// The inverse of the Hessian among the motions of `model`, and zero for the others.
    pub fn inverse_within(&self, model: Transform) -> Option<Motions> {
        let count = parameter_count(model);
        let is_free = |row: usize, column: usize| row.max(column) < count;
        let trace = self.hessian.trace();
        let system = Motions::from_fn(|row, column| match is_free(row, column) {
            true => self.hessian[(row, column)] + RIDGE * trace * f64::from(row == column),
            false => trace * f64::from(row == column),
        });
        let whole = system.cholesky()?.inverse();
        Some(Motions::from_fn(|row, column| if is_free(row, column) { whole[(row, column)] } else { 0.0 }))
    }
}

/// Adds the matrix of two `columns` times a vector.
#[inline(always)]
fn add_product(sum: &mut [f64; 8], columns: &[[f64; 8]; 2], vector: [f64; 2]) {
    for row in 0..8 {
        sum[row] += columns[0][row] * vector[0] + columns[1][row] * vector[1];
    }
}

/// One Gauss-Newton step among the motions of `model`, or none if the ties determine none.
pub(crate) fn step(model: Transform, ties: &[Tie], matrix: &Matrix) -> Option<Matrix> {
    step_by(&Equations::new(ties, matrix), model, matrix)
}

/// [`step`] for `equations` that were made at `matrix`.
pub(super) fn step_by(equations: &Equations, model: Transform, matrix: &Matrix) -> Option<Matrix> {
    let amounts = equations.inverse_within(model)? * equations.gradient / equations.unit;
    let [right, down, turn, zoom, stretch, shear, tilt_x, tilt_y] = amounts.into();
    // An exact turn keeps a rigid transform rigid.
    let (sin, cos) = turn.sin_cos();
    let diagonal = cos + zoom;
    let motion = Matrix::from([
        [diagonal + stretch, shear + sin, -tilt_x],
        [shear - sin, diagonal - stretch, -tilt_y],
        [right, down, 1.0],
    ]);
    let to_pixels = scaling(equations.unit, equations.centre);
    let moved = match model {
        // Without the change of units, which may be off in the last bit.
        Transform::Translation => scaling(1.0, [right * equations.unit, down * equations.unit]) * matrix,
        _ => to_pixels * motion * inverse(&to_pixels) * matrix,
    };
    is_finite(&moved).then_some(moved)
}
