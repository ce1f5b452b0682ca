//! The forward transfer error: how far from the second point of a pair a transform puts the first.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, f64x8};

use super::Pair;
use super::matrix_model::{KroneckerSums, TINY, apply, broadcast};
use crate::geometry::robust::{DataBlocks, Linearization, Locus, Loss, LossSums, NormalEquations, Residual};
use crate::matrix::Matrix;

pub(crate) struct Transfer;

impl Residual for Transfer {
    type Datum = Pair;
    type Parameters = Matrix;
    type Equations = NormalEquations<9>;

    const IMAGE_POINTS: &'static [usize] = &[0, 2];
    const LOCUS: Locus = Locus::Point;

    /// `(a/c − u)² + (b/c − v)²` for `(a, b, c) = M (x, y, 1)`, with one division.
    #[inline(always)]
    fn squared_error(model: &Matrix, [x, y, u, v]: Pair) -> f64 {
        let a = model.m11 * x + model.m12 * y + model.m13;
        let b = model.m21 * x + model.m22 * y + model.m23;
        let c = model.m31 * x + model.m32 * y + model.m33;
        ((a - u * c).powi(2) + (b - v * c).powi(2)) / (c * c)
    }

    #[inline(always)]
    fn squared_errors<S: Simd>(model: &[f32x16<S>; 9], [x, y, u, v]: [f32x16<S>; 4]) -> f32x16<S> {
        let [a, b, c] = apply(model, x, y);
        let across = u.mul_sub(c, a);
        let down = v.mul_sub(c, b);
        across.mul_add(across, down * down) / (c * c)
    }

    /// Under Student's loss, the error is measured by [`Metric::of_both_images`].
    fn linearize(
        simd: Level,
        data: DataBlocks<'_, Pair, f64, 8>,
        model: &Matrix,
        loss: Loss,
    ) -> Linearization<NormalEquations<9>> {
        dispatch!(simd, simd => linearize(simd, data, model, loss))
    }
}

/// The mapped point m = (a, b)/c has the derivative D/c by (a, b, c), with D = [I | −m]. For the residual r and the
/// metric W, a pair thus adds `Dᵀ W D / c² ⊗ p pᵀ` to the Hessian and `Dᵀ W r / c ⊗ p` to the gradient.
#[inline(always)]
fn linearize<S: Simd>(
    simd: S,
    data: DataBlocks<'_, Pair, f64, 8>,
    model: &Matrix,
    loss: Loss,
) -> Linearization<NormalEquations<9>> {
    let model = broadcast(simd, model);
    let mut equations = KroneckerSums::new(simd);
    let mut losses = LossSums::new(simd, loss);
    for block in data.iter() {
        let [x, y, u, v]: [f64x8<S>; 4] = block.data(simd);
        let [a, b, c] = apply(&model, x, y);
        let inverse_c = c / c.mul_add(c, TINY);
        let mapped = [a * inverse_c, b * inverse_c];
        let residual = [mapped[0] - u, mapped[1] - v];
        let metric = match loss {
            Loss::Truncated { .. } => Metric::euclidean(simd),
            Loss::Student { .. } => Metric::of_both_images(&model, mapped, inverse_c),
        };
        let w_residual = metric.times(residual);
        let w_mapped = metric.times(mapped);
        let weight = losses.weigh(dot(residual, w_residual), block.weights(simd));

        let curvature = [metric.uu, metric.uv, -w_mapped[0], metric.vv, -w_mapped[1], dot(mapped, w_mapped)];
        equations.add_to_hessian(weight * (inverse_c * inverse_c), curvature, [x, y]);
        let by_c = -(w_residual[0] * mapped[0] + w_residual[1] * mapped[1]);
        let slope = [w_residual[0] * inverse_c, w_residual[1] * inverse_c, by_c * inverse_c];
        equations.add_to_gradient(weight, slope, [x, y]);
    }
    losses.finish(equations.finish())
}

#[inline(always)]
fn dot<S: Simd>(a: [f64x8<S>; 2], b: [f64x8<S>; 2]) -> f64x8<S> {
    a[0].mul_add(b[0], a[1] * b[1])
}

/// A symmetric 2 × 2 matrix W, by which a residual r has the squared error `rᵀ W r`.
struct Metric<S: Simd> {
    uu: f64x8<S>,
    uv: f64x8<S>,
    vv: f64x8<S>,
}

impl<S: Simd> Metric<S> {
    #[inline(always)]
    fn euclidean(simd: S) -> Self {
        let one = f64x8::splat(simd, 1.0);
        Self { uu: one, uv: f64x8::splat(simd, 0.0), vv: one }
    }

    /// The inverse of `I + J Jᵀ`, scaled to determinant 1, for the Jacobian J = [a b; c d] of the mapping.
    ///
    /// Both points of a pair are noisy, and J stretches the noise of the first. Under a strong tilt, plain transfer
    /// error would trust the stretched direction far too much.
    #[inline(always)]
    fn of_both_images(m: &[f64x8<S>; 9], [u, v]: [f64x8<S>; 2], inverse_depth: f64x8<S>) -> Self {
        let a = (m[0] - u * m[6]) * inverse_depth;
        let b = (m[1] - u * m[7]) * inverse_depth;
        let c = (m[3] - v * m[6]) * inverse_depth;
        let d = (m[4] - v * m[7]) * inverse_depth;
        let uu = a.mul_add(a, b.mul_add(b, 1.0));
        let uv = a.mul_add(c, b * d);
        let vv = c.mul_add(c, d.mul_add(d, 1.0));
        // det(I + J Jᵀ) = det² J + tr(I + J Jᵀ) − 1, in which nothing cancels.
        let area = a.mul_sub(d, b * c);
        let scale = area.mul_add(area, uu + vv - 1.0).sqrt().recip();
        Self { uu: vv * scale, uv: -uv * scale, vv: uu * scale }
    }

    #[inline(always)]
    fn times(&self, vector: [f64x8<S>; 2]) -> [f64x8<S>; 2] {
        [dot([self.uu, self.uv], vector), dot([self.uv, self.vv], vector)]
    }
}

/// The transform with the linear part `[a b; c d]` that takes `(x, y)` to `(u, v)`, in each lane.
#[inline(always)]
pub(super) fn affine_through<S: Simd>(
    simd: S,
    [a, b, c, d]: [f32x16<S>; 4],
    [x, y, u, v]: [f32x16<S>; 4],
) -> [f32x16<S>; 9] {
    let zero = f32x16::splat(simd, 0.0);
    [a, b, u - a * x - b * y, c, d, v - c * x - d * y, zero, zero, f32x16::splat(simd, 1.0)]
}

/// The step from one pair to another, in each image.
#[inline(always)]
pub(super) fn difference<S: Simd>(to: [f32x16<S>; 4], from: [f32x16<S>; 4]) -> [f32x16<S>; 4] {
    [to[0] - from[0], to[1] - from[1], to[2] - from[2], to[3] - from[3]]
}
