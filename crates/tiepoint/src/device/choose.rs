//! Listing and opening devices.

use std::sync::Arc;

use fearless_simd::Level;

use super::driver::Driver;
use super::fork::claim_drivers;
use super::gpu::Gpu;
use super::info::{Device, DeviceInfo};
use crate::error::{Error, Result};

/// The usable devices: CUDA, then wgpu, then the CPU.
pub fn devices() -> Vec<DeviceInfo> {
    let mut found = Vec::new();
    if claim_drivers().is_ok() {
        #[cfg(feature = "cuda")]
        found.extend(super::cuda::list());
        #[cfg(feature = "wgpu")]
        found.extend(super::wgpu::list());
    }
    found.push(DeviceInfo::cpu(Level::new()));
    found
}

/// Opens the GPU that `device` stands for; `None` is the CPU.
pub(crate) fn open(device: Device, memory_budget: Option<usize>) -> Result<Option<Arc<Gpu>>> {
    let driver = match device {
        Device::Cpu => None,
        Device::Auto => {
            let mut preferred = [Device::Cuda(0), Device::Wgpu(0)].into_iter();
            preferred.find_map(|device| open_driver(device, false).ok())
        }
        named => match open_driver(named, true) {
            Ok(driver) => Some(driver),
            Err(cause) => return Err(Error::Device(format!("cannot use {named}: {cause}"))),
        },
    };
    Ok(driver.map(|driver| Gpu::new(driver, memory_budget)))
}

#[cfg_attr(not(feature = "wgpu"), allow(unused_variables))]
fn open_driver(device: Device, allow_software: bool) -> Result<Box<dyn Driver>> {
    claim_drivers()?;
    match device {
        #[cfg(feature = "cuda")]
        Device::Cuda(index) => super::cuda::open(index),
        #[cfg(feature = "wgpu")]
        Device::Wgpu(index) => super::wgpu::open(index, allow_software),
        _ => Err(Error::Device("this build has its Cargo feature turned off".into())),
    }
}
