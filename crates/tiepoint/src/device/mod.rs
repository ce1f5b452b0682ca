//! Devices: choosing one, and the plumbing that runs kernels on a GPU. Nothing here knows an algorithm.
//!
//! A pipeline takes a [`Session`], allocates [`Buffer`]s, lists its work as [`Commands`], runs them and reads
//! results. The drivers remember lists that they have seen and replay them.

// Without a driver nothing reads a list of commands.
#![cfg_attr(not(all(feature = "cuda", feature = "wgpu")), allow(dead_code))]

mod choose;
mod commands;
#[cfg(feature = "cuda")]
mod cuda;
mod driver;
mod mirrored;
mod pool;
mod session;
mod simd;
#[cfg(test)]
mod tests;
#[cfg(feature = "wgpu")]
mod wgpu;

pub(crate) use choose::open;
pub use choose::{Device, DeviceInfo, devices};
pub(crate) use commands::{Commands, Kernel, kernel};
pub(crate) use driver::Limits;
pub(crate) use mirrored::Mirrored;
pub(crate) use pool::Buffer;
pub(crate) use session::{Gpu, Session};
pub use simd::Simd;

pub(crate) use crate::locks::lock;
