//! Keypoints and their descriptors.
//!
//! Each method has a plan, and the [`pipeline::Stages`] of the CPU and of a GPU. One [`pipeline`] takes any of them
//! through the tiles of an image.

mod budget;
mod described;
mod descriptors;
mod detector;
mod fit;
mod lanes;
mod lists;
mod options;
mod pipeline;
mod set;
mod sift;
mod site;
mod stream;
#[cfg(feature = "surf")]
mod surf;
mod tasks;
#[cfg(test)]
pub(crate) mod tests;
mod tile;

crate::device::kernels!("features");

pub use budget::Budget;
pub use descriptors::{DescriptorKind, DescriptorValues, Descriptors, Element, Normalization};
pub use detector::{Angles, Detector};
pub use set::{Features, Keypoint};
pub use sift::{Layer, Pyramid, Sift};
#[cfg(feature = "surf")]
pub use surf::{HessianMaps, Orientation, Surf};
