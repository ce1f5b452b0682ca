//! Pixels: images as users have them, and the grey form that the algorithms read.

mod grey;
mod pixels;
mod range;

pub(crate) use grey::{Grey, GreyPixels};
pub use pixels::{Image, Sample, Samples};
