//! `cargo xtask test`.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::python::Python;
use crate::shell::{Run, cargo};

const FEATURES: [&str; 7] = ["cuda", "wgpu", "surf", "codecs", "formats", "draw", "colmap"];
const NO_ADAPTER: &str = "there is no Vulkan adapter, so the tests of GPU code did NOT run; \
    install a software one (Debian and Ubuntu: mesa-vulkan-drivers), or pass --gpu on a machine with a GPU";

pub fn run(real_gpus: bool) -> Result<()> {
    let python = Python::set_up()?;
    python.kernels(&["--check"])?;
    cargo("fmt --all --check").run()?;
    python.module("ruff check .").run()?;
    python.module("ruff format --check .").run()?;
    python.module("mypy").run()?;
    cargo("clippy --release --workspace --all-targets -- --deny warnings").run()?;
    for features in [""].iter().chain(&FEATURES) {
        cargo("check --release --package tiepoint --no-default-features --features").arg(features).run()?;
    }

    python.develop()?;
    let devices = if real_gpus { hardware(&python)? } else { software(&python)? };
    for mut tests in [cargo("test --release --workspace --exclude xtask"), python.module("pytest")] {
        tests.env("TIEPOINT_TEST_DEVICES", devices.as_deref().unwrap_or("wgpu")).run()?;
    }
    match devices {
        Some(devices) => println!("All tests passed, on cpu,{devices}."),
        None => println!("The CPU tests passed, but {NO_ADAPTER}."),
    }
    Ok(())
}

/// The GPUs that satisfy a Python expression in `d`, comma-separated.
fn gpus(python: &Python, condition: &str) -> Result<Option<String>> {
    let code =
        format!("import tiepoint; print(*(d for d in tiepoint.devices() if str(d) != 'cpu' and {condition}), sep=',')");
    let names = python.command().args(["-c", &code]).read()?;
    Ok(Some(names.trim().to_owned()).filter(|names| !names.is_empty()))
}

fn hardware(python: &Python) -> Result<Option<String>> {
    let found = gpus(python, "not d.software")?;
    ensure!(found.is_some(), "--gpu was given, but `tiepoint devices` lists no GPU");
    Ok(found)
}

/// A software adapter, installed if need be where that asks for no password; else any wgpu adapter.
fn software(python: &Python) -> Result<Option<String>> {
    let mut found = gpus(python, "d.software")?;
    if found.is_none() && std::path::Path::new("/usr/bin/apt-get").exists() {
        let install =
            "apt-get update -qq && apt-get install -qq -y --no-install-recommends mesa-vulkan-drivers libvulkan1";
        let is_root = Command::new("id").arg("-u").read()?.trim() == "0";
        let mut shell = Command::new(if is_root { "sh" } else { "sudo" });
        if shell.args(if is_root { &["-c"][..] } else { &["-n", "sh", "-c"] }).arg(install).run().is_ok() {
            found = gpus(python, "d.software")?;
        }
    }
    let found = found.or(gpus(python, "str(d) == 'wgpu:0'")?);
    ensure!(found.is_some() || std::env::var_os("CI").is_none(), NO_ADAPTER);
    Ok(found)
}
