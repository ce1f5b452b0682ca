//! `tiepoint colmap`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tiepoint::{
    ColmapOptions, Detector, Device, Engine, EngineOptions, Image, OptionInfo, Options, Progress, Stage, draw,
};

use crate::Context;
use crate::align::check_not_input;
use crate::flags::{DetectorFlags, Flags};

/// Extract, match and verify a folder of photos into a database for COLMAP's mapper
///
/// The same command resumes after an interruption, and adds photos that are new.
#[derive(Args)]
#[command(after_help = "Examples:
  tiepoint colmap photos --database database.db --picture matrix.png
  tiepoint colmap frames --database database.db --pairing sequential --cameras all
  tiepoint colmap survey --database database.db --pairing gps --device cuda:0,cuda:1")]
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
    #[arg(long, value_name = "FOLDER")]
    masks: Option<PathBuf>,
    /// A text file with the two names of a pair in each line
    #[arg(long, value_name = "FILE")]
    pair_list: Option<PathBuf>,
    /// A known camera for all photos, in COLMAP's order for the model, such as f,cx,cy,k
    #[arg(long, value_name = "N,N,...", value_delimiter = ',', allow_negative_numbers = true)]
    camera_params: Option<Vec<f64>>,
    #[command(flatten)]
    devices: Devices,
    #[command(flatten)]
    options: Flags<ColmapOptions>,
    #[command(flatten)]
    detector: CollectionDetector,
}

impl Colmap {
    pub fn run(&self, context: &Context) -> Result<()> {
        if let Some(picture) = &self.picture {
            check_not_input(picture, &self.pair_list.iter().chain([&self.database]).collect::<Vec<_>>())?;
            let is_photo = [&self.folder].into_iter().chain(&self.masks).any(|folder| is_photo_in(picture, folder));
            anyhow::ensure!(!is_photo, "{}: this is an input; name another file to write", picture.display());
        }
        let job = tiepoint::Colmap::new(&self.folder, &self.database)
            .options(self.options.0.clone().detector(&self.detector.0))
            .except(self.picture.iter().cloned().collect())
            .masks(self.masks.clone())
            .pair_list(self.pair_list.clone())
            .camera_params(self.camera_params.clone());
        let (engines, mut bar) = (self.devices.open(context)?, None);
        let result = job.run(&engines, |progress| show(&mut bar, progress));
        bar.inspect(|(_, bar)| bar.finish_and_clear());
        let summary = result?;
        if let Some(picture) = &self.picture {
            draw::match_matrix(&summary)?.save(picture)?;
        }
        let devices: Vec<String> = engines.iter().map(|engine| engine.device().to_string()).collect();
        let skipped: Vec<_> =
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
}

/// Whether `file` lies below `folder` and is not the match matrix of an earlier run, which is symmetric.
fn is_photo_in(file: &Path, folder: &Path) -> bool {
    let is_below =
        file.canonicalize().is_ok_and(|file| folder.canonicalize().is_ok_and(|folder| file.starts_with(folder)));
    let is_matrix = |image: Image| {
        let red = |x: usize, y: usize| image.row::<u8>(y).map(|row| row[x * image.channels()]);
        let is_mirrored = |at: usize| red(at, at / 3).zip(red(at / 3, at)).is_some_and(|(a, b)| a.abs_diff(b) < 16);
        image.width() == image.height() && (0..image.width()).all(is_mirrored)
    };
    is_below && !Image::open(file).is_ok_and(is_matrix)
}

/// One bar for each stage, which draws only on a terminal.
fn show(bar: &mut Option<(Stage, ProgressBar)>, progress: Progress) {
    if let Some((_, ended)) = bar.take_if(|(stage, _)| *stage != progress.stage) {
        ended.finish();
    }
    let (_, bar) = bar.get_or_insert_with(|| {
        let style = ProgressStyle::with_template("{msg:10} {wide_bar} {human_pos}/{human_len}, {eta} left");
        let bar = ProgressBar::new(progress.total as u64).with_message(progress.stage.to_string());
        (progress.stage, bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())))
    });
    bar.set_position(progress.done as u64);
}

/// `--device` as a list. It stands in for the common flag, which opens the first of them.
struct Devices {
    others: Vec<Device>,
    options: EngineOptions,
}

impl Devices {
    fn open(&self, context: &Context) -> tiepoint::Result<Vec<Engine>> {
        let others = self.others.iter().map(|&device| Engine::with_options(device, &self.options));
        [Ok(context.engine.clone())].into_iter().chain(others).collect()
    }
}

impl Args for Devices {
    fn augment_args(command: Command) -> Command {
        let flag =
            Arg::new("device").long("device").value_name("DEVICE,...").value_delimiter(',').default_value("auto");
        command.arg(
            flag.value_parser(clap::value_parser!(Device))
                .help("Where to compute; several share the work, as in cuda:0,cuda:1"),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Devices {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut options = EngineOptions::default();
        (options.threads, options.memory_budget) =
            (matches.get_one("threads").copied(), matches.get_one("memory_budget").copied());
        options.simd = matches.get_one("simd").copied().unwrap_or(options.simd);
        Ok(Self { others: matches.get_many("device").into_iter().flatten().skip(1).copied().collect(), options })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

/// As [`DetectorFlags`], from the defaults of a collection.
struct CollectionDetector(Detector);

impl Args for CollectionDetector {
    fn augment_args(command: Command) -> Command {
        let plain = Detector::default().list();
        let differs =
            |option: &OptionInfo| plain.iter().any(|plain| plain.name == option.name && plain.value != option.value);
        let own = ColmapOptions::default().detector.list().into_iter().filter(differs);
        own.fold(DetectorFlags::augment_args(command), |command, option| {
            let help = format!("{} [default: {}]", option.help.trim_end_matches('.'), option.value);
            command.mut_arg(option.name, |flag| flag.help(help))
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for CollectionDetector {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let method = DetectorFlags::from_arg_matches(matches)?.0.to_string();
        let invalid = |error| clap::Error::raw(clap::error::ErrorKind::ValueValidation, error);
        let mut detector = ColmapOptions::default().method(&method).map_err(invalid)?.detector;
        for option in detector.list() {
            matches
                .get_one::<String>(option.name)
                .map_or(Ok(()), |value| detector.set(option.name, value))
                .map_err(invalid)?;
        }
        Ok(Self(detector))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
