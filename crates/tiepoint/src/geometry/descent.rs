//! Gauss-Newton steps on a robust loss, for every family.
//!
//! The normal equations are summed for all nine entries and then projected on the family's tangent space. For both
//! errors they have the form `Σ A ⊗ p pᵀ`, with p the first point and A a symmetric 3 × 3 matrix: 36 sums in all.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f64x8};

use super::family::{Square, apply, linear};
use super::problem::{Block, Problem};
use super::{Family, Transform};
use crate::matrix::{Entries, Matrix, from_entries, to_entries};

/// The weight of a pair as a function of its squared error e².
#[derive(Clone, Copy)]
pub(super) enum Loss {
    /// `(1 − e²/radius²)₊`, which climbs the support. An infinite radius gives least squares.
    Truncated { radius: f64 },
    /// Student's t with density ∝ q², `q = 1/(1 + e²/width²)`, among outliers of density `floor` on that scale.
    /// A pair is an inlier with probability `γ = q²/(q² + floor)`, and its weight is γq. For a transform,
    /// e is measured by [`metric`].
    Student { width: f64, floor: f64 },
}

/// Sums over the pairs, each counted by its vote.
pub(super) struct Sums {
    hessian: Square,
    gradient: Entries,
    /// Σ γ; for the truncated loss, the sum of weights.
    pub inliers: f64,
    /// Σ weight · e².
    pub squared_error: f64,
}

/// The place of entry (i, j) among the six of a symmetric 3 × 3 matrix.
const SYMMETRIC: [[usize; 3]; 3] = [[0, 1, 2], [1, 3, 4], [2, 4, 5]];

/// The normal equations at `model`, over `blocks`.
pub(super) fn sums(problem: &Problem, blocks: &[Block<f64, 8>], model: &Matrix, loss: Loss) -> Sums {
    let (planar, entries) = (problem.family.is_planar(), to_entries(model));
    let (outer, gradient, [inliers, squared_error]) =
        dispatch!(problem.simd, simd => accumulate(simd, planar, blocks, &entries, loss));
    let hessian = Square::from_fn(|i, j| outer[SYMMETRIC[i / 3][j / 3] * 6 + SYMMETRIC[i % 3][j % 3]]);
    Sums { hessian, gradient: gradient.into(), inliers, squared_error }
}

#[inline(always)]
fn accumulate<S: Simd>(
    simd: S,
    planar: bool,
    blocks: &[Block<f64, 8>],
    entries: &Entries,
    loss: Loss,
) -> ([f64; 36], [f64; 9], [f64; 2]) {
    let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
    let (mut m, mut outer, mut gradient, mut totals) = ([zero; 9], [zero; 36], [zero; 9], [zero; 2]);
    for at in 0..9 {
        m[at] = f64x8::splat(simd, entries[at]);
    }
    for block in blocks {
        let (x, y) = (f64x8::from_slice(simd, &block[0]), f64x8::from_slice(simd, &block[1]));
        let (u, v) = (f64x8::from_slice(simd, &block[2]), f64x8::from_slice(simd, &block[3]));
        let [a, b, c] = apply(&m, x, y);
        // The pair adds `weight · curvature ⊗ p pᵀ` to the Hessian and `weight · slope ⊗ point` to the gradient.
        let (error, scale, curvature, slope, point);
        if planar {
            let inverse = c / c.mul_add(c, 1e-60);
            let (mapped_u, mapped_v) = (a * inverse, b * inverse);
            let (across, down) = (mapped_u - u, mapped_v - v);
            let [uu, uv, vv] = match loss {
                Loss::Truncated { .. } => [one, zero, one],
                Loss::Student { .. } => metric(&m, [mapped_u, mapped_v], inverse),
            };
            let (pull_u, pull_v) = (uu.mul_add(across, uv * down), uv.mul_add(across, vv * down));
            let (bent_u, bent_v) = (uu.mul_add(mapped_u, uv * mapped_v), uv.mul_add(mapped_u, vv * mapped_v));
            (error, scale, point) = (across.mul_add(pull_u, down * pull_v), inverse * inverse, [x, y]);
            curvature = [uu, uv, -bent_u, vv, -bent_v, mapped_u.mul_add(bent_u, mapped_v * bent_v)];
            slope = [pull_u * inverse, pull_v * inverse, -(pull_u * mapped_u + pull_v * mapped_v) * inverse];
        } else {
            // The gradient of Sampson's distance is, to first order, that of x₂ᵀ F x₁ at the corrected points.
            let (d, e) = (linear([m[0], m[3], m[6]], u, v), linear([m[1], m[4], m[7]], u, v));
            let algebraic = linear([a, b, c], u, v);
            scale = one / a.mul_add(a, b.mul_add(b, d.mul_add(d, e.mul_add(e, 1e-60))));
            let step = algebraic * scale;
            (error, point) = (algebraic * step, [x - step * d, y - step * e]);
            curvature = [u * u, u * v, u, v * v, v, one];
            slope = [(u - step * a) * step, (v - step * b) * step, step];
        }
        let vote = f64x8::from_slice(simd, &block[4]);
        let (share, weight) = match loss {
            Loss::Truncated { radius } => {
                let weight = error.mul_add(-1.0 / (radius * radius), 1.0).max(0.0) * vote;
                (weight, weight)
            }
            Loss::Student { width, floor } => {
                let spread = error.mul_add(1.0 / (width * width), 1.0);
                let weight = vote / (spread * (spread * spread).mul_add(floor, 1.0));
                (weight * spread, weight)
            }
        };
        totals = [totals[0] + share, weight.mul_add(error, totals[1])];
        let base = weight * scale;
        let moments = [base * x * x, base * x * y, base * x, base * y * y, base * y, base];
        for (row, factor) in outer.chunks_exact_mut(6).zip(curvature) {
            for (sum, moment) in row.iter_mut().zip(moments) {
                *sum = factor.mul_add(moment, *sum);
            }
        }
        for (row, factor) in gradient.chunks_exact_mut(3).zip(slope) {
            let factor = factor * weight;
            (row[0], row[1], row[2]) =
                (factor.mul_add(point[0], row[0]), factor.mul_add(point[1], row[1]), row[2] + factor);
        }
    }
    (reduce(&outer), reduce(&gradient), reduce(&totals))
}

