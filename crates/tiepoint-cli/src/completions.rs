//! `tiepoint completions`.

use clap::{Args, Command};
use clap_complete::Shell;
use serde_json::json;

use crate::context::Context;

/// Print a completion script for a shell
#[derive(Args)]
#[command(after_help = "Example:\n  source <(tiepoint completions bash)")]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(&self, context: &Context, mut command: Command) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "tiepoint", &mut script);
        let script = String::from_utf8(script)?;
        context.report(&script, json!({"script": script}))
    }
}
