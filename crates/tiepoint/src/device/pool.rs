//! Buffers, and the pool that hands the same ones out again so that recordings stay valid.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::driver::{Driver, Memory};
use super::lock;
use crate::{Error, Result};

struct Block {
    /// Never reused, so a recording that names a freed block never matches again.
    id: u64,
    capacity: usize,
    memory: Memory,
}

impl Block {
    fn new(memory: Memory, capacity: usize) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), capacity, memory }
    }
}

/// Device memory, which returns to its pool with the last clone. It starts with arbitrary content.
#[derive(Clone)]
pub(crate) struct Buffer(Arc<Lease>);

struct Lease {
    block: Block,
    bytes: usize,
    pool: Option<Arc<Pool>>,
}

impl Buffer {
    pub fn bytes(&self) -> usize {
        self.0.bytes
    }

    pub(super) fn id(&self) -> u64 {
        self.0.block.id
    }

    pub(super) fn memory(&self) -> &Memory {
        &self.0.block.memory
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(pool) = &self.pool {
            let memory = std::mem::replace(&mut self.block.memory, Box::new(()));
            if super::choose::claim_drivers().is_ok() {
                lock(&pool.idle).push(Block { memory, ..self.block });
            } else {
                // A forked child must leave the parent's driver alone.
                std::mem::forget(memory);
            }
        }
    }
}

/// The idle buffers of one queue. Reuse within a queue needs no waiting, because its work runs in order.
#[derive(Default)]
pub(super) struct Pool {
    /// The longest idle is first.
    idle: Mutex<Vec<Block>>,
}

impl Pool {
    pub fn take(self: &Arc<Self>, driver: &dyn Driver, bytes: usize, binding_limit: usize) -> Result<Buffer> {
        if bytes > binding_limit {
            return Err(Error::OutOfMemory(format!(
                "a buffer of {} MiB is needed, and {} allows {} MiB",
                bytes.div_ceil(1 << 20),
                driver.info(),
                binding_limit >> 20
            )));
        }
        let capacity = size_class(bytes).min(binding_limit);
        let block = match self.take_idle(capacity) {
            Some(block) => block,
            None => Block::new(driver.allocate(capacity)?, capacity),
        };
        Ok(Buffer(Arc::new(Lease { block, bytes, pool: Some(self.clone()) })))
    }

    /// The lowest id, so that the same requests get the same buffers whatever the order of their release.
    fn take_idle(&self, capacity: usize) -> Option<Block> {
        let mut idle = lock(&self.idle);
        let fitting = idle.iter().enumerate().filter(|(_, block)| block.capacity == capacity);
        let (position, _) = fitting.min_by_key(|(_, block)| block.id)?;
        Some(idle.remove(position))
    }

    /// Frees the longest idle buffers until at most `bytes` remain. No work may be pending on them.
    pub fn trim(&self, bytes: usize) -> usize {
        let mut idle = lock(&self.idle);
        let mut held: usize = idle.iter().map(|block| block.capacity).sum();
        let before = held;
        while held > bytes {
            held -= idle.remove(0).capacity;
        }
        before - held
    }
}

/// Rounds up to one of eight sizes in each doubling, so that like requests share buffers.
fn size_class(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of((bytes.next_power_of_two() / 16).max(1024))
}
