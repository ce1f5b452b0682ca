//! The `tiepoint` command as a function, so that the Python package can install it too.

mod align;
mod colmap;
mod completions;
mod context;
mod detect;
mod devices;
mod flags;
mod flow;
mod fundamental;
mod homography;
mod matching;
mod reading;

use std::ffi::OsString;
use std::io::ErrorKind;

use clap::{Parser, Subcommand};

use context::{Common, Context};

/// Finds what corresponds between images, on any GPU or none.
///
/// The exit status is 0 when done, 1 when the data support no model, and 2 for bad input or a failure.
#[derive(Parser)]
#[command(name = "tiepoint", bin_name = "tiepoint", version, max_term_width = 110)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    Align(align::Align),
    Detect(detect::Detect),
    Match(matching::Match),
    Homography(homography::Homography),
    Fundamental(fundamental::Fundamental),
    Flow(flow::Flow),
    Colmap(colmap::Colmap),
    Devices(devices::Devices),
    Completions(completions::Completions),
}

impl Command {
    fn run(&self, context: &Context) -> anyhow::Result<()> {
        match self {
            Self::Align(command) => command.run(context),
            Self::Detect(command) => command.run(context),
            Self::Match(command) => command.run(context),
            Self::Homography(command) => command.run(context),
            Self::Fundamental(command) => command.run(context),
            Self::Flow(command) => command.run(context),
            Self::Colmap(command) => command.run(context),
            Self::Devices(command) => command.run(context),
            Self::Completions(command) => command.run(context),
        }
    }
}

/// Runs the command line `arguments`, whose first is the program's name, and returns the exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(error) => {
            _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let Err(error) = arguments.common.run(|context| arguments.command.run(context)) else { return 0 };
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return 0;
    }
    eprintln!("tiepoint: {error}");
    if matches!(error.downcast_ref(), Some(tiepoint::Error::NoModel(_))) { 1 } else { 2 }
}
