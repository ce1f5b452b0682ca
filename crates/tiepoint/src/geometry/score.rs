//! How well a hypothesis fits all pairs, in `f32`.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use super::family::squared_errors;
use super::problem::{Block, Problem};
use super::solvers::Hypothesis;
use crate::matrix::{Matrix, to_entries};

/// A pair stops adding to the support at this many thresholds. At one threshold it adds 0.56 of its vote.
pub(super) fn reach(problem: &Problem) -> f64 {
    2.0 * problem.threshold
}

#[inline(always)]
fn errors<S: Simd>(simd: S, planar: bool, model: &[f32x16<S>; 9], block: &Block<f32, 16>) -> f32x16<S> {
    let [x, y, u, v, _] = block;
    let pairs = [
        f32x16::from_slice(simd, x),
        f32x16::from_slice(simd, y),
        f32x16::from_slice(simd, u),
        f32x16::from_slice(simd, v),
    ];
    squared_errors(planar, model, pairs)
}

#[inline(always)]
fn broadcast<S: Simd>(simd: S, model: &Hypothesis) -> [f32x16<S>; 9] {
    let mut lanes = [f32x16::splat(simd, 0.0); 9];
    for at in 0..9 {
        lanes[at] = f32x16::splat(simd, model[at]);
    }
    lanes
}

/// `Σ vote · (1 − e²/reach²)₊²`, or 0 as soon as that is unlikely to attain `bar`.
///
/// After a fair sample of the pairs, the support of a model at the bar is near its share m of it, with a standard
/// deviation under √m. Three of those below, the model is dropped (Capel 2005).
#[inline(always)]
pub(super) fn support<S: Simd>(simd: S, problem: &Problem, reach: f32, model: &Hypothesis, bar: f32) -> f32 {
    let (planar, model, blocks) = (problem.family.is_planar(), broadcast(simd, model), &problem.coarse);
    let (falloff, per_block) = (-1.0 / (reach * reach), bar / blocks.len() as f32);
    let (mut sum, mut seen, mut end) = (f32x16::splat(simd, 0.0), 0, (10.0 / per_block.max(1e-9)) as usize + 1);
    loop {
        for block in &blocks[seen..end.min(blocks.len())] {
            let closeness = errors(simd, planar, &model, block).mul_add(falloff, 1.0).max_precise(0.0);
            sum = (closeness * closeness).mul_add(f32x16::from_slice(simd, &block[4]), sum);
        }
        let (total, expected) = (sum.reduce_sum(), per_block * end as f32);
        if end >= blocks.len() {
            return total;
        }
        if total < expected - 3.0 * (0.8 * expected).sqrt() {
            return 0.0;
        }
        (seen, end) = (end, 2 * end);
    }
}

/// The median squared error (the upper one of two), or infinity if it is not below `bar`.
#[inline(always)]
pub(super) fn median<S: Simd>(simd: S, problem: &Problem, model: &Hypothesis, bar: f32, scratch: &mut Vec<f32>) -> f32 {
    let (planar, model, rank) = (problem.family.is_planar(), broadcast(simd, model), median_rank(problem));
    scratch.clear();
    let mut above = 0;
    for block in &problem.coarse {
        let errors = errors(simd, planar, &model, block).min_precise(f32::INFINITY);
        above += (!errors.simd_lt(bar) & f32x16::from_slice(simd, &block[4]).simd_gt(0.0)).to_bitmask().count_ones();
        if above as usize >= problem.len() - rank {
            return f32::INFINITY;
        }
        scratch.extend_from_slice(errors.as_slice());
    }
    *scratch[..problem.len()].select_nth_unstable_by(rank, f32::total_cmp).1
}

/// The middle, but past the sample itself, whose errors are zero.
pub(super) fn median_rank(problem: &Problem) -> usize {
    (problem.len() / 2).max(problem.family.sample_size()).min(problem.len() - 1)
}

pub(super) fn narrow(model: &Matrix) -> Hypothesis {
    to_entries(model).cast::<f32>().into()
}

/// The whole [`support`] of one model.
pub(super) fn support_of(problem: &Problem, model: &Matrix) -> f32 {
    let (model, reach) = (narrow(model), reach(problem) as f32);
    dispatch!(problem.simd, simd => support(simd, problem, reach, &model, 0.0))
}
