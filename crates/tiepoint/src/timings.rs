//! Where the time of a call went.

use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How finely [`Engine::profile`](crate::Engine::profile) measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detail {
    /// GPU work runs as it always does and is timed as a whole.
    Total,
    /// Each stage is timed alone. On a GPU stages then no longer overlap, so they add up to more than the whole.
    Stages,
}

/// Times and counts that [`Engine::profile`](crate::Engine::profile) gathered.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Timings {
    /// Time by the host's clock, transfers included.
    pub host: Duration,
    /// Time by GPU timestamps, transfers excluded; zero on the CPU.
    pub device: Duration,
    /// Time in each stage, in order of first use: by GPU timestamps where the stage ran on a GPU.
    pub stages: Vec<(String, Duration)>,
    /// Things counted on the way, such as the features of each octave.
    pub counts: Vec<(String, u64)>,
}

impl fmt::Display for Timings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let totals = [("device", self.device), ("host", self.host)].into_iter().filter(|(_, time)| !time.is_zero());
        for (name, time) in self.stages.iter().map(|(name, time)| (name.as_str(), *time)).chain(totals) {
            writeln!(f, "{name:<24}{:>10.3} ms", time.as_secs_f64() * 1e3)?;
        }
        self.counts.iter().try_for_each(|(name, count)| writeln!(f, "{name:<24}{count:>10}"))
    }
}

/// Collects [`Timings`] from any thread.
pub(crate) struct Recorder {
    pub detail: Detail,
    timings: Mutex<Timings>,
}

impl Recorder {
    pub fn new(detail: Detail) -> Self {
        Self { detail, timings: Mutex::default() }
    }

    pub fn timings(&self) -> MutexGuard<'_, Timings> {
        self.timings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add_stage(&self, name: &str, time: Duration) {
        add(&mut self.timings().stages, name, time);
    }

    pub fn add_count(&self, name: &str, count: u64) {
        add(&mut self.timings().counts, name, count);
    }
}

fn add<T: std::ops::AddAssign>(rows: &mut Vec<(String, T)>, name: &str, amount: T) {
    match rows.iter_mut().find(|row| row.0 == name) {
        Some(row) => row.1 += amount,
        None => rows.push((name.into(), amount)),
    }
}
