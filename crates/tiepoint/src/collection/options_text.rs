//! A collection's options as names and values, to be stored or sent.

use serde::{Deserialize, Serialize};

use super::ColmapOptions;
use crate::error::Result;
use crate::options::Options;

/// What the names of the detector's options start with.
pub(crate) const DETECTOR_PREFIX: &str = "detector.";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setting {
    pub name: String,
    pub value: String,
}

impl Setting {
    pub fn new(name: impl Into<String>, value: impl ToString) -> Self {
        Self { name: name.into(), value: value.to_string() }
    }
}

impl ColmapOptions {
    /// Every option. The method comes first, because it decides which options the detector has.
    pub(crate) fn to_settings(&self) -> Vec<Setting> {
        let mut settings = vec![Setting::new("method", &self.detector)];
        for option in self.list() {
            settings.push(Setting::new(option.name, option.value));
        }
        for option in self.detector.list() {
            settings.push(Setting::new(format!("{DETECTOR_PREFIX}{}", option.name), option.value));
        }
        settings
    }

    /// Sets one option as [`Self::to_settings`] gives it.
    pub(crate) fn apply(&mut self, Setting { name, value }: &Setting) -> Result<()> {
        if name == "method" {
            self.detector = value.parse()?;
            return Ok(());
        }
        match name.strip_prefix(DETECTOR_PREFIX) {
            Some(name) => self.detector.set(name, value),
            None => self.set(name, value),
        }
    }
}
