//! The values of options, as a front end has them.

use std::fmt;
use std::path::PathBuf;

/// The values that an option can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OptionType {
    /// True or false.
    Bool,
    /// A whole number.
    Integer,
    /// Any number.
    Number,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// The name of a file or a folder.
    Path,
    /// Any number of values of one type.
    List(&'static OptionType),
    /// A value of this type, or none.
    Optional(&'static OptionType),
}

/// A value for [`Options::set_value`](crate::options::Options::set_value).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum OptionValue {
    /// For an option that may be absent.
    None,
    /// For a switch.
    Bool(bool),
    /// For any number; 0 and 1 also serve for a switch.
    Integer(i128),
    /// For a number that need not be whole.
    Number(f64),
    /// A choice, or any other value in the form that [`Options::set`](crate::options::Options::set) reads.
    Text(String),
    /// For a file or a folder.
    Path(PathBuf),
    /// For a list.
    List(Vec<OptionValue>),
}

impl fmt::Display for OptionValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => write!(f, "none"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Integer(value) => write!(f, "{value}"),
            // This form keeps the ".0" that tells it from a whole number.
            Self::Number(value) => write!(f, "{value:?}"),
            Self::Text(text) => write!(f, "{text}"),
            Self::Path(path) => write!(f, "{}", path.display()),
            Self::List(values) => {
                let texts: Vec<String> = values.iter().map(Self::to_string).collect();
                write!(f, "{}", texts.join(","))
            }
        }
    }
}
