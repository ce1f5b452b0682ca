//! The project's chores. Each installs what it needs under `target/`.

mod packages;
mod python;
mod shell;
mod test;

use anyhow::{Result, bail};

use python::Python;
use shell::Run;

const USAGE: &str = "\
cargo xtask test [--gpu]       lints and all tests; with --gpu, on every real GPU instead of a software adapter
cargo xtask kernels [--check]  compiles the kernels into crates/tiepoint/generated
cargo xtask develop            builds the Python package into python/tiepoint
cargo xtask packages           builds the wheel, the sdist and the crates, and tries each way to install
cargo xtask bench [ARGS]       times each stage beside OpenCV; see --help";

fn main() -> Result<()> {
    std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))?;
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match arguments[..] {
        ["test"] => test::run(false),
        ["test", "--gpu"] => test::run(true),
        ["kernels", ref rest @ ..] => Python::set_up()?.kernels(rest),
        ["develop"] => Python::set_up()?.develop(),
        ["packages"] => packages::run(),
        ["bench", ref rest @ ..] => {
            let python = Python::set_up()?;
            python.develop()?;
            python.command().arg("bench/bench.py").args(rest).run()
        }
        [] | ["help" | "--help"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("usage:\n{USAGE}"),
    }
}
