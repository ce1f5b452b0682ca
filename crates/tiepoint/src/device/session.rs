//! An open GPU, and the use of one of its queues for the length of a call.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use bytemuck::Pod;

use super::choose::claim_drivers;
use super::driver::{Driver, Queue};
use super::pool::Pool;
use super::{Buffer, Commands, Limits, lock};
use crate::timings::Recorder;
use crate::{Detail, DeviceInfo, Error, Result};

/// Calls in flight at once. Four let upload, compute and download of different calls overlap.
const LANES: usize = 4;

/// A queue with its buffers.
struct Lane {
    index: usize,
    queue: Box<dyn Queue>,
    pool: Arc<Pool>,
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
    limits: Limits,
    pub(super) driver: Box<dyn Driver>,
}

impl Gpu {
    pub(super) fn new(driver: Box<dyn Driver>, memory_budget: Option<usize>) -> Arc<Self> {
        let mut limits = driver.limits();
        limits.memory = memory_budget.unwrap_or(limits.memory);
        limits.binding = limits.binding.min(limits.memory);
        Arc::new(Self { lanes: Mutex::default(), lane_freed: Condvar::new(), limits, driver })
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
        claim_drivers().and_then(|()| self.driver.wait_for_others())
    }

    /// Frees the idle buffers of the idle lanes, and returns their size in bytes.
    pub fn release_memory(&self) -> usize {
        lock(&self.lanes).idle.iter().map(|lane| lane.pool.trim(0)).sum()
    }

    /// Takes the lowest free lane, so that a lone caller always finds its recordings again.
    pub(crate) fn session(self: &Arc<Self>, recorder: Option<Arc<Recorder>>) -> Result<Session> {
        claim_drivers()?;
        let all_busy = |lanes: &mut Lanes| lanes.idle.is_empty() && lanes.made == LANES;
        let mut lanes = self.lane_freed.wait_while(lock(&self.lanes), all_busy).unwrap_or_else(PoisonError::into_inner);
        let lane = match (0..lanes.idle.len()).min_by_key(|&position| lanes.idle[position].index) {
            Some(position) => lanes.idle.swap_remove(position),
            None => {
                let lane = Lane { index: lanes.made, queue: self.driver.queue()?, pool: Arc::default() };
                lanes.made += 1;
                lane
            }
        };
        Ok(Session { gpu: self.clone(), lane: ManuallyDrop::new(lane), recorder })
    }
}

/// One queue of a GPU, held for one call. Once it is dropped, other queues may use its results.
pub(crate) struct Session {
    gpu: Arc<Gpu>,
    lane: ManuallyDrop<Lane>,
    recorder: Option<Arc<Recorder>>,
}

impl Session {
    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    pub fn limits(&self) -> Limits {
        self.gpu.limits
    }

    /// Room for `len` elements of `T`, with arbitrary content.
    pub fn allocate<T>(&mut self, len: usize) -> Result<Buffer> {
        let (gpu, bytes) = (&self.gpu, len.saturating_mul(size_of::<T>()));
        match self.lane.pool.take(&*gpu.driver, bytes, gpu.limits.binding) {
            Err(Error::OutOfMemory(_)) if bytes <= gpu.limits.binding => {
                self.lane.queue.wait()?;
                self.lane.pool.trim(0);
                lock(&gpu.lanes).idle.iter().for_each(|lane| _ = lane.pool.trim(0));
                self.lane.pool.take(&*gpu.driver, bytes, gpu.limits.binding)
            }
            result => result,
        }
    }

    pub fn upload<T: Pod>(&mut self, values: &[T]) -> Result<Buffer> {
        let buffer = self.allocate::<T>(values.len())?;
        self.write(&buffer, 0, values)?;
        Ok(buffer)
    }

    /// Writes at an offset that counts elements and falls on a multiple of 4 bytes.
    pub fn write<T: Pod>(&mut self, buffer: &Buffer, offset: usize, values: &[T]) -> Result<()> {
        assert!((offset + values.len()) * size_of::<T>() <= buffer.bytes(), "write past the end of a buffer");
        self.lane.queue.write(buffer.memory(), offset * size_of::<T>(), bytemuck::cast_slice(values))
    }

    /// Starts `commands` and returns without waiting for them.
    pub fn run(&mut self, commands: &Commands) -> Result<()> {
        let queue = &mut self.lane.queue;
        let Some(recorder) = &self.recorder else { return queue.run(&commands.steps, false) };
        let mut stages = vec![("", 0)];
        if recorder.detail == Detail::Stages {
            stages.extend(&commands.stages);
        }
        let ends = stages.iter().skip(1).map(|stage| stage.1).chain([commands.steps.len()]);
        let runs: Vec<_> = stages.iter().zip(ends).filter(|(stage, end)| stage.1 < *end).collect();
        for &(&(_, start), end) in &runs {
            queue.run(&commands.steps[start..end], true)?;
        }
        for ((&(name, _), _), time) in runs.into_iter().zip(queue.take_times()?) {
            recorder.timings().device += time;
            if !name.is_empty() {
                recorder.add_stage(name, time);
            }
        }
        Ok(())
    }

    /// Waits for the work so far and downloads a range of elements that starts on a multiple of 4 bytes.
    pub fn read<T: Pod>(&mut self, buffer: &Buffer, range: Range<usize>) -> Result<Vec<T>> {
        assert!(range.end * size_of::<T>() <= buffer.bytes(), "read past the end of a buffer");
        let (offset, bytes) = (range.start * size_of::<T>(), range.len() * size_of::<T>());
        let mut values = Vec::<T>::with_capacity(range.len());
        if bytes > 0 {
            // SAFETY: the capacity covers these bytes. Zeroing them first would double the cost.
            let out = unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), bytes) };
            self.lane.queue.read(buffer.memory(), offset, out)?;
        }
        // SAFETY: the read filled every byte, and any bytes make a valid `Pod`.
        unsafe { values.set_len(range.len()) };
        Ok(values)
    }

    /// Waits for the work so far, and reports its failure.
    pub fn wait(&mut self) -> Result<()> {
        self.lane.queue.wait()
    }

    /// Makes later work wait for what other libraries have queued on CUDA's legacy default stream.
    #[cfg(feature = "cuda")]
    pub fn follow_default_stream(&mut self) -> Result<()> {
        self.lane.queue.follow_default_stream()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: the field is not touched again.
        let mut lane = unsafe { ManuallyDrop::take(&mut self.lane) };
        // A failure here was either reported by a read, or concerns work whose result nobody asked for.
        _ = lane.queue.publish();
        lane.pool.trim(self.gpu.limits.memory.min(u32::MAX as usize));
        lock(&self.gpu.lanes).idle.push(lane);
        self.gpu.lane_freed.notify_one();
    }
}
