//! How well a hypothesis fits all data, in `f32`.
//!
//! The support of a model is `Σ weight · (1 − e²/cutoff²)₊²`: a count of its inliers in which near ones count more.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16};

use super::model::{Hypothesis, HypothesisLanes, Parameters, Residual};
use super::numbers::Numbers;
use super::problem::Problem;
use super::ranking::Ranking;
use crate::quantile::at_rank;

/// The first test comes once a model worth keeping would have this much support. Any sooner, even none could be luck.
const SUPPORT_AT_FIRST_TEST: f32 = 10.0;
/// A hypothesis is dropped this many standard deviations below, which loses about one good one in 700 a test.
const DEVIATIONS_TO_DROP: f32 = 3.0;
/// The variance of a sample's support over its mean. It is 1 for a count, and less here since no term is above 1.
const VARIANCE_OVER_MEAN: f32 = 0.8;

/// Offers each hypothesis with its support.
pub(crate) fn rank_by_support<R: Residual>(
    problem: &Problem<R>,
    hypotheses: &[Hypothesis<R>],
    ranking: &mut Ranking<Hypothesis<R>>,
) {
    let cutoff = problem.cutoff() as f32;
    dispatch!(problem.simd, simd => {
        for hypothesis in hypotheses {
            let score = support(simd, problem, hypothesis, cutoff, ranking.to_beat());
            if score > ranking.to_beat() {
                ranking.offer(*hypothesis, score);
            }
        }
    });
}

/// Offers each hypothesis with minus its median squared error. `errors` is scratch space.
pub(super) fn rank_by_median<R: Residual>(
    problem: &Problem<R>,
    hypotheses: &[Hypothesis<R>],
    ranking: &mut Ranking<Hypothesis<R>>,
    errors: &mut Vec<f32>,
) {
    let rank = problem.median_rank();
    dispatch!(problem.simd, simd => {
        for hypothesis in hypotheses {
            let score = -median(simd, problem, hypothesis, rank, -ranking.to_beat(), errors);
            if score > ranking.to_beat() {
                ranking.offer(*hypothesis, score);
            }
        }
    });
}

/// The support of one model.
pub(crate) fn support_of<R: Residual>(problem: &Problem<R>, model: &R::Parameters) -> f32 {
    // By way of a ranking, so that the vector code is compiled once.
    let mut ranking = Ranking::new(1, 0.0);
    rank_by_support(problem, &[model.to_hypothesis()], &mut ranking);
    ranking.to_beat()
}

#[inline(always)]
fn broadcast<R: Residual, S: Simd>(simd: S, hypothesis: &Hypothesis<R>) -> HypothesisLanes<R, S> {
    let mut model = Hypothesis::<R>::filled(f32x16::splat(simd, 0.0));
    for (lanes, &value) in model.as_mut().iter_mut().zip(hypothesis.as_ref()) {
        *lanes = f32x16::splat(simd, value);
    }
    model
}

/// The support, or 0 as soon as that is unlikely to reach `to_beat`.
///
/// After a fair sample of the data, a model worth keeping has about the sample's share of `to_beat`. One that is far
/// below is dropped (Capel 2005). The test is made again each time that the sample has doubled.
#[inline(always)]
fn support<R: Residual, S: Simd>(
    simd: S,
    problem: &Problem<R>,
    hypothesis: &Hypothesis<R>,
    cutoff: f32,
    to_beat: f32,
) -> f32 {
    let model = broadcast::<R, S>(simd, hypothesis);
    let blocks = problem.scoring_blocks();
    let falloff = -1.0 / (cutoff * cutoff);
    let needed_a_block = to_beat / blocks.len() as f32;
    let mut sums = f32x16::splat(simd, 0.0);
    let mut start = 0;
    // With nothing to beat, the first test lies beyond all data.
    let mut end = (SUPPORT_AT_FIRST_TEST / needed_a_block.max(1e-9)) as usize + 1;
    loop {
        for block in blocks.slice(start..end.min(blocks.len())).iter() {
            let errors = R::squared_errors(&model, block.data(simd));
            // The precise maximum turns NaN into 0.
            let closeness = errors.mul_add(falloff, 1.0).max_precise(0.0);
            sums = (closeness * closeness).mul_add(block.weights::<S, f32x16<S>>(simd), sums);
        }
        let support = sums.reduce_sum();
        if end >= blocks.len() {
            return support;
        }
        let expected = needed_a_block * end as f32;
        if support < expected - DEVIATIONS_TO_DROP * (VARIANCE_OVER_MEAN * expected).sqrt() {
            return 0.0;
        }
        start = end;
        end *= 2;
    }
}

/// The squared error of that `rank`, or infinity as soon as it cannot be below `to_beat`.
#[inline(always)]
fn median<R: Residual, S: Simd>(
    simd: S,
    problem: &Problem<R>,
    hypothesis: &Hypothesis<R>,
    rank: usize,
    to_beat: f32,
    all_errors: &mut Vec<f32>,
) -> f32 {
    let model = broadcast::<R, S>(simd, hypothesis);
    all_errors.clear();
    let mut too_large = 0;
    for block in problem.scoring_blocks().iter() {
        // The precise minimum turns NaN into infinity.
        let errors = R::squared_errors(&model, block.data(simd)).min_precise(f32::INFINITY);
        let is_datum = block.weights::<S, f32x16<S>>(simd).simd_gt(0.0);
        too_large += (!errors.simd_lt(to_beat) & is_datum).to_bitmask().count_ones();
        if too_large as usize >= problem.len() - rank {
            return f32::INFINITY;
        }
        all_errors.extend_from_slice(errors.as_slice());
    }
    at_rank(&mut all_errors[..problem.len()], rank)
}
