//! Reading and writing files.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tiepoint::{Image, ReadOptions};

use crate::call::{raise, set_options};
use crate::image::{ImageArgument, to_array};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(read_image, module)?)?;
    module.add_function(wrap_pyfunction!(write_image, module)?)?;
    module.add_function(wrap_pyfunction!(encode_png, module)?)
}

#[pyfunction]
fn read_image<'py>(py: Python<'py>, path: PathBuf, keywords: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
    let mut options = ReadOptions::default();
    set_options(keywords, &mut [&mut options])?;
    to_array(py, py.detach(|| Image::open_with(path, &options)).map_err(raise)?)
}

#[pyfunction]
fn write_image(py: Python<'_>, path: PathBuf, image: ImageArgument<'_>) -> PyResult<()> {
    let image = image.image()?;
    py.detach(|| image.save(path)).map_err(raise)
}

#[pyfunction]
fn encode_png(py: Python<'_>, image: ImageArgument<'_>) -> PyResult<Vec<u8>> {
    let image = image.image()?;
    py.detach(|| image.to_png()).map_err(raise)
}
