//! Resampling images.

use std::path::PathBuf;

use numpy::{PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tiepoint::{Input, Raster, ReadOptions, WarpOptions};

use crate::align::GivenDeformation;
use crate::arrays::Matrix;
use crate::call::compute;
use crate::engines::engine_for;
use crate::image::{HostImage, to_array};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(warp_file, module)?)?;
    module.add_function(wrap_pyfunction!(warp_by_flow, module)?)?;
    module.add_function(wrap_pyfunction!(warp_by_matrix, module)?)
}

#[pyfunction]
fn warp_by_matrix<'py>(
    image: HostImage<'py>,
    matrix: Matrix,
    deformation: Option<GivenDeformation<'py>>,
    size: (usize, usize),
    device: &str,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = keywords.py();
    let mut options = WarpOptions::default();
    let engine = engine_for(device, keywords, &mut [&mut options])?;
    let image = image.image()?;
    let deformation = deformation.map(|given| given.checked()).transpose()?;
    let warped =
        compute(py, &engine, |engine| engine.warp_deformed(&image, &matrix, deformation.as_ref(), size, &options))?;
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

/// What `tiepoint.warp_file` reads and writes.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Files {
    source: PathBuf,
    page: usize,
    like: PathBuf,
    /// Those of the two images of the transform, if it says.
    shapes: [Option<(usize, usize)>; 2],
    output: PathBuf,
}

#[pyfunction]
fn warp_file<'py>(
    files: Files,
    matrix: Matrix,
    deformation: Option<GivenDeformation<'py>>,
    device: &str,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<()> {
    let mut options = WarpOptions::default();
    let engine = engine_for(device, keywords, &mut [&mut options])?;
    let deformation = deformation.map(|given| given.checked()).transpose()?;
    compute(keywords.py(), &engine, |engine| {
        let like = Input::open(&files.like)?;
        let raster = Raster::open_with(&files.source, &ReadOptions::default().page(files.page))?;
        let found_for = files.shapes.map(|shape| shape.map(|(height, width)| (width, height)));
        let size = raster.warped_size(found_for, Some(&like))?;
        let options = raster.suited(&options);
        let warped = raster.map(|image| engine.warp_deformed(image, &matrix, deformation.as_ref(), size, &options))?;
        warped.with_georeference(like.georeference().cloned()).save(&files.output)
    })
}
