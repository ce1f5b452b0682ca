//! What a caller can choose about a flow.

use crate::options::{choice, options};

choice! {
    /// A setting of the flow pipeline.
    pub enum Preset as "preset" {
        /// Horn-Schunck, with the stencils and defaults of NVIDIA's HSOpticalFlow sample.
        Classic = "classic",
        /// For video rates: few warps with robust penalties, and a search that follows large motion.
        Fast = "fast",
        /// More warps, a wider search, and a median that keeps to the edges of the image.
        Accurate = "accurate",
    }
}

options! {
    /// How to compute a flow. An option left at none takes the preset's value.
    pub struct FlowOptions {
        group "Flow":
        /// The method.
        #[common = true]
        preset: Preset = Preset::Fast,
        /// The weight of smoothness against the data: 0.2 for classic, and 0.5 for the others.
        #[common = true]
        alpha: Option<f32> = None; 1e-3..=1e3,
        /// The most levels in the pyramid: 5 for classic; the others go on until a level is tiny.
        levels: Option<usize> = None; 1..=32,
        /// How often the second frame is warped on each level: 3 for classic; for the others it varies with the level.
        warps: Option<usize> = None; 1..=100,
        /// Solver iterations for each warp: 500 for classic, 8 to 16 for fast, 32 for accurate.
        iterations: Option<usize> = None; 1..=10_000,
    }
}
