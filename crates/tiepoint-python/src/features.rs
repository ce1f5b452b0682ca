//! Sets of features.

use numpy::{PyArrayMethods, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use tiepoint::{DescriptorValues, Descriptors, Element, Features, Keypoint, Normalization};

use crate::arrays::{read_only_view, rows};
use crate::errors::raise;

/// x, y, scale, angle, response and sign, which is also the layout of a [`Keypoint`].
const KEYPOINT_COLUMNS: usize = 6;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyFeatures>()
}

pub fn to_keypoints(table: &PyReadonlyArray2<'_, f32>) -> PyResult<Vec<Keypoint>> {
    let rows: &[[f32; KEYPOINT_COLUMNS]] = rows(table)?;
    Ok(rows.iter().map(|&row| bytemuck::cast(row)).collect())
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
            Self::U8(table) => Descriptors::from_u8(table.shape()[1], table.to_vec()?).map_err(raise),
            Self::F32(table) => Descriptors::from_f32(table.shape()[1], table.to_vec()?).map_err(raise),
        }
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct GivenDescriptors<'py> {
    values: DescriptorTable<'py>,
    kind: String,
    normalization: String,
}

impl GivenDescriptors<'_> {
    fn to_descriptors(&self) -> PyResult<Descriptors> {
        let descriptors = self.values.to_descriptors()?;
        let kind = self.kind.parse().map_err(raise)?;
        let normalization = self.normalization.parse().map_err(raise)?;
        Ok(descriptors.with_kind(kind, normalization))
    }
}

#[derive(IntoPyObject)]
struct DescriptorLabels {
    kind: String,
    normalization: String,
    dimension: usize,
    element: String,
}

#[pyclass(name = "Features", module = "tiepoint._native", frozen)]
pub struct PyFeatures(pub Features);

#[pymethods]
impl PyFeatures {
    #[new]
    fn new(
        keypoints: PyReadonlyArray2<'_, f32>,
        descriptors: Option<GivenDescriptors<'_>>,
        covariances: Option<PyReadonlyArray2<'_, f32>>,
        image_size: Option<(usize, usize)>,
        range: Option<(f64, f64)>,
    ) -> PyResult<Self> {
        let keypoints = to_keypoints(&keypoints)?;
        let descriptors = descriptors.map(|given| given.to_descriptors()).transpose()?;
        let mut features = Features::new(keypoints, descriptors).map_err(raise)?;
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

    fn keypoints<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let features = &this.get().0;
        let keypoints = this.py().detach(|| features.keypoints()).map_err(raise)?;
        // SAFETY: the keypoints belong to `this`, which is immutable.
        unsafe { read_only_view::<f32>(this, bytemuck::cast_slice(keypoints), KEYPOINT_COLUMNS) }
    }

    fn descriptors<'py>(this: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let Some(descriptors) = this.get().0.descriptors() else { return Ok(None) };
        let values = this.py().detach(|| descriptors.values()).map_err(raise)?;
        // SAFETY: the values belong to `this`, which is immutable.
        unsafe {
            match values {
                DescriptorValues::U8(values) => read_only_view(this, values, descriptors.dimension()).map(Some),
                DescriptorValues::F32(values) => read_only_view(this, values, descriptors.dimension()).map(Some),
                _ => Err(PyTypeError::new_err(format!("NumPy has no type for {descriptors}"))),
            }
        }
    }

    /// Rows of xx, xy and yy.
    fn covariances<'py>(this: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let Some(covariances) = this.get().0.covariances() else { return Ok(None) };
        // SAFETY: the covariances belong to `this`, which is immutable.
        unsafe { read_only_view(this, covariances.as_flattened(), 3).map(Some) }
    }

    fn labels(&self) -> Option<DescriptorLabels> {
        let descriptors = self.0.descriptors()?;
        Some(DescriptorLabels {
            kind: descriptors.kind().to_string(),
            normalization: descriptors.normalization().to_string(),
            dimension: descriptors.dimension(),
            element: descriptors.element().to_string(),
        })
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

    /// The keypoints, with their descriptors as RootSIFT in floats.
    fn with_root_floats(&self, py: Python<'_>) -> PyResult<Self> {
        let convert = || {
            let converted = self.0.descriptors().map(|own| own.converted(Normalization::Root, Element::F32));
            Features::new(self.0.keypoints()?.to_vec(), converted.transpose()?)
        };
        py.detach(convert).map(Self).map_err(raise)
    }
}
