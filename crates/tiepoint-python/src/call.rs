//! Computing without the GIL, while listening for Ctrl-C.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use tiepoint::Engine;

use crate::errors::raise;
use crate::profile;

/// How often to look for signals. It feels immediate, and spares a short call from taking the GIL at all.
pub const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// Runs `work` without the GIL. Ctrl-C stops it.
pub fn compute<T: Send>(
    py: Python<'_>,
    engine: &Engine,
    work: impl FnOnce(&Engine) -> tiepoint::Result<T> + Send,
) -> PyResult<T> {
    let watch = Arc::new(SignalWatch::new());
    let shared = watch.clone();
    let engine = engine.interruptible(move || shared.should_stop());
    let result = py.detach(|| profile::timed(&engine, work));
    if let Some(exception) = lock(&watch.exception).take() {
        return Err(exception);
    }
    result.map_err(raise)
}

/// Locks what a panic cannot leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct SignalWatch {
    /// Python runs its signal handlers on its own thread alone.
    caller: ThreadId,
    last_look: Mutex<Instant>,
    stopped: AtomicBool,
    /// What a handler raised.
    exception: Mutex<Option<PyErr>>,
}

impl SignalWatch {
    fn new() -> Self {
        Self {
            caller: thread::current().id(),
            last_look: Mutex::new(Instant::now()),
            stopped: AtomicBool::new(false),
            exception: Mutex::new(None),
        }
    }

    fn should_stop(&self) -> bool {
        if !self.stopped.load(Ordering::Relaxed) && thread::current().id() == self.caller {
            self.look_for_signals();
        }
        self.stopped.load(Ordering::Relaxed)
    }

    fn look_for_signals(&self) {
        let mut last_look = lock(&self.last_look);
        if last_look.elapsed() <= SIGNAL_INTERVAL {
            return;
        }
        *last_look = Instant::now();
        if let Err(exception) = Python::attach(|py| py.check_signals()) {
            *lock(&self.exception) = Some(exception);
            self.stopped.store(true, Ordering::Relaxed);
        }
    }
}