/// The inverse of `I + J Jᵀ`, scaled to determinant 1, for the Jacobian J of the mapping.
///
/// Both points of a pair are noisy, and J stretches the noise of the first. Under a strong tilt, plain transfer error
/// would trust the stretched direction far too much.
#[inline(always)]
fn metric<S: Simd>(m: &[f64x8<S>; 9], [u, v]: [f64x8<S>; 2], inverse_depth: f64x8<S>) -> [f64x8<S>; 3] {
    let (a, b) = ((m[0] - u * m[6]) * inverse_depth, (m[1] - u * m[7]) * inverse_depth);
    let (c, d) = ((m[3] - v * m[6]) * inverse_depth, (m[4] - v * m[7]) * inverse_depth);
    let (uu, uv, vv) = (a.mul_add(a, b.mul_add(b, 1.0)), a.mul_add(c, b * d), c.mul_add(c, d.mul_add(d, 1.0)));
    let area = a.mul_sub(d, b * c);
    let scale = area.mul_add(area, uu + vv - 1.0).sqrt().recip();
    [vv * scale, -uv * scale, uu * scale]
}

#[inline(always)]
fn reduce<S: Simd, const N: usize>(lanes: &[f64x8<S>; N]) -> [f64; N] {
    let mut sums = [0.0; N];
    for (sum, lanes) in sums.iter_mut().zip(lanes) {
        *sum = lanes.reduce_sum();
    }
    sums
}

/// The step that solves `hessian · δ = −gradient` within the family, or none where that fails.
pub(crate) fn constrained_step(family: Family, model: &Matrix, hessian: &Square, gradient: &Entries) -> Option<Matrix> {
    let (tangent, size) = (family.tangent(model), hessian.trace());
    let normal = Square::identity() * (1.0 + 1e-13) - tangent;
    let step = (tangent * hessian * tangent + normal * size).cholesky()?.solve(&(tangent * gradient));
    Some(family.retract(model - from_entries(&(tangent * step)))).filter(|model| model.sum().is_finite())
}

impl Sums {
    pub fn step(&self, family: Family, model: &Matrix) -> Option<Matrix> {
        constrained_step(family, model, &self.hessian, &self.gradient)
    }
}

/// The model with the least sum of squared errors, from a linear estimate.
pub(super) fn least_squares(problem: &Problem) -> Option<Matrix> {
    let (family, loss) = (problem.family, Loss::Truncated { radius: f64::INFINITY });
    let at = |model: &Matrix| sums(problem, &problem.precise, model, loss);
    let mut model = match family {
        Family::Planar(Transform::Homography) | Family::Fundamental => direct_linear(problem),
        Family::Planar(Transform::Rigid) => {
            at(&Matrix::identity()).step(Family::Planar(Transform::Similarity), &Matrix::identity())?
        }
        Family::Planar(_) => Matrix::identity(),
    };
    model = family.retract(model);
    let (mut current, mut damping) = (at(&model), 0.0);
    for _ in 0..50 {
        let damped = current.hessian + Square::identity() * (damping * current.hessian.trace());
        let Some(next) = constrained_step(family, &model, &damped, &current.gradient) else { break };
        let (moved, reached) = ((next - model).norm(), at(&next));
        if reached.squared_error <= current.squared_error {
            (model, current, damping) = (next, reached, damping / 10.0);
        } else {
            damping = (damping * 10.0).max(1e-6);
        }
        if moved < 1e-13 {
            break;
        }
    }
    Some(model).filter(|model| model.sum().is_finite())
}

/// The unit matrix with the least algebraic error (Hartley and Zisserman, algorithms 4.2 and 11.1).
fn direct_linear(problem: &Problem) -> Matrix {
    let mut normal = Square::zeros();
    let mut add = |row: [f64; 9]| normal.ger(1.0, &Entries::from(row), &Entries::from(row), 1.0);
    for &[x, y, u, v] in &problem.pairs {
        if problem.family.is_planar() {
            add([x, y, 1.0, 0.0, 0.0, 0.0, -u * x, -u * y, -u]);
            add([0.0, 0.0, 0.0, x, y, 1.0, -v * x, -v * y, -v]);
        } else {
            add([u * x, u * y, u, v * x, v * y, v, x, y, 1.0]);
        }
    }
    let eigen = normal.symmetric_eigen();
    from_entries(&eigen.eigenvectors.column(eigen.eigenvalues.imin()).into())
}
