//! What a fit answers.

/// A fitted model and the pairs that support it.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub(crate) matrix: [[f64; 3]; 3],
    pub(crate) inliers: Vec<bool>,
    pub(crate) independent_inliers: usize,
    pub(crate) residual: f64,
    pub(crate) threshold: f64,
    pub(crate) iterations: u32,
    /// For a fundamental matrix, the share of its inliers on or near a dominant plane.
    pub(crate) plane_share: f64,
}

impl Model {
    /// The matrix, row by row.
    ///
    /// A transform maps the first image to the second, and its last entry is 1 where it can be. A fundamental matrix
    /// has `x₂ᵀ F x₁ = 0`, rank 2 and unit norm.
    pub fn matrix(&self) -> [[f64; 3]; 3] {
        self.matrix
    }

    /// For each pair, whether its error is within the threshold.
    pub fn inliers(&self) -> &[bool] {
        &self.inliers
    }

    /// The number of inliers.
    pub fn inlier_count(&self) -> usize {
        self.inliers.iter().filter(|&&inlier| inlier).count()
    }

    /// The number of inliers, with those that crowd one place in either image counted once.
    pub fn independent_inliers(&self) -> usize {
        self.independent_inliers
    }

    /// The root mean square error of the inliers, in pixels.
    pub fn residual(&self) -> f64 {
        self.residual
    }

    /// The largest error of an inlier: as given for RANSAC, 2.5 robust σ for LMedS, and infinite for least squares.
    pub fn threshold(&self) -> f64 {
        self.threshold
    }

    /// The number of samples drawn.
    pub fn iterations(&self) -> u32 {
        self.iterations
    }
}
