//! From a folder of photos to a COLMAP database, here or through workers.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use tiepoint::{Colmap, ColmapOptions, ColmapSummary, Engine, Progress, draw};

use crate::call::{compute, prepare, raise, set_options};
use crate::image::to_array;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Coordinator>()?;
    module.add_function(wrap_pyfunction!(colmap, module)?)?;
    module.add_function(wrap_pyfunction!(run_colmap_task, module)?)
}

/// The folder, the database, the masks, the pair list, the camera's parameters and the method.
#[derive(FromPyObject)]
struct Job(PathBuf, PathBuf, Option<PathBuf>, Option<PathBuf>, Option<Vec<f64>>, String);

impl Job {
    fn with(self, keywords: &Bound<'_, PyDict>) -> PyResult<Colmap> {
        let mut options = ColmapOptions::default().method(&self.5).map_err(raise)?;
        let mut detector = options.detector.clone();
        set_options(keywords, &mut [&mut options, &mut detector])?;
        Ok(Colmap::new(self.0, self.1)
            .masks(self.2)
            .pair_list(self.3)
            .camera_params(self.4)
            .options(options.detector(detector)))
    }
}

fn to_tuple(progress: Progress) -> (String, usize, usize) {
    (progress.stage.to_string(), progress.done, progress.total)
}

/// The fields of `tiepoint.ColmapSummary`.
fn to_dict(py: Python<'_>, summary: ColmapSummary) -> PyResult<Bound<'_, PyDict>> {
    let fields = PyDict::new(py);
    fields.set_item("_text", summary.to_string())?;
    fields.set_item("_picture", to_array(py, draw::match_matrix(&summary).map_err(raise)?)?)?;
    fields.set_item("images", summary.images)?;
    fields.set_item("new_images", summary.new_images)?;
    fields.set_item("skipped", pyo3::types::IntoPyDict::into_py_dict(summary.skipped, py)?)?;
    fields.set_item("pairing", summary.pairing.to_string())?;
    fields.set_item("pairs", summary.pairs)?;
    fields.set_item("new_pairs", summary.new_pairs)?;
    fields.set_item("verified_pairs", summary.verified_pairs)?;
    fields.set_item("unmatched", summary.unmatched)?;
    fields.set_item("groups", summary.groups)?;
    Ok(fields)
}

/// `limits` are the options of the engines. An exception in `progress` ends the run, and Ctrl-C is heard there too.
#[pyfunction]
fn colmap<'py>(
    job: Job,
    devices: Vec<String>,
    limits: &Bound<'py, PyDict>,
    progress: Option<Py<PyAny>>,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyDict>> {
    let (py, job, stopped) = (keywords.py(), job.with(keywords)?, Arc::new(AtomicBool::new(false)));
    let open = |device: &String| {
        let stopped = stopped.clone();
        Ok(prepare(device, limits, &mut [])?.interruptible(move || stopped.load(Ordering::Relaxed)))
    };
    let engines = devices.iter().map(open).collect::<PyResult<Vec<Engine>>>()?;
    let mut exception = None;
    let report = |state: Progress| {
        let call =
            |py: Python<'_>| progress.iter().try_for_each(|progress| progress.call1(py, to_tuple(state)).map(drop));
        if exception.is_none() {
            exception = Python::attach(|py| py.check_signals().and_then(|()| call(py))).err();
            stopped.store(exception.is_some(), Ordering::Relaxed);
        }
    };
    let result = py.detach(|| job.run(&engines, report));
    to_dict(py, exception.map_or_else(|| result.map_err(raise), Err)?)
}

#[pyfunction]
fn run_colmap_task<'py>(task: &[u8], device: &str, limits: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyBytes>> {
    let (py, engine) = (limits.py(), prepare(device, limits, &mut [])?);
    Ok(PyBytes::new(py, &compute(py, &engine, |engine| tiepoint::run_encoded_task(engine, task))?))
}

/// Hands out tasks as bytes, and writes their outcomes.
#[pyclass(frozen)]
struct Coordinator {
    open: Mutex<Option<tiepoint::Coordinator>>,
    engine: Engine,
}

impl Coordinator {
    fn take(&self) -> PyResult<tiepoint::Coordinator> {
        self.open
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
            .ok_or_else(|| PyValueError::new_err("the database is closed"))
    }

    /// A failure closes the database.
    fn step<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut tiepoint::Coordinator, &Engine) -> tiepoint::Result<T> + Send,
    ) -> PyResult<T> {
        let mut coordinator = self.take()?;
        let result = compute(py, &self.engine, |engine| work(&mut coordinator, engine))?;
        *self.open.lock().unwrap_or_else(PoisonError::into_inner) = Some(coordinator);
        Ok(result)
    }
}

#[pymethods]
impl Coordinator {
    #[new]
    fn new(job: Job, pairs_per_task: usize, keywords: &Bound<'_, PyDict>) -> PyResult<Self> {
        let (py, job) = (keywords.py(), job.with(keywords)?);
        let engine = prepare("cpu", &PyDict::new(py), &mut [])?;
        let open = py.detach(|| tiepoint::Coordinator::open(&job, 1, pairs_per_task)).map_err(raise)?;
        Ok(Self { open: Mutex::new(Some(open)), engine })
    }

    fn next_task<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyBytes>>> {
        Ok(self.step(py, |coordinator, engine| coordinator.next_encoded(engine))?.map(|task| PyBytes::new(py, &task)))
    }

    fn accept(&self, py: Python<'_>, outcome: &[u8]) -> PyResult<(String, usize, usize)> {
        self.step(py, |coordinator, _| coordinator.accept_encoded(outcome)).map(to_tuple)
    }

    fn finish<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let coordinator = self.take()?;
        to_dict(py, py.detach(|| coordinator.finish()).map_err(raise)?)
    }

    fn close(&self) {
        drop(self.take());
    }
}
