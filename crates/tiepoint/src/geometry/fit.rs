//! From pairs of points to a model, or to the reason why there is none.

use super::descent::least_squares;
use super::hypotheses::Hypotheses;
use super::parallax::{Plane, dominant_plane};
use super::polish::polish;
use super::problem::{Problem, rows_within};
use super::refusal::Evidence;
use super::score::{median_rank, support_of};
use super::search::{Candidate, Finalists, PLENTY, least_median, most_support};
use super::{Estimator, Family, Model, PointPairs, RobustOptions, Transform};
use crate::matrix::{Matrix, to_rows};
use crate::{Engine, Error, Options, Result};

impl Engine {
    /// The homography that maps the first points to the second, or [`Error::NoModel`].
    ///
    /// ```
    /// use tiepoint::{Device, Engine, PointPairs, RobustOptions};
    /// let first = vec![[0.0, 0.0], [100.0, 0.0], [100.0, 80.0], [0.0, 80.0]];
    /// let second = first.iter().map(|[x, y]| [2.0 * x + 5.0, 2.0 * y]).collect();
    /// let model = Engine::new(Device::Cpu)?.find_homography(&PointPairs::new(first, second)?, &RobustOptions::default())?;
    /// assert!((model.matrix()[0][2] - 5.0).abs() < 1e-9);
    /// # Ok::<(), tiepoint::Error>(())
    /// ```
    pub fn find_homography(&self, points: &PointPairs, options: &RobustOptions) -> Result<Model> {
        self.find_transform(points, Transform::Homography, options)
    }

    /// As [`Self::find_homography`], for any kind of transform.
    pub fn find_transform(&self, points: &PointPairs, transform: Transform, options: &RobustOptions) -> Result<Model> {
        self.stage("fit", || self.find_model(Family::Planar(transform), points, options))
    }

    /// The fundamental matrix with `x₂ᵀ F x₁ = 0`, or [`Error::NoModel`].
    pub fn find_fundamental(&self, points: &PointPairs, options: &RobustOptions) -> Result<Model> {
        self.stage("fit", || self.find_model(Family::Fundamental, points, options))
    }

    fn find_model(&self, family: Family, points: &PointPairs, options: &RobustOptions) -> Result<Model> {
        let mut problem = self.pose(family, points, options)?;
        let degenerate = || {
            Error::NoModel(format!(
                "the points coincide or lie on a line, so none of their samples gives {}",
                family.name()
            ))
        };
        if options.method == Estimator::LeastSquares || (points.len() == family.sample_size() && family.is_planar()) {
            let model = least_squares(&problem).ok_or_else(degenerate)?;
            if options.method == Estimator::LeastSquares {
                problem.threshold = problem.threshold.max(robust_threshold(&problem, median_error(&problem, &model)));
            }
            let plane = self.plane_of(&problem, &model, options)?;
            return conclude(&problem, &model, plane.as_ref(), options, 0);
        }
        let mut hypotheses = Hypotheses::new(self, &problem, points.quality(), options)?;
        let (mut finalists, trials) = if options.method == Estimator::Ransac {
            most_support(self, &problem, &mut hypotheses, options)?
        } else {
            let (best, trials) = least_median(self, &problem, &mut hypotheses, options)?;
            let (model, median) = best.ok_or_else(degenerate)?;
            problem.threshold = robust_threshold(&problem, median);
            (Finalists(vec![Candidate { model, support: support_of(&problem, &model) }]), trials)
        };
        let plane = self.plane_of(&problem, &finalists.0.first().ok_or_else(degenerate)?.model, options)?;
        let model = match plane.as_ref().filter(|plane| plane.may_mislead) {
            Some(plane) => {
                let balanced = plane.balance(&problem);
                finalists.0.iter_mut().for_each(|known| known.support = support_of(&balanced, &known.model));
                plane.search_epipole(&balanced, &mut finalists, options);
                polish(&problem, &most_likely(&balanced, &finalists)).model
            }
            None => most_likely(&problem, &finalists),
        };
        if options.method == Estimator::Lmeds {
            problem.threshold = robust_threshold(&problem, median_error(&problem, &model));
        }
        conclude(&problem, &model, plane.as_ref(), options, trials)
    }

