//! Configurations of data that leave a model undetermined. Each model finds its own; the loop only weighs them.

use super::candidates::CandidateModels;
use super::model::Residual;
use super::problem::Problem;
use crate::geometry::RobustOptions;

/// A configuration that fits many models equally well, such as points on a line for a homography.
///
/// A model is believed only if the inliers outside it fix the remaining parameters, and are not there by chance.
pub(crate) struct Degeneracy {
    /// For each datum, whether it lies clearly outside the configuration.
    pub is_outside: Vec<bool>,
    /// How many data outside it the remaining parameters take.
    pub needed_outside: usize,
    /// For a refusal: "the inliers lie on a line in the first image".
    pub description: String,
}

impl Degeneracy {
    /// How many of `rows` lie outside.
    pub fn count_outside(&self, rows: &[usize]) -> usize {
        rows.iter().filter(|&&row| self.is_outside[row]).count()
    }

    /// How many of all data lie outside.
    pub fn total_outside(&self) -> usize {
        self.is_outside.iter().filter(|&&is_outside| is_outside).count()
    }

    /// The share of `rows` that lie inside.
    pub(super) fn share_inside(&self, rows: &[usize]) -> f64 {
        (rows.len() - self.count_outside(rows)) as f64 / rows.len().max(1) as f64
    }
}

/// A degeneracy with so many inliers that samples from it look good and are wrong.
pub(crate) trait DominantDegeneracy<R: Residual> {
    fn degeneracy(&self) -> &Degeneracy;

    /// The final model, found with the degeneracy in mind; none if the search was not misled.
    fn recover(
        &self,
        problem: &Problem<R>,
        candidates: &mut CandidateModels<R>,
        options: &RobustOptions,
    ) -> Option<R::Parameters>;
}
