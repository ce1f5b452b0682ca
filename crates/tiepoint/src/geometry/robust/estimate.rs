//! The whole estimate: the search, the final fit, and the decision whether to believe it.

use super::candidates::CandidateModels;
use super::chance::{Chance, independent_inliers};
use super::degeneracy::Degeneracy;
use super::least_squares::least_squares;
use super::model::{ModelKind, Residual};
use super::polish::polish;
use super::problem::{Problem, rows_within};
use super::search::{RansacResult, lmeds, ransac};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::geometry::{Estimator, RobustOptions};
use crate::quantile::{SIGMA_PER_MEDIAN, at_rank};

/// A threshold that comes from the data is no finer than `f32` resolves,
const LEAST_THRESHOLD: f64 = 1e-5;
/// and is finite, though beyond any conditioned coordinate.
const GREATEST_THRESHOLD: f64 = 1e6;
/// Exact data count as having this squared error, so that its logarithm is finite.
const LEAST_SQUARED_ERROR: f64 = 1e-18;

/// A model with its inliers. Lengths are in conditioned units.
pub(crate) struct RobustFit<P> {
    pub parameters: P,
    pub inliers: Vec<bool>,
    pub independent_inliers: usize,
    /// The root mean square error of the inliers.
    pub residual: f64,
    pub threshold: f64,
    pub trials: u32,
    /// The share of the inliers that lie in a dominant degeneracy.
    pub degenerate_share: f64,
}

/// Refuses fewer data than determine one model.
pub(crate) fn check_count<R: Residual>(kind: &'static dyn ModelKind<R>, count: usize) -> Result<()> {
    let fewest = if kind.has_one_solution() { kind.sample_size() } else { kind.sample_size() + 1 };
    if count < fewest {
        return Err(Error::NoModel(format!("{} needs {fewest} pairs, got {count}", kind.name())));
    }
    Ok(())
}

/// Fits the model of a problem that has passed [`check_count`]. `quality` has a number for each datum.
pub(crate) fn estimate<R: Residual>(
    engine: &Engine,
    mut problem: Problem<R>,
    quality: Option<&[f32]>,
    options: &RobustOptions,
) -> Result<RobustFit<R::Parameters>> {
    let kind = problem.kind;
    let no_sample = || {
        Error::NoModel(format!("the points coincide or lie on a line, so none of their samples gives {}", kind.name()))
    };
    if options.method == Estimator::LeastSquares || problem.len() == kind.sample_size() {
        let model = least_squares(&problem).ok_or_else(no_sample)?;
        if options.method == Estimator::LeastSquares {
            // Every datum is an inlier, but the tests for a refusal need a threshold that suits the noise.
            problem.threshold = problem.threshold.max(threshold_from_errors(&problem, &model));
        }
        let dominant = kind.dominant_degeneracy(engine, &problem, &model, options.seed)?;
        return conclude(&problem, &model, dominant.as_ref().map(|found| found.degeneracy()), 0, options);
    }

    let RansacResult { mut candidates, trials } = if options.method == Estimator::Ransac {
        ransac(engine, &problem, quality, options)?
    } else {
        let best = lmeds(engine, &problem, quality, options)?.ok_or_else(no_sample)?;
        problem.threshold = threshold_from_median(&problem, best.median_squared_error);
        RansacResult { candidates: CandidateModels::only(&problem, best.model), trials: best.trials }
    };
    let best = candidates.best().ok_or_else(no_sample)?;
    let dominant = kind.dominant_degeneracy(engine, &problem, &best.model, options.seed)?;
    let recovered = dominant.as_ref().and_then(|found| found.recover(&problem, &mut candidates, options));
    let model = recovered.unwrap_or_else(|| candidates.most_likely(&problem));
    if options.method == Estimator::Lmeds {
        problem.threshold = threshold_from_errors(&problem, &model);
    }
    conclude(&problem, &model, dominant.as_ref().map(|found| found.degeneracy()), trials, options)
}

/// The final fit alone, from a model that is already near.
pub(crate) fn refit<R: Residual>(
    problem: &Problem<R>,
    start: &R::Parameters,
    options: &RobustOptions,
) -> Result<RobustFit<R::Parameters>> {
    conclude(problem, &polish(problem, start).model, None, 0, options)
}

