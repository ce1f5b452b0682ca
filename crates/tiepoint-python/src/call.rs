//! What every computing call does: read its keywords, find its engine, release the GIL and translate errors.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyOSError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tiepoint::{Device, Engine, EngineOptions, Error, Options};

pyo3::import_exception!(tiepoint._errors, NoModelError);
pyo3::import_exception!(tiepoint._errors, DeviceError);

/// The Python exception for an error of the library.
pub fn raise(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Io { path, source, .. } => match source.raw_os_error() {
            Some(code) if cfg!(unix) => {
                let text = source.to_string();
                PyOSError::new_err((code, text.split(" (os error").next().map(String::from), path.into_os_string()))
            }
            _ => std::io::Error::new(source.kind(), message).into(),
        },
        Error::Format { .. } => PyOSError::new_err(message),
        Error::Device(_) => DeviceError::new_err(message),
        Error::OutOfMemory(_) => PyMemoryError::new_err(message),
        Error::NoModel(reason) => NoModelError::new_err(reason),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        _ => PyValueError::new_err(message),
    }
}

/// Sets each keyword on the first of `targets` that has an option of its name.
pub fn set_options(keywords: &Bound<'_, PyDict>, targets: &mut [&mut dyn Options]) -> PyResult<()> {
    let names: Vec<Vec<_>> =
        targets.iter().map(|target| target.list().iter().map(|option| option.name).collect()).collect();
    for (name, value) in keywords {
        let name: String = name.extract()?;
        let Some(target) = names.iter().position(|names| names.contains(&name.as_str())) else {
            return Err(PyTypeError::new_err(format!(
                "there is no option {name}; the options are {}",
                names.concat().join(", ")
            )));
        };
        // Python's None, True and False are the library's none, true and false.
        targets[target].set(&name, &value.str()?.to_cow()?.to_lowercase()).map_err(raise)?;
    }
    Ok(())
}

/// The engine for `device`. Keywords that none of `targets` takes may be options of the engine.
pub fn prepare(device: &str, keywords: &Bound<'_, PyDict>, targets: &mut [&mut dyn Options]) -> PyResult<Engine> {
    let mut options = EngineOptions::default();
    if !keywords.is_empty() {
        let mut all: Vec<&mut dyn Options> =
            targets.iter_mut().map(|target| &mut **target as &mut dyn Options).collect();
        all.push(&mut options);
        set_options(keywords, &mut all)?;
    }
    engine(keywords.py(), device.parse().map_err(raise)?, options)
}

/// Engines are kept for the next call. The list is locked only under the GIL, so a fork never finds it held.
fn engine(py: Python<'_>, device: Device, options: EngineOptions) -> PyResult<Engine> {
    const KEPT: usize = 8;
    type Key = (u32, Device, EngineOptions);
    static ENGINES: Mutex<Vec<(Key, Engine)>> = Mutex::new(Vec::new());
    let engines = || ENGINES.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (std::process::id(), device, options);
    if let Some((_, engine)) = engines().iter().find(|entry| entry.0 == key) {
        return Ok(engine.clone());
    }
    let opened = py.detach(|| Engine::with_options(device, &key.2)).map_err(raise)?;
    let mut engines = engines();
    if let Some((_, engine)) = engines.iter().find(|entry| entry.0 == key) {
        return Ok(engine.clone());
    }
    // A forked child must not close what its parent opened.
    engines.extract_if(.., |entry| entry.0.0 != key.0).for_each(std::mem::forget);
    if engines.len() == KEPT {
        engines.remove(0);
    }
    engines.push((key, opened.clone()));
    Ok(opened)
}

/// Runs `work` without the GIL. Ctrl-C stops it.
pub fn compute<T: Send>(
    py: Python<'_>,
    engine: &Engine,
    work: impl FnOnce(&Engine) -> tiepoint::Result<T> + Send,
) -> PyResult<T> {
    const PATIENCE: Duration = Duration::from_millis(50);
    struct Watch {
        stopped: AtomicBool,
        last_look: Mutex<Instant>,
        exception: Mutex<Option<PyErr>>,
    }
    let watch = Arc::new(Watch { stopped: false.into(), last_look: Instant::now().into(), exception: None.into() });
    let (shared, caller) = (watch.clone(), std::thread::current().id());
    let engine = engine.interruptible(move || {
        if std::thread::current().id() == caller && !shared.stopped.load(Ordering::Relaxed) {
            let mut last_look = shared.last_look.lock().unwrap_or_else(PoisonError::into_inner);
            if last_look.elapsed() > PATIENCE {
                *last_look = Instant::now();
                if let Err(exception) = Python::attach(|py| py.check_signals()) {
                    *shared.exception.lock().unwrap_or_else(PoisonError::into_inner) = Some(exception);
                    shared.stopped.store(true, Ordering::Relaxed);
                }
            }
        }
        shared.stopped.load(Ordering::Relaxed)
    });
    let result = py.detach(|| crate::profile::timed(&engine, work));
    let exception = watch.exception.lock().unwrap_or_else(PoisonError::into_inner).take();
    exception.map_or_else(|| result.map_err(raise), Err)
}
