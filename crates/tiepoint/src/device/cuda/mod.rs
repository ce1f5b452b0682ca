//! The CUDA driver: the primary context of a device, its memory and its kernels.

mod queue;

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use super::buffer::Bytes;
use super::driver::{Driver, Limits, Memory, Queue};
use super::info::{Device, DeviceInfo};
use super::kernel::Program;
use crate::error::{Error, Result};
use crate::locks::lock;

/// The PTX targets this compute capability, the first with `dp4a`.
const OLDEST_CAPABILITY: [i32; 2] = [6, 1];
/// The first compute capability whose tensor cores have the `mma` shape that we use for bytes.
const TENSOR_CAPABILITY: [i32; 2] = [8, 0];
/// CUDA 12.0, which compiled the PTX, as the driver numbers it. It came with driver 525.
const OLDEST_DRIVER: i32 = 12_000;
/// Kernels index floats with 32-bit signed integers.
const LARGEST_BUFFER: u64 = 8 << 30;

fn check(status: CUresult) -> Result<()> {
    match status {
        CUresult::CUDA_SUCCESS => Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Err(Error::OutOfMemory("the CUDA device is full".into())),
        CUresult::CUDA_ERROR_NO_DEVICE => Err(Error::Device("the NVIDIA driver finds no GPU".into())),
        other => Err(Error::Device(format!("the NVIDIA driver reports {other:?}"))),
    }
}

fn device_count() -> Result<usize> {
    let mut count = 0;
    let mut version = 0;
    // SAFETY: the library is known to load before any of its functions is called, and the pointers are to locals.
    unsafe {
        if !sys::is_culib_present() {
            return Err(Error::Device("no NVIDIA driver is installed".into()));
        }
        check(sys::cuDriverGetVersion(&mut version))?;
        if version < OLDEST_DRIVER {
            return Err(Error::Device("the NVIDIA driver is too old: version 525 or later is needed".into()));
        }
        check(sys::cuInit(0))?;
        check(sys::cuDeviceGetCount(&mut count))?;
    }
    Ok(count as usize)
}

struct Card {
    handle: sys::CUdevice,
    info: DeviceInfo,
    /// The compute capability, major and minor.
    capability: [i32; 2],
}

