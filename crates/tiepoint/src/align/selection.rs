//! How well ties determine a transform, and the simpler one to take where they do not.
//!
//! The covariance of a fit is `σ² D H⁻¹`, for the noise σ² and the Hessian H of [`Equations`]. Neighbouring ties err
//! alike, through distortion and depth, so they are worth fewer than their number. The design effect D (Kish 1965)
//! says by how much: it compares the mean residuals of clusters with what independent errors would leave.

use nalgebra::{Matrix2, Vector2};

use super::region::{Region, Sizes};
use super::ties::{Equations, Family, MODELS, Motions, Tie, parameter_count};
use crate::geometry::Transform;
use crate::matrix::{Matrix, inverse, project};

/// The ties are split into about this many clusters: enough to leave most of their freedom beside eight parameters.
const CLUSTERS: f64 = 25.0;
/// The expected noise counts as this many residuals, since a few ties that were chosen for fitting well understate it.
const PRIOR_RESIDUALS: f64 = 4.0;
/// The uncertainty is this many root mean square errors, which a normal error stays within 19 times in 20 or more.
const UNCERTAINTY_FACTOR: f64 = 2.0;
/// Sampling and interpolation bias all ties alike by up to about this many pixels, which no residual shows.
const LEAST_UNCERTAINTY: f64 = 0.05;
/// A model is determined if its error anywhere in the first image is below this share of the threshold,
const DETERMINED_SHARE_OF_THRESHOLD: f64 = 1.0 / 3.0;
/// and below this share of the overlap's side, which is the stricter bound for small images.
const DETERMINED_SHARE_OF_OVERLAP: f64 = 0.002;
/// A simpler model is contradicted if its χ² is this many standard deviations above its mean.
const CONTRADICTING_SIGMAS: f64 = 3.0;
/// In place of one whose error passes the threshold, it is still taken if the ties move by under this share of it.
const TOLERATED_SHARE_OF_THRESHOLD: f64 = 0.5;
/// The share of its trace that makes the weight of a straight edge invertible.
const RIDGE: f64 = 1e-6;

/// A transform with the ties that it was fitted to.
#[derive(Clone)]
pub(crate) struct Fitted {
    pub family: Family,
    pub matrix: Matrix,
    pub ties: Vec<Tie>,
    /// The error to expect of a tie along each axis, in pixels of the second image.
    pub expected_noise: f64,
    /// How many ties draw on each pixel, which is the least design effect.
    pub redundancy: f64,
}

/// The transform that the ties support.
#[derive(Clone, Copy)]
pub(crate) struct Selected {
    pub model: Transform,
    pub matrix: Matrix,
    /// The predicted error at the worst place of the overlap, in pixels of the second image.
    pub uncertainty: f64,
}

/// What the residuals of a fit say about its errors.
struct Errors {
    equations: Equations,
    /// σ² D, in the units of the weights.
    variance: f64,
}

impl Fitted {
    /// The part of [`Selected::uncertainty`] that comes from noise, for the transform as it is.
    pub fn uncertainty(&self, sizes: Sizes) -> f64 {
        UNCERTAINTY_FACTOR * self.errors().worst(self.family.model, &Region::overlap(sizes, &self.matrix))
    }

