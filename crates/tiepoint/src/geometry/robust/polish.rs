//! The final fit: maximum likelihood under heavy-tailed noise among uniform outliers, by expectation-maximisation.
//!
//! The noise level is estimated with the model. So a threshold far above the noise does not let near misses in, and
//! one below it does not cut the inliers' distribution short, which would bias the fit towards where it began.
//!
//! Where the model is only an approximation, as a homography is in a scene with depth, the fit would drift to a
//! compromise that suits no part of the data. That shows as a loss of support, and the fit then stays with the
//! consensus.

use super::loss::{Linearization, Loss};
use super::model::{Parameters, Residual};
use super::problem::Problem;
use super::score::support_of;

/// Expectation-maximisation converges linearly. This bounds the work where it is slow.
const MOST_STEPS: usize = 30;
/// Picking the best of many models overrates its support by about this many standard deviations, and no more.
const SELECTION_BIAS: f32 = 2.0;
/// The fit first converges on a sample with this much support, which fixes the noise level to a few percent.
const SAMPLE_SUPPORT: f32 = 400.0;
/// It has converged when a step moves the model by less than this share of the noise's width,
const CONVERGED_STEP: f64 = 1e-2;
/// and changes that width by less than this share, which is about as well as the sample knows it.
const CONVERGED_WIDTH: f64 = 0.03;
/// The least width in thresholds, so that exact data do not make it zero.
const NARROWEST: f64 = 1e-3;
/// The greatest, so that outliers are never taken for wide noise.
const WIDEST: f64 = 2.0;
/// The steps that climb from an optimised model to the peak of its support on all data.
const CONSENSUS_STEPS: usize = 4;

/// A mixture of inliers with Student's t and uniform outliers.
#[derive(Clone, Copy)]
struct Mixture {
    width: f64,
    /// The weight of the inliers among all data.
    inliers: f64,
}

/// Each is multiplied by its part's share of the data.
struct Densities {
    inlier_peak: f64,
    outlier: f64,
}

impl Mixture {
    fn densities<R: Residual>(&self, problem: &Problem<R>) -> Densities {
        // Neither part may vanish. By Laplace's rule of succession, n data leave 1/(n + 2) to what they do not show.
        let most = 1.0 - 1.0 / (problem.total_weight() + 2.0);
        let share = (self.inliers / problem.total_weight()).clamp(1e-6, most);
        Densities {
            inlier_peak: share / R::LOCUS.student_mass(self.width),
            outlier: (1.0 - share) * R::LOCUS.outlier_density(),
        }
    }

    fn loss<R: Residual>(&self, problem: &Problem<R>) -> Loss {
        let densities = self.densities(problem);
        Loss::Student { width: self.width, floor: densities.outlier / densities.inlier_peak }
    }
}

pub(crate) struct Polished<R: Residual> {
    pub model: R::Parameters,
    mixture: Mixture,
}

pub(crate) fn polish<R: Residual>(problem: &Problem<R>, start: &R::Parameters) -> Polished<R> {
    let support = support_of(problem, start);
    let least_support = support - SELECTION_BIAS * support.sqrt();
    // Unlike `clamp`, this turns NaN into the lower bound.
    let bounded = |width: f64| width.max(problem.threshold * NARROWEST).min(problem.threshold * WIDEST);
    let all = problem.refining_blocks();
    let mut sample = problem.refining_sample(support, SAMPLE_SUPPORT);
    let mut sample_share = sample.len() as f64 / all.len() as f64;

    let at_start = R::linearize(problem.simd, sample, start, Loss::Truncated { radius: problem.cutoff() });
    let rms_error = (at_start.squared_error / at_start.inliers.max(1e-9)).sqrt();
    let first_mixture = Mixture { width: bounded(rms_error), inliers: at_start.inliers / sample_share };
    let mut mixture = first_mixture;
    let mut model = *start;
    for _ in 0..MOST_STEPS {
        let here = R::linearize(problem.simd, sample, &model, mixture.loss(problem));
        let Some(next) = problem.kind.advance(&model, &here.equations) else { break };
        if support_of(problem, &next) < least_support {
            return Polished { model: consensus(problem, start), mixture: first_mixture };
        }
        let width = bounded(most_likely_width(problem, &here));
        let has_converged =
            next.distance(&model) < CONVERGED_STEP * width && (width / mixture.width - 1.0).abs() < CONVERGED_WIDTH;
        model = next;
        mixture = Mixture { width, inliers: here.inliers / sample_share };
        if has_converged {
            if sample.len() == all.len() {
                break;
            }
            // Only the last steps read all data.
            sample = all;
            sample_share = 1.0;
        }
    }
    Polished { model, mixture }
}

/// With ν = 4 − d degrees of freedom in d dimensions, width² = ν σ² and σ² = (4/ν) Σ γ q e² / (d Σ γ).
///
/// The fit itself takes one equation for each parameter from the divisor, which is kept positive.
fn most_likely_width<R: Residual>(problem: &Problem<R>, sums: &Linearization<R::Equations>) -> f64 {
    let equations = R::LOCUS.equations() as f64 * sums.inliers;
    let redundancy = (equations - problem.kind.degrees_of_freedom() as f64).max(0.5);
    (4.0 * sums.squared_error / redundancy).sqrt()
}

/// The peak of the support near `start`.
fn consensus<R: Residual>(problem: &Problem<R>, start: &R::Parameters) -> R::Parameters {
    let mut model = *start;
    for _ in 0..CONSENSUS_STEPS {
        let equations = problem.linearize(&model, Loss::Truncated { radius: problem.cutoff() }).equations;
        let Some(next) = problem.kind.advance(&model, &equations) else { break };
        model = next;
    }
    model
}

impl<R: Residual> Polished<R> {
    /// Of all data, each counted by its weight.
    pub(super) fn log_likelihood(&self, problem: &Problem<R>) -> f64 {
        let width = self.mixture.width;
        let densities = self.mixture.densities(problem);
        let mut sum = 0.0;
        for (squared_error, weight) in problem.squared_errors(&self.model).iter().zip(problem.weights()) {
            let density = densities.inlier_peak / (1.0 + squared_error / (width * width)).powi(2) + densities.outlier;
            sum += f64::from(weight * (density as f32).ln());
        }
        sum
    }
}
