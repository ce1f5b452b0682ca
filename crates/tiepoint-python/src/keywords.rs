//! Python's keywords as the library's options.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyString};
use tiepoint::{OptionType, OptionValue, Options};

use crate::errors::raise;

/// Sets each keyword on the first of `targets` that has an option of its name.
pub fn set_options(keywords: &Bound<'_, PyDict>, targets: &mut [&mut dyn Options]) -> PyResult<()> {
    for (name, value) in keywords {
        set_option(name.extract()?, &value, targets)?;
    }
    Ok(())
}

fn set_option(name: &str, value: &Bound<'_, PyAny>, targets: &mut [&mut dyn Options]) -> PyResult<()> {
    for target in targets.iter_mut() {
        if let Some(wanted) = target.type_of(name) {
            return target.set_value(name, &to_value(value, wanted)?).map_err(raise);
        }
    }
    let names: Vec<&str> = targets.iter().flat_map(|target| target.list()).map(|option| option.name).collect();
    Err(PyTypeError::new_err(format!("there is no option {name}; the options are {}", names.join(", "))))
}

/// Whether the value suits the option is for the library to say.
fn to_value(value: &Bound<'_, PyAny>, wanted: OptionType) -> PyResult<OptionValue> {
    if value.is_none() {
        return Ok(OptionValue::None);
    }
    match wanted {
        OptionType::Optional(&inner) => to_value(value, inner),
        OptionType::Path => Ok(OptionValue::Path(value.extract()?)),
        OptionType::List(&item) if !value.is_instance_of::<PyString>() => {
            let values: PyResult<_> = value.try_iter()?.map(|member| to_value(&member?, item)).collect();
            Ok(OptionValue::List(values?))
        }
        OptionType::List(_) => Ok(OptionValue::Text(value.extract()?)),
        _ => to_scalar(value),
    }
}

fn to_scalar(value: &Bound<'_, PyAny>) -> PyResult<OptionValue> {
    if let Ok(switch) = value.cast::<PyBool>() {
        return Ok(OptionValue::Bool(switch.is_true()));
    }
    if let Ok(number) = value.cast::<PyFloat>() {
        return Ok(OptionValue::Number(number.value()));
    }
    if value.is_instance_of::<PyInt>()
        && let Ok(integer) = value.extract::<i64>()
    {
        return Ok(OptionValue::Integer(integer.into()));
    }
    // A choice in any letter case, or a number of another type, such as NumPy's, which means what it prints.
    Ok(OptionValue::Text(value.str()?.to_cow()?.to_lowercase()))
}
