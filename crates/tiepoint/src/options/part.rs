//! Options that hold the options of their stages.

use super::value::OptionValue;
use super::{OptionInfo, Options};
use crate::error::{Error, Result};

/// How the options of a part appear among those of the struct that holds it.
#[derive(Clone, Copy)]
pub(crate) enum Listing {
    /// Under their own names.
    Merged,
    /// Under their own names, but for one that would be ambiguous.
    Renaming { inner: &'static str, outer: &'static str },
    /// Not at all: they are set on the part itself. This suits a part whose options depend on its variant.
    Apart,
}

impl Listing {
    /// The options of `part`, under their outer names.
    pub fn list(self, part: &impl Options) -> Vec<OptionInfo> {
        match self {
            Self::Merged => part.list(),
            Self::Renaming { inner, outer } => {
                let mut options = part.list();
                for option in options.iter_mut().filter(|option| option.name == inner) {
                    option.name = outer;
                }
                options
            }
            Self::Apart => Vec::new(),
        }
    }

    /// What `part` calls the option with the outer name `name`, if it has it.
    pub fn inner_name<'a>(self, part: &impl Options, name: &'a str) -> Option<&'a str> {
        match self {
            Self::Apart => None,
            Self::Renaming { inner, outer } if name == outer => Some(inner),
            Self::Renaming { inner, .. } if name == inner => None,
            _ if part.type_of(name).is_some() => Some(name),
            _ => None,
        }
    }

    /// Sets the option `inner` of `part`. A refusal calls it `outer`, as the caller did.
    pub fn set(part: &mut impl Options, inner: &str, outer: &str, value: &OptionValue) -> Result<()> {
        match part.set_value(inner, value) {
            Err(Error::InvalidOption { value, allowed, .. }) => Err(Error::option(outer, value, allowed)),
            result => result,
        }
    }
}
