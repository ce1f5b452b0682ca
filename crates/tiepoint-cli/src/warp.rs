//! `tiepoint warp`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use serde_json::json;
use tiepoint::{Flow, Input, Raster, ReadOptions, WarpOptions};

use crate::context::Context;
use crate::flags::Flags;
use crate::outputs::write_raster;
use crate::transforms::SavedTransform;

/// Resample an image by a saved transform, keeping its bands and depth
#[derive(Args)]
#[command(after_help = "Examples:
  tiepoint align a.tif b.tif --json > a_to_b.json
  tiepoint warp a_red.tif --by a_to_b.json --output red_on_b.tif
  tiepoint warp a_labels.png --by a_to_b.json --interpolation nearest --output labels_on_b.png")]
pub struct Warp {
    /// The image to resample
    image: PathBuf,
    /// What `align --json` printed, the 6 or 9 numbers of a matrix, or a flow file from the result to the image
    #[arg(long, value_name = "FILE")]
    by: PathBuf,
    /// Where to write the result
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Take the size and the georeferencing of this image [default: those of the alignment's second image]
    #[arg(long, value_name = "FILE")]
    like: Option<PathBuf>,
    #[command(flatten)]
    warping: Flags<WarpOptions>,
    #[command(flatten)]
    reading: Flags<ReadOptions>,
}

impl Warp {
    pub fn run(&self, context: &Context) -> Result<()> {
        let engine = &context.engine;
        context.claim_outputs([&self.output], [&self.image, &self.by].into_iter().chain(&self.like))?;
        let saved = SavedTransform::open(&self.by)?;
        let as_large = ReadOptions::default().max_pixels(self.reading.options.max_pixels);
        let like = self.like.as_ref().map(|path| Input::open_with(path, &as_large)).transpose()?;
        let mut georeference = like.as_ref().and_then(Input::georeference).cloned();
        let raster = Raster::open_with(&self.image, &self.reading.options)?;
        let options = &raster.suited(&self.warping.options);

        let warped = if let Some(saved) = saved {
            let size = raster.warped_size([saved.size_a, saved.size_b], like.as_ref())?;
            if like.is_none() {
                georeference = saved.georeference()?;
            }
            let deformation = saved.deformation()?;
            raster.map(|image| engine.warp_deformed(image, &saved.matrix(), deformation.as_ref(), size, options))?
        } else {
            let flow = Flow::open(&self.by)?;
            let size = like.as_ref().map_or((flow.width(), flow.height()), |like| (like.width(), like.height()));
            if size != (flow.width(), flow.height()) {
                bail!(
                    "the flow is {} × {}, and the image of --like {} × {}",
                    flow.width(),
                    flow.height(),
                    size.0,
                    size.1
                );
            }
            raster.map(|image| engine.warp_by_flow(image, flow.vectors()?, size, options))?
        };

        let warped = warped.with_georeference(georeference);
        write_raster(&self.output, &warped)?;
        let first = &warped.images()[0];
        let [width, height, bands] = [first.width(), first.height(), first.channels() * warped.images().len()];
        context
            .report(format!("{width} × {height} × {bands}"), json!({"width": width, "height": height, "bands": bands}))
    }
}
