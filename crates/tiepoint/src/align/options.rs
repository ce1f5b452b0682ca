//! The options of an alignment, which include those of its stages.

use crate::features::Detector;
use crate::geometry::{RobustOptions, Transform};
use crate::matching::MatchOptions;
use crate::options::{Listing, options};

options! {
    /// How two images are aligned.
    ///
    /// By name it also has the matcher's options and the estimator's, whose `method` is `estimator` here because
    /// `method` names the detector. The detector's options depend on which one it is, so they are set on it.
    pub struct AlignOptions {
        group "Aligning":
        /// The kind of transform.
        #[common = true]
        model: Transform = Transform::Homography,
        /// Gather more matches near where the first model puts them and fit again, unless it has 500 independent
        /// inliers.
        guided: bool = true,
        /// Try simulated tilts of the images when plain matching finds under 15 independent inliers.
        tilts: bool = true,
        /// Polish the model on the pixels themselves, allowing for a change of gain and offset.
        #[common = true]
        refine: bool = false,
        /// An image of more megapixels is matched at a lower resolution first, and then in full in a few windows.
        coarse_above: f64 = 8.0; 0.01..,
    } with {
        /// How features are found.
        detector: Detector = Detector::default(); Listing::Apart,
        /// Which nearest neighbours count as matches.
        matching: MatchOptions = MatchOptions::default(); Listing::Merged,
        /// How the model is fitted. Its threshold is in pixels of the second image.
        robust: RobustOptions = RobustOptions::default(); Listing::Renaming { inner: "method", outer: "estimator" },
    }
}
