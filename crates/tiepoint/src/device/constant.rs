//! Arrays that outlive any engine, such as the weights of a network.

use std::sync::{Arc, Mutex, Weak};

use bytemuck::Pod;

use super::buffer::Buffer;
use super::gpu::Gpu;
use super::session::Session;
use crate::error::Result;
use crate::locks::lock;

/// An array on the host. Each GPU holds its own copy, so the array keeps none of them open.
pub(crate) struct Constant<T> {
    values: Vec<T>,
    /// The copies know by it whose they are, and whether that still lives.
    owner: Arc<()>,
}

/// The copies that one GPU holds.
#[derive(Default)]
pub(super) struct Copies(Mutex<Vec<(Weak<()>, Buffer<u8>)>>);

impl<T: Pod> Constant<T> {
    pub fn new(values: Vec<T>) -> Self {
        Self { values, owner: Arc::new(()) }
    }

    pub fn host(&self) -> &[T] {
        &self.values
    }

    /// The values on `gpu`, uploaded if need be. The thread must hold no session.
    pub fn device(&self, gpu: &Arc<Gpu>) -> Result<Buffer<T>> {
        let owner = Arc::downgrade(&self.owner);
        if let Some((_, copy)) = lock(&gpu.constants.0).iter().find(|(known, _)| known.ptr_eq(&owner)) {
            return Ok(copy.cast());
        }
        let buffer = Session::new(gpu, None)?.upload(&self.values)?;
        let mut copies = lock(&gpu.constants.0);
        // Another thread may have uploaded it meanwhile.
        copies.retain(|(known, _)| known.strong_count() > 0 && !known.ptr_eq(&owner));
        copies.push((owner, buffer.cast()));
        Ok(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Engine;
    use crate::testing::gpu_engines;

    #[test]
    fn a_constant_is_uploaded_once_and_keeps_no_gpu_open() {
        let constant = Constant::new(vec![1u32, 2, 3]);
        for shared in gpu_engines() {
            let gpu = Engine::new(shared.device().device).unwrap().gpu().unwrap().unwrap();
            let copies = [(); 2].map(|()| constant.device(&gpu).unwrap());
            assert_eq!(copies[0].bytes().id(), copies[1].bytes().id());
            assert_eq!(Session::new(&gpu, None).unwrap().read(&copies[1]).unwrap(), [1, 2, 3]);
            assert_eq!(Arc::strong_count(&gpu), 1);
        }
    }
}
