//! The options that a database remembers.

use super::{Colmap, ColmapOptions, Pairing};
use crate::{Error, OptionInfo, Options, Result};

impl ColmapOptions {
    /// Every option by name, with the detector's after a dot.
    pub(super) fn to_text(&self) -> Vec<(String, String)> {
        let named = |prefix: &'static str| move |option: OptionInfo| (format!("{prefix}{}", option.name), option.value);
        let all =
            self.list().into_iter().map(named("")).chain(self.detector.list().into_iter().map(named("detector.")));
        [("method".into(), self.detector.to_string())].into_iter().chain(all).collect()
    }

    /// Sets one option as [`Self::to_text`] names it.
    pub(super) fn set_text(&mut self, name: &str, value: &str) -> Result<()> {
        match name.strip_prefix("detector.") {
            Some(name) => self.detector.set(name, value),
            None if name == "method" => value.parse().map(|detector| self.detector = detector),
            None => self.set(name, value),
        }
    }
}

impl Colmap {
    pub(super) fn check(&self) -> Result<()> {
        let options = &self.options;
        options.check()?;
        if options.detector.list().iter().any(|option| option.name == "descriptors" && option.value == "false") {
            return Err(Error::option("descriptors", false, "true for matching"));
        }
        match (options.pairing, &self.pair_list) {
            (Pairing::List, None) => return Err(Error::InvalidInput("pairing by list needs a pair_list".into())),
            (Pairing::Auto | Pairing::List, _) | (_, None) => {}
            (pairing, Some(_)) => return Err(Error::option("pairing", pairing, "auto or list with a pair_list")),
        }
        self.camera_params.iter().try_for_each(|params| options.camera_model.check(params))
    }

    /// What decides the contents of a row. Pairing only decides which rows there are, so it may change between runs.
    pub(super) fn settings(&self) -> Vec<(String, String)> {
        let mut settings = self.options.to_text();
        settings.retain(|(name, _)| !["pairing", "neighbours", "gps_radius"].contains(&name.as_str()));
        let params = self.camera_params.as_ref().map_or("none".into(), |params| format!("{params:?}"));
        settings.extend([("camera_params".into(), params), ("masks".into(), self.masks.is_some().to_string())]);
        settings
    }
}