    /// This transform if the ties determine it. If not, simpler ones for as long as the ties do not contradict them.
    pub fn select(&self, sizes: Sizes, threshold: f64) -> Selected {
        let errors = self.errors();
        let overlap = Region::overlap(sizes, &self.matrix);
        // Users carry all of the first image over, and not just the overlap.
        let far = sizes[1][0].max(sizes[1][1]) as f64;
        let carried = Region::of_image(sizes[0]).within(&self.matrix, sizes[1], far).mapped(&self.matrix);
        let bound = f64::min(DETERMINED_SHARE_OF_THRESHOLD * threshold, DETERMINED_SHARE_OF_OVERLAP * overlap.extent());

        // Distortion that the model lacks is then carried far beyond the ties, and no test within them can see it.
        let is_wild = errors.worst(self.family.model, &carried) > threshold;

        let mut model = self.family.model;
        let mut matrix = self.matrix;
        for candidate in MODELS.into_iter().rev() {
            if parameter_count(candidate) >= parameter_count(model) {
                continue;
            }
            let error = errors.worst(model, &carried);
            if error <= bound {
                break;
            }
            let Some(simple) = self.family.with_model(candidate).fit(&self.ties, &self.matrix) else { break };
            let given_up = (parameter_count(self.family.model) - parameter_count(candidate)) as f64;
            let squared_gap = self.squared_gap(&simple);
            let is_contradicted =
                squared_gap / errors.variance > given_up + CONTRADICTING_SIGMAS * (2.0 * given_up).sqrt();
            let gap = (squared_gap / (self.mean_weight() * self.ties.len() as f64)).sqrt();
            if is_contradicted && !(is_wild && gap <= TOLERATED_SHARE_OF_THRESHOLD * threshold) {
                break;
            }
            model = candidate;
            matrix = simple;
        }
        // What was left out may be there all the same.
        let left_out = overlap.mapped(&inverse(&self.matrix)).largest_gap(&matrix, &self.matrix);
        Selected {
            model,
            matrix,
            uncertainty: (UNCERTAINTY_FACTOR * errors.worst(model, &overlap)).hypot(left_out).hypot(LEAST_UNCERTAINTY),
        }
    }

    /// How far the ties show that `matrix`, of this family, is off somewhere because the family is too simple.
    pub fn shortfall(&self, matrix: &Matrix, sizes: Sizes, threshold: f64) -> f64 {
        let family = match self.family.model {
            Transform::Homography => return 0.0,
            Transform::Affine => self.family.with_model(Transform::Homography),
            _ => self.family.with_model(Transform::Affine),
        };
        let Some(richer) = family.fit(&self.ties, &self.matrix) else { return 0.0 };
        let richer = Self { family, matrix: richer, ..self.clone() }.select(sizes, threshold);
        let gap = Region::overlap_in_first(sizes, matrix).largest_gap(matrix, &richer.matrix);
        // A smaller gap may be the richer model's own error.
        if gap > richer.uncertainty { gap + richer.uncertainty } else { 0.0 }
    }

    /// The weighted sum of the squared distances between where this transform and another put the ties.
    fn squared_gap(&self, other: &Matrix) -> f64 {
        let squared = |tie: &Tie| {
            let gap = Vector2::from(project(other, tie.first)) - Vector2::from(project(&self.matrix, tie.first));
            gap.dot(&(tie.weight * gap))
        };
        self.ties.iter().map(squared).sum()
    }

    fn mean_weight(&self) -> f64 {
        self.ties.iter().map(|tie| tie.weight.trace()).sum::<f64>() / (2 * self.ties.len()) as f64
    }

    fn errors(&self) -> Errors {
        let parameters = parameter_count(self.family.model) as f64;
        let [least, greatest] = Region { corners: self.ties.iter().map(|tie| tie.second).collect() }.bounds();
        let [width, height] = [0, 1].map(|axis| greatest[axis] - least[axis]);
        let cluster_side = (width * height / CLUSTERS).sqrt().max(width.max(height) / CLUSTERS).max(1.0);

        let mut squares = 0.0;
        // No side is longer than that of as many clusters as there are to be.
        let columns = CLUSTERS as usize + 1;
        let mut grid = vec![None; columns * columns];
        for tie in &self.ties {
            let residual = tie.residual(&self.matrix);
            let [column, row] = [0, 1].map(|axis| ((tie.second[axis] - least[axis]) / cluster_side) as usize);
            let (weight, pull) = grid[column * columns + row].get_or_insert((Matrix2::zeros(), Vector2::zeros()));
            *weight += tie.weight;
            *pull += tie.weight * residual;
            squares += residual.dot(&(tie.weight * residual));
        }
        let clusters = Vec::from_iter(grid.into_iter().flatten());
        let mut cluster_squares = 0.0;
        for (weight, pull) in &clusters {
            let invertible = weight + Matrix2::identity() * (RIDGE * weight.trace());
            cluster_squares += invertible.try_inverse().map_or(0.0, |inverse| pull.dot(&(inverse * pull)));
        }

        let prior = PRIOR_RESIDUALS * self.mean_weight() * self.expected_noise.powi(2);
        let freedom = |count: f64| (2.0 * count - parameters).max(0.0) + PRIOR_RESIDUALS;
        let by_ties = (squares + self.redundancy * prior) / freedom(self.ties.len() as f64 / self.redundancy);
        let by_clusters = cluster_squares / (2.0 * clusters.len() as f64 - parameters).max(PRIOR_RESIDUALS);
        Errors { equations: Equations::new(&self.ties, &self.matrix), variance: by_ties.max(by_clusters) }
    }
}

