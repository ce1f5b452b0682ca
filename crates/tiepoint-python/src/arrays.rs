//! Tables between NumPy and Rust.
//!
//! No binding borrows an array for writing. Such a borrow fails while another thread reads the same memory.

use numpy::ndarray::ArrayView2;
use numpy::{Element, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;

pub type Column<'py, T> = Bound<'py, PyArray1<T>>;
pub type Table<'py, T> = Bound<'py, PyArray2<T>>;
pub type Matrix = [[f64; 3]; 3];

/// The rows of a C-contiguous table that is `N` wide.
pub fn rows<'a, T: Element, const N: usize>(table: &'a PyReadonlyArray2<'_, T>) -> PyResult<&'a [[T; N]]> {
    let shape = table.shape();
    if shape[1] != N || !table.is_c_contiguous() {
        return Err(PyValueError::new_err(format!("expected {N} contiguous columns, got the shape {shape:?}")));
    }
    Ok(table.as_slice()?.as_chunks().0)
}

/// A copy of `rows`.
pub fn to_table<'py, T: Element, const N: usize>(py: Python<'py>, rows: &[[T; N]]) -> PyResult<Table<'py, T>> {
    PyArray1::from_slice(py, rows.as_flattened()).reshape([rows.len(), N])
}

/// A read-only table, `width` wide, that shares `values` and keeps `owner` alive.
///
/// # Safety
///
/// `values` must neither change nor move for as long as `owner` lives.
pub unsafe fn read_only_view<'py, T: Element>(
    owner: &Bound<'py, PyAny>,
    values: &[T],
    width: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let view = ArrayView2::from_shape((values.len() / width, width), values);
    let view = view.map_err(|error| PyValueError::new_err(error.to_string()))?;
    // SAFETY: the caller vouches for `values`.
    let table = unsafe { PyArray2::borrow_from_array(&view, owner.clone()) };
    let is_writeable = false;
    table.call_method1(intern!(owner.py(), "setflags"), (is_writeable,))?;
    Ok(table.into_any())
}