    /// The final fit alone, from a transform that is already near. It refuses nothing.
    pub(crate) fn refit(
        &self,
        points: &PointPairs,

        transform: Transform,
        start: &Matrix,
        options: &RobustOptions,
    ) -> Result<Model> {
        let options = options.clone().method(Estimator::Ransac).refuse(false);
        let problem = self.pose(Family::Planar(transform), points, &options)?;

        conclude(&problem, &polish(&problem, &problem.to_normalised(start)).model, None, &options, 0)
    }

    fn pose(&self, family: Family, points: &PointPairs, options: &RobustOptions) -> Result<Problem> {
        options.check()?;
        // Seven pairs fit up to three fundamental matrices.
        let fewest = family.sample_size() + usize::from(!family.is_planar());
        if points.len() < fewest {
            return Err(Error::NoModel(format!("{} needs {fewest} pairs, got {}", family.name(), points.len())));
        }
        let threshold = options.threshold.unwrap_or(if family.is_planar() { 3.0 } else { 1.0 });
        Ok(Problem::new(family, self.simd(), points, threshold, options.method != Estimator::LeastSquares))
    }

    fn plane_of(&self, problem: &Problem, model: &Matrix, options: &RobustOptions) -> Result<Option<Plane>> {
        if problem.family.is_planar() { Ok(None) } else { dominant_plane(self, problem, model, options.seed) }
    }
}

fn most_likely(problem: &Problem, finalists: &Finalists) -> Matrix {
    let count = if finalists.best_support() > PLENTY { 1 } else { finalists.0.len() };
    let polished: Vec<_> = finalists.0[..count].iter().map(|candidate| polish(problem, &candidate.model)).collect();
    if let [only] = &polished[..] {
        return only.model;
    }
    let rated = polished.iter().rev().map(|fit| (fit.model, fit.likelihood(problem)));
    rated.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(finalists.0[0].model, |best| best.0)
}

fn median_error(problem: &Problem, model: &Matrix) -> f64 {
    *problem.squared_errors(model).select_nth_unstable_by(median_rank(problem), f64::total_cmp).1
}

/// 2.5 σ̂, with σ̂ = 1.4826 · (1 + 5/(n − s)) · √median (Rousseeuw and Leroy 1987), and above what `f32` resolves.
fn robust_threshold(problem: &Problem, median_squared_error: f64) -> f64 {
    let spare = (problem.len() - problem.family.sample_size()).max(1) as f64;
    (2.5 * 1.4826 * (1.0 + 5.0 / spare) * median_squared_error.sqrt()).clamp(1e-5, 1e6)
}

fn conclude(
    problem: &Problem,
    model: &Matrix,
    plane: Option<&Plane>,
    options: &RobustOptions,
    iterations: u32,
) -> Result<Model> {
    let errors = problem.squared_errors(model);
    let rows = rows_within(&errors, problem.threshold);
    let evidence = Evidence::new(problem, model, &errors, &rows);
    if options.refuse {
        evidence.check(plane)?;
    }
    let matrix = problem.to_pixels(model);
    if !matrix.sum().is_finite() {
        return Err(Error::NoModel("the coordinates are too large or too small for a finite matrix".into()));
    }
    let threshold = if options.method == Estimator::LeastSquares { f64::INFINITY } else { problem.threshold };
    let inliers: Vec<bool> = errors.iter().map(|&error| error <= threshold * threshold).collect();
    let (sum, count): (f64, _) = if threshold.is_finite() {
        (rows.iter().map(|&row| errors[row]).sum(), rows.len())
    } else {
        (errors.iter().sum(), errors.len())
    };
    let pixel = problem.frames[1].spread;
    Ok(Model {
        matrix: to_rows(&matrix),
        inliers,
        independent_inliers: evidence.independent.len(),
        residual: (sum / count.max(1) as f64).sqrt() * pixel,
        threshold: threshold * pixel,
        iterations,
        plane_share: plane.map_or(0.0, |plane| plane.share_of(&rows)),
    })
}