impl Errors {
    /// The root mean square error of a fit of `model`, at the worst place of a region of the second image.
    fn worst(&self, model: Transform, region: &Region) -> f64 {
        let Some(inverse) = self.equations.inverse_within(model) else { return f64::INFINITY };
        let covariance: Motions = inverse * self.variance;
        let variance_at = |point| {
            let motions = self.equations.motions_at(point);
            (motions.transpose() * covariance * motions).trace()
        };
        region.outposts().map(variance_at).reduce(f64::max).map_or(f64::INFINITY, f64::sqrt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::align::tests::PERSPECTIVE;
    use crate::matrix::scaling;

    const SIZES: Sizes = [[640, 480]; 2];

    /// A homography fitted to `count` noisy ties in the rows of the first image above `bottom`.
    fn fitted(seed: u64, truth: &Matrix, count: usize, bottom: f64, noise: f64) -> Fitted {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut ties = Vec::new();
        while ties.len() < count {
            let first = [640.0 * random.f64(), bottom * random.f64()];
            // The sum of twelve uniform numbers is nearly normal, with variance 1.
            let second =
                project(truth, first).map(|at| at + noise * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0));
            if (0.0..640.0).contains(&second[0]) && (0.0..480.0).contains(&second[1]) {
                ties.push(Tie::new(first, second));
            }
        }
        let family = Family { model: Transform::Homography, base: Matrix::identity() };
        Fitted { family, matrix: family.fit(&ties, truth).unwrap(), ties, expected_noise: 0.75, redundancy: 1.0 }
    }

    #[test]
    fn the_uncertainty_bounds_the_worst_error_nine_times_in_ten_and_is_not_far_above_it() {
        let in_first = Region::overlap_in_first(SIZES, &PERSPECTIVE);
        for (count, bottom) in [(12, 480.0), (300, 480.0), (60, 120.0)] {
            let ratio = |seed| {
                let selected = fitted(seed, &PERSPECTIVE, count, bottom, 0.7).select(SIZES, 3.0);
                in_first.largest_gap(&selected.matrix, &PERSPECTIVE) / selected.uncertainty
            };
            let mut ratios = Vec::from_iter((0..100).map(ratio));
            ratios.sort_by(f64::total_cmp);
            assert!(ratios[90] < 1.0 && ratios[50] > 0.3, "{count} above {bottom}: {}, {}", ratios[50], ratios[90]);
        }
    }

    #[test]
    fn a_strip_gets_the_simplest_model_that_it_needs_and_a_whole_overlap_the_one_asked_for() {
        let shift = scaling(1.0, [3.0, 440.0]);
        let whole = Region::of_image(SIZES[0]);
        for seed in 0..20 {
            let strip = fitted(seed, &shift, 80, 40.0, 0.7).select(SIZES, 3.0);
            assert!(parameter_count(strip.model) <= 4 && whole.largest_gap(&strip.matrix, &shift) < 1.5);
            assert_eq!(
                fitted(seed, &Matrix::identity(), 300, 480.0, 0.7).select(SIZES, 3.0).model,
                Transform::Homography
            );
            // However narrow, a strip that shows perspective keeps it.
            assert_eq!(fitted(seed, &PERSPECTIVE, 80, 60.0, 0.7).select(SIZES, 3.0).model, Transform::Homography);
        }
    }
}
