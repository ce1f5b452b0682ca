//! Devices: choosing one, and the plumbing that runs kernels on a GPU. Nothing here knows an algorithm.
//!
//! A pipeline takes a [`Session`], allocates [`Buffer`]s, lists its work as [`Commands`], runs them and reads
//! results. The drivers remember lists that they have seen and replay them.

// Without a driver nothing reads a list of commands.
#![cfg_attr(not(all(feature = "cuda", feature = "wgpu")), allow(dead_code))]

mod buffer;
mod choose;
mod commands;
mod compiled;
#[cfg(feature = "learned")]
mod constant;
mod copier;
#[cfg(feature = "cuda")]
mod cuda;
mod driver;
mod fork;
mod gpu;
mod info;
mod kernel;
mod mirrored;
mod pool;
mod session;
mod simd;
#[cfg(test)]
mod tests;
#[cfg(feature = "wgpu")]
mod wgpu;

kernels!("device");

pub(crate) use buffer::{Buffer, Bytes};
pub use choose::devices;
pub(crate) use choose::{Opened, open};
pub(crate) use commands::Commands;
#[cfg(feature = "learned")]
pub(crate) use constant::Constant;
pub(crate) use driver::Limits;
pub(crate) use gpu::Gpu;
pub use info::{Device, DeviceInfo, PassedOver};
pub(crate) use kernel::{Arguments, Kernel, Program, kernels};
pub(crate) use mirrored::Mirrored;
pub(crate) use session::{Session, assert_no_session, outside_session};
pub use simd::Simd;
