//! What an alignment answers.

use super::attempt::Attempt;
use crate::geometry::PointPairs;
use crate::geometry::models::Transfer;
use crate::geometry::robust::Residual;
use crate::matrix::{Matrix, to_rows};

/// The transform between two images, and the matches that support it.
#[derive(Clone, Debug, PartialEq)]
pub struct Alignment {
    matrix: [[f64; 3]; 3],
    inliers: PointPairs,
    independent_inliers: usize,
    residual: f64,
    refined: bool,
}

impl Alignment {
    /// The matrix that maps the first image to the second, row by row. Its last entry is 1 where it can be.
    pub fn matrix(&self) -> [[f64; 3]; 3] {
        self.matrix
    }

    /// The matches that are within the threshold.
    pub fn inliers(&self) -> &PointPairs {
        &self.inliers
    }

    /// The evidence for the model: the inliers at distinct places whose keypoints also turn and grow as it says,
    /// before guided matching added more.
    pub fn independent_inliers(&self) -> usize {
        self.independent_inliers
    }

    /// The root mean square error of the inliers, in pixels of the second image.
    pub fn residual(&self) -> f64 {
        self.residual
    }

    /// Whether the model was polished on the pixels. That is given up where it would contradict the matches.
    pub fn refined(&self) -> bool {
        self.refined
    }

    pub(super) fn of(attempt: &Attempt) -> Self {
        Self {
            matrix: attempt.model.matrix(),
            inliers: attempt.inlier_points(),
            independent_inliers: attempt.support,
            residual: attempt.model.residual(),
            refined: false,
        }
    }

    /// With a polished matrix in place of that of `attempt`, unless it loses half of the inliers.
    pub(super) fn refined_to(self, matrix: &Matrix, attempt: &Attempt) -> Self {
        let threshold = attempt.model.threshold();
        let squared_error = |pair| Transfer::squared_error(matrix, pair);
        let marks: Vec<bool> = attempt.points.iter().map(|pair| squared_error(pair) <= threshold * threshold).collect();
        let inliers = attempt.points.select(&marks);
        if 2 * inliers.len() <= self.inliers.len() {
            return self;
        }
        let residual = (inliers.iter().map(squared_error).sum::<f64>() / inliers.len() as f64).sqrt();
        Self { matrix: to_rows(matrix), inliers, residual, refined: true, ..self }
    }
}
