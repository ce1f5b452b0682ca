//! Pixels: images as users have them, and the grey form that the algorithms read.

#[cfg(feature = "codecs")]
mod files;
mod grey;
mod holes;
mod mask;
mod pixels;
mod range;
pub(crate) mod resample;
mod upload;
mod warp;

#[cfg(feature = "codecs")]
pub use files::*;
pub(crate) use grey::{Grey, GreyPixels};
pub use mask::Mask;
pub(crate) use pixels::each_sample_type;
pub use pixels::{Image, Sample, Samples};
pub(crate) use upload::DevicePixels;
pub use warp::{Interpolation, WarpOptions};