fn threshold_from_errors<R: Residual>(problem: &Problem<R>, model: &R::Parameters) -> f64 {
    threshold_from_median(problem, at_rank(&mut problem.squared_errors(model), problem.median_rank()))
}

/// 2.5 σ̂, with σ̂ = 1.4826 · (1 + 5/(n − s)) · √median for n data and samples of s (Rousseeuw and Leroy 1987).
fn threshold_from_median<R: Residual>(problem: &Problem<R>, median_squared_error: f64) -> f64 {
    let spare = (problem.len() - problem.kind.sample_size()).max(1) as f64;
    let threshold = 2.5 * SIGMA_PER_MEDIAN * (1.0 + 5.0 / spare) * median_squared_error.sqrt();
    threshold.clamp(LEAST_THRESHOLD, GREATEST_THRESHOLD)
}

/// The rows of a model's inliers.
struct Inliers {
    all: Vec<usize>,
    independent: Vec<usize>,
}

fn conclude<R: Residual>(
    problem: &Problem<R>,
    model: &R::Parameters,
    dominant: Option<&Degeneracy>,
    trials: u32,
    options: &RobustOptions,
) -> Result<RobustFit<R::Parameters>> {
    let errors = problem.squared_errors(model);
    let rows = rows_within(&errors, problem.threshold);
    let inliers = Inliers { independent: independent_inliers(problem, &rows), all: rows };
    let inlier_errors = inliers.all.iter().map(|&row| errors[row]);
    if options.refuse {
        let worst_error = inlier_errors.clone().fold(LEAST_SQUARED_ERROR, f64::max).sqrt();
        let chance = Chance::of(problem, model, worst_error, inliers.independent.len());
        check_chance(problem, &inliers, chance)?;
        for degeneracy in problem.kind.degeneracies(problem, &inliers.independent).iter().chain(dominant) {
            check_degeneracy(problem.kind, degeneracy, &inliers, chance)?;
        }
    }
    let threshold = if options.method == Estimator::LeastSquares { f64::INFINITY } else { problem.threshold };
    let mean_squared_error = if threshold.is_finite() {
        inlier_errors.sum::<f64>() / inliers.all.len().max(1) as f64
    } else {
        errors.iter().sum::<f64>() / errors.len() as f64
    };
    Ok(RobustFit {
        parameters: *model,
        inliers: errors.iter().map(|&error| error <= threshold * threshold).collect(),
        independent_inliers: inliers.independent.len(),
        residual: mean_squared_error.sqrt(),
        threshold,
        trials,
        degenerate_share: dominant.map_or(0.0, |degeneracy| degeneracy.share_inside(&inliers.all)),
    })
}

fn check_chance<R: Residual>(problem: &Problem<R>, inliers: &Inliers, chance: Chance) -> Result<()> {
    let sample_size = problem.kind.sample_size();
    let count = inliers.all.len();
    let independent = inliers.independent.len();
    // Whoever gives just one sample vouches for it.
    let is_one_whole_sample = problem.len() == sample_size && independent == sample_size;
    if is_one_whole_sample || chance.is_exceeded_by(independent, problem.len() - count, sample_size) {
        return Ok(());
    }
    Err(Error::NoModel(format!(
        "{count} of {} pairs agree, {independent} of them independently, which could be chance",
        problem.len()
    )))
}

fn check_degeneracy<R: Residual>(
    kind: &dyn ModelKind<R>,
    degeneracy: &Degeneracy,
    inliers: &Inliers,
    chance: Chance,
) -> Result<()> {
    let needed = degeneracy.needed_outside;
    let agreeing = degeneracy.count_outside(&inliers.independent);
    let disagreeing = degeneracy.total_outside() - degeneracy.count_outside(&inliers.all);
    // With no outlier outside, there was nothing to pick the agreeing data from.
    let is_unopposed = agreeing >= needed && disagreeing == 0 && kind.has_one_solution();
    if is_unopposed || chance.is_exceeded_by(agreeing, disagreeing, needed) {
        return Ok(());
    }
    Err(Error::NoModel(format!("{}, which leaves {} undetermined", degeneracy.description, kind.name())))
}
