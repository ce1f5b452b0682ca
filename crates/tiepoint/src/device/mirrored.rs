//! Immutable arrays that live on the host, on a GPU, or on both.

use std::sync::{Arc, Mutex, OnceLock};

use bytemuck::Pod;

use super::{Buffer, Gpu, Session, lock};
use crate::Result;

/// An array that crosses between host and GPU at most once, when first needed on the other side.
pub(crate) struct Mirrored<T> {
    len: usize,
    host: OnceLock<Vec<T>>,
    device: Mutex<Option<(Arc<Gpu>, Buffer)>>,
}

impl<T: Pod> Mirrored<T> {
    pub fn on_host(values: Vec<T>) -> Self {
        Self { len: values.len(), host: values.into(), device: Mutex::default() }
    }

    /// The first `len` elements of a buffer that `session` fills. It may be used once that session has ended.
    pub fn on_device(session: &Session, buffer: Buffer, len: usize) -> Self {
        Self { len, host: OnceLock::new(), device: Mutex::new(Some((session.gpu().clone(), buffer))) }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The values, downloaded if need be. The thread must not hold a session.
    pub fn host(&self) -> Result<&[T]> {
        if let Some(values) = self.host.get() {
            return Ok(values);
        }
        let (gpu, buffer) = lock(&self.device).clone().expect("an array is on one side at least");
        let values = gpu.session(None)?.read(&buffer, 0..self.len)?;
        Ok(self.host.get_or_init(|| values))
    }

    /// As [`Self::host`], without a copy.
    pub fn into_host(mut self) -> Result<Vec<T>> {
        self.host()?;
        Ok(self.host.take().unwrap_or_default())
    }

    /// The values on `gpu`, uploaded if need be. The thread must not hold a session.
    pub fn device(&self, gpu: &Arc<Gpu>) -> Result<Buffer> {
        if let Some((_, buffer)) = lock(&self.device).as_ref().filter(|(owner, _)| Arc::ptr_eq(owner, gpu)) {
            return Ok(buffer.clone());
        }
        let values = self.host()?;
        let buffer = gpu.session(None)?.upload(values)?;
        *lock(&self.device) = Some((gpu.clone(), buffer.clone()));
        Ok(buffer)
    }
}
