//! Naming, listing and opening devices.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use fearless_simd::Level;

use super::Gpu;
use super::driver::Driver;
use crate::{Error, Result};

/// Where to compute. As text: `auto`, `cpu`, `cuda`, `cuda:1`, `wgpu`, `wgpu:0`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// CUDA, else a hardware wgpu adapter, else the CPU. Never a software adapter.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// An NVIDIA GPU, by its CUDA ordinal.
    Cuda(usize),
    /// A Vulkan, Metal or Direct3D 12 adapter: discrete GPUs come first and software adapters last.
    Wgpu(usize),
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self::Auto => "auto".into(),
            Self::Cpu => "cpu".into(),
            Self::Cuda(index) => format!("cuda:{index}"),
            Self::Wgpu(index) => format!("wgpu:{index}"),
        })
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, index) = text.split_once(':').unwrap_or((text, "0"));
        match (kind, index.parse()) {
            _ if text == "auto" => Ok(Self::Auto),
            _ if text == "cpu" => Ok(Self::Cpu),
            ("cuda", Ok(index)) => Ok(Self::Cuda(index)),
            ("wgpu", Ok(index)) => Ok(Self::Wgpu(index)),
            _ => Err(Error::option("device", text, "auto, cpu, cuda, cuda:N, wgpu or wgpu:N")),
        }
    }
}

/// A device that can be opened.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// What to pass to [`Engine::new`](crate::Engine::new); never [`Device::Auto`].
    pub device: Device,
    /// The product's name.
    pub name: String,
    /// Its memory in bytes, where the driver tells.
    pub memory: Option<u64>,
    /// Whether this is a GPU imitated on the CPU, which is far slower than [`Device::Cpu`].
    pub software: bool,
}

impl DeviceInfo {
    pub(crate) fn cpu(simd: Level) -> Self {
        let name = format!("{} with {}", std::env::consts::ARCH, super::simd::name(simd));
        Self { device: Device::Cpu, name, memory: None, software: false }
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.device, self.name)
    }
}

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
        Device::Auto => open_driver(Device::Cuda(0), false).or_else(|_| open_driver(Device::Wgpu(0), false)).ok(),
        named => Some(open_driver(named, true).map_err(|cause| Error::Device(format!("cannot use {named}: {cause}")))?),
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

/// The process that first touched a GPU driver.
static DRIVER_OWNER: AtomicU32 = AtomicU32::new(0);

/// GPU drivers keep threads and locks that a forked child would wait on for ever.
pub(super) fn claim_drivers() -> Result<()> {
    let process = std::process::id();
    match DRIVER_OWNER.compare_exchange(0, process, Ordering::Relaxed, Ordering::Relaxed) {
        Err(owner) if owner != process => {
            Err(Error::Device("the process forked after a GPU was opened; start workers by spawning".into()))
        }
        _ => Ok(()),
    }
}
