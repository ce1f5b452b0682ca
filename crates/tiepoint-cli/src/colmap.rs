//! `tiepoint colmap`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Arg, Args};
use serde_json::{Value, json};
use tiepoint::{ColmapOptions, ColmapSummary, Device, Engine, Image, Options, draw};

use crate::context::Context;
use crate::flags::{self, DetectorFlags, Flags};
use crate::outputs::{check_not_inputs, is_an_input};
use crate::progress::StageBars;

/// Mirrored cells of a match matrix differ by less than this, even in a JPEG.
const MIRROR_TOLERANCE: u8 = 16;

/// Extract, match and verify a folder of photos into a database for COLMAP's mapper
///
/// The same command resumes after an interruption, and adds photos that are new. An option that is not given
/// then takes the value that the database stores. Another value is refused, unless the option only chooses the pairs.
#[derive(Args)]
#[command(after_help = "Examples:
  tiepoint colmap photos --database database.db --picture matrix.png
  tiepoint colmap frames --database database.db --pairing sequential --cameras all
  tiepoint colmap survey --database database.db --pairing gps --device cuda:0,cuda:1")]
#[command(mut_args(with_collection_default))]
pub struct Colmap {
    /// The photos, with those in subfolders
    folder: PathBuf,
    /// The database to create or to continue
    #[arg(long, value_name = "FILE")]
    database: PathBuf,
    /// Draw the match matrix
    #[arg(long, value_name = "FILE")]
    picture: Option<PathBuf>,
    /// A folder with a.jpg.png or a.png for each photo a.jpg; black excludes
    #[arg(long, value_name = "FOLDER", hide_short_help = true)]
    masks: Option<PathBuf>,
    /// A text file with the two names of a pair in each line
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pair_list: Option<PathBuf>,
    /// A known camera for all photos, in COLMAP's order for the model, such as f,cx,cy,k
    #[arg(long, value_name = "N,N,...", value_delimiter = ',', allow_negative_numbers = true, hide_short_help = true)]
    camera_params: Option<Vec<f64>>,
    /// Where to compute; several share the work, as in cuda:0,cuda:1
    // It stands in for the shared flag of this name, which opens the first of them.
    #[arg(long, value_name = "DEVICE,...", value_delimiter = ',', default_value = "auto", help_heading = "Computing")]
    device: Vec<Device>,
    #[command(flatten)]
    collection: Flags<ColmapOptions>,
    #[command(flatten)]
    features: DetectorFlags,
}

impl Colmap {
    pub fn run(&self, context: &Context) -> Result<()> {
        self.check_picture()?;
        let job = self.job()?;
        let mut engines = vec![context.engine.clone()];
        for &device in self.device.iter().skip(1) {
            engines.push(Engine::with_options(device, &context.engine_options)?);
        }

        let mut bars = StageBars::new();
        let result = job.run(&engines, |progress| bars.show(progress));
        bars.clear();
        let summary = result?;

        if let Some(picture) = &self.picture {
            draw::match_matrix(&summary)?.save(picture)?;
        }
        report(context, &summary, &engines)
    }

    fn job(&self) -> Result<tiepoint::Colmap> {
        // A collection's detector has defaults of its own.
        let mut options = self.collection.options.clone().method(&self.features.detector.to_string())?;
        self.features.given.apply_to(&mut options.detector)?;
        let explicit = self.collection.given.names().chain(self.features.given.names());
        Ok(tiepoint::Colmap::new(&self.folder, &self.database)
            .options(options)
            .explicit_options(explicit.collect())
            .except(self.picture.iter().cloned().collect())
            .masks(self.masks.clone())
            .pair_list(self.pair_list.clone())
            .camera_params(self.camera_params.clone()))
    }

    /// The picture may lie among the photos, but may replace only the match matrix of an earlier run.
    fn check_picture(&self) -> Result<()> {
        let Some(picture) = &self.picture else { return Ok(()) };
        check_not_inputs([picture], self.pair_list.iter().chain([&self.database]))?;
        let is_among_photos = [&self.folder].into_iter().chain(&self.masks).any(|folder| exists_below(picture, folder));
        if is_among_photos && !Image::open(picture).is_ok_and(|image| is_symmetric(&image)) {
            return Err(is_an_input(picture));
        }
        Ok(())
    }
}

/// Makes the help of a detector's flag state the default that a collection has.
fn with_collection_default(flag: Arg) -> Arg {
    let options = ColmapOptions::default().detector.list();
    match options.iter().find(|option| flag.get_id() == option.name) {
        Some(option) => flag.help(flags::help(option)),
        None => flag,
    }
}

fn exists_below(file: &Path, folder: &Path) -> bool {
    match (file.canonicalize(), folder.canonicalize()) {
        (Ok(file), Ok(folder)) => file.starts_with(folder),
        _ => false,
    }
}

/// Whether an image of bytes equals its transpose, judged by its first channel along one slanted line.
fn is_symmetric(image: &Image) -> bool {
    let sample = |x: usize, y: usize| image.row::<u8>(y).map(|row| row[x * image.channels()]);
    let is_mirrored = |x: usize| match (sample(x, x / 3), sample(x / 3, x)) {
        (Some(above), Some(below)) => above.abs_diff(below) < MIRROR_TOLERANCE,
        _ => false,
    };
    image.width() == image.height() && (0..image.width()).all(is_mirrored)
}

fn report(context: &Context, summary: &ColmapSummary, engines: &[Engine]) -> Result<()> {
    let devices: Vec<String> = engines.iter().map(|engine| engine.device().to_string()).collect();
    let skipped: Vec<Value> =
        summary.skipped.iter().map(|(name, cause)| json!({"name": name, "cause": cause})).collect();
    context.report(
        format!("{summary}\ndevice    {}", devices.join(", ")),
        json!({
            "images": summary.images,
            "new_images": summary.new_images,
            "skipped": skipped,
            "pairing": summary.pairing.to_string(),
            "pairs": summary.pairs,
            "new_pairs": summary.new_pairs,
            "verified_pairs": summary.verified_pairs,
            "unmatched": summary.unmatched,
            "groups": summary.groups,
        }),
    )
}