fn describe(index: usize) -> Result<Card> {
    let count = device_count()?;
    if index >= count {
        return Err(Error::Device(format!("the machine has {count} CUDA devices")));
    }
    let mut handle = 0;
    let mut memory = 0;
    let mut name = [0u8; 256];
    let mut capability = [0; 2];
    // SAFETY: the driver is initialised, and the pointers are to locals of the stated sizes.
    unsafe {
        check(sys::cuDeviceGet(&mut handle, index as i32))?;
        check(sys::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, handle))?;
        check(sys::cuDeviceTotalMem_v2(&mut memory, handle))?;
        let read = |value, attribute| check(sys::cuDeviceGetAttribute(value, attribute, handle));
        read(&raw mut capability[0], Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        read(&raw mut capability[1], Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    }
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
    if capability < OLDEST_CAPABILITY {
        return Err(Error::Device(format!("{name} is older than compute capability 6.1; try wgpu")));
    }
    let info = DeviceInfo { device: Device::Cuda(index), name, memory: Some(memory as u64), software: false };
    Ok(Card { handle, info, capability })
}

pub(super) fn list() -> impl Iterator<Item = DeviceInfo> {
    let cards = (0..device_count().unwrap_or(0)).flat_map(describe);
    cards.map(|card| card.info)
}

pub(super) fn open(index: usize) -> Result<Box<dyn Driver>> {
    let Card { handle: device, info, capability } = describe(index)?;
    let mut handle = null_mut();
    // SAFETY: `device` is valid, and `Context` releases what is retained here.
    check(unsafe { sys::cuDevicePrimaryCtxRetain(&mut handle, device) })?;
    let limits = Limits {
        binding: LARGEST_BUFFER.try_into().unwrap_or(usize::MAX),
        // Four calls may be in flight.
        memory: (info.memory.unwrap_or(0) / 4) as usize,
        tensor_cores: capability >= TENSOR_CAPABILITY,
    };
    let context = Context {
        device,
        handle,
        kernels: Mutex::default(),
        lost: AtomicBool::new(false),
        capturing: Mutex::default(),
    };
    Ok(Box::new(Cuda { context: Arc::new(context), info, limits }))
}

struct Loaded {
    module: sys::CUmodule,
    function: sys::CUfunction,
}

struct Context {
    device: sys::CUdevice,
    handle: sys::CUcontext,
    kernels: Mutex<HashMap<&'static str, Loaded>>,
    lost: AtomicBool,
    /// Held while a stream of ours captures a graph.
    capturing: Mutex<()>,
}

// SAFETY: the driver's handles may be used from any thread that has made their context current.
unsafe impl Send for Context {}
// SAFETY: as for `Send`; the driver locks a context's state itself.
unsafe impl Sync for Context {}

impl Context {
    /// Runs `work` with this context current, then restores the thread's own, which PyTorch may rely on.
    fn enter<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the context is retained for as long as `self` lives.
        check(unsafe { sys::cuCtxPushCurrent_v2(self.handle) })?;
        let result = work();
        if matches!(result, Err(Error::Device(_))) {
            self.lost.store(true, Ordering::Relaxed);
        }
        // SAFETY: this pops what was pushed above.
        unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
        result
    }

    /// Loads a kernel at its first use. The context must be current.
    fn function(&self, program: &Program) -> Result<sys::CUfunction> {
        let mut kernels = lock(&self.kernels);
        if let Some(loaded) = kernels.get(program.name) {
            return Ok(loaded.function);
        }
        let text = CString::new(program.ptx).expect("PTX has no NUL");
        let name = CString::new(program.name).expect("a name has no NUL");
        let mut module = null_mut();
        let mut function = null_mut();
        // SAFETY: both strings end in NUL and outlive the calls.
        unsafe {
            check(sys::cuModuleLoadData(&mut module, text.as_ptr().cast()))?;
            check(sys::cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
        }
        kernels.insert(program.name, Loaded { module, function });
        Ok(function)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        _ = self.enter(|| {
            for loaded in lock(&self.kernels).values() {
                // SAFETY: every queue holds the context, so none is left to run these modules.
                check(unsafe { sys::cuModuleUnload(loaded.module) })?;
            }
            Ok(())
        });
        // SAFETY: this releases what `open` retained.
        unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

struct Allocation {
    address: sys::CUdeviceptr,
    context: Arc<Context>,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the address came from `cuMemAlloc`, and freeing waits for work that uses it.
        _ = self.context.enter(|| check(unsafe { sys::cuMemFree_v2(self.address) }));
    }
}

impl Bytes {
    /// The buffer must be of a CUDA device.
    pub fn cuda_address(&self) -> sys::CUdeviceptr {
        let allocation = self.memory().downcast_ref::<Allocation>();
        allocation.expect("a buffer stays with the driver that made it").address + self.offset as u64
    }
}

struct Cuda {
    context: Arc<Context>,
    info: DeviceInfo,
    limits: Limits,
}

impl Driver for Cuda {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn is_lost(&self) -> bool {
        self.context.lost.load(Ordering::Relaxed)
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        self.context.enter(|| check(unsafe { sys::cuMemAlloc_v2(&mut address, bytes) }))?;
        Ok(Box::new(Allocation { address, context: self.context.clone() }))
    }

    fn wait_for_others(&self) -> Result<()> {
        // The driver refuses to wait while a graph is being captured.
        let _no_capture = lock(&self.context.capturing);
        // SAFETY: the context is current.
        self.context.enter(|| check(unsafe { sys::cuCtxSynchronize() }))
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(queue::Stream::new(&self.context)?))
    }

    /// A fault in a kernel would spoil the context for the whole process, so this makes a call that is only refused.
    #[cfg(test)]
    fn lose(&self) {
        // SAFETY: the driver refuses the null address, and writes nothing.
        let refused = self.context.enter(|| check(unsafe { sys::cuMemsetD32_v2(0, 0, 1) }));
        assert!(refused.is_err());
    }
}
