//! The wgpu driver: adapters, memory and pipelines on Vulkan, Metal and Direct3D 12.

mod queue;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use pollster::block_on;
use wgpu::{BufferUsages, DeviceType};

use super::driver::{Driver, Limits, Memory, Queue};
use super::{Kernel, lock};
use crate::{Device, DeviceInfo, Error, Result};

/// What the portable kernels assume.
const WORKGROUP_BYTES: u32 = 32 << 10;
const STORAGE_BUFFERS: u32 = 8;

/// Adapters that can run the kernels, best first. One instance serves the process: some drivers crash when
/// instances come and go on several threads.
fn adapters() -> Vec<wgpu::Adapter> {
    static INSTANCE: LazyLock<Mutex<wgpu::Instance>> = LazyLock::new(|| {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty();
        Mutex::new(wgpu::Instance::new(descriptor))
    });
    let mut adapters = block_on(lock(&INSTANCE).enumerate_adapters(wgpu::Backends::PRIMARY));
    adapters.retain(|adapter| {
        let limits = adapter.limits();
        limits.max_compute_workgroup_storage_size >= WORKGROUP_BYTES
            && limits.max_storage_buffers_per_shader_stage >= STORAGE_BUFFERS
    });
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    adapters
}

fn describe(index: usize, adapter: &wgpu::Adapter) -> DeviceInfo {
    let info = adapter.get_info();
    let name = format!("{} on {:?}", info.name, info.backend);
    DeviceInfo { device: Device::Wgpu(index), name, memory: None, software: info.device_type == DeviceType::Cpu }
}

pub(super) fn list() -> Vec<DeviceInfo> {
    adapters().iter().enumerate().map(|(index, adapter)| describe(index, adapter)).collect()
}

pub(super) fn open(index: usize, allow_software: bool) -> Result<Box<dyn Driver>> {
    let adapters = adapters();
    let adapter = adapters.get(index).ok_or_else(|| {
        Error::Device(format!("the machine has {} usable Vulkan, Metal or Direct3D 12 adapters", adapters.len()))
    })?;
    let info = describe(index, adapter);
    if info.software && !allow_software {
        return Err(Error::Device("the only adapter is a software one".into()));
    }
    let supported = adapter.limits();
    let binding = supported.max_storage_buffer_binding_size.min(supported.max_buffer_size).min(1 << 31) as usize & !15;
    let (device, queue) = block_on(adapter.request_device(&wgpu::DeviceDescriptor {
        required_features: adapter.features() & wgpu::Features::TIMESTAMP_QUERY,
        required_limits: supported,
        ..Default::default()
    }))
    .map_err(failure)?;

    let health = Arc::new(Health::default());
    let (on_error, on_loss) = (health.clone(), health.clone());
    device.on_uncaptured_error(Arc::new(move |error| on_error.fail(error.to_string())));
    device.set_device_lost_callback(move |_, message| on_loss.fail(format!("the device was lost: {message}")));
    let context = Arc::new(Context { device, queue, health, pipelines: Mutex::default() });
    Ok(Box::new(Wgpu { context, info, limits: Limits { binding, memory: 1 << 30, tensor_cores: false } }))
}

fn failure(cause: impl std::fmt::Display) -> Error {
    Error::Device(format!("wgpu: {}", cause.to_string().split_whitespace().collect::<Vec<_>>().join(" ")))
}

/// wgpu reports faults by callback. After one, no result of this device is trusted.
#[derive(Default)]
struct Health {
    failed: AtomicBool,
    first_cause: Mutex<Option<String>>,
}

impl Health {
    fn fail(&self, cause: String) {
        lock(&self.first_cause).get_or_insert(cause);
        self.failed.store(true, Ordering::Release);
    }

    fn check(&self) -> Result<()> {
        lock(&self.first_cause).as_ref().map_or(Ok(()), |cause| Err(failure(cause)))
    }
}

#[derive(Clone)]
struct Pipeline {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
}

struct Context {
    device: wgpu::Device,
    queue: wgpu::Queue,
    health: Arc<Health>,
    pipelines: Mutex<HashMap<&'static str, Pipeline>>,
}

impl Context {
    fn buffer(&self, bytes: usize, usage: BufferUsages) -> Result<wgpu::Buffer> {
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let descriptor = wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation: false };
        let buffer = self.device.create_buffer(&descriptor);
        match block_on(scope.pop()) {
            Some(_) => Err(Error::OutOfMemory(format!("the GPU has no room for {} MiB more", bytes.div_ceil(1 << 20)))),
            None => self.health.check().map(|()| buffer),
        }
    }

    /// Compiles a kernel at its first use.
    fn pipeline(&self, kernel: &Kernel) -> Pipeline {
        lock(&self.pipelines).entry(kernel.name).or_insert_with(|| self.compile(kernel)).clone()
    }

    fn compile(&self, kernel: &Kernel) -> Pipeline {
        let label = Some(kernel.name);
        let storage = kernel.writes().map(|writes| wgpu::BufferBindingType::Storage { read_only: !writes });
        let entries: Vec<_> = (0..)
            .zip([wgpu::BufferBindingType::Uniform].into_iter().chain(storage))
            .map(|(binding, ty)| wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
                count: None,
            })
            .collect();
        let layout =
            self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
        let layouts = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
        let source = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(kernel.wgsl.into()) };
        // SAFETY: the kernels are ours, bound their own loops and indices, and run as unchecked on CUDA.
        let module =
            unsafe { self.device.create_shader_module_trusted(source, wgpu::ShaderRuntimeChecks::unchecked()) };
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&self.device.create_pipeline_layout(&layouts)),
            module: &module,
            entry_point: Some(kernel.name),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        });
        Pipeline { pipeline, layout }
    }
}

struct Allocation(wgpu::Buffer);

impl Drop for Allocation {
    /// Recordings hold references to the buffer, which would keep its memory.
    fn drop(&mut self) {
        self.0.destroy();
    }
}

fn raw(memory: &Memory) -> &wgpu::Buffer {
    &memory.downcast_ref::<Allocation>().expect("a buffer stays with the driver that made it").0
}

struct Wgpu {
    context: Arc<Context>,
    info: DeviceInfo,
    limits: Limits,
}

impl Driver for Wgpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn is_lost(&self) -> bool {
        self.context.health.failed.load(Ordering::Acquire)
    }

    fn allocate(&self, bytes: usize) -> Result<Memory> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        Ok(Box::new(Allocation(self.context.buffer(bytes, usage)?)))
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(queue::Encoder::new(&self.context)?))
    }

    #[cfg(test)]
    fn lose(&self) {
        self.context.device.destroy();
    }
}
