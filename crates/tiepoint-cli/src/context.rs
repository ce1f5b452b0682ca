//! What every subcommand shares: the device, and the form of the output.

use std::fmt::Display;
use std::io::Write;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use tiepoint::{Detail, Device, Engine, EngineOptions, Error, Simd};

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Where to compute: auto, cpu, cuda, cuda:N, wgpu or wgpu:N
    #[arg(long, global = true, default_value = "auto")]
    device: Device,
    /// CPU threads [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<usize>,
    /// Working memory of one call; larger images go through it in tiles
    #[arg(long, global = true, value_name = "MIB")]
    memory_budget: Option<usize>,
    /// The widest vector instructions to use: best, avx512, avx2 or baseline
    #[arg(long, global = true, default_value = "best")]
    simd: Simd,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Print the time of each stage and the counts of each octave on stderr
    #[arg(long, global = true)]
    timings: bool,
}

impl Common {
    /// Opens the device and runs a subcommand on it.
    pub fn run(&self, command: impl FnOnce(&Context) -> Result<()>) -> Result<()> {
        let options = EngineOptions::default().threads(self.threads).memory_budget(self.memory_budget).simd(self.simd);
        let engine = Engine::with_options(self.device, &options)?;
        let run = |engine: &Engine| {
            let context = Context { engine: engine.clone(), json: self.json };
            let result = command(&context);
            if let Some(Error::NoModel(reason)) = result.as_ref().err().and_then(|error| error.downcast_ref())
                && self.json
            {
                context.report("", json!({"matrix": null, "inliers": 0, "reason": reason}))?;
            }
            result
        };
        if !self.timings {
            return run(&engine);
        }
        let (result, timings) = engine.profile(Detail::Stages, run);
        eprint!("{timings}");
        result
    }
}

pub struct Context {
    pub engine: Engine,
    json: bool,
}

impl Context {
    /// Prints the result: `text`, or under `--json` the object `fields` with the device added.
    pub fn report(&self, text: impl Display, mut fields: Value) -> Result<()> {
        let mut out = std::io::stdout().lock();
        if self.json {
            fields["device"] = self.engine.device().device.to_string().into();
            writeln!(out, "{fields}")?;
        } else {
            writeln!(out, "{text}")?;
        }
        Ok(out.flush()?)
    }
}
