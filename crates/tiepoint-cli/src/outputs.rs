//! Keeping outputs off inputs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow};

/// Refuses an output that is one of the inputs, by whatever path.
pub fn check_not_inputs<'a>(
    outputs: impl IntoIterator<Item = &'a PathBuf>,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    // A path that cannot be resolved names no file yet, and so no input.
    let inputs: HashSet<PathBuf> = inputs.into_iter().flat_map(|input| input.canonicalize()).collect();
    for output in outputs {
        if output.canonicalize().is_ok_and(|resolved| inputs.contains(&resolved)) {
            return Err(is_an_input(output));
        }
    }
    Ok(())
}

pub fn is_an_input(output: &Path) -> Error {
    anyhow!("{}: this is an input; name another file to write", output.display())
}
