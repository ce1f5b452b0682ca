//! The engine: one device, its threads and its memory. Each algorithm adds its own methods to it.

mod options;

pub use self::options::EngineOptions;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fearless_simd::Level;

use crate::device::{self, Gpu, Session, lock};
use crate::timings::Recorder;
use crate::{Detail, Device, DeviceInfo, Error, Options, Result, Timings};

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
}

struct Shared {
    info: DeviceInfo,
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
        let gpu = device::open(device, budget)?;
        let shared = Shared {
            info: gpu.as_ref().map_or_else(|| DeviceInfo::cpu(simd), |gpu| gpu.info().clone()),
            memory_budget: gpu.as_ref().map(|gpu| gpu.limits().memory).or(budget).unwrap_or(CPU_BUDGET),
            gpu: gpu.map(Mutex::new),
            threads,
            simd,
            process: std::process::id(),
        };
        Ok(Self { shared: Arc::new(shared), recorder: None, should_stop: None })
    }

    /// The device that this engine computes on.
    pub fn device(&self) -> &DeviceInfo {
        &self.shared.info
    }

    /// Gives back to the driver the GPU memory that this engine and its clones keep for later calls, and returns
    /// its size in bytes. Results and running calls keep theirs. On the CPU nothing is kept.
    pub fn release_memory(&self) -> Result<usize> {
        Ok(self.gpu()?.map_or(0, |gpu| gpu.release_memory()))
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

    /// Fails if the caller asked to stop. Long loops call this.
    pub(crate) fn checkpoint(&self) -> Result<()> {
        if self.should_stop.as_ref().is_some_and(|ask| ask()) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Runs `work` on the engine's threads; all use of rayon goes through here.
    ///
    /// Never call this while holding a [`Session`]: the workers may all be waiting for one.
    pub(crate) fn parallel<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.check_process()?;
        let threads = &self.shared.threads;
        let Some(should_stop) = self.should_stop.as_ref().filter(|_| threads.current_thread_index().is_none()) else {
            return threads.install(work);
        };
        // The calling thread keeps asking, because Python delivers signals to that thread alone.
        let (sender, receiver) = mpsc::channel();
        threads.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(work())));
            loop {
                match receiver.recv_timeout(Duration::from_millis(20)) {
                    Ok(result) => return result,
                    Err(RecvTimeoutError::Timeout) => _ = should_stop(),
                    Err(RecvTimeoutError::Disconnected) => return Err(Error::Interrupted),
                }
            }
        })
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
        let Some(slot) = &self.shared.gpu else { return Ok(None) };
        let mut gpu = lock(slot);
        if gpu.is_lost()
            && let Some(reopened) = device::open(self.device().device, Some(self.memory_budget()))?
        {
            *gpu = reopened;
        }
        Ok(Some(gpu.clone()))
    }

    /// A queue on `gpu` for one call, timed if this engine is profiling. A thread holds one at a time.
    pub(crate) fn session(&self, gpu: &Arc<Gpu>) -> Result<Session> {
        self.checkpoint()?;
        gpu.session(self.recorder.clone())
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

const CPU_BUDGET: usize = if usize::BITS > 32 { (16u64 << 30) as usize } else { 1 << 30 };

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Engine({})", self.device())
    }
}
