//! The library's errors as Python's exceptions.

use std::io;
use std::path::PathBuf;

use pyo3::PyErr;
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyOSError, PyValueError};
use tiepoint::Error;

pyo3::import_exception!(tiepoint._errors, NoModelError);
pyo3::import_exception!(tiepoint._errors, DeviceError);

pub fn raise(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Io { path, source, .. } => os_error(path, &source, message),
        Error::Format { .. } => PyOSError::new_err(message),
        Error::Device(_) => DeviceError::new_err(message),
        Error::OutOfMemory(_) => PyMemoryError::new_err(message),
        Error::NoModel(reason) => NoModelError::new_err(reason),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        _ => PyValueError::new_err(message),
    }
}

fn os_error(path: PathBuf, source: &io::Error, message: String) -> PyErr {
    match source.raw_os_error() {
        // Given `errno`, Python chooses the subclass, such as `FileNotFoundError`, and prints the number itself.
        Some(errno) if cfg!(unix) => {
            let text = source.to_string();
            let without_number = text.split(" (os error").next().map(String::from);
            PyOSError::new_err((errno, without_number, path.into_os_string()))
        }
        _ => io::Error::new(source.kind(), message).into(),
    }
}
