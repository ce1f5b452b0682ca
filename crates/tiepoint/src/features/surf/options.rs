//! The options of SURF.

use crate::features::budget::Budget;
use crate::options::{choice, options};

choice! {
    /// How SURF finds a keypoint's direction.
    pub enum Orientation as "orientation" {
        /// The longest sum of Haar responses within a sliding window of 60°.
        Window = "window",
        /// The sum of all responses: quicker, and less steady.
        Fast = "fast",
    }
}

options! {
    /// The options of SURF. A filter of size f has a scale of 0.8·f; lengths of its parts are in units of f.
    pub struct Surf {
        group "Number of features":
        /// Keep exactly this many features, or all if there are fewer.
        #[common = true]
        max_features: Option<usize> = None; 1..,
        /// Which features `max_features` keeps.
        budget: Budget = Budget::Strongest,
        /// For the budget `spread`, regions along the longer side; none gives each about 16 features.
        regions: Option<usize> = None; 1..=4096,

        group "Keypoints of SURF":
        /// The least response, where black is 0 and white 1.
        hessian_threshold: f32 = 0.1; 0.0..=1e6,
        /// Octaves to search.
        octaves: usize = 4; 1..=6,
        /// Filter sizes in each octave, of which all but the first and last are searched.
        intervals: usize = 4; 3..=6,
        /// The filter size f at which the search starts, in pixels.
        initial_scale: f32 = 1.4; 1.0..=16.0,
        /// Pixels between samples in the first octave.
        initial_step: usize = 1; 1..=8,
        /// The length of each outer lobe of Dxx and Dyy; the middle one has 2.
        lobe_length: f32 = 2.0; 0.5..=4.0,
        /// The width of those lobes.
        lobe_width: f32 = 10.0 / 3.0; 1.0..=8.0,
        /// The side of each square of Dxy.
        square_side: f32 = 2.0; 0.5..=4.0,
        /// The gap between those squares.
        square_gap: f32 = 2.0 / 3.0; 0.0..=4.0,
        /// The weight of Dxy² in the response; higher drops more points on diagonal edges.
        edge_scale: f32 = 0.6; 0.0..=100.0,
        /// Fit position and scale between samples.
        subpixel: bool = true,
        /// Record whether each blob is dark or bright. Opposite signs never match.
        sign: bool = true,

        group "Orientations":
        /// Give every feature the angle 0.
        #[common = true]
        upright: bool = false,
        /// How a direction is found.
        orientation: Orientation = Orientation::Window,

        group "Descriptors":
        /// Compute descriptors. They are floats of unit length.
        descriptors: bool = true,
        /// Make descriptors of 128 values instead of 64.
        extended: bool = false,
        /// Weigh a descriptor's samples by a Gaussian of 3.3 × scale.
        weighted: bool = false,
    }
}
