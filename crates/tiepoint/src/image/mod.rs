//! Pixels: images as users have them, and the grey form that the algorithms read.

#[cfg(feature = "codecs")]
mod files;
mod grey;
mod holes;
mod mask;
mod pixels;
mod range;
mod upload;

#[cfg(feature = "codecs")]
pub use files::*;
pub(crate) use grey::{Grey, GreyPixels};
pub use mask::Mask;
pub(crate) use pixels::each_sample_type;
pub use pixels::{Image, Sample, Samples};
pub(crate) use upload::DevicePixels;
