//! The engine: one device, its threads and its memory. Each algorithm adds its own methods to it.

mod options;
#[cfg(test)]
mod tests;

pub use self::options::EngineOptions;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fearless_simd::Level;

use crate::device::{self, Device, DeviceInfo, Gpu, Opened, PassedOver, Session};
use crate::error::{Error, Result};
use crate::locks::lock;
use crate::options::Options;
use crate::timings::{Detail, Recorder, Timings};

/// The working memory of one call on the CPU, where the caller sets none.
const CPU_BUDGET: usize = if usize::BITS > 32 { (16u64 << 30) as usize } else { 1 << 30 };
/// How often a waiting thread asks whether to stop. A person takes this for at once.
const STOP_POLL: Duration = Duration::from_millis(20);

/// Computes on one device. Cloning is cheap, and any number of threads may share one engine.
///
/// ```
/// use tiepoint::{Device, Engine};
/// let engine = Engine::new(Device::Auto)?;
/// println!("running on {}", engine.device());
/// # Ok::<(), tiepoint::Error>(())
/// ```
#[derive(Clone)]
pub struct Engine {
    shared: Arc<Shared>,
    recorder: Option<Arc<Recorder>>,
    should_stop: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
    /// Whether the images of a stream are in memory already.
    pub(crate) is_without_decoding: bool,
    is_on_host: bool,
}

struct Shared {
    info: DeviceInfo,
    passed_over: Vec<PassedOver>,
    gpu: Option<Mutex<Arc<Gpu>>>,
    threads: rayon::ThreadPool,
    simd: Level,
    memory_budget: usize,
    process: u32,
}

impl Engine {
    /// Opens `device` with default options.
    pub fn new(device: Device) -> Result<Self> {
        Self::with_options(device, &EngineOptions::default())
    }

    /// Opens `device`. A named device that is absent is an error; only [`Device::Auto`] falls back.
    pub fn with_options(device: Device, options: &EngineOptions) -> Result<Self> {
        options.check()?;
        let simd = options.simd.level()?;
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads(options.threads.unwrap_or(0))
            .thread_name(|index| format!("tiepoint-{index}"))
            .build()
            .map_err(|error| Error::Device(format!("cannot start CPU threads: {error}")))?;
        let budget = options.memory_budget.map(|mebibytes| mebibytes.saturating_mul(1 << 20));
        let Opened { gpu, passed_over } = device::open(device, budget, threads.current_num_threads())?;
        let info = match &gpu {
            Some(gpu) => gpu.info().clone(),
            None => DeviceInfo::cpu(simd),
        };
        let memory_budget = match &gpu {
            Some(gpu) => gpu.limits().memory,
            None => budget.unwrap_or(CPU_BUDGET),
        };
        let gpu = gpu.map(Mutex::new);
        let shared = Shared { info, passed_over, gpu, threads, simd, memory_budget, process: std::process::id() };
        Ok(Self {
            shared: Arc::new(shared),
            recorder: None,
            should_stop: None,
            is_without_decoding: false,
            is_on_host: false,
        })
    }

    /// The device that this engine computes on.
    pub fn device(&self) -> &DeviceInfo {
        &self.shared.info
    }

    /// The devices that [`Device::Auto`] tried before it took [`Self::device`], and why each could not be used.
    pub fn passed_over(&self) -> &[PassedOver] {
        &self.shared.passed_over
    }

    /// Gives back to the driver the GPU memory that this engine and its clones keep for later calls, and returns
    /// its size in bytes. Results and running calls keep theirs. On the CPU it does nothing.
    pub fn release_memory(&self) -> Result<usize> {
        self.check_process()?;
        let Some(slot) = &self.shared.gpu else { return Ok(0) };
        let gpu = lock(slot).clone();
        gpu.release_memory()
    }

    /// Runs `work` and reports where the time went in the calls that it makes on the engine it is handed.
    pub fn profile<T>(&self, detail: Detail, work: impl FnOnce(&Engine) -> T) -> (T, Timings) {
        let recorder = Arc::new(Recorder::new(detail));
        let start = Instant::now();
        let result = work(&Engine { recorder: Some(recorder.clone()), ..self.clone() });
        let timings = Timings { host: start.elapsed(), ..recorder.timings().clone() };
        (result, timings)
    }

    /// The same engine, whose long calls end with [`Error::Interrupted`] soon after `should_stop` turns true.
    ///
    /// It is asked often, from the calling thread and from workers, and must stay true once it is.
    #[must_use]
    pub fn interruptible(&self, should_stop: impl Fn() -> bool + Send + Sync + 'static) -> Engine {
        Engine { should_stop: Some(Arc::new(should_stop)), ..self.clone() }
    }

