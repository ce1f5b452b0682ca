//! Keypoints and their descriptors.

mod descriptors;
mod set;

pub(crate) use descriptors::Stored;
pub use descriptors::{DescriptorKind, DescriptorValues, Descriptors, Element, Normalization};
pub use set::{Features, Keypoint};
