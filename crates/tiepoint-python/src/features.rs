//! Features, detection and description.

use numpy::ndarray::ArrayView2;
use numpy::{Element, PyArray2, PyArrayMethods, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tiepoint::{Angles, DescriptorValues, Descriptors, Detector, Features, Keypoint, Pyramid, draw};

use crate::call::{compute, prepare, raise};
use crate::image::{ImageArgument, to_array};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyFeatures>()?;
    module.add_class::<PyPyramid>()?;
    module.add_function(wrap_pyfunction!(detect, module)?)?;
    module.add_function(wrap_pyfunction!(hessian_maps, module)?)?;
    module.add_function(wrap_pyfunction!(describe, module)?)
}

/// The rows of a C-contiguous table that is `N` wide.
pub fn rows<'a, T: Element, const N: usize>(table: &'a PyReadonlyArray2<'_, T>) -> PyResult<&'a [[T; N]]> {
    if table.shape()[1] != N || !table.is_c_contiguous() {
        return Err(PyValueError::new_err(format!(
            "expected {N} contiguous columns, got the shape {:?}",
            table.shape()
        )));
    }
    Ok(table.as_slice()?.as_chunks().0)
}

/// A table of x, y, scale, angle, response and sign.
fn keypoints(table: &PyReadonlyArray2<'_, f32>) -> PyResult<Vec<Keypoint>> {
    let keypoint = |&[x, y, scale, angle, response, sign]: &[f32; 6]| {
        let mut keypoint = Keypoint::new(x, y, scale, angle);
        (keypoint.response, keypoint.sign) = (response, sign);
        keypoint
    };
    Ok(rows(table)?.iter().map(keypoint).collect())
}

/// A C-contiguous table of descriptors.
#[derive(FromPyObject)]
pub enum DescriptorTable<'py> {
    U8(PyReadonlyArray2<'py, u8>),
    F32(PyReadonlyArray2<'py, f32>),
}

impl DescriptorTable<'_> {
    pub fn to_descriptors(&self) -> PyResult<Descriptors> {
        match self {
            Self::U8(table) => Descriptors::from_u8(table.shape()[1], table.to_vec()?),
            Self::F32(table) => Descriptors::from_f32(table.shape()[1], table.to_vec()?),
        }
        .map_err(raise)
    }
}

#[pyclass(name = "Features", module = "tiepoint._native", frozen)]
pub struct PyFeatures(pub Features);

/// A read-only array that borrows `values` from `owner`.
fn view<'py, T: Element>(owner: &Bound<'py, PyFeatures>, values: &[T], width: usize) -> PyResult<Bound<'py, PyAny>> {
    let table = ArrayView2::from_shape((values.len() / width, width), values).expect("whole rows");
    // SAFETY: the values belong to `owner`, which never changes or moves them, and the array keeps it alive.
    let array = unsafe { PyArray2::borrow_from_array(&table, owner.clone().into_any()) };
    array.try_readwrite()?.make_nonwriteable();
    Ok(array.into_any())
}

#[pymethods]
impl PyFeatures {
    #[new]
    fn new(
        table: PyReadonlyArray2<'_, f32>,
        descriptors: Option<(DescriptorTable<'_>, String, String)>,
        covariances: Option<PyReadonlyArray2<'_, f32>>,
        image_size: Option<(usize, usize)>,
        range: Option<(f64, f64)>,
    ) -> PyResult<Self> {
        let describe = |(table, kind, normalization): (DescriptorTable, String, String)| -> PyResult<_> {
            Ok(table.to_descriptors()?.with_kind(kind.parse().map_err(raise)?, normalization.parse().map_err(raise)?))
        };
        let mut features = Features::new(keypoints(&table)?, descriptors.map(describe).transpose()?).map_err(raise)?;
        if let Some(covariances) = covariances {
            features = features.with_covariances(rows(&covariances)?.to_vec()).map_err(raise)?;
        }
        if let Some((width, height)) = image_size {
            features = features.with_image_size(width, height);
        }
        if let Some((black, white)) = range {
            features = features.with_range(black, white);
        }
        Ok(Self(features))
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn table<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let features = &this.get().0;
        view::<f32>(this, bytemuck::cast_slice(this.py().detach(|| features.keypoints()).map_err(raise)?), 6)
    }

    fn descriptors<'py>(this: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let Some(descriptors) = this.get().0.descriptors() else { return Ok(None) };
        match this.py().detach(|| descriptors.values()).map_err(raise)? {
            DescriptorValues::U8(values) => view(this, values, descriptors.dimension()).map(Some),
            DescriptorValues::F32(values) => view(this, values, descriptors.dimension()).map(Some),
            _ => Err(PyTypeError::new_err(format!("NumPy has no type for {descriptors}"))),
        }
    }

