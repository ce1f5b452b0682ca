//! The Sampson distance: to first order, how far the points of a pair must move so that `x₂ᵀ F x₁ = 0`.
//!
//! With the epipolar lines `F x₁ = (a, b, c)` and `Fᵀ x₂ = (d, e, f)`, its square is
//! `(x₂ᵀ F x₁)² / (a² + b² + d² + e²)` (Hartley and Zisserman, section 11.4.3).

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, f64x8};

use super::Pair;
use super::matrix_model::{KroneckerSums, TINY, apply, broadcast, linear};
use crate::geometry::robust::{DataBlocks, Linearization, Locus, Loss, LossSums, NormalEquations, Residual};
use crate::matrix::Matrix;

pub(crate) struct Sampson;

impl Residual for Sampson {
    type Datum = Pair;
    type Parameters = Matrix;
    type Equations = NormalEquations<9>;

    const IMAGE_POINTS: &'static [usize] = &[0, 2];
    const LOCUS: Locus = Locus::Line;

    #[inline(always)]
    fn squared_error(model: &Matrix, [x, y, u, v]: Pair) -> f64 {
        let a = model.m11 * x + model.m12 * y + model.m13;
        let b = model.m21 * x + model.m22 * y + model.m23;
        let c = model.m31 * x + model.m32 * y + model.m33;
        let d = model.m11 * u + model.m21 * v + model.m31;
        let e = model.m12 * u + model.m22 * v + model.m32;
        (a * u + b * v + c).powi(2) / (a * a + b * b + d * d + e * e)
    }

    #[inline(always)]
    fn squared_errors<S: Simd>(model: &[f32x16<S>; 9], [x, y, u, v]: [f32x16<S>; 4]) -> f32x16<S> {
        let [a, b, c] = apply(model, x, y);
        let [d, e] = normal_in_first_image(model, u, v);
        let algebraic = linear([a, b, c], u, v);
        algebraic * algebraic / a.mul_add(a, b.mul_add(b, d.mul_add(d, e * e)))
    }

    fn linearize(
        simd: Level,
        data: DataBlocks<'_, Pair, f64, 8>,
        model: &Matrix,
        loss: Loss,
    ) -> Linearization<NormalEquations<9>> {
        dispatch!(simd, simd => linearize(simd, data, model, loss))
    }
}

/// The first two entries of `Fᵀ x₂`.
#[inline(always)]
fn normal_in_first_image<S: Simd, V: SimdFloat<S>>(m: &[V; 9], u: V, v: V) -> [V; 2] {
    [linear([m[0], m[3], m[6]], u, v), linear([m[1], m[4], m[7]], u, v)]
}

/// The gradient of the distance is, to first order, that of `x₂ᵀ F x₁` at the corrected points.
#[inline(always)]
fn linearize<S: Simd>(
    simd: S,
    data: DataBlocks<'_, Pair, f64, 8>,
    model: &Matrix,
    loss: Loss,
) -> Linearization<NormalEquations<9>> {
    let one = f64x8::splat(simd, 1.0);
    let model = broadcast(simd, model);
    let mut equations = KroneckerSums::new(simd);
    let mut losses = LossSums::new(simd, loss);
    for block in data.iter() {
        let [x, y, u, v]: [f64x8<S>; 4] = block.data(simd);
        let [a, b, c] = apply(&model, x, y);
        let [d, e] = normal_in_first_image(&model, u, v);
        let algebraic = linear([a, b, c], u, v);
        let scale = one / a.mul_add(a, b.mul_add(b, d.mul_add(d, e.mul_add(e, TINY))));
        // Each point is corrected by this multiple of its line's normal.
        let correction = algebraic * scale;
        let weight = losses.weigh(algebraic * correction, block.weights(simd));

        equations.add_to_hessian(weight * scale, [u * u, u * v, u, v * v, v, one], [x, y]);
        let first = [x - correction * d, y - correction * e];
        let second = [u - correction * a, v - correction * b];
        equations.add_to_gradient(weight, [second[0] * correction, second[1] * correction, correction], first);
    }
    losses.finish(equations.finish())
}
