//! An open GPU and its lanes: the queues that calls take turns on.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

#[cfg(feature = "cuda")]
use super::buffer::Bytes;
use super::copier::Copier;
use super::driver::{Driver, Limits, Queue};
use super::fork::claim_drivers;
use super::info::DeviceInfo;
use super::kernel::Program;
use super::pool::Pool;
use crate::error::Result;
use crate::locks::lock;

/// Calls in flight at once. Four let upload, compute and download of different calls overlap.
const LANES: usize = 4;

/// A queue, and the pool of its buffers.
pub(super) struct Lane {
    index: usize,
    pub queue: Box<dyn Queue>,
    pub pool: Arc<Pool>,
}

#[derive(Default)]
struct Lanes {
    idle: Vec<Lane>,
    made: usize,
}

/// An open GPU.
pub(crate) struct Gpu {
    lanes: Mutex<Lanes>,
    lane_freed: Condvar,
    /// A pool for each lane keeps a call's buffers the same from run to run, whatever other threads do.
    pools: [Arc<Pool>; LANES],
    limits: Limits,
    copier: Arc<Copier>,
    /// Results that their owners have dropped, while work of another library may still be reading them.
    #[cfg(feature = "cuda")]
    retired: Mutex<Vec<Bytes>>,
    #[cfg(feature = "learned")]
    pub(super) constants: super::constant::Copies,
    pub(super) driver: Box<dyn Driver>,
}

impl Gpu {
    pub(super) fn new(driver: Box<dyn Driver>, memory_budget: Option<usize>, threads: usize) -> Arc<Self> {
        let mut limits = driver.limits();
        limits.memory = memory_budget.unwrap_or(limits.memory);
        limits.binding = limits.binding.min(limits.memory);
        Arc::new(Self {
            lanes: Mutex::default(),
            lane_freed: Condvar::new(),
            pools: Default::default(),
            limits,
            copier: Arc::new(Copier::new(threads)),
            #[cfg(feature = "cuda")]
            retired: Mutex::default(),
            #[cfg(feature = "learned")]
            constants: Default::default(),
            driver,
        })
    }

    pub fn info(&self) -> &DeviceInfo {
        self.driver.info()
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    pub fn is_lost(&self) -> bool {
        self.driver.is_lost()
    }

    /// Runs `work` while other threads compile those of `programs` that are new. Each takes up to half a second.
    pub fn while_compiling<T>(
        &self,
        programs: impl IntoIterator<Item = &'static Program>,
        work: impl FnOnce() -> T,
    ) -> T {
        let mut new: Vec<&Program> =
            programs.into_iter().filter(|program| !self.driver.has_compiled(program)).collect();
        if new.is_empty() || claim_drivers().is_err() {
            return work();
        }
        new.sort_by_key(|program| program.name);
        new.dedup_by_key(|program| program.name);
        std::thread::scope(|scope| {
            for program in new {
                // Whoever needs a kernel that fails compiles it again, and gets the error.
                _ = std::thread::Builder::new().spawn_scoped(scope, || self.driver.compile(program));
            }
            work()
        })
    }

    /// Keeps memory that another library has read from being used again before [`Self::reclaim`].
    #[cfg(feature = "cuda")]
    pub fn retire(&self, memory: Bytes) {
        if claim_drivers().is_ok() {
            lock(&self.retired).push(memory);
        }
    }

    /// Returns retired memory to the pools, after a wait for all work on the device. If that fails, it stays retired.
    #[cfg(feature = "cuda")]
    pub fn reclaim(&self) {
        let retired = std::mem::take(&mut *lock(&self.retired));
        if !retired.is_empty() && self.driver.wait_for_others().is_err() {
            lock(&self.retired).extend(retired);
        }
    }

    /// Gives all idle memory back to the driver, and returns its size in bytes.
    pub fn release_memory(&self) -> Result<usize> {
        claim_drivers()?;
        #[cfg(feature = "cuda")]
        self.reclaim();
        let freed = self.pools.iter().map(|pool| pool.trim(0)).sum();
        self.driver.finish_freeing()?;
        Ok(freed)
    }

    /// Waits for a free lane. It takes the lowest, so that a lone caller always finds its recordings again.
    pub(super) fn take_lane(&self) -> Result<Lane> {
        claim_drivers()?;
        let all_busy = |lanes: &mut Lanes| lanes.idle.is_empty() && lanes.made == LANES;
        let mut lanes = self.lane_freed.wait_while(lock(&self.lanes), all_busy).unwrap_or_else(PoisonError::into_inner);
        let lowest = (0..lanes.idle.len()).min_by_key(|&position| lanes.idle[position].index);
        if let Some(position) = lowest {
            return Ok(lanes.idle.swap_remove(position));
        }
        let index = lanes.made;
        let queue = self.driver.queue(self.copier.clone())?;
        lanes.made += 1;
        Ok(Lane { index, queue, pool: self.pools[index].clone() })
    }

    pub(super) fn return_lane(&self, lane: Lane) {
        lock(&self.lanes).idle.push(lane);
        self.lane_freed.notify_one();
    }
}
