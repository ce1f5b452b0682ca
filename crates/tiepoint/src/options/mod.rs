//! Options by name.
//!
//! Each option is declared once, by `options!`, with its documentation, default, range and group. From that table come
//! the command's flags, Python's keywords with their types and help, and `docs/options.md`.

mod declare;
mod field;
mod part;
#[cfg(test)]
mod tests;
mod value;

pub(crate) use declare::{choice, options};
pub(crate) use field::{Field, check_range, convert, describe_range, parse};
pub(crate) use part::Listing;
pub use value::{OptionType, OptionValue};

use crate::error::{Error, Result};

/// What an option is called and does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OptionInfo {
    /// The name of the field, the setter and the Python keyword. The flag has `-` for `_`.
    pub name: &'static str,
    /// Its documentation.
    pub help: &'static str,
    /// Its present value, as [`Options::set`] reads it.
    pub value: String,
    /// The words that it takes, if it is a choice or a switch.
    pub choices: &'static [&'static str],
    /// The values that it can hold.
    pub value_type: OptionType,
    /// The bounds on a number, in words, such as "at least 1".
    pub range: Option<&'static str>,
    /// The heading under which it is listed.
    pub group: &'static str,
    /// Whether it is one of the few that most people need.
    pub is_common: bool,
}

/// A set of options that can be listed and set by name.
pub trait Options {
    /// Every option with its present value.
    fn list(&self) -> Vec<OptionInfo>;

    /// Sets the option `name` from text: a number, `true`, `false`, a choice, a path, a list with commas, or `none`.
    fn set(&mut self, name: &str, value: &str) -> Result<()>;

    /// Refuses, by name, the first option that is out of its range. Every call that takes options does this.
    fn check(&self) -> Result<()>;

    /// Sets the option `name` from a typed value.
    ///
    /// ```
    /// use tiepoint::{OptionValue, Options, Sift};
    /// let mut sift = Sift::default();
    /// sift.set_value("max_features", &OptionValue::Integer(500))?;
    /// assert_eq!(sift.max_features, Some(500));
    /// # Ok::<(), tiepoint::Error>(())
    /// ```
    fn set_value(&mut self, name: &str, value: &OptionValue) -> Result<()> {
        self.set(name, &value.to_string())
    }

    /// The type of the option `name`, if there is one.
    fn type_of(&self, name: &str) -> Option<OptionType> {
        let option = self.list().into_iter().find(|option| option.name == name)?;
        Some(option.value_type)
    }
}

/// The error for a name that `options` do not have.
pub(crate) fn unknown(name: &str, options: &impl Options) -> Error {
    let names: Vec<&str> = options.list().iter().map(|option| option.name).collect();
    Error::InvalidInput(format!("there is no option {name} here; the options are {}", names.join(", ")))
}
