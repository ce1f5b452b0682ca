//! Keypoints and their descriptors.

mod budget;
mod described;
mod descriptors;
mod detector;
mod fit;
mod lanes;
mod lists;
mod options;
mod set;
mod sift;
mod site;
mod stream;
#[cfg(feature = "surf")]
mod surf;
mod tasks;
#[cfg(test)]
mod tests;

pub use budget::Budget;
pub(crate) use descriptors::Stored;
pub use descriptors::{DescriptorKind, DescriptorValues, Descriptors, Element, Normalization};
pub use detector::{Angles, Detector};
pub use set::{Features, Keypoint};
pub use sift::{Layer, Pyramid, Sift};
#[cfg(feature = "surf")]
pub use surf::{HessianMaps, Orientation, Surf};
