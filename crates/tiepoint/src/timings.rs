//! Where the time of a call went.

use std::fmt;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use crate::locks::lock;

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
        let mut write_time =
            |name: &str, time: Duration| writeln!(f, "{name:<24}{:>10.3} ms", time.as_secs_f64() * 1e3);
        for (name, time) in &self.stages {
            write_time(name, *time)?;
        }
        for (name, time) in [("device", self.device), ("host", self.host)] {
            if !time.is_zero() {
                write_time(name, time)?;
            }
        }
        for (name, count) in &self.counts {
            writeln!(f, "{name:<24}{count:>10}")?;
        }
        Ok(())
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
        lock(&self.timings)
    }

    pub fn add_stage(&self, name: &str, time: Duration) {
        add(&mut self.timings().stages, name, time);
    }

    pub fn add_count(&self, name: &str, count: u64) {
        add(&mut self.timings().counts, name, count);
    }
}

fn add<T: std::ops::AddAssign>(rows: &mut Vec<(String, T)>, name: &str, amount: T) {
    match rows.iter_mut().find(|(known, _)| known == name) {
        Some((_, total)) => *total += amount,
        None => rows.push((name.into(), amount)),
    }
}
