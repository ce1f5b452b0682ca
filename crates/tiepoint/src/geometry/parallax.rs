//! A dominant plane, and the fundamental matrices that agree with it (Chum, Werner and Matas 2005).
//!
//! Every `F = [e]ₓ H` fits all points of the plane H, whatever the epipole e, so samples from the plane look good
//! and are wrong. Two pairs off the plane fix e, because each of their lines `H x₁ × x₂` passes through it.

use fearless_simd::dispatch;

use super::hypotheses::{Hypotheses, Ranked};
use super::problem::{Problem, rows_within};
use super::score::{narrow, reach, support, support_of};
use super::search::{Finalists, most_support, trials_needed};
use super::{Family, Placement};
use crate::matrix::{Matrix, homogeneous};
use crate::{Engine, Result, RobustOptions};

/// The threshold on transfer error that matches one on Sampson distance: √2 for the noise of the second image, and
/// some more for its second dimension.
const TRANSFER: f64 = 2.0;
/// Enough to hold the five parameters of F that a plane determines.
const PLANE_VOTES: f32 = 24.0;

pub(super) struct Plane {
    homography: Matrix,
    /// For each pair, whether it lies clearly off the plane.
    pub is_off: Vec<bool>,
    /// Whether the first model has so few inliers off the plane that its epipole may be wrong.
    pub may_mislead: bool,
}

/// The plane that holds about half of the inliers of `model` or more, if there is one.
pub(super) fn dominant_plane(engine: &Engine, problem: &Problem, model: &Matrix, seed: u64) -> Result<Option<Plane>> {
    let inliers = rows_within(&problem.squared_errors(model), problem.threshold);
    let sample: Vec<usize> = inliers.iter().copied().step_by(inliers.len() / 192 + 1).collect();
    if sample.len() < 7 {
        return Ok(None);
    }
    let part = problem.part(Family::HOMOGRAPHY, TRANSFER * problem.threshold, &sample);
    let options = RobustOptions::default().seed(seed).max_iterations(128).hypotheses(Placement::Cpu);
    let (finalists, _) = most_support(engine, &part, &mut Hypotheses::new(engine, &part, None, &options)?, &options)?;
    let Some(best) = finalists.0.first().filter(|best| f64::from(best.support) >= 0.4 * part.total_votes) else {
        return Ok(None);
    };
    let limit = (1.5 * part.threshold).powi(2);
    let is_off: Vec<bool> =
        problem.pairs.iter().map(|&pair| Family::HOMOGRAPHY.squared_error(&best.model, pair) > limit).collect();
    let (agreeing, off) =
        (inliers.iter().filter(|&&row| is_off[row]).count(), is_off.iter().filter(|&&off| off).count());
    Ok(Some(Plane { homography: best.model, is_off, may_mislead: agreeing < 100 || 2 * agreeing < off }))
}

impl Plane {
    /// The share of `rows` that are not clearly off the plane.
    pub fn share_of(&self, rows: &[usize]) -> f64 {
        rows.iter().filter(|&&row| !self.is_off[row]).count() as f64 / rows.len().max(1) as f64
    }

    /// The problem with the plane's votes cut down to those of a few dozen pairs.
    ///
    /// Its pairs say nothing of the epipole, yet in their numbers a slight direction in their noise would outvote the
    /// pairs that do.
    pub fn balance(&self, problem: &Problem) -> Problem {
        let votes = || problem.votes.iter().zip(&self.is_off);
        let share = (PLANE_VOTES / votes().filter(|(_, off)| !**off).map(|(vote, _)| vote).sum::<f32>()).min(1.0);
        problem.with_votes(votes().map(|(&vote, &off)| if off { vote } else { vote * share }).collect())
    }

    /// Enters the matrices that the pairs off the plane support best.
    pub fn search_epipole(&self, problem: &Problem, finalists: &mut Finalists, options: &RobustOptions) {
        const LEADERS: usize = 4;
        let off: Vec<usize> = (0..problem.len()).filter(|&row| self.is_off[row]).collect();
        if off.len() < 2 {
            return;
        }
        let part = problem.part(Family::Fundamental, problem.threshold, &off);
        let line = |&[x, y, u, v]: &[f64; 4]| (self.homography * homogeneous([x, y])).cross(&homogeneous([u, v]));
        let lines: Vec<_> = part.pairs.iter().map(line).collect();
        let (mut random, reach) = (fastrand::Rng::with_seed(options.seed), reach(&part) as f32);
        let most = options.max_iterations.min(lines.len().pow(2).min(20_000) as u32);
        let (mut leaders, mut trials, mut needed) = (Vec::<(Matrix, f32)>::new(), 0, most);
        while trials < needed {
            trials += 1;
            let mut draw = || lines[random.u32(..lines.len() as u32) as usize];
            let Some(epipole) = draw().cross(&draw()).try_normalize(1e-30) else { continue };
            let model = epipole.cross_matrix() * self.homography;
            let (entries, bar) = (narrow(&model), leaders.get(LEADERS - 1).map_or(0.0, |last| last.1));
            let merit = dispatch!(part.simd, simd => support(simd, &part, reach, &entries, bar));
            if merit > bar {
                leaders.insert(leaders.partition_point(|known| known.1 >= merit), (model, merit));
                leaders.truncate(LEADERS);
                let share = f64::from(leaders[0].1) / part.total_votes;
                needed = trials_needed(share, 2, options.confidence).max(100).min(most);
            }
        }
        for (model, _) in leaders {
            finalists.enter(problem, &Ranked { model: narrow(&model), merit: support_of(problem, &model) });
        }
    }
}
