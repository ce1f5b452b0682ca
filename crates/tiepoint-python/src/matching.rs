//! Matches and the matcher.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tiepoint::{Descriptors, Guide, MatchOptions, Matches, Stereo};

use crate::call::{compute, prepare, raise};
use crate::features::{DescriptorTable, PyFeatures, rows};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyMatches>()?;
    module.add_function(wrap_pyfunction!(match_descriptors, module)?)?;
    module.add_function(wrap_pyfunction!(match_many, module)?)?;
    module.add_function(wrap_pyfunction!(match_guided, module)?)?;
    module.add_function(wrap_pyfunction!(nearest_two, module)?)
}

#[pyclass(name = "Matches", module = "tiepoint._native", frozen)]
pub struct PyMatches(pub Matches);

type Table<'py, T> = Bound<'py, PyArray2<T>>;
type Column<'py> = Bound<'py, PyArray1<f32>>;

#[pymethods]
impl PyMatches {
    #[new]
    fn new(
        pairs: PyReadonlyArray2<'_, u32>,
        distances: PyReadonlyArray1<'_, f32>,
        ratios: PyReadonlyArray1<'_, f32>,
    ) -> PyResult<Self> {
        Matches::new(rows(&pairs)?.to_vec(), distances.to_vec()?, ratios.to_vec()?).map(Self).map_err(raise)
    }

    /// The pairs, distances and ratios.
    fn arrays<'py>(&self, py: Python<'py>) -> PyResult<(Table<'py, i64>, Column<'py>, Column<'py>)> {
        let pairs = PyArray1::from_iter(py, self.0.pairs().as_flattened().iter().map(|&row| i64::from(row)));
        let [distances, ratios] = [self.0.distances(), self.0.ratios()].map(|column| PyArray1::from_slice(py, column));
        Ok((pairs.reshape([self.0.len(), 2])?, distances, ratios))
    }
}

#[derive(FromPyObject)]
enum Set<'py> {
    Features(Bound<'py, PyFeatures>),
    Table(DescriptorTable<'py>),
}

impl Set<'_> {
    fn descriptors(&self) -> PyResult<Descriptors> {
        let missing = || PyValueError::new_err("features without descriptors cannot be matched");
        match self {
            Self::Features(features) => features.get().0.descriptors().cloned().ok_or_else(missing),
            Self::Table(table) => table.to_descriptors(),
        }
    }
}

#[pyfunction]
fn match_descriptors(
    first: Set<'_>,
    second: Set<'_>,
    device: &str,
    options: &Bound<'_, PyDict>,
) -> PyResult<PyMatches> {
    let mut tests = MatchOptions::default();
    let (engine, first, second) =
        (prepare(device, options, &mut [&mut tests])?, first.descriptors()?, second.descriptors()?);
    compute(options.py(), &engine, |engine| engine.match_descriptors(&first, &second, &tests)).map(PyMatches)
}

#[pyfunction]
fn match_many(
    pairs: Vec<(Bound<'_, PyFeatures>, Bound<'_, PyFeatures>)>,
    device: &str,
    options: &Bound<'_, PyDict>,
) -> PyResult<Vec<PyMatches>> {
    let mut tests = MatchOptions::default();
    let engine = prepare(device, options, &mut [&mut tests])?;
    let pairs: Vec<_> = pairs.iter().map(|(first, second)| (&first.get().0, &second.get().0)).collect();
    Ok(compute(options.py(), &engine, |engine| engine.match_many(&pairs, &tests))?.into_iter().map(PyMatches).collect())
}

/// `geometry` is whether the matrix is a homography, the matrix and the threshold; or none for a stereo pair.
#[pyfunction]
fn match_guided(
    first: &PyFeatures,
    second: &PyFeatures,
    geometry: Option<(bool, [[f64; 3]; 3], f64)>,
    device: &str,
    options: &Bound<'_, PyDict>,
) -> PyResult<PyMatches> {
    let (mut tests, mut stereo) = (MatchOptions::default(), Stereo::default());
    let (engine, guide) = match geometry {
        Some((is_homography, matrix, threshold)) => {
            let guide = if is_homography { Guide::homography } else { Guide::fundamental };
            (prepare(device, options, &mut [&mut tests])?, guide(matrix, threshold))
        }
        None => (prepare(device, options, &mut [&mut tests, &mut stereo])?, Guide::stereo(stereo)),
    };
    compute(options.py(), &engine, |engine| engine.match_guided(&first.0, &second.0, &guide, &tests)).map(PyMatches)
}

#[pyfunction]
fn nearest_two<'py>(
    first: Set<'py>,
    second: Set<'py>,
    device: &str,
    options: &Bound<'py, PyDict>,
) -> PyResult<(Table<'py, i64>, Table<'py, f32>)> {
    let (py, engine, first, second) =
        (options.py(), prepare(device, options, &mut [])?, first.descriptors()?, second.descriptors()?);
    let found = compute(py, &engine, |engine| engine.nearest_two(&first, &second))?;
    let entries = found
        .as_flattened()
        .iter()
        .map(|entry| entry.map_or((-1, f32::INFINITY), |at| (i64::from(at.index), at.distance)));
    let (indices, distances): (Vec<_>, Vec<_>) = entries.unzip();
    Ok((
        PyArray1::from_vec(py, indices).reshape([found.len(), 2])?,
        PyArray1::from_vec(py, distances).reshape([found.len(), 2])?,
    ))
}
