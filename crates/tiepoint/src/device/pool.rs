//! The pool that hands the same device memory out again, so that recordings stay valid.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::driver::{Driver, Memory};
use super::fork::claim_drivers;
use crate::error::Result;
use crate::locks::lock;

/// One allocation of the driver.
struct Block {
    /// Never reused, so a recording that names a freed block never matches again.
    id: u64,
    capacity: usize,
    memory: Memory,
}

impl Block {
    fn allocate(driver: &dyn Driver, capacity: usize) -> Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let memory = driver.allocate(capacity)?;
        Ok(Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), capacity, memory })
    }
}

/// The use of a block, which returns to its pool when this is dropped.
pub(super) struct Lease {
    block: Block,
    len: usize,
    pool: Arc<Pool>,
}

impl Lease {
    pub fn id(&self) -> u64 {
        self.block.id
    }

    /// The bytes that were asked for.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn memory(&self) -> &Memory {
        &self.block.memory
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let memory = std::mem::replace(&mut self.block.memory, Box::new(()));
        if claim_drivers().is_ok() {
            lock(&self.pool.idle).push(Block { memory, ..self.block });
        } else {
            // A forked child must leave the parent's driver alone.
            std::mem::forget(memory);
        }
    }
}

/// Blocks that nothing holds. A session holds those of its pending work, so any queue may use or free these at once.
#[derive(Default)]
pub(super) struct Pool {
    /// The longest idle is first.
    idle: Mutex<Vec<Block>>,
}

impl Pool {
    /// Room for `len` bytes, which is at most `largest`, the size that no block may pass.
    pub fn take(self: &Arc<Self>, driver: &dyn Driver, len: usize, largest: usize) -> Result<Lease> {
        let capacity = size_class(len).min(largest);
        let block = match self.take_idle(capacity) {
            Some(block) => block,
            None => Block::allocate(driver, capacity)?,
        };
        Ok(Lease { block, len, pool: self.clone() })
    }

    /// The lowest id, so that the same requests get the same blocks whatever the order of their release.
    fn take_idle(&self, capacity: usize) -> Option<Block> {
        let mut idle = lock(&self.idle);
        let fitting = (0..idle.len()).filter(|&position| idle[position].capacity == capacity);
        let position = fitting.min_by_key(|&position| idle[position].id)?;
        Some(idle.remove(position))
    }

    /// Frees the longest idle blocks until at most `kept` bytes remain, and returns the bytes freed.
    pub fn trim(&self, kept: usize) -> usize {
        let mut idle = lock(&self.idle);
        let held: usize = idle.iter().map(|block| block.capacity).sum();
        let mut freed = 0;
        while held - freed > kept {
            freed += idle.remove(0).capacity;
        }
        freed
    }
}

/// Rounds up to one of eight sizes in each doubling, and to whole KiB, so that like requests share blocks.
fn size_class(len: usize) -> usize {
    let step = (len.next_power_of_two() / 16).max(1024);
    len.max(1).next_multiple_of(step)
}
