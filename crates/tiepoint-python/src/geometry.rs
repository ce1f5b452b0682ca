//! Models fitted to points, alignment and warping.

use std::path::PathBuf;

use numpy::{
    PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tiepoint::{AlignOptions, Detector, PointPairs, RobustOptions, TableOptions, WarpOptions};

use crate::call::{compute, prepare, raise, set_options};
use crate::image::{ImageArgument, to_array};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(align, module)?)?;
    module.add_function(wrap_pyfunction!(find_model, module)?)?;
    module.add_function(wrap_pyfunction!(read_points, module)?)?;
    module.add_function(wrap_pyfunction!(warp_by_flow, module)?)?;
    module.add_function(wrap_pyfunction!(warp_by_matrix, module)?)
}

type Matrix = [[f64; 3]; 3];
type Points<'py> = Bound<'py, PyArray2<f64>>;
/// The matrix, the inliers, the independent inliers, the residual, the threshold and the iterations.
type Fitted<'py> = (Matrix, Bound<'py, PyArray1<bool>>, usize, f64, f64, u32);

fn to_points<'py>(py: Python<'py>, points: &[[f64; 2]]) -> PyResult<Points<'py>> {
    PyArray1::from_slice(py, points.as_flattened()).reshape([points.len(), 2])
}

/// `model` is a transform, or none for a fundamental matrix. The points are C-contiguous and N × 2.
#[pyfunction]
fn find_model<'py>(
    py: Python<'py>,
    points: [PyReadonlyArray2<'py, f64>; 2],
    quality: Option<PyReadonlyArray1<'py, f32>>,
    model: Option<&str>,
    device: &str,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Fitted<'py>> {
    let mut options = RobustOptions::default();
    let engine = prepare(device, keywords, &mut [&mut options])?;
    let [first, second] = [points[0].as_slice()?, points[1].as_slice()?].map(|values| values.as_chunks().0.to_vec());
    let mut pairs = PointPairs::new(first, second).map_err(raise)?;
    if let Some(quality) = quality {
        pairs = pairs.with_quality(quality.to_vec()?).map_err(raise)?;
    }
    let model = compute(py, &engine, |engine| match model {
        Some(name) => engine.find_transform(&pairs, name.parse()?, &options),
        None => engine.find_fundamental(&pairs, &options),
    })?;
    let inliers = PyArray1::from_slice(py, model.inliers());
    Ok((model.matrix(), inliers, model.independent_inliers(), model.residual(), model.threshold(), model.iterations()))
}

/// The matrix, the inliers in each image, the independent inliers, the residual, whether refined, and the device.
type Aligned<'py> = (Matrix, Points<'py>, Points<'py>, usize, f64, bool, String);

#[pyfunction]
fn align<'py>(
    py: Python<'py>,
    images: [ImageArgument<'py>; 2],
    method: &str,
    device: &str,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Aligned<'py>> {
    let (mut options, mut detector) = (AlignOptions::default(), method.parse::<Detector>().map_err(raise)?);
    let engine = prepare(device, keywords, &mut [&mut options, &mut detector])?;
    let (first, second, options) = (images[0].image()?, images[1].image()?, options.detector(detector));
    let found = compute(py, &engine, |engine| engine.align(&first, &second, &options))?;
    let (first, second) = (to_points(py, found.inliers().first())?, to_points(py, found.inliers().second())?);
    let device = engine.device().device.to_string();
    Ok((found.matrix(), first, second, found.independent_inliers(), found.residual(), found.refined(), device))
}

#[pyfunction]
fn read_points<'py>(
    py: Python<'py>,
    path: PathBuf,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<(Points<'py>, Points<'py>)> {
    let mut options = TableOptions::default();
    set_options(keywords, &mut [&mut options])?;
    let pairs = py.detach(|| PointPairs::open_with(path, &options)).map_err(raise)?;
    Ok((to_points(py, pairs.first())?, to_points(py, pairs.second())?))
}

#[pyfunction]
fn warp_by_matrix<'py>(
    py: Python<'py>,
    image: ImageArgument<'py>,
    matrix: Matrix,
    size: (usize, usize),
    device: &str,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    let mut options = WarpOptions::default();
    let (engine, image) = (prepare(device, keywords, &mut [&mut options])?, image.image()?);
    to_array(py, compute(py, &engine, |engine| engine.warp(&image, &matrix, size, &options))?)
}

/// `flow` is C-contiguous and H × W × 2.
#[pyfunction]
fn warp_by_flow<'py>(
    py: Python<'py>,
    image: ImageArgument<'py>,
    flow: PyReadonlyArray3<'py, f32>,
    device: &str,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    let mut options = WarpOptions::default();
    let (engine, image) = (prepare(device, keywords, &mut [&mut options])?, image.image()?);
    let (vectors, size) = (flow.as_slice()?.as_chunks().0, (flow.shape()[1], flow.shape()[0]));
    to_array(py, compute(py, &engine, |engine| engine.warp_by_flow(&image, vectors, size, &options))?)
}
