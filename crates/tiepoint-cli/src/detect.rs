//! `tiepoint detect`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use tiepoint::{Angles, FeatureFormat, Features, Layer, draw};

use crate::Context;
use crate::align::check_not_input;
use crate::flags::DetectorFlags;
use crate::reading::{Mask, Reading};

/// Find and describe the features of images
#[derive(Args)]
#[command(after_help = "Examples:
  tiepoint detect photo.jpg --output photo.npz --picture keypoints.png
  tiepoint detect photos/*.jpg --output features/ --max-features 8000 --budget spread
  tiepoint detect photo.jpg --method gloh --keypoints photo.key --output photo.npz
  tiepoint detect photo.jpg --pyramid sheet.png --layer dog --timings")]
pub struct Detect {
    /// Image files
    #[arg(required = true, value_name = "IMAGE")]
    images: Vec<PathBuf>,
    /// A .npz, .key, .sift or .txt file; or a folder, which gets a file named after each image
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    /// npz, key, visualsfm, siftgpu or colmap [default: by the extension, and npz in a folder]
    #[arg(long, requires = "output")]
    format: Option<FeatureFormat>,
    /// Draw the keypoints into this image file, or folder
    #[arg(long, value_name = "PATH")]
    picture: Option<PathBuf>,
    /// Draw a contact sheet of the scale space, with the keypoints marked, into this image file, or folder
    #[arg(long, value_name = "PATH")]
    pyramid: Option<PathBuf>,
    /// What --pyramid shows: gaussian, dog or gradient
    #[arg(long, default_value = "dog", requires = "pyramid")]
    layer: Layer,
    /// An image of the same size; features are found only where it is not black
    #[arg(long, value_name = "IMAGE")]
    mask: Option<PathBuf>,
    /// Describe the keypoints of this feature file instead of finding any
    #[arg(long, value_name = "FILE", conflicts_with = "mask")]
    keypoints: Option<PathBuf>,
    /// Compute the angles of --keypoints from the image
    #[arg(long, requires = "keypoints")]
    compute_angles: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    detector: DetectorFlags,
}

impl Detect {
    pub fn run(&self, context: &Context) -> Result<()> {
        let extension = match self.format {
            Some(FeatureFormat::Key) => "key",
            Some(FeatureFormat::VisualSfm | FeatureFormat::SiftGpu) => "sift",
            Some(FeatureFormat::Colmap) => "txt",
            _ => "npz",
        };
        let wanted = [(&self.output, extension), (&self.picture, "keypoints.png"), (&self.pyramid, "pyramid.png")];
        let [outputs, pictures, sheets] = wanted.map(|(path, extension)| self.destinations(path.as_deref(), extension));
        let (outputs, pictures, sheets) = (outputs?, pictures?, sheets?);
        let inputs: Vec<_> = self.images.iter().chain(&self.mask).chain(&self.keypoints).collect();
        outputs.iter().chain(&pictures).chain(&sheets).try_for_each(|output| check_not_input(output, &inputs))?;
        let mask = self.mask.as_deref().map(Mask::open).transpose()?;
        let load =
            |path: &PathBuf| mask.iter().try_fold(self.reading.open(path)?, |image, mask| mask.apply(image, path));

        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} images, {eta} left")?;
        let bar = if self.images.len() > 1 {
            ProgressBar::new(self.images.len() as u64).with_style(style)
        } else {
            ProgressBar::hidden()
        };
        let (mut rows, mut lines, mut failures) = (Vec::<Value>::new(), Vec::new(), 0);
        let mut receive = |features: tiepoint::Result<Features>| -> Result<()> {
            let (index, path) = (rows.len(), &self.images[rows.len()]);
            bar.inc(1);
            let features = match features {
                Err(error) if self.images.len() > 1 => {
                    bar.suspend(|| eprintln!("tiepoint: {error}"));
                    rows.push(json!({"image": path.to_string_lossy(), "error": error.to_string()}));
                    failures += 1;
                    return Ok(());
                }
                features => features?,
            };
            if let Some(output) = outputs.get(index) {
                self.format.map_or_else(|| features.save(output), |format| features.save_as(output, format))?;
            }
            if let Some(picture) = pictures.get(index) {
                draw::keypoints(&load(path)?, features.keypoints()?)?.save(picture)?;
            }
            if let Some(sheet) = sheets.get(index) {
                draw::pyramid(
                    &context.engine.pyramid(&load(path)?, &self.detector.0)?,
                    self.layer,
                    features.keypoints()?,
                )?
                .save(sheet)?;
            }
            lines.push(format!("{}: {} features", path.display(), features.len()));
            let (size, range) = (features.image_size(), features.range());
            let output = outputs.get(index).map(|output| output.to_string_lossy());
            rows.push(json!({"image": path.to_string_lossy(), "features": features.len(), "size": size, "range": range, "output": output}));
            Ok(())
        };
        if let Some(given) = self.keypoints.as_ref().map(Features::open).transpose()? {
            let angles = if self.compute_angles { Angles::Computed } else { Angles::Given };
            let describe = |path| context.engine.describe(&load(path)?, given.keypoints()?, angles, &self.detector.0);
            self.images.iter().map(describe).try_for_each(&mut receive)?;
        } else {
            context.engine.detect_many(&self.images, load, &self.detector.0, &mut receive)?;
        }
        bar.finish_and_clear();
        lines.push(format!("device: {}", context.engine.device()));
        context.report(lines.join("\n"), json!({"method": self.detector.0.to_string(), "images": rows}))?;
        ensure!(failures == 0, "{failures} of {} images failed", self.images.len());
        Ok(())
    }

    /// A file for each image, or none if there is no `path`.
    fn destinations(&self, path: Option<&Path>, extension: &str) -> Result<Vec<PathBuf>> {
        let Some(path) = path else { return Ok(Vec::new()) };
        let is_folder = path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
        if self.images.len() == 1 && !is_folder {
            return Ok(vec![path.into()]);
        }
        ensure!(
            is_folder || path.extension().is_none(),
            "{}: several images need a folder; end it with /",
            path.display()
        );
        let (mut owners, mut files) = (HashMap::new(), Vec::new());
        for image in &self.images {
            let mut name = image.file_name().unwrap_or_default().to_owned();
            name.push(format!(".{extension}"));
            files.push(path.join(&name));
            if let Some(other) = owners.insert(name, image) {
                bail!(
                    "{} and {} would be written to the same file in {}",
                    other.display(),
                    image.display(),
                    path.display()
                );
            }
        }
        std::fs::create_dir_all(path).map_err(|error| tiepoint::Error::io(path, error))?;
        Ok(files)
    }
}
