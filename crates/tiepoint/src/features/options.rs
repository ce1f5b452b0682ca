//! The options of a detector are those of its method.

use super::detector::Detector;
use crate::error::Result;
use crate::options::{OptionInfo, Options};

impl Detector {
    fn options(&self) -> &dyn Options {
        match self {
            Self::Sift(options) | Self::Gloh(options) => options,
            #[cfg(feature = "surf")]
            Self::Surf(options) => options,
        }
    }
}

impl Options for Detector {
    fn list(&self) -> Vec<OptionInfo> {
        self.options().list()
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        match self {
            Self::Sift(options) | Self::Gloh(options) => options.set(name, value),
            #[cfg(feature = "surf")]
            Self::Surf(options) => options.set(name, value),
        }
    }

    fn check(&self) -> Result<()> {
        self.options().check()
    }
}
