//! `tiepoint match`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use tiepoint::{DescriptorKind, Features, Guide, Image, MatchOptions, Normalization, Stereo, draw, is_feature_file};

use crate::Context;
use crate::align::check_not_input;
use crate::flags::{DetectorFlags, Flags};
use crate::reading::Reading;

/// Match the features of two images or feature files
#[derive(Args)]
#[command(after_help = "Examples:
  tiepoint match a.jpg b.jpg --picture matches.png
  tiepoint match a.npz b.key --ratio 0.7 --output matches.csv
  tiepoint match left.png right.png --stereo --max-disparity 200 --upright")]
pub struct Match {
    /// An image or a feature file
    a: PathBuf,
    /// Another
    b: PathBuf,
    /// A .npz or .csv file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Draw the matches into this image file
    #[arg(long, value_name = "FILE")]
    picture: Option<PathBuf>,
    #[command(flatten)]
    tests: Flags<MatchOptions>,
    #[command(flatten)]
    reading: Reading,
    /// Rank only the pairs that fit a rectified stereo pair, of which A is the left image
    #[arg(long, help_heading = "Stereo")]
    stereo: bool,
    #[command(flatten, next_help_heading = "Stereo")]
    bounds: Flags<Stereo>,
    #[command(flatten)]
    detector: DetectorFlags,
}

impl Match {
    pub fn run(&self, context: &Context) -> Result<()> {
        ensure!(self.stereo || self.bounds.0 == Stereo::default(), "bounds on row, disparity and scale need --stereo");
        self.output.iter().chain(&self.picture).try_for_each(|output| check_not_input(output, &[&self.a, &self.b]))?;
        let ((a, image_a), (b, image_b)) = (self.load(context, &self.a)?, self.load(context, &self.b)?);
        let (a, b) = (scaled_like(&a, &b)?, scaled_like(&b, &a)?);
        let matches = if self.stereo {
            context.engine.match_guided(&a, &b, &Guide::stereo(self.bounds.0.clone()), &self.tests.0)?
        } else {
            context.engine.match_features(&a, &b, &self.tests.0)?
        };
        if let Some(output) = &self.output {
            matches.save_with_points(output, &a, &b)?;
        }
        if let Some(picture) = &self.picture {
            let (image_a, image_b) = (image_a.map_or_else(|| blank(&a), Ok)?, image_b.map_or_else(|| blank(&b), Ok)?);
            draw::matches(&image_a, &image_b, &matches.points(&a, &b)?, None)?.save(picture)?;
        }
        let text = format!(
            "{} matches between {} and {} features\ndevice: {}",
            matches.len(),
            a.len(),
            b.len(),
            context.engine.device()
        );
        context
            .report(text, json!({"matches": matches.len(), "features": [a.len(), b.len()], "pairs": matches.pairs()}))
    }

    fn load(&self, context: &Context, path: &Path) -> Result<(Features, Option<Image<'static>>)> {
        if is_feature_file(path) {
            return Ok((Features::open(path)?, None));
        }
        let image = self.reading.open(path)?;
        Ok((context.engine.detect(&image, &self.detector.0)?, Some(image)))
    }
}

/// File formats fix their normalisation. Of two that differ, the plain one takes the root and bytes become floats.
fn scaled_like(features: &Features, other: &Features) -> Result<Features> {
    let (Some(own), Some(other)) = (features.descriptors(), other.descriptors()) else { return Ok(features.clone()) };
    let is_histogram = matches!(own.kind(), DescriptorKind::Sift | DescriptorKind::Gloh) && own.kind() == other.kind();
    let takes_root = own.normalization() == Normalization::Plain && other.normalization() == Normalization::Root;
    let element = if own.element() == other.element() { own.element() } else { tiepoint::Element::F32 };
    if !is_histogram || !takes_root && element == own.element() {
        return Ok(features.clone());
    }
    let converted = own.converted(if takes_root { Normalization::Root } else { own.normalization() }, element)?;
    Ok(Features::new(features.keypoints()?.to_vec(), Some(converted))?)
}

/// Stands in for the image of a feature file, which may not even state its size.
fn blank(features: &Features) -> Result<Image<'static>> {
    const LONGEST: usize = 1 << 14;
    let corner = features.keypoints()?.iter().fold((1, 1), |(x, y), at| {
        ((at.x as usize).saturating_add(1).max(x), (at.y as usize).saturating_add(1).max(y))
    });
    let (width, height) = features.image_size().unwrap_or(corner);
    let (width, height) = (width.clamp(1, LONGEST), height.clamp(1, LONGEST));
    Ok(Image::new(width, height, 1, vec![0u8; width * height])?)
}
