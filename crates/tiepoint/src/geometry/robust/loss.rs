//! Robust losses, as the weights that they give in reweighted least squares.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

/// The weight of a datum as a function of its squared error e².
#[derive(Clone, Copy)]
pub(crate) enum Loss {
    /// `(1 − e²/radius²)₊`, which climbs the support.
    Truncated { radius: f64 },
    /// Student's t with density ∝ q², `q = 1/(1 + e²/width²)`, among outliers of density `floor` on that scale.
    /// A datum is an inlier with probability `γ = q²/(q² + floor)`, and its weight is γq.
    Student { width: f64, floor: f64 },
}

impl Loss {
    /// Plain least squares.
    pub const SQUARED: Self = Self::Truncated { radius: f64::INFINITY };
}

/// The normal equations at a model, and how well it fits. Every sum counts a datum by its own weight too.
pub(crate) struct Linearization<Equations> {
    pub equations: Equations,
    /// Σ γ; for the truncated loss, the sum of the weights.
    pub inliers: f64,
    /// Σ weight · e².
    pub squared_error: f64,
}

/// Applies a loss to blocks of data, and keeps the sums of a [`Linearization`].
pub(crate) struct LossSums<S: Simd> {
    loss: Loss,
    inliers: f64x8<S>,
    squared_error: f64x8<S>,
}

impl<S: Simd> LossSums<S> {
    #[inline(always)]
    pub fn new(simd: S, loss: Loss) -> Self {
        let zero = f64x8::splat(simd, 0.0);
        Self { loss, inliers: zero, squared_error: zero }
    }

    /// Counts a block in, and returns the weights with which it enters the normal equations.
    #[inline(always)]
    pub fn weigh(&mut self, squared_error: f64x8<S>, own_weight: f64x8<S>) -> f64x8<S> {
        let weight;
        match self.loss {
            Loss::Truncated { radius } => {
                weight = squared_error.mul_add(-1.0 / (radius * radius), 1.0).max(0.0) * own_weight;
                self.inliers += weight;
            }
            Loss::Student { width, floor } => {
                let inverse_q = squared_error.mul_add(1.0 / (width * width), 1.0);
                weight = own_weight / (inverse_q * (inverse_q * inverse_q).mul_add(floor, 1.0));
                self.inliers += weight * inverse_q;
            }
        }
        self.squared_error = weight.mul_add(squared_error, self.squared_error);
        weight
    }

    #[inline(always)]
    pub fn finish<Equations>(self, equations: Equations) -> Linearization<Equations> {
        Linearization { equations, inliers: self.inliers.reduce_sum(), squared_error: self.squared_error.reduce_sum() }
    }
}
