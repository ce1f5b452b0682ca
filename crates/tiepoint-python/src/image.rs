//! Images between NumPy and the library.

use numpy::{Element, PyArray1, PyArrayMethods, PyReadonlyArray2, PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use tiepoint::{Image, Sample, Samples};

use crate::call::raise;

#[derive(FromPyObject)]
enum Pixels<'py> {
    U8(PyReadonlyArray3<'py, u8>),
    U16(PyReadonlyArray3<'py, u16>),
    I16(PyReadonlyArray3<'py, i16>),
    F32(PyReadonlyArray3<'py, f32>),
    F64(PyReadonlyArray3<'py, f64>),
}

/// What `tiepoint._images.prepare` makes: C-contiguous pixels, a range and a mask.
#[derive(FromPyObject)]
pub struct ImageArgument<'py>(Pixels<'py>, Option<(f64, f64)>, Option<PyReadonlyArray2<'py, u8>>);

impl ImageArgument<'_> {
    /// The image, borrowed from the arrays.
    pub fn image(&self) -> PyResult<Image<'_>> {
        fn borrow<'a, T: Sample + Element>(array: &'a PyReadonlyArray3<'_, T>) -> PyResult<Image<'a>> {
            let shape = array.shape();
            Image::new(shape[1], shape[0], shape[2], array.as_slice()?).map_err(raise)
        }
        let mut image = match &self.0 {
            Pixels::U8(array) => borrow(array),
            Pixels::U16(array) => borrow(array),
            Pixels::I16(array) => borrow(array),
            Pixels::F32(array) => borrow(array),
            Pixels::F64(array) => borrow(array),
        }?;
        if let Some((black, white)) = self.1 {
            image = image.with_range(black, white).map_err(raise)?;
        }
        match &self.2 {
            Some(mask) => image.with_mask(mask.as_slice()?).map_err(raise),
            None => Ok(image),
        }
    }
}

/// An `H × W` or `H × W × C` array that takes over the samples of an image without gaps between its rows.
pub fn to_array<'py>(py: Python<'py>, image: Image<'_>) -> PyResult<Bound<'py, PyAny>> {
    fn wrap<'py, T: Element>(py: Python<'py>, values: Vec<T>, shape: &[usize]) -> PyResult<Bound<'py, PyAny>> {
        Ok(PyArray1::from_vec(py, values).reshape(shape)?.into_any())
    }
    let shape = [image.height(), image.width(), image.channels()];
    let shape = &shape[..if image.channels() == 1 { 2 } else { 3 }];
    match image.into_samples() {
        Samples::U8(values) => wrap(py, values.into_owned(), shape),
        Samples::U16(values) => wrap(py, values.into_owned(), shape),
        Samples::I16(values) => wrap(py, values.into_owned(), shape),
        Samples::F32(values) => wrap(py, values.into_owned(), shape),
        Samples::F64(values) => wrap(py, values.into_owned(), shape),
        other => Err(PyTypeError::new_err(format!("NumPy has no type for {other:?}"))),
    }
}
