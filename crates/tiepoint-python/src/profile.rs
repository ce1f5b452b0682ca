//! Timings of the calls that a thread makes inside `tiepoint.profile`.

use std::cell::RefCell;

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use tiepoint::{Detail, Engine, Timings};

thread_local! {
    static RECORDING: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

struct Recording {
    detail: Detail,
    calls: Vec<Timings>,
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(start_profile, module)?)?;
    module.add_function(wrap_pyfunction!(stop_profile, module)?)
}

/// Runs `work`, timed if this thread is recording.
pub fn timed<T>(engine: &Engine, work: impl FnOnce(&Engine) -> T) -> T {
    let detail = RECORDING.with_borrow(|recording| recording.as_ref().map(|recording| recording.detail));
    let Some(detail) = detail else { return work(engine) };
    let (result, timings) = engine.profile(detail, work);
    RECORDING.with_borrow_mut(|recording| {
        if let Some(recording) = recording {
            recording.calls.push(timings);
        }
    });
    result
}

/// False if the thread is recording already.
#[pyfunction]
fn start_profile(stages: bool) -> bool {
    if RECORDING.with_borrow(Option::is_some) {
        return false;
    }
    let detail = if stages { Detail::Stages } else { Detail::Total };
    RECORDING.set(Some(Recording { detail, calls: Vec::new() }));
    true
}

/// Times are in seconds.
#[derive(IntoPyObject)]
struct CallTimings<'py> {
    host: f64,
    device: f64,
    stages: Bound<'py, PyDict>,
    counts: Bound<'py, PyDict>,
}

#[pyfunction]
fn stop_profile(py: Python<'_>) -> PyResult<Vec<CallTimings<'_>>> {
    let Some(recording) = RECORDING.take() else { return Ok(Vec::new()) };
    let mut calls = Vec::new();
    for timings in recording.calls {
        let stages = timings.stages.into_iter().map(|(name, time)| (name, time.as_secs_f64()));
        calls.push(CallTimings {
            host: timings.host.as_secs_f64(),
            device: timings.device.as_secs_f64(),
            stages: stages.into_py_dict(py)?,
            counts: timings.counts.into_py_dict(py)?,
        });
    }
    Ok(calls)
}
