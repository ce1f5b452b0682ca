//! Timings of the calls that a thread makes inside `tiepoint.profile`.

use std::cell::RefCell;

use pyo3::prelude::*;
use tiepoint::{Detail, Engine, Timings};

thread_local! {
    static RECORDING: RefCell<Option<(Detail, Vec<Timings>)>> = const { RefCell::new(None) };
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(start_profile, module)?)?;
    module.add_function(wrap_pyfunction!(stop_profile, module)?)
}

/// Runs `work`, timed if this thread is recording.
pub fn timed<T>(engine: &Engine, work: impl FnOnce(&Engine) -> T) -> T {
    let Some(detail) = RECORDING.with_borrow(|recording| Some(recording.as_ref()?.0)) else { return work(engine) };
    let (result, timings) = engine.profile(detail, work);
    RECORDING.with_borrow_mut(|recording| recording.as_mut().map(|recording| recording.1.push(timings)));
    result
}

/// False if the thread is recording already.
#[pyfunction]
fn start_profile(stages: bool) -> bool {
    let detail = if stages { Detail::Stages } else { Detail::Total };
    RECORDING.with_borrow_mut(|recording| recording.is_none() && recording.replace((detail, Vec::new())).is_none())
}

type Call = (f64, f64, Vec<(String, f64)>, Vec<(String, u64)>);

/// For each call: seconds on the host, on the device and in each stage, and the counts.
#[pyfunction]
fn stop_profile() -> Vec<Call> {
    let call = |timings: Timings| {
        let stages = timings.stages.into_iter().map(|(name, time)| (name, time.as_secs_f64())).collect();
        (timings.host.as_secs_f64(), timings.device.as_secs_f64(), stages, timings.counts)
    };
    RECORDING.take().into_iter().flat_map(|recording| recording.1).map(call).collect()
}
