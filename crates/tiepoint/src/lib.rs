//! Finds what corresponds between images: features, matches, geometry and dense optical flow, on CUDA, on wgpu
//! and on the CPU. Everything that computes is a method of [`Engine`].
//!
//! Positions are `(x, y)` in input pixels, with the centre of the top-left pixel at `(0, 0)` and y pointing down.
//! The same input, options and device give the same bytes on every run.

mod align;
#[cfg(feature = "colmap")]
mod collection;
mod device;
#[cfg(feature = "draw")]
pub mod draw;
mod engine;
mod error;
mod features;
mod flow;
#[cfg(feature = "formats")]
mod formats;
mod geometry;
mod image;
#[cfg(feature = "cuda")]
mod interop;
mod matching;
mod options;
#[cfg(test)]
mod testing;
mod timings;

pub use align::*;
#[cfg(feature = "colmap")]
pub use collection::*;
pub use device::{Device, DeviceInfo, Simd, devices};
pub use engine::{Engine, EngineOptions};
pub use error::{Error, Result};
pub use features::*;
pub use flow::*;
#[cfg(feature = "formats")]
pub use formats::*;
pub use geometry::*;
pub use image::*;
#[cfg(feature = "cuda")]
pub use interop::*;
pub use matching::*;
pub use options::{OptionInfo, Options};
pub use timings::{Detail, Timings};
