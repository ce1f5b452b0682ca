//! Reading and writing files.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tiepoint::{FeatureFormat, Features, Image, Matches, ReadOptions};

use crate::call::{raise, set_options};
use crate::features::PyFeatures;
use crate::image::{ImageArgument, to_array};
use crate::matching::PyMatches;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(read_image, module)?)?;
    module.add_function(wrap_pyfunction!(write_image, module)?)?;
    module.add_function(wrap_pyfunction!(read_features, module)?)?;
    module.add_function(wrap_pyfunction!(write_features, module)?)?;
    module.add_function(wrap_pyfunction!(read_matches, module)?)?;
    module.add_function(wrap_pyfunction!(write_matches, module)?)?;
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

fn feature_format(name: Option<&str>) -> PyResult<Option<FeatureFormat>> {
    name.map(str::parse).transpose().map_err(raise)
}

#[pyfunction]
fn read_features(py: Python<'_>, path: PathBuf, format: Option<&str>) -> PyResult<PyFeatures> {
    let format = feature_format(format)?;
    let read = py.detach(|| format.map_or_else(|| Features::open(&path), |format| Features::open_as(&path, format)));
    read.map(PyFeatures).map_err(raise)
}

#[pyfunction]
fn write_features(py: Python<'_>, path: PathBuf, features: &PyFeatures, format: Option<&str>) -> PyResult<()> {
    let format = feature_format(format)?;
    py.detach(|| format.map_or_else(|| features.0.save(&path), |format| features.0.save_as(&path, format)))
        .map_err(raise)
}

#[pyfunction]
fn read_matches(py: Python<'_>, path: PathBuf) -> PyResult<PyMatches> {
    py.detach(|| Matches::open(path)).map(PyMatches).map_err(raise)
}

#[pyfunction]
fn write_matches(
    py: Python<'_>,
    path: PathBuf,
    matches: &PyMatches,
    features: Option<(Py<PyFeatures>, Py<PyFeatures>)>,
) -> PyResult<()> {
    let written = py.detach(|| match &features {
        Some((first, second)) => matches.0.save_with_points(path, &first.get().0, &second.get().0),
        None => matches.0.save(path),
    });
    written.map_err(raise)
}
