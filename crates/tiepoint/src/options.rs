//! Options by name.
//!
//! Each option is declared once, with its documentation, default and range. The command builds its flags
//! from that table and Python passes its keywords through it, so an option has one name everywhere.

use std::fmt::Debug;
use std::ops::{Bound, RangeBounds};

use crate::{Error, Result};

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
}

/// A set of options that can be listed and set by name.
pub trait Options {
    /// Every option with its present value.
    fn list(&self) -> Vec<OptionInfo>;

    /// Sets the option `name` from text: a number, `true`, `false`, a choice, or `none` for no limit.
    fn set(&mut self, name: &str, value: &str) -> Result<()>;

    /// Refuses, by name, the first option that is out of its range. Every call that takes options does this.
    fn check(&self) -> Result<()>;
}

/// A type that an option can have.
pub(crate) trait OptionValue: Sized {
    const CHOICES: &'static [&'static str] = &[];
    /// What a range bounds: the type itself, or the content of an `Option`.
    type Bounded;

    fn parse(text: &str) -> Option<Self>;
    fn show(&self) -> String;
    fn bounded(&self) -> Option<&Self::Bounded>;

    fn expected() -> String {
        format!("one of {}", Self::CHOICES.join(", "))
    }
}

macro_rules! plain_values {
    ($($expected:literal, $choices:expr => $($type:ty),*;)*) => {$($(
        impl OptionValue for $type {
            const CHOICES: &'static [&'static str] = $choices;
            type Bounded = Self;

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }
            fn show(&self) -> String {
                self.to_string()
            }
            fn bounded(&self) -> Option<&Self> {
                Some(self)
            }
            fn expected() -> String {
                $expected.into()
            }
        }
    )*)*};
}

plain_values! {
    "a number", &[] => f32, f64;
    "a whole number", &[] => i32;
    "a whole number, 0 or more", &[] => u32, u64, usize;
    "true or false", &["true", "false"] => bool;
}

impl<T: OptionValue> OptionValue for Option<T> {
    type Bounded = T::Bounded;

    fn parse(text: &str) -> Option<Self> {
        if text == "none" { Some(None) } else { T::parse(text).map(Some) }
    }
    fn show(&self) -> String {
        self.as_ref().map_or("none".into(), T::show)
    }
    fn bounded(&self) -> Option<&T::Bounded> {
        self.as_ref()?.bounded()
    }
    fn expected() -> String {
        format!("{}, or none", T::expected())
    }
}

pub(crate) fn parse<T: OptionValue>(option: &str, text: &str) -> Result<T> {
    T::parse(text).ok_or_else(|| Error::option(option, text, T::expected()))
}

/// Refuses a value outside `range`, and NaN.
pub(crate) fn check_range<T: OptionValue>(option: &str, value: &T, range: impl RangeBounds<T::Bounded>) -> Result<()>
where
    T::Bounded: PartialOrd + Debug,
{
    if value.bounded().is_none_or(|value| range.contains(value)) {
        return Ok(());
    }
    let words = |bound: Bound<&T::Bounded>, closed: &str, open: &str| match bound {
        Bound::Included(limit) => Some(format!("{closed} {limit:?}")),
        Bound::Excluded(limit) => Some(format!("{open} {limit:?}")),
        Bound::Unbounded => None,
    };
    let ends = [words(range.start_bound(), "at least", "above"), words(range.end_bound(), "at most", "below")];
    Err(Error::option(option, value.show(), ends.into_iter().flatten().collect::<Vec<_>>().join(" and ")))
}

pub(crate) fn unknown(name: &str, options: &impl Options) -> Error {
    let names: Vec<_> = options.list().iter().map(|option| option.name).collect();
    Error::InvalidInput(format!("there is no option {name} here; the options are {}", names.join(", ")))
}

/// Declares a struct of options: `name: Type = default` or `name: Type = default; range`, comma-separated.
macro_rules! options {
    ($(#[$meta:meta])* pub struct $name:ident {
        $($(#[doc = $doc:literal])+ $field:ident: $type:ty = $default:expr $(; $range:expr)?,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[doc = $doc])+ pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl $name {$(
            $(#[doc = $doc])+
            #[must_use]
            pub fn $field(mut self, value: $type) -> Self {
                self.$field = value;
                self
            }
        )*}

        impl $crate::Options for $name {
            fn list(&self) -> Vec<$crate::OptionInfo> {
                use $crate::options::OptionValue;
                vec![$($crate::OptionInfo {
                    name: stringify!($field),
                    help: concat!($($doc),+).trim(),
                    value: self.$field.show(),
                    choices: <$type>::CHOICES,
                },)*]
            }

            fn set(&mut self, name: &str, value: &str) -> $crate::Result<()> {
                match name {
                    $(stringify!($field) => self.$field = $crate::options::parse(name, value)?,)*
                    _ => return Err($crate::options::unknown(name, self)),
                }
                Ok(())
            }

            fn check(&self) -> $crate::Result<()> {
                $($($crate::options::check_range(stringify!($field), &self.$field, $range)?;)?)*
                Ok(())
            }
        }
    };
}

/// Declares an enum whose variants have words: `pub enum Name as "option" { Variant = "word", }`.
macro_rules! choice {
    ($(#[$meta:meta])* pub enum $name:ident as $option:literal {
        $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_meta])* $variant,)*
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self { $(Self::$variant => $word,)* })
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(text: &str) -> $crate::Result<Self> {
                $crate::options::parse($option, text)
            }
        }

        impl $crate::options::OptionValue for $name {
            const CHOICES: &'static [&'static str] = &[$($word),*];
            type Bounded = Self;

            fn parse(text: &str) -> Option<Self> {
                match text {
                    $($word => Some(Self::$variant),)*
                    _ => None,
                }
            }
            fn show(&self) -> String {
                self.to_string()
            }
            fn bounded(&self) -> Option<&Self> {
                Some(self)
            }
        }
    };
}

pub(crate) use {choice, options};

#[cfg(test)]
mod tests {
    use crate::{MatchOptions, Options};

    #[test]
    fn listed_values_can_be_set_back() {
        let original = MatchOptions::default().ratio(0.7).max_distance(Some(200.0)).mutual(false);
        let mut copy = MatchOptions::default();
        original.list().iter().for_each(|option| copy.set(option.name, &option.value).unwrap());
        assert_eq!(copy, original);
    }

    #[test]
    fn refusals_name_the_option_and_the_value() {
        let mut options = MatchOptions::default();
        assert_eq!(options.set("ratio", "high").unwrap_err().to_string(), "ratio must be a number, got high");
        assert!(options.set("ration", "1").unwrap_err().to_string().contains("the options are ratio"));
        let refusal = options.ratio(f32::NAN).check().unwrap_err().to_string();
        assert_eq!(refusal, "ratio must be above 0.0 and at most 1.0, got NaN");
    }
}
