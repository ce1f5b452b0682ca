//! A dominant plane, and the fundamental matrices that agree with it (Chum, Werner and Matas 2005).
//!
//! Every `F = [e]ₓ H` fits all points of the plane H, whatever the epipole e, so samples from the plane look good
//! and are wrong. Two pairs off the plane fix e, because each of their lines `H x₁ × x₂` passes through it.

use nalgebra::Vector3;

use super::Pair;
use super::homography::Homography;
use super::sampson::Sampson;
use super::transfer::Transfer;
use crate::engine::Engine;
use crate::error::Result;
use crate::geometry::robust::{
    CandidateModels, Degeneracy, DominantDegeneracy, Parameters, Problem, Ranking, Residual, Scored, polish,
    rank_by_support, ransac, rows_within, support_of, trials_needed,
};
use crate::geometry::{Placement, RobustOptions};
use crate::matrix::{Matrix, homogeneous};

/// The plane is sought among at most this many inliers, which tell its share of them to about 4%.
const SAMPLE_SIZE: usize = 192;
/// A plane of half the inliers gives one clean sample in 16, so this many trials miss it once in 4,000 times.
const PLANE_TRIALS: u32 = 128;
/// The least support of a dominant plane, as a share of the inliers: half, less what noise takes from a support.
const LEAST_SHARE: f64 = 0.4;
/// The threshold on transfer error over that on Sampson distance: √2 for the noise of the second image, and some more
/// for its second dimension.
const TRANSFER_OVER_SAMPSON: f64 = 2.0;
/// A pair lies clearly off the plane beyond this many of those thresholds, where the plane's own noise has died out.
const OFF_PLANE: f64 = 1.5;
/// With this many inliers off the plane, if they are also half of the pairs there, the epipole is beyond doubt.
const AMPLE_OFF_PLANE: usize = 100;
/// The weight that the plane keeps: enough to hold the five parameters of F that it determines.
const PLANE_WEIGHT: f32 = 24.0;
/// Two pairs off the plane fix the epipole.
const EPIPOLE_SAMPLE: usize = 2;
/// This many epipoles are optimised, as many as of a round of the main search.
const BEST_EPIPOLES: usize = 4;
/// Fewer trials for the epipole would save only microseconds.
const FEWEST_TRIALS: u32 = 100;
/// This many find it, with a confidence of 0.999, when 2% of the pairs off the plane are right.
const MOST_TRIALS: usize = 20_000;

pub(super) struct DominantPlane {
    homography: Matrix,
    degeneracy: Degeneracy,
    /// Whether the first model has so few inliers off the plane that its epipole may be wrong.
    may_mislead: bool,
}

impl DominantPlane {
    /// The plane that holds about half of the inliers of `model` or more, if there is one.
    pub fn find(engine: &Engine, problem: &Problem<Sampson>, model: &Matrix, seed: u64) -> Result<Option<Self>> {
        let inliers = rows_within(&problem.squared_errors(model), problem.threshold);
        let rows: Vec<usize> = inliers.iter().copied().step_by(inliers.len() / SAMPLE_SIZE + 1).collect();
        if rows.len() < problem.kind.sample_size() {
            return Ok(None);
        }
        let sample = problem.subset(&Homography, TRANSFER_OVER_SAMPSON * problem.threshold, &rows);
        let options = RobustOptions::default().seed(seed).max_iterations(PLANE_TRIALS).hypotheses(Placement::Cpu);
        let homography = match ransac(engine, &sample, None, &options)?.candidates.best() {
            Some(best) if f64::from(best.score) >= LEAST_SHARE * sample.total_weight() => best.model,
            _ => return Ok(None),
        };

        let limit = (OFF_PLANE * sample.threshold).powi(2);
        let degeneracy = Degeneracy {
            is_outside: problem.data().iter().map(|&pair| Transfer::squared_error(&homography, pair) > limit).collect(),
            needed_outside: EPIPOLE_SAMPLE,
            description: "one homography explains the inliers: the scene is a plane or the camera only turned".into(),
        };
        let inliers_off = degeneracy.count_outside(&inliers);
        let may_mislead = inliers_off < AMPLE_OFF_PLANE || 2 * inliers_off < degeneracy.total_outside();
        Ok(Some(Self { homography, degeneracy, may_mislead }))
    }

    /// The problem with the plane's weight cut down to that of a few dozen pairs.
    ///
    /// Its pairs say nothing of the epipole, yet in their numbers a slight direction in their noise would outweigh the
    /// pairs that do.
    fn balance(&self, problem: &Problem<Sampson>) -> Problem<Sampson> {
        let weights = problem.weights().iter().zip(&self.degeneracy.is_outside);
        let on_plane: f32 = weights.clone().filter(|(_, is_off)| !**is_off).map(|(weight, _)| weight).sum();
        let factor = (PLANE_WEIGHT / on_plane).min(1.0);
        problem.reweighted(weights.map(|(&weight, &is_off)| if is_off { weight } else { weight * factor }).collect())
    }

    /// RANSAC for the epipole, among the pairs off the plane.
    fn search_epipole(&self, problem: &Problem<Sampson>, options: &RobustOptions) -> Ranking<[f32; 9]> {
        let mut ranking = Ranking::new(BEST_EPIPOLES, 0.0);
        let rows: Vec<usize> = (0..problem.len()).filter(|&row| self.degeneracy.is_outside[row]).collect();
        if rows.len() < EPIPOLE_SAMPLE {
            return ranking;
        }
        let off_plane = problem.subset(problem.kind, problem.threshold, &rows);
        let parallax_line = |&[x, y, u, v]: &Pair| (self.homography * homogeneous([x, y])).cross(&homogeneous([u, v]));
        let lines: Vec<Vector3<f64>> = off_plane.data().iter().map(parallax_line).collect();

        let mut random = fastrand::Rng::with_seed(options.seed);
        let most_trials = options.max_iterations.min(lines.len().saturating_pow(2).min(MOST_TRIALS) as u32);
        let mut needed = most_trials;
        let mut record = 0.0;
        let mut trials = 0;
        while trials < needed {
            trials += 1;
            let first = lines[random.u32(..lines.len() as u32) as usize];
            let second = lines[random.u32(..lines.len() as u32) as usize];
            // The same line twice gives no point.
            let Some(epipole) = first.cross(&second).try_normalize(1e-30) else { continue };
            let model = epipole.cross_matrix() * self.homography;
            rank_by_support(&off_plane, &[model.to_hypothesis()], &mut ranking);
            if let Some(best) = ranking.best().first()
                && best.score > record
            {
                record = best.score;
                let inlier_share = f64::from(record) / off_plane.total_weight();
                let for_confidence = trials_needed(inlier_share, EPIPOLE_SAMPLE, options.confidence);
                needed = for_confidence.max(FEWEST_TRIALS).min(most_trials);
            }
        }
        ranking
    }
}

impl DominantDegeneracy<Sampson> for DominantPlane {
    fn degeneracy(&self) -> &Degeneracy {
        &self.degeneracy
    }

    fn recover(
        &self,
        problem: &Problem<Sampson>,
        candidates: &mut CandidateModels<Sampson>,
        options: &RobustOptions,
    ) -> Option<Matrix> {
        if !self.may_mislead {
            return None;
        }
        let balanced = self.balance(problem);
        candidates.rescore(&balanced);
        for found in self.search_epipole(&balanced, options).best() {
            let score = support_of(&balanced, &Matrix::from_hypothesis(&found.model));
            candidates.optimise_and_add(&balanced, &Scored { model: found.model, score });
        }
        Some(polish(problem, &candidates.most_likely(&balanced)).model)
    }
}
