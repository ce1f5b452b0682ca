//! Immutable arrays that live on the host, on a GPU, or on both.

use std::sync::{Arc, Mutex, OnceLock};

use bytemuck::Pod;

use super::buffer::Buffer;
use super::commands::Commands;
use super::gpu::Gpu;
use super::session::{Session, assert_no_session};
use crate::error::Result;
use crate::locks::lock;

/// An array that crosses between host and GPU when first needed on the other side.
///
/// A crossing takes a session, so the thread must hold none. That is asserted even where no crossing is due.
pub(crate) struct Mirrored<T> {
    len: usize,
    host: OnceLock<Vec<T>>,
    device: Mutex<Option<Resident<T>>>,
}

#[derive(Clone)]
struct Resident<T> {
    gpu: Arc<Gpu>,
    buffer: Buffer<T>,
}

impl<T: Pod> Mirrored<T> {
    pub fn on_host(values: Vec<T>) -> Self {
        Self { len: values.len(), host: values.into(), device: Mutex::default() }
    }

    /// A buffer that `session` fills. It may be used once that session has ended.
    pub fn on_device(session: &Session, buffer: Buffer<T>) -> Self {
        let len = buffer.len();
        let resident = Resident { gpu: session.gpu().clone(), buffer };
        Self { len, host: OnceLock::new(), device: Mutex::new(Some(resident)) }
    }

    /// A copy of a part of a working buffer. The result then holds no more memory than it needs, and the next call
    /// finds the same working buffers.
    pub fn copy_of(session: &mut Session, view: &Buffer<T>) -> Result<Self> {
        let kept = session.allocate(view.len())?;
        let mut commands = Commands::default();
        commands.copy(view, &kept);
        session.run(commands)?;
        Ok(Self::on_device(session, kept))
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The values, downloaded if need be.
    pub fn host(&self) -> Result<&[T]> {
        assert_no_session();
        if let Some(values) = self.host.get() {
            return Ok(values);
        }
        let resident = lock(&self.device).clone().expect("an array is on one side at least");
        let values = Session::new(&resident.gpu, None)?.read(&resident.buffer)?;
        Ok(self.host.get_or_init(|| values))
    }

    /// As [`Self::host`], without a copy.
    pub fn into_host(mut self) -> Result<Vec<T>> {
        self.host()?;
        Ok(self.host.take().unwrap_or_default())
    }

    /// The values on `gpu`, uploaded if need be.
    ///
    /// Threads that upload at once each get a buffer of their own, which their sessions keep while they use it.
    pub fn device(&self, gpu: &Arc<Gpu>) -> Result<Buffer<T>> {
        assert_no_session();
        if let Some(resident) = &*lock(&self.device)
            && Arc::ptr_eq(&resident.gpu, gpu)
        {
            return Ok(resident.buffer.clone());
        }
        let values = self.host()?;
        let buffer = Session::new(gpu, None)?.upload(values)?;
        *lock(&self.device) = Some(Resident { gpu: gpu.clone(), buffer: buffer.clone() });
        Ok(buffer)
    }
}
