//! What every subcommand shares: the device, and the form of the output.

use std::fmt::Display;
use std::io::Write;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::json;
use tiepoint::{Detail, Device, Engine, EngineOptions, Error};

use crate::flags::Flags;

#[derive(Args)]
#[command(next_help_heading = "Computing")]
pub struct SharedFlags {
    /// Where to compute: auto, cpu, cuda, cuda:N, wgpu or wgpu:N
    #[arg(long, default_value = "auto")]
    device: Device,
    #[command(flatten)]
    engine: Flags<EngineOptions>,
    /// Print the result as JSON
    #[arg(long, help_heading = "Output")]
    json: bool,
    /// Print the time of each stage and the counts of each octave on stderr
    #[arg(long, help_heading = "Output", hide_short_help = true)]
    timings: bool,
}

impl SharedFlags {
    /// Opens the device and runs a subcommand on it.
    pub fn run(&self, command: impl FnOnce(&Context) -> Result<()>) -> Result<()> {
        let engine = Engine::with_options(self.device, &self.engine.options)?;
        if !self.timings {
            return self.run_on(&engine, command);
        }
        let (result, timings) = engine.profile(Detail::Stages, |engine| self.run_on(engine, command));
        eprint!("{timings}");
        result
    }

    fn run_on(&self, engine: &Engine, command: impl FnOnce(&Context) -> Result<()>) -> Result<()> {
        let context = Context { engine: engine.clone(), engine_options: self.engine.options.clone(), json: self.json };
        let result = command(&context);
        if self.json
            && let Err(error) = &result
            && let Some(Error::NoModel(reason)) = error.downcast_ref()
        {
            context.report("", json!({"matrix": null, "inliers": 0, "reason": reason}))?;
        }
        result
    }
}

pub struct Context {
    pub engine: Engine,
    /// What `engine` was opened with, for a subcommand that opens more devices.
    pub engine_options: EngineOptions,
    json: bool,
}

#[derive(Serialize)]
struct WithDevice<T> {
    #[serde(flatten)]
    fields: T,
    device: String,
}

impl Context {
    /// Prints the result: `text`, or under `--json` the object `fields` with the device added.
    pub fn report(&self, text: impl Display, fields: impl Serialize) -> Result<()> {
        let mut out = std::io::stdout().lock();
        if self.json {
            let device = self.engine.device().device.to_string();
            writeln!(out, "{}", serde_json::to_string(&WithDevice { fields, device })?)?;
        } else {
            writeln!(out, "{text}")?;
        }
        Ok(out.flush()?)
    }
}
