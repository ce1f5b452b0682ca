//! Resampling images.

use numpy::{PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tiepoint::WarpOptions;

use crate::arrays::Matrix;
use crate::call::compute;
use crate::engines::engine_for;
use crate::image::{HostImage, to_array};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(warp_by_flow, module)?)?;
    module.add_function(wrap_pyfunction!(warp_by_matrix, module)?)
}

#[pyfunction]
fn warp_by_matrix<'py>(
    image: HostImage<'py>,
    matrix: Matrix,
    width: usize,
    height: usize,
    device: &str,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = keywords.py();
    let mut options = WarpOptions::default();
    let engine = engine_for(device, keywords, &mut [&mut options])?;
    let image = image.image()?;
    let warped = compute(py, &engine, |engine| engine.warp(&image, &matrix, (width, height), &options))?;
    to_array(py, warped)
}

/// `flow` is C-contiguous and H × W × 2.
#[pyfunction]
fn warp_by_flow<'py>(
    image: HostImage<'py>,
    flow: PyReadonlyArray3<'py, f32>,
    device: &str,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = keywords.py();
    let mut options = WarpOptions::default();
    let engine = engine_for(device, keywords, &mut [&mut options])?;
    let image = image.image()?;
    let vectors = flow.as_slice()?.as_chunks().0;
    let size = (flow.shape()[1], flow.shape()[0]);
    let warped = compute(py, &engine, |engine| engine.warp_by_flow(&image, vectors, size, &options))?;
    to_array(py, warped)
}