    /// The same engine, whose streams start no threads to decode. For the Python package alone.
    #[doc(hidden)]
    #[must_use]
    pub fn without_decoding(&self) -> Engine {
        Engine { is_without_decoding: true, ..self.clone() }
    }

    /// The same engine, which leaves its GPU alone, for work that is less than its upload.
    #[cfg(feature = "mosaic")]
    pub(crate) fn on_host(&self) -> Engine {
        Engine { is_on_host: true, ..self.clone() }
    }

    /// Fails if the caller asked to stop. Long loops call this.
    pub(crate) fn checkpoint(&self) -> Result<()> {
        match &self.should_stop {
            Some(should_stop) if device::outside_session(&**should_stop) => Err(Error::Interrupted),
            _ => Ok(()),
        }
    }

    /// Runs `work` on the engine's threads; all use of rayon goes through here.
    ///
    /// The thread must hold no [`Session`], as the workers may all be waiting for one.
    pub(crate) fn parallel<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let mut work = Some(work);
        let mut result = None;
        self.run_on_threads(&mut || result = work.take().map(|work| work()))?;
        result.expect("the work has run")
    }

    /// Not generic, so that rayon's plumbing is compiled once and not for each caller.
    fn run_on_threads(&self, work: &mut (dyn FnMut() + Send)) -> Result<()> {
        device::assert_no_session();
        self.check_process()?;
        let threads = &self.shared.threads;
        let is_worker = threads.current_thread_index().is_some();
        match &self.should_stop {
            // The calling thread keeps asking, because Python delivers signals to that thread alone.
            Some(should_stop) if !is_worker => threads.in_place_scope(|scope| {
                let (running, watched) = mpsc::channel::<()>();
                scope.spawn(move |_| {
                    work();
                    drop(running);
                });
                while watched.recv_timeout(STOP_POLL) == Err(RecvTimeoutError::Timeout) {
                    should_stop();
                }
            }),
            _ => threads.install(work),
        }
        Ok(())
    }

    /// How many CPU threads [`Self::parallel`] has.
    pub(crate) fn threads(&self) -> usize {
        self.shared.threads.current_num_threads()
    }

    /// The level to hand to `fearless_simd::dispatch!`.
    pub(crate) fn simd(&self) -> Level {
        self.shared.simd
    }

    /// Bytes of working memory that one call may use.
    pub(crate) fn memory_budget(&self) -> usize {
        self.shared.memory_budget
    }

    /// The GPU, opened anew if it was lost; `None` on the CPU.
    pub(crate) fn gpu(&self) -> Result<Option<Arc<Gpu>>> {
        self.check_process()?;
        let Some(slot) = self.shared.gpu.as_ref().filter(|_| !self.is_on_host) else { return Ok(None) };
        let mut gpu = lock(slot);
        if gpu.is_lost()
            && let Some(reopened) = device::open(self.device().device, Some(self.memory_budget()), self.threads())?.gpu
        {
            *gpu = reopened;
        }
        Ok(Some(gpu.clone()))
    }

    /// A queue on `gpu` for one call, timed if this engine is profiling. A thread holds one at a time.
    pub(crate) fn session(&self, gpu: &Arc<Gpu>) -> Result<Session> {
        self.checkpoint()?;
        Session::new(gpu, self.recorder.clone())
    }

    /// [`Self::session`] for pixels that are on a GPU already, which must be this engine's.
    pub(crate) fn own_session(&self) -> Result<Session> {
        self.session(&self.gpu()?.expect("pixels on a device go with an engine on that device"))
    }

    /// Times a stage on the host, if this engine is profiling.
    pub(crate) fn stage<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        let Some(recorder) = &self.recorder else { return work() };
        let start = Instant::now();
        let result = work();
        recorder.add_stage(name, start.elapsed());
        result
    }

    /// Where counts go, if the caller asked for detail.
    pub(crate) fn counter(&self) -> Option<&Recorder> {
        self.recorder.as_deref().filter(|recorder| recorder.detail == Detail::Stages)
    }

    /// Threads do not survive a fork, so a child that waited for them would hang.
    fn check_process(&self) -> Result<()> {
        if self.shared.process == std::process::id() {
            return Ok(());
        }
        Err(Error::Device("this engine was opened before the process forked; open a new one in the child".into()))
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Engine({})", self.device())
    }
}
