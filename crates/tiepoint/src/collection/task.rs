//! Units of work that need nothing but a device.

use std::path::PathBuf;

use super::ColmapOptions;
use super::extract::{Photo, extract};
use super::verify::{TwoView, match_and_verify};
use crate::{Descriptors, Engine, Error, Features, Keypoint, Result};

pub(super) enum Task {
    /// `mask` is where the photo would lie in the folder of masks.
    Extract { photo: PathBuf, mask: Option<PathBuf> },
    /// `pairs` index `images`.
    Match { images: Vec<Features>, pairs: Vec<[u32; 2]> },
}

#[derive(Debug, PartialEq)]
pub(super) enum Outcome {
    Extracted(Photo),
    /// The photo cannot be used, for this cause.
    Skipped(String),
    Matched(Vec<TwoView>),
}

impl Task {
    pub fn run(&self, engine: &Engine, options: &ColmapOptions) -> Result<Outcome> {
        engine.checkpoint()?;
        match self {
            Self::Extract { photo, mask } => match extract(engine, photo, mask.as_deref(), options) {
                Err(Error::Io { source, .. }) => Ok(Outcome::Skipped(source.to_string())),
                Err(Error::Format { cause, .. } | Error::InvalidInput(cause)) => Ok(Outcome::Skipped(cause)),
                result => result.map(Outcome::Extracted),
            },
            Self::Match { images, pairs } => {
                let pairs: Vec<_> = pairs.iter().map(|&[a, b]| (&images[a as usize], &images[b as usize])).collect();
                match_and_verify(engine, &pairs, options).map(Outcome::Matched)
            }
        }
    }
}

/// Features to match and verify. `descriptors` are bytes, or floats if there are four times as many.
pub(super) fn features(
    positions: impl Iterator<Item = [f32; 2]>,
    dimension: usize,
    descriptors: Vec<u8>,
) -> Result<Features> {
    let keypoints: Vec<_> = positions.map(|[x, y]| Keypoint::new(x, y, 1.0, 0.0)).collect();
    let descriptors = if descriptors.len() > keypoints.len() * dimension {
        Descriptors::from_f32(dimension, bytemuck::pod_collect_to_vec(&descriptors))?
    } else {
        Descriptors::from_u8(dimension, descriptors)?
    };
    Features::new(keypoints, Some(descriptors))
}
