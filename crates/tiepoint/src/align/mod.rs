//! From two images to the transform between them.

mod warp;

pub use warp::{Interpolation, WarpOptions};
