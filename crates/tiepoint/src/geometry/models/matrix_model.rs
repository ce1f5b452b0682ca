//! What the models that are 3 × 3 matrices have in common.
//!
//! Each kind is a surface among those matrices. The normal equations are summed for all nine entries, and a step
//! solves them within the surface's tangent space.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use nalgebra::SMatrix;

use crate::geometry::robust::{NormalEquations, Parameters};
use crate::matrix::{self, Entries, Matrix, from_entries, to_entries};

/// An orthogonal projector among the entries of a matrix.
pub(super) type Projector = SMatrix<f64, 9, 9>;

/// Twice the area of a triangle, or a squared distance, below which a conditioned sample is degenerate. It is some
/// ten times the rounding error of `f32`.
pub(super) const LEAST_EXTENT: f32 = 1e-6;
/// Added to a squared divisor, so that a point on a horizon or at an epipole gives no NaN. It changes no other.
pub(super) const TINY: f64 = 1e-60;
/// The share of the Hessian's trace that is added along its diagonal, which is just above its rounding error.
const RIDGE: f64 = 1e-13;

impl Parameters for Matrix {
    /// The entries, row by row.
    type Hypothesis = [f32; 9];

    fn to_hypothesis(&self) -> [f32; 9] {
        to_entries(self).cast::<f32>().into()
    }

    fn from_hypothesis(hypothesis: &[f32; 9]) -> Self {
        from_entries(&Entries::from(hypothesis.map(f64::from)))
    }

    fn distance(&self, other: &Self) -> f64 {
        (self - other).norm()
    }

    fn is_finite(&self) -> bool {
        matrix::is_finite(self)
    }
}

/// The projector on one direction; zero if that is zero.
pub(super) fn along(direction: Entries) -> Projector {
    direction * direction.transpose() / direction.norm_squared().max(1e-300)
}

/// The projector on the entries with these indices, row by row.
pub(super) fn on_entries(indices: &[usize]) -> Projector {
    Projector::from_diagonal(&Entries::from_fn(|index, _| f64::from(indices.contains(&index))))
}

/// `model` moved by the solution of `equations` within the space that `tangent` projects on.
pub(super) fn step_within(tangent: &Projector, model: &Matrix, equations: &NormalEquations<9>) -> Option<Matrix> {
    let NormalEquations { hessian, gradient } = equations;
    // The directions off the surface get a curvature of their own, so that the system has one solution.
    let off_surface = Projector::identity() * (1.0 + RIDGE) - tangent;
    let system = tangent * hessian * tangent + off_surface * hessian.trace();
    let step = system.cholesky()?.solve(&(tangent * gradient));
    Some(model - from_entries(&(tangent * step)))
}

/// Linear equations in the entries of a matrix.
#[derive(Default)]
pub(super) struct HomogeneousSystem {
    /// The sum of the outer products of the equations.
    scatter: SMatrix<f64, 9, 9>,
}

impl HomogeneousSystem {
    pub fn add(&mut self, equation: [f64; 9]) {
        let equation = Entries::from(equation);
        self.scatter.ger(1.0, &equation, &equation, 1.0);
    }

    /// The unit matrix with the least algebraic error.
    pub fn solve(self) -> Matrix {
        let eigen = self.scatter.symmetric_eigen();
        from_entries(&eigen.eigenvectors.column(eigen.eigenvalues.imin()).into())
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

/// The entries of `model`, row by row, each in every lane.
#[inline(always)]
pub(super) fn broadcast<S: Simd>(simd: S, model: &Matrix) -> [f64x8<S>; 9] {
    let mut entries = [f64x8::splat(simd, 0.0); 9];
    for (index, lanes) in entries.iter_mut().enumerate() {
        *lanes = f64x8::splat(simd, model[(index / 3, index % 3)]);
    }
    entries
}

/// The place of entry (i, j) among the six of a symmetric 3 × 3 matrix.
const SYMMETRIC: [[usize; 3]; 3] = [[0, 1, 2], [1, 3, 4], [2, 4, 5]];

/// Sums normal equations for an error that depends on the matrix M only through `M p`, with `p = (x, y, 1)`.
///
/// The Hessian is then a sum of Kronecker products `A ⊗ p pᵀ` of symmetric matrices, which takes 36 sums and not 45.
pub(super) struct KroneckerSums<S: Simd> {
    hessian: [[f64x8<S>; 6]; 6],
    gradient: [[f64x8<S>; 3]; 3],
}

impl<S: Simd> KroneckerSums<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let zero = f64x8::splat(simd, 0.0);
        Self { hessian: [[zero; 6]; 6], gradient: [[zero; 3]; 3] }
    }

    /// Adds `weight · curvature ⊗ p pᵀ`. `curvature` is the upper triangle of A, row by row.
    #[inline(always)]
    pub fn add_to_hessian(&mut self, weight: f64x8<S>, curvature: [f64x8<S>; 6], [x, y]: [f64x8<S>; 2]) {
        let moments = [weight * x * x, weight * x * y, weight * x, weight * y * y, weight * y, weight];
        for (sums, factor) in self.hessian.iter_mut().zip(curvature) {
            for (sum, moment) in sums.iter_mut().zip(moments) {
                *sum = factor.mul_add(moment, *sum);
            }
        }
    }

    /// Adds `weight · slope ⊗ p`.
    #[inline(always)]
    pub fn add_to_gradient(&mut self, weight: f64x8<S>, slope: [f64x8<S>; 3], [x, y]: [f64x8<S>; 2]) {
        for (sums, factor) in self.gradient.iter_mut().zip(slope) {
            let factor = factor * weight;
            sums[0] = factor.mul_add(x, sums[0]);
            sums[1] = factor.mul_add(y, sums[1]);
            sums[2] += factor;
        }
    }

    #[inline(always)]
    pub fn finish(&self) -> NormalEquations<9> {
        let mut products = [0.0; 36];
        for (total, lanes) in products.iter_mut().zip(self.hessian.as_flattened()) {
            *total = lanes.reduce_sum();
        }
        let mut gradient = [0.0; 9];
        for (total, lanes) in gradient.iter_mut().zip(self.gradient.as_flattened()) {
            *total = lanes.reduce_sum();
        }
        NormalEquations { hessian: expand(&products), gradient: gradient.into() }
    }
}

/// The whole Hessian from its 36 distinct entries.
#[inline(never)]
fn expand(products: &[f64; 36]) -> SMatrix<f64, 9, 9> {
    SMatrix::from_fn(|i, j| products[SYMMETRIC[i / 3][j / 3] * 6 + SYMMETRIC[i % 3][j % 3]])
}
