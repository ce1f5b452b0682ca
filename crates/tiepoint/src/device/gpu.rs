//! An open GPU and its lanes: the queues that calls take turns on.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::driver::{Driver, Limits, Queue};
use super::fork::claim_drivers;
use super::info::DeviceInfo;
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
    pub(super) driver: Box<dyn Driver>,
}

impl Gpu {
    pub(super) fn new(driver: Box<dyn Driver>, memory_budget: Option<usize>) -> Arc<Self> {
        let mut limits = driver.limits();
        limits.memory = memory_budget.unwrap_or(limits.memory);
        limits.binding = limits.binding.min(limits.memory);
        let pools = Default::default();
        Arc::new(Self { lanes: Mutex::default(), lane_freed: Condvar::new(), pools, limits, driver })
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

    /// Waits for all work on the device, that of other libraries too.
    #[cfg(feature = "cuda")]
    pub fn wait_for_others(&self) -> Result<()> {
        claim_drivers()?;
        self.driver.wait_for_others()
    }

    /// Gives all idle memory back to the driver, and returns its size in bytes.
    pub fn release_memory(&self) -> Result<usize> {
        claim_drivers()?;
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
        let queue = self.driver.queue()?;
        lanes.made += 1;
        Ok(Lane { index, queue, pool: self.pools[index].clone() })
    }

    pub(super) fn return_lane(&self, lane: Lane) {
        lock(&self.lanes).idle.push(lane);
        self.lane_freed.notify_one();
    }
}
