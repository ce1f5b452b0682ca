//! The options of an alignment, which include those of its stages.

use crate::{Detector, MatchOptions, RobustOptions, Transform};

/// As `options!`, for a struct that also holds the options of a detector, a matcher and an estimator.
///
/// By name it has its own options, the matcher's and the estimator's, whose `method` is `estimator` here because
/// `method` names the detector. The detector's options depend on which one it is, so they are set on it.
macro_rules! pipeline_options {
    ($(#[$meta:meta])* pub struct $name:ident {
        $($(#[doc = $doc:literal])+ $field:ident: $type:ty = $default:expr $(; $range:expr)?,)*
    } with {
        $($(#[doc = $part_doc:literal])+ $part:ident: $part_type:ty = $part_default:expr,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[doc = $doc])+ pub $field: $type,)*
            $($(#[doc = $part_doc])+ pub $part: $part_type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* $($part: $part_default,)* }
            }
        }

        impl $name {
            $($(#[doc = $doc])+ #[must_use] pub fn $field(self, value: $type) -> Self {
                Self { $field: value, ..self }
            })*
            $($(#[doc = $part_doc])+ #[must_use] pub fn $part(self, value: impl Into<$part_type>) -> Self {
                Self { $part: value.into(), ..self }
            })*
        }

        impl $crate::Options for $name {
            fn list(&self) -> Vec<$crate::OptionInfo> {
                use $crate::options::OptionValue;
                let own = [$($crate::OptionInfo {
                    name: stringify!($field),
                    help: concat!($($doc),+).trim(),
                    value: self.$field.show(),
                    choices: <$type>::CHOICES,
                },)*];
                let rename = |option: $crate::OptionInfo| $crate::OptionInfo {
                    name: if option.name == "method" { "estimator" } else { option.name },
                    ..option
                };
                own.into_iter().chain(self.matching.list()).chain(self.robust.list().into_iter().map(rename)).collect()
            }

            fn set(&mut self, name: &str, value: &str) -> $crate::Result<()> {
                let has = |part: &dyn $crate::Options| part.list().iter().any(|option| option.name == name);
                match name {
                    $(stringify!($field) => self.$field = $crate::options::parse(name, value)?,)*
                    "estimator" => self.robust.method = $crate::options::parse(name, value)?,
                    _ if has(&self.matching) => self.matching.set(name, value)?,
                    _ if has(self) => self.robust.set(name, value)?,
                    _ => return Err($crate::options::unknown(name, self)),
                }
                Ok(())
            }

            fn check(&self) -> $crate::Result<()> {
                $($($crate::options::check_range(stringify!($field), &self.$field, $range)?;)?)*
                self.detector.check().and(self.matching.check()).and(self.robust.check())
            }
        }
    };
}
#[cfg(feature = "colmap")]
pub(crate) use pipeline_options;

pipeline_options! {
    /// How two images are aligned.
    pub struct AlignOptions {
        /// The kind of transform.
        model: Transform = Transform::Homography,
        /// Gather more matches near where the first model puts them and fit again, unless it has 500 independent inliers.
        guided: bool = true,
        /// Try simulated tilts of the images when plain matching finds under 15 independent inliers.
        tilts: bool = true,
        /// Polish the model on the pixels themselves, allowing for a change of gain and offset.
        refine: bool = false,
        /// An image of more megapixels is matched at a lower resolution first, and then in full in a few windows.
        coarse_above: f64 = 8.0; 0.01..,
    } with {
        /// How features are found.
        detector: Detector = Detector::default(),
        /// Which nearest neighbours count as matches.
        matching: MatchOptions = MatchOptions::default(),
        /// How the model is fitted. Its threshold is in pixels of the second image.
        robust: RobustOptions = RobustOptions::default(),
    }
}
