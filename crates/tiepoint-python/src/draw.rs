//! Pictures of keypoints, matches and pyramids.

use numpy::PyReadonlyArray2;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tiepoint::{Keypoint, PointPairs, draw};

use crate::call::raise;
use crate::image::{ImageArgument, to_array};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(draw_keypoints, module)?)?;
    module.add_function(wrap_pyfunction!(draw_matches, module)?)
}

fn rows<const N: usize>(table: &PyReadonlyArray2<'_, f64>) -> PyResult<Vec<[f64; N]>> {
    let table = table.as_array();
    if table.ncols() != N {
        return Err(PyValueError::new_err(format!("expected {N} columns, got {}", table.ncols())));
    }
    Ok(table.rows().into_iter().map(|row| std::array::from_fn(|column| row[column])).collect())
}

/// `keypoints` has the columns x, y, scale and angle.
#[pyfunction]
fn draw_keypoints<'py>(
    py: Python<'py>,
    image: ImageArgument<'py>,
    keypoints: PyReadonlyArray2<'py, f64>,
) -> PyResult<Bound<'py, PyAny>> {
    let keypoint = |[x, y, scale, angle]: [f64; 4]| Keypoint::new(x as f32, y as f32, scale as f32, angle as f32);
    let (image, keypoints): (_, Vec<_>) = (image.image()?, rows(&keypoints)?.into_iter().map(keypoint).collect());
    to_array(py, py.detach(|| draw::keypoints(&image, &keypoints)).map_err(raise)?)
}

#[pyfunction]
fn draw_matches<'py>(
    py: Python<'py>,
    images: (ImageArgument<'py>, ImageArgument<'py>),
    points: (PyReadonlyArray2<'py, f64>, PyReadonlyArray2<'py, f64>),
    homography: Option<[[f64; 3]; 3]>,
) -> PyResult<Bound<'py, PyAny>> {
    let (first, second) = (images.0.image()?, images.1.image()?);
    let pairs = PointPairs::new(rows(&points.0)?, rows(&points.1)?).map_err(raise)?;
    to_array(py, py.detach(|| draw::matches(&first, &second, &pairs, homography.as_ref())).map_err(raise)?)
}
