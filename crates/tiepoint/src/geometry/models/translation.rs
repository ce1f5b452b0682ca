//! A shift.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, mask32x16};

use super::Pair;
use super::matrix_model::{Projector, on_entries, step_within};
use super::transfer::{Transfer, affine_through};
use crate::geometry::robust::{MinimalSamples, ModelKind, NormalEquations, Problem};
use crate::matrix::Matrix;

pub(super) struct Translation;

/// The projector on the entries that hold the shift.
pub(super) fn shifts() -> Projector {
    on_entries(&[2, 5])
}

impl ModelKind<Transfer> for Translation {
    fn name(&self) -> &'static str {
        "a translation"
    }

    fn degrees_of_freedom(&self) -> usize {
        2
    }

    fn solve(&self, simd: Level, samples: &MinimalSamples<Pair>, hypotheses: &mut Vec<[f32; 9]>) {
        dispatch!(simd, simd => {
            let zero = f32x16::splat(simd, 0.0);
            let one = f32x16::splat(simd, 1.0);
            let models = affine_through(simd, [one, zero, zero, one], samples.datum(simd, 0));
            samples.keep(&models, mask32x16::splat(simd, true), hypotheses);
        });
    }

    /// The error is linear in the parameters, so any start serves.
    fn initial_estimate(&self, _: &Problem<Transfer>) -> Option<Matrix> {
        Some(Matrix::identity())
    }

    fn step(&self, model: &Matrix, equations: &NormalEquations<9>) -> Option<Matrix> {
        step_within(&shifts(), model, equations)
    }
}
