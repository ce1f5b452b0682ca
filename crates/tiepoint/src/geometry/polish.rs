//! The final fit: maximum likelihood under heavy-tailed noise among uniform outliers, by expectation-maximisation.
//!
//! The noise level is estimated with the model. So a threshold far above the noise does not let near misses in, and
//! one below it does not cut the inliers' distribution short, which would bias the fit towards where it began.
//!
//! In a scene with depth, a homography's "noise" is parallax, and the fit would drift to a compromise that suits no
//! plane. That shows as a loss of support, and then the fit stays with the consensus.

use std::f64::consts::PI;

use super::descent::{Loss, sums};

use super::problem::Problem;
use super::score::{reach, support_of};
use crate::matrix::Matrix;

const MOST_STEPS: usize = 30;
/// In units of the square root of the support.
const OVERRATING: f32 = 2.0;
/// The support of the sample that the fit settles on.
const ENOUGH: f32 = 400.0;

#[derive(Clone, Copy)]
pub(super) struct Polished {
    pub model: Matrix,
    width: f64,
    inliers: f64,
}

/// The peak density of the inliers' errors, and the outliers' density, each times its share of the pairs.
fn densities(problem: &Problem, width: f64, inliers: f64) -> (f64, f64) {
    let share = (inliers / problem.total_votes).clamp(1e-6, 1.0 - 1.0 / (problem.total_votes + 2.0));
    // ∫ q² is π width² over the plane and π width / 2 over the line.
    let mass = if problem.family.is_planar() { PI * width * width } else { PI * width / 2.0 };
    (share / mass, (1.0 - share) * problem.chance_density())
}

pub(super) fn polish(problem: &Problem, start: &Matrix) -> Polished {
    let (family, threshold, support) = (problem.family, problem.threshold, support_of(problem, start));
    // Picking the best of many models overrates its support by a few standard deviations, and no more.
    let least_support = support - OVERRATING * support.sqrt();
    let (narrowest, widest) = (threshold * 1e-3, threshold * 2.0);
    // The fit settles on a sample of the pairs, and only its last steps read them all.
    let (mut blocks, mut share) = problem.sample(support, ENOUGH);
    let first = sums(problem, blocks, start, Loss::Truncated { radius: reach(problem) });
    let typical = (first.squared_error / first.inliers.max(1e-9)).sqrt();
    let begin = Polished { model: *start, width: typical.max(narrowest).min(widest), inliers: first.inliers / share };
    let mut fit = begin;
    for _ in 0..MOST_STEPS {
        let (peak, outliers) = densities(problem, fit.width, fit.inliers);
        let sums = sums(problem, blocks, &fit.model, Loss::Student { width: fit.width, floor: outliers / peak });
        let Some(model) = sums.step(family, &fit.model) else { break };
        if support_of(problem, &model) < least_support {
            return Polished { model: consensus(problem, start), ..begin };
        }
        // With ν = 4 − d degrees of freedom in d dimensions, width² = ν σ² and σ² = (4/ν) Σ γ q e² / (d Σ γ).
        let redundancy = (family.equations() as f64 * sums.inliers - family.freedom() as f64).max(0.5);
        let width = (4.0 * sums.squared_error / redundancy).sqrt().max(narrowest).min(widest);
        let settled = (model - fit.model).norm() < 1e-2 * width && (width / fit.width - 1.0).abs() < 0.03;
        fit = Polished { model, width, inliers: sums.inliers / share };
        if settled && blocks.len() == problem.precise.len() {
            break;
        } else if settled {
            (blocks, share) = (&problem.precise, 1.0);
        }
    }
    fit
}

/// The peak of the support near `start`.
fn consensus(problem: &Problem, start: &Matrix) -> Matrix {
    let loss = Loss::Truncated { radius: reach(problem) };
    (0..4).fold(*start, |model, _| {
        sums(problem, &problem.precise, &model, loss).step(problem.family, &model).unwrap_or(model)
    })
}

impl Polished {
    /// The logarithm of the likelihood of all pairs.
    pub fn likelihood(&self, problem: &Problem) -> f64 {
        let width = self.width;
        let (peak, outliers) = densities(problem, width, self.inliers);
        let density = |error: f64| peak / (1.0 + error / (width * width)).powi(2) + outliers;
        let errors = problem.squared_errors(&self.model);
        errors.iter().zip(&problem.votes).map(|(&error, &vote)| f64::from(vote * (density(error) as f32).ln())).sum()
    }
}
