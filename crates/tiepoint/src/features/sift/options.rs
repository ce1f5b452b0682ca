//! The options of SIFT and GLOH.

use std::ops::Bound::{Excluded, Included};

use crate::features::budget::Budget;
use crate::features::descriptors::{Element, Normalization};
use crate::options::options;

options! {
    /// The options of SIFT, which GLOH shares.
    pub struct Sift {
        group "Number of features":
        /// Keep exactly this many features, or all if there are fewer.
        #[common = true]
        max_features: Option<usize> = None; 1..,
        /// Which features `max_features` keeps.
        budget: Budget = Budget::Strongest,
        /// For the budget `spread`, regions along the longer side; none gives each about 16 features.
        regions: Option<usize> = None; 1..=4096,

        group "Scale space":
        /// The finest octave: −1 doubles the image, 0 takes it as it is, 1 halves it.
        first_octave: i32 = -1; -2..=20,
        /// Raise the first octave until its longer side, after any doubling, is at most this many pixels.
        max_side: Option<usize> = None; 16..,
        /// The most octaves to search.
        octaves: Option<usize> = None; 1..,
        /// Stop before an octave whose shorter side has fewer pixels than this.
        min_side: usize = 16; 11..,
        /// Levels searched in each octave.
        levels: usize = 3; 1..=10,
        /// The blur σ₀ at the start of each octave, in its pixels.
        sigma: f32 = 1.6; (Excluded(0.5), Included(8.0)),
        /// The radius of the Gaussians, in their σ.
        blur_radius: f32 = 3.5; 2.0..=6.0,

        group "Keypoints":
        /// The least response times `levels`, where black is 0 and white 1. OpenCV's number means the same.
        #[common = true]
        contrast: f32 = 0.04; 0.0..=10.0,
        /// Lower the contrast threshold, by up to ten times, where the image is dark.
        darkness_adaptation: bool = false,
        /// The largest ratio of principal curvatures; lower drops more points on edges.
        edge_ratio: f32 = 10.0; 1.0..=1e6,
        /// Fit position and scale between samples.
        subpixel: bool = true,
        /// Record whether each blob is dark or bright. Opposite signs never match.
        sign: bool = false,

        group "Orientations":
        /// Give every feature the angle 0.
        #[common = true]
        upright: bool = false,
        /// The most directions at one point, each a feature of its own.
        orientations: usize = 4; 1..=8,
        /// A further direction needs a histogram peak of this share of the highest.
        peak_ratio: f32 = 0.8; (Excluded(0.0), Included(1.0)),
        /// The radius of the window whose gradients give the directions, in units of 1.5 × scale.
        orientation_window: f32 = 3.0; 1.0..=6.0,

        group "Descriptors":
        /// The width of a descriptor's cell, in units of scale. GLOH's radius is 3.54 times this.
        descriptor_window: f32 = 3.0; 0.5..=12.0,
        /// Compute descriptors.
        descriptors: bool = true,
        /// How descriptors are scaled.
        normalization: Normalization = Normalization::Root,
        /// The type of a descriptor's values.
        element: Element = Element::U8,
    }
}
