//! The options of matching.

use std::ops::Bound::{Excluded, Included};

use crate::options::options;

options! {
    /// Which nearest neighbours count as matches.
    pub struct MatchOptions {
        group "Matching":
        /// The nearest must be closer than this times the second nearest; 1 turns the test off.
        #[common = true]
        ratio: f32 = 0.8; (Excluded(0.0), Included(1.0)),
        /// Each of the two must be the other's nearest.
        mutual: bool = true,
        /// The largest distance of a match, in the units of the descriptors.
        max_distance: Option<f32> = None; 0.0..,
    }
}

options! {
    /// Bounds for a rectified stereo pair, of which the first image is the left one.
    pub struct Stereo {
        group "Stereo":
        /// The largest difference between the rows of a match, in pixels.
        max_row_difference: f32 = 2.0; 0.0..=1e9,
        /// The least disparity: x in the first image minus x in the second.
        min_disparity: f32 = 0.0; -1e9..=1e9,
        /// The greatest disparity.
        max_disparity: f32 = 120.0; -1e9..=1e9,
        /// The least ratio of the smaller scale to the larger.
        min_scale_ratio: f32 = 0.8; 0.0..=1.0,
    }
}
