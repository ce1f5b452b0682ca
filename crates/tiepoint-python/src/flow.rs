//! Optical flow.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use numpy::{PyArray1, PyArray2, PyArray3, PyArrayMethods, PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tiepoint::{Engine, Flow, FlowOptions, FlowSequence, draw};

use crate::call::{compute, prepare, raise};
use crate::image::{ImageArgument, to_array};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyFlow>()?;
    module.add_class::<PyFlowSequence>()?;
    module.add_function(wrap_pyfunction!(flow, module)?)?;
    module.add_function(wrap_pyfunction!(flow_derivatives, module)?)
}

#[pyclass(name = "Flow")]
pub struct PyFlow(pub Flow);

#[pymethods]
impl PyFlow {
    /// From a C-contiguous H × W × 2 array.
    #[new]
    fn new(vectors: PyReadonlyArray3<'_, f32>) -> PyResult<Self> {
        let (shape, values) = (vectors.shape(), vectors.as_slice()?);
        Flow::new(shape[1], shape[0], values.as_chunks().0.to_vec()).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn from_homography(width: usize, height: usize, homography: [[f64; 3]; 3]) -> PyResult<Self> {
        Flow::from_homography(width, height, &homography).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn open(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| Flow::open(path)).map(Self).map_err(raise)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(raise)
    }

    /// Moves the vectors into an H × W × 2 array, and leaves a flow of one pixel.
    fn take_array<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyArray3<f32>>> {
        let flow = std::mem::replace(&mut self.0, Flow::new(1, 1, vec![[0.0; 2]]).map_err(raise)?);
        let shape = [flow.height(), flow.width(), 2];
        PyArray1::from_vec(py, py.detach(|| flow.into_vectors()).map_err(raise)?.into_flattened()).reshape(shape)
    }

    fn range(&self) -> Option<(f64, f64)> {
        self.0.range()
    }

    fn endpoint_error(&self, py: Python<'_>, truth: &Self) -> PyResult<f64> {
        py.detach(|| self.0.endpoint_error(&truth.0)).map_err(raise)
    }

    fn consistent<'py>(&self, py: Python<'py>, backward: &Self) -> PyResult<Bound<'py, PyArray2<bool>>> {
        let mask = py.detach(|| self.0.consistent(&backward.0)).map_err(raise)?;
        PyArray1::from_vec(py, mask).reshape([self.0.height(), self.0.width()])
    }

    fn draw<'py>(&self, py: Python<'py>, max_motion: Option<f32>) -> PyResult<Bound<'py, PyAny>> {
        to_array(py, py.detach(|| draw::flow(&self.0, max_motion)).map_err(raise)?)
    }
}

#[pyfunction]
fn flow(
    frames: (ImageArgument<'_>, ImageArgument<'_>),
    initial: Option<&PyFlow>,
    device: &str,
    keywords: &Bound<'_, PyDict>,
) -> PyResult<PyFlow> {
    let mut options = FlowOptions::default();
    let (engine, first, second) =
        (prepare(device, keywords, &mut [&mut options])?, frames.0.image()?, frames.1.image()?);
    let found = compute(keywords.py(), &engine, |engine| match initial {
        Some(initial) => engine.flow_from(&first, &second, &initial.0, &options),
        None => engine.flow(&first, &second, &options),
    });
    found.map(PyFlow)
}

#[pyfunction]
fn flow_derivatives<'py>(
    frames: (ImageArgument<'py>, ImageArgument<'py>),
    device: &str,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let (engine, first, second) = (prepare(device, keywords, &mut [])?, frames.0.image()?, frames.1.image()?);
    let derivatives = compute(keywords.py(), &engine, |engine| engine.flow_derivatives(&first, &second))?;
    derivatives.into_iter().map(|image| to_array(keywords.py(), image)).collect()
}

#[pyclass(name = "FlowSequence", frozen)]
struct PyFlowSequence(Engine, Mutex<FlowSequence>);

#[pymethods]
impl PyFlowSequence {
    #[new]
    fn new(first: ImageArgument<'_>, device: &str, keywords: &Bound<'_, PyDict>) -> PyResult<Self> {
        let mut options = FlowOptions::default();
        let engine = prepare(device, keywords, &mut [&mut options])?;
        Ok(Self(engine, FlowSequence::new(&first.image()?, &options).map_err(raise)?.into()))
    }

    fn next(&self, py: Python<'_>, frame: ImageArgument<'_>) -> PyResult<PyFlow> {
        let frame = frame.image()?;
        let sequence = || self.1.lock().unwrap_or_else(PoisonError::into_inner);
        compute(py, &self.0, |engine| engine.flow_next(&mut sequence(), &frame)).map(PyFlow)
    }
}
