//! `tiepoint stitch`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use tiepoint::{Images, Mosaic, MosaicModel, ReadOptions, RenderOptions, StitchOptions, draw};

use crate::context::Context;
use crate::flags::{DetectorFlags, Flags};
use crate::interrupt;
use crate::outputs::{write, write_image};
use crate::progress::StageBars;

/// Join tiles into a mosaic, or photos into a panorama
#[derive(Args)]
#[command(after_help = "Examples:
  tiepoint stitch photos/ --output panorama.jpg
  tiepoint stitch tiles/ --positions tiles/TileConfiguration.txt --output slide.tif --picture layout.png
  tiepoint stitch tiles/ --grid 8 --order snake --blend untouched --output slide.tif")]
pub struct Stitch {
    /// Images in any order, or a folder of them
    #[arg(required = true)]
    images: Vec<PathBuf>,
    /// Write the mosaic; a large one needs .tif
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Where the tiles lie, in pixels: Fiji's TileConfiguration.txt, or a table of name, x, y
    #[arg(long, value_name = "FILE")]
    positions: Option<PathBuf>,
    /// Write the positions that were found, as Fiji's TileConfiguration.registered.txt
    #[arg(long, value_name = "FILE")]
    save_positions: Option<PathBuf>,
    /// Draw the layout, with each link's error in pixels
    #[arg(long, value_name = "FILE")]
    picture: Option<PathBuf>,
    #[command(flatten)]
    stitching: Flags<StitchOptions>,
    #[command(flatten)]
    rendering: Flags<RenderOptions>,
    #[command(flatten)]
    features: DetectorFlags,
    #[command(flatten)]
    reading: Flags<ReadOptions>,
}

impl Stitch {
    pub fn run(&self, context: &Context) -> Result<()> {
        let images = Images::open(&self.images)?.read_options(self.reading.options.clone());
        let outputs = self.output.iter().chain(&self.save_positions).chain(&self.picture);
        context.claim_outputs(outputs, images.files().chain(&self.positions))?;
        let positions = self.positions.as_ref().map(|path| images.read_positions(path)).transpose()?;
        let options = self.stitching.options.clone().detector(self.features.detector.clone());
        let engine = context.engine.interruptible(interrupt::is_pending);
        let mut bars = StageBars::new();
        let mosaic = engine.stitch(&images, positions.as_deref(), &options, |progress| bars.show(progress))?;

        if let Some(path) = &self.save_positions {
            write(path, "txt", |path| mosaic.layout.save_positions(&mosaic.names, path))?;
        }
        if let Some(path) = &self.picture {
            write_image(path, &draw::layout(&mosaic.layout, &mosaic.links)?)?;
        }
        if let Some(path) = &self.output {
            let options = &self.rendering.options;
            write(path, "tif", |path| engine.save_mosaic(&mosaic.layout, &images, path, options, |it| bars.show(it)))?;
        }
        bars.clear();
        context.report(&mosaic, fields(&mosaic))
    }
}

fn fields(mosaic: &Mosaic) -> Value {
    let layout = &mosaic.layout;
    let image = |(index, view): (usize, &Option<tiepoint::MosaicView>)| {
        json!({
            "name": mosaic.names[index],
            "placed": view.is_some(),
            "position": layout.transform(index, [0.0; 2]),
            "matrix": view.map(|view| view.matrix()),
            "distortion": view.map(|view| view.distortion()),
            "focal_length": view.filter(|_| mosaic.model == MosaicModel::Turning).map(|view| view.focal_length()),
        })
    };
    let links = mosaic.links.iter().map(|it| json!({"images": it.images, "error": it.error, "dropped": it.is_dropped}));
    json!({
        "model": mosaic.model.to_string(),
        "projection": layout.projection().to_string(),
        "size": layout.size(),
        "images": Vec::from_iter(layout.views().iter().enumerate().map(image)),
        "links": Vec::from_iter(links),
        "groups": mosaic.groups,
        "ambiguous": mosaic.ambiguous,
    })
}
