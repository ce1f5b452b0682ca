//! A turn, a shift and one scale.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::Pair;
use super::matrix_model::{LEAST_EXTENT, Projector, along, step_within};
use super::transfer::{Transfer, affine_through, difference};
use super::translation::shifts;
use crate::geometry::robust::{MinimalSamples, ModelKind, NormalEquations, Problem};
use crate::matrix::{Entries, Matrix};

pub(super) struct Similarity;

/// The projector on the multiples of the linear part `[cos −sin; sin cos]`.
pub(super) fn along_turn(cos: f64, sin: f64) -> Projector {
    along(Entries::from([cos, -sin, 0.0, sin, cos, 0.0, 0.0, 0.0, 0.0]))
}

impl ModelKind<Transfer> for Similarity {
    fn name(&self) -> &'static str {
        "a similarity"
    }

    fn degrees_of_freedom(&self) -> usize {
        4
    }

    /// The linear part is the quotient of the segments between the two pairs, as complex numbers.
    fn solve(&self, simd: Level, samples: &MinimalSamples<Pair>, hypotheses: &mut Vec<[f32; 9]>) {
        dispatch!(simd, simd => {
            let origin = samples.datum(simd, 0);
            let [dx, dy, du, dv] = difference(samples.datum(simd, 1), origin);
            let squared_before = dx * dx + dy * dy;
            let squared_after = du * du + dv * dv;
            let real = (dx * du + dy * dv) / squared_before;
            let imaginary = (dx * dv - dy * du) / squared_before;
            let models = affine_through(simd, [real, -imaginary, imaginary, real], origin);
            samples.keep(&models, squared_before.min(squared_after).simd_gt(LEAST_EXTENT), hypotheses);
        });
    }

    /// The error is linear in the parameters, so any start serves.
    fn initial_estimate(&self, _: &Problem<Transfer>) -> Option<Matrix> {
        Some(Matrix::identity())
    }

    fn step(&self, model: &Matrix, equations: &NormalEquations<9>) -> Option<Matrix> {
        step_within(&(shifts() + along_turn(1.0, 0.0) + along_turn(0.0, 1.0)), model, equations)
    }
}
