//! The Rust types that an option can have, and their ranges.

use std::fmt::Debug;
use std::ops::{Bound, RangeBounds};
use std::path::PathBuf;

use super::value::{OptionType, OptionValue};
use crate::error::{Error, Result};

/// The type of a field in a struct of options.
pub(crate) trait Field: Sized {
    const TYPE: OptionType;
    const CHOICES: &'static [&'static str] = &[];
    /// What a range bounds: the type itself, or the content of an `Option` or a `Vec`.
    type Bounded;

    fn from_text(text: &str) -> Option<Self>;

    /// Is never given [`OptionValue::Text`], which goes to [`Self::from_text`].
    fn from_typed(value: &OptionValue) -> Option<Self>;

    /// The form that [`Self::from_text`] reads. Databases store it.
    fn to_text(&self) -> String;

    fn bounded(&self) -> impl Iterator<Item = &Self::Bounded>;

    /// What completes "the option must be".
    fn expected() -> String;

    fn from_value(value: &OptionValue) -> Option<Self> {
        match value {
            OptionValue::Text(text) => Self::from_text(text),
            typed => Self::from_typed(typed),
        }
    }
}

impl Field for bool {
    const TYPE: OptionType = OptionType::Bool;
    const CHOICES: &'static [&'static str] = &["true", "false"];
    type Bounded = Self;

    fn from_text(text: &str) -> Option<Self> {
        match text {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        }
    }

    fn from_typed(value: &OptionValue) -> Option<Self> {
        match *value {
            OptionValue::Bool(value) => Some(value),
            OptionValue::Integer(0) => Some(false),
            OptionValue::Integer(1) => Some(true),
            _ => None,
        }
    }

    fn to_text(&self) -> String {
        self.to_string()
    }

    fn bounded(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self)
    }

    fn expected() -> String {
        "true or false".into()
    }
}

macro_rules! integer_fields {
    ($($type:ty),*) => {$(
        impl Field for $type {
            const TYPE: OptionType = OptionType::Integer;
            type Bounded = Self;

            fn from_text(text: &str) -> Option<Self> {
                text.parse().ok()
            }

            fn from_typed(value: &OptionValue) -> Option<Self> {
                match *value {
                    OptionValue::Integer(value) => value.try_into().ok(),
                    _ => None,
                }
            }

            fn to_text(&self) -> String {
                self.to_string()
            }

            fn bounded(&self) -> impl Iterator<Item = &Self> {
                std::iter::once(self)
            }

            fn expected() -> String {
                if Self::MIN == 0 { "a whole number, 0 or more".into() } else { "a whole number".into() }
            }
        }
    )*};
}
integer_fields!(i32, u32, u64, usize);

macro_rules! float_fields {
    ($($type:ty),*) => {$(
        impl Field for $type {
            const TYPE: OptionType = OptionType::Number;
            type Bounded = Self;

            fn from_text(text: &str) -> Option<Self> {
                text.parse().ok()
            }

            fn from_typed(value: &OptionValue) -> Option<Self> {
                match *value {
                    OptionValue::Integer(value) => Some(value as Self),
                    OptionValue::Number(value) => Some(value as Self),
                    _ => None,
                }
            }

            fn to_text(&self) -> String {
                self.to_string()
            }

            fn bounded(&self) -> impl Iterator<Item = &Self> {
                std::iter::once(self)
            }

            fn expected() -> String {
                "a number".into()
            }
        }
    )*};
}
float_fields!(f32, f64);

impl Field for PathBuf {
    const TYPE: OptionType = OptionType::Path;
    type Bounded = Self;

    fn from_text(text: &str) -> Option<Self> {
        Some(text.into())
    }

    fn from_typed(value: &OptionValue) -> Option<Self> {
        match value {
            OptionValue::Path(path) => Some(path.clone()),
            _ => None,
        }
    }

    fn to_text(&self) -> String {
        self.display().to_string()
    }

    fn bounded(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self)
    }

    fn expected() -> String {
        "a path".into()
    }
}

impl<T: Field> Field for Vec<T> {
    const TYPE: OptionType = OptionType::List(&T::TYPE);
    type Bounded = T::Bounded;

    fn from_text(text: &str) -> Option<Self> {
        text.split_terminator(',').map(|item| T::from_text(item.trim())).collect()
    }

    fn from_typed(value: &OptionValue) -> Option<Self> {
        match value {
            OptionValue::List(values) => values.iter().map(T::from_value).collect(),
            _ => None,
        }
    }

    fn to_text(&self) -> String {
        let texts: Vec<String> = self.iter().map(T::to_text).collect();
        texts.join(",")
    }

    fn bounded(&self) -> impl Iterator<Item = &T::Bounded> {
        self.iter().flat_map(T::bounded)
    }

    fn expected() -> String {
        format!("a list in which each is {}", T::expected())
    }
}

impl<T: Field> Field for Option<T> {
    const TYPE: OptionType = OptionType::Optional(&T::TYPE);
    type Bounded = T::Bounded;

    fn from_text(text: &str) -> Option<Self> {
        if text == "none" { Some(None) } else { T::from_text(text).map(Some) }
    }

    fn from_typed(value: &OptionValue) -> Option<Self> {
        if *value == OptionValue::None { Some(None) } else { T::from_typed(value).map(Some) }
    }

    fn to_text(&self) -> String {
        match self {
            Some(value) => value.to_text(),
            None => "none".into(),
        }
    }

    fn bounded(&self) -> impl Iterator<Item = &T::Bounded> {
        self.iter().flat_map(T::bounded)
    }

    fn expected() -> String {
        format!("{}, or none", T::expected())
    }
}

/// The field that `text` stands for. `option` names it in the error.
pub(crate) fn parse<T: Field>(option: &str, text: &str) -> Result<T> {
    T::from_text(text).ok_or_else(|| Error::option(option, text, T::expected()))
}

/// The field that `value` stands for. `option` names it in the error.
pub(crate) fn convert<T: Field>(option: &str, value: &OptionValue) -> Result<T> {
    T::from_value(value).ok_or_else(|| Error::option(option, value, T::expected()))
}

/// Refuses a value outside `range`, and NaN.
pub(crate) fn check_range<T: Field>(option: &str, field: &T, range: impl RangeBounds<T::Bounded>) -> Result<()>
where
    T::Bounded: PartialOrd + Debug,
{
    if field.bounded().all(|value| range.contains(value)) {
        return Ok(());
    }
    Err(Error::option(option, field.to_text(), describe_range::<T>(range)))
}

/// Such as "above 0.0 and at most 1.0".
pub(crate) fn describe_range<T: Field>(range: impl RangeBounds<T::Bounded>) -> String
where
    T::Bounded: Debug,
{
    let mut limits = Vec::new();
    match range.start_bound() {
        Bound::Included(limit) => limits.push(format!("at least {limit:?}")),
        Bound::Excluded(limit) => limits.push(format!("above {limit:?}")),
        Bound::Unbounded => {}
    }
    match range.end_bound() {
        Bound::Included(limit) => limits.push(format!("at most {limit:?}")),
        Bound::Excluded(limit) => limits.push(format!("below {limit:?}")),
        Bound::Unbounded => {}
    }
    limits.join(" and ")
}
