//! A turn and a shift.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::Pair;
use super::matrix_model::{LEAST_EXTENT, step_within};
use super::similarity::{Similarity, along_turn};
use super::transfer::{Transfer, affine_through, difference};
use super::translation::shifts;
use crate::geometry::robust::{Loss, MinimalSamples, ModelKind, NormalEquations, Problem};
use crate::matrix::Matrix;

pub(super) struct Rigid;

impl ModelKind<Transfer> for Rigid {
    fn name(&self) -> &'static str {
        "a rigid transform"
    }

    fn degrees_of_freedom(&self) -> usize {
        3
    }

    /// The turn is the angle between the segments that join the two pairs.
    fn solve(&self, simd: Level, samples: &MinimalSamples<Pair>, hypotheses: &mut Vec<[f32; 9]>) {
        dispatch!(simd, simd => {
            let origin = samples.datum(simd, 0);
            let [dx, dy, du, dv] = difference(samples.datum(simd, 1), origin);
            let squared_before = dx * dx + dy * dy;
            let squared_after = du * du + dv * dv;
            let lengths = (squared_before * squared_after).sqrt();
            let cos = (dx * du + dy * dv) / lengths;
            let sin = (dx * dv - dy * du) / lengths;
            let models = affine_through(simd, [cos, -sin, sin, cos], origin);
            samples.keep(&models, squared_before.min(squared_after).simd_gt(LEAST_EXTENT), hypotheses);
        });
    }

    /// The best similarity, which one step finds, has the best turn.
    fn initial_estimate(&self, problem: &Problem<Transfer>) -> Option<Matrix> {
        let similarity: &dyn ModelKind<Transfer> = &Similarity;
        let start = Matrix::identity();
        similarity.advance(&start, &problem.linearize(&start, Loss::SQUARED).equations)
    }

    /// The derivative of a turn by its angle is the turn by a right angle more.
    fn step(&self, model: &Matrix, equations: &NormalEquations<9>) -> Option<Matrix> {
        step_within(&(shifts() + along_turn(-model.m21, model.m11)), model, equations)
    }

    fn retract(&self, model: Matrix) -> Matrix {
        let scale = model.m11.hypot(model.m21);
        let [cos, sin] = if scale > 0.0 { [model.m11 / scale, model.m21 / scale] } else { [1.0, 0.0] };
        Matrix::new(cos, -sin, model.m13, sin, cos, model.m23, 0.0, 0.0, 1.0)
    }
}