    fn covariances<'py>(this: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, PyAny>>> {
        this.get().0.covariances().map(|covariances| view(this, covariances.as_flattened(), 3)).transpose()
    }

    /// The descriptors' kind, normalization, length and element type.
    fn labels(&self) -> Option<(String, String, usize, String)> {
        let labels = |known: &Descriptors| {
            (
                known.kind().to_string(),
                known.normalization().to_string(),
                known.dimension(),
                known.element().to_string(),
            )
        };
        self.0.descriptors().map(labels)
    }

    fn image_size(&self) -> Option<(usize, usize)> {
        self.0.image_size()
    }

    fn range(&self) -> Option<(f64, f64)> {
        self.0.range()
    }

    fn select(&self, py: Python<'_>, rows: Vec<usize>) -> PyResult<Self> {
        py.detach(|| self.0.select(&rows)).map(Self).map_err(raise)
    }
}

fn prepare_detector(method: &str, device: &str, options: &Bound<'_, PyDict>) -> PyResult<(tiepoint::Engine, Detector)> {
    let mut detector: Detector = method.parse().map_err(raise)?;
    Ok((prepare(device, options, &mut [&mut detector])?, detector))
}

fn angles(are_given: bool) -> Angles {
    if are_given { Angles::Given } else { Angles::Computed }
}

#[pyfunction]
fn detect(image: ImageArgument<'_>, method: &str, device: &str, options: &Bound<'_, PyDict>) -> PyResult<PyFeatures> {
    let ((engine, detector), image) = (prepare_detector(method, device, options)?, image.image()?);
    compute(options.py(), &engine, |engine| engine.detect(&image, detector)).map(PyFeatures)
}

#[pyfunction]
fn describe(
    image: ImageArgument<'_>,
    table: PyReadonlyArray2<'_, f32>,
    has_angles: bool,
    method: &str,
    device: &str,
    options: &Bound<'_, PyDict>,
) -> PyResult<PyFeatures> {
    let ((engine, detector), image, keypoints) =
        (prepare_detector(method, device, options)?, image.image()?, keypoints(&table)?);
    compute(options.py(), &engine, |engine| engine.describe(&image, &keypoints, angles(has_angles), detector))
        .map(PyFeatures)
}

/// Dxx, Dyy, Dxy and the response, and their step.
#[pyfunction]
fn hessian_maps<'py>(
    image: ImageArgument<'py>,
    octave: usize,
    interval: usize,
    device: &str,
    options: &Bound<'py, PyDict>,
) -> PyResult<(Vec<Bound<'py, PyAny>>, usize)> {
    let (py, image, mut surf) = (options.py(), image.image()?, tiepoint::Surf::default());
    let engine = prepare(device, options, &mut [&mut surf])?;
    let maps = compute(py, &engine, |engine| engine.hessian_maps(&image, &surf, octave, interval))?;
    let arrays = [maps.dxx, maps.dyy, maps.dxy, maps.response].into_iter().map(|map| to_array(py, map));
    Ok((arrays.collect::<PyResult<_>>()?, maps.step))
}

#[pyclass(name = "Pyramid", module = "tiepoint._native", frozen)]
struct PyPyramid(Pyramid<'static>);

#[pymethods]
impl PyPyramid {
    #[new]
    fn new(image: ImageArgument<'_>, method: &str, device: &str, options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let ((engine, detector), image) = (prepare_detector(method, device, options)?, image.image()?);
        options.py().detach(|| engine.pyramid(&image, detector)).map(Self).map_err(raise)
    }

    fn describe(&self, py: Python<'_>, table: PyReadonlyArray2<'_, f32>, has_angles: bool) -> PyResult<PyFeatures> {
        let keypoints = keypoints(&table)?;
        py.detach(|| self.0.describe(&keypoints, angles(has_angles))).map(PyFeatures).map_err(raise)
    }

    fn describe_rectangles(&self, py: Python<'_>, rectangles: PyReadonlyArray2<'_, f32>) -> PyResult<PyFeatures> {
        let rectangles = rows(&rectangles)?;
        py.detach(|| self.0.describe_rectangles(rectangles)).map(PyFeatures).map_err(raise)
    }

    fn octaves(&self) -> (i32, i32) {
        (self.0.octaves().start, self.0.octaves().end)
    }

    fn levels(&self, layer: &str) -> PyResult<usize> {
        Ok(self.0.levels(layer.parse().map_err(raise)?))
    }

    fn layer<'py>(&self, py: Python<'py>, layer: &str, octave: i32, level: usize) -> PyResult<Bound<'py, PyAny>> {
        to_array(py, py.detach(|| self.0.layer(layer.parse()?, octave, level)).map_err(raise)?)
    }

    fn draw<'py>(&self, py: Python<'py>, layer: &str, features: Option<&PyFeatures>) -> PyResult<Bound<'py, PyAny>> {
        let marks = || features.map_or(Ok(&[][..]), |features| features.0.keypoints());
        to_array(py, py.detach(|| draw::pyramid(&self.0, layer.parse()?, marks()?)).map_err(raise)?)
    }
}
