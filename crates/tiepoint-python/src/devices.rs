//! The list of devices.

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(devices, module)?)
}

#[pyfunction]
fn devices(py: Python<'_>) -> Vec<(String, String, Option<u64>, bool)> {
    let found = py.detach(tiepoint::devices);
    found.into_iter().map(|info| (info.device.to_string(), info.name, info.memory, info.software)).collect()
}
