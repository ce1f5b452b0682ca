//! Files that are written whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::{Error, Result};

/// Gives `path` what `write` writes, or leaves it as it was.
pub(crate) fn write_whole(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
    let fill = |target: &Path| {
        let mut out = BufWriter::with_capacity(1 << 16, File::create(target)?);
        write(&mut out)?;
        out.flush()
    };
    // A pipe or a device must be written to, not replaced.
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return fill(path).map_err(|error| Error::io(path, error));
    }
    replace_whole(path, |temporary| fill(temporary).map_err(|error| Error::io(path, error)))
}

/// Lets `make` fill an empty file beside `path`, which takes the place of `path` only if `make` succeeds.
fn replace_whole<T>(path: &Path, make: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let io = |error| Error::io(path, error);
    // A link stays a link: the file that it names is replaced.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(io)?;
    let folder = target.parent().unwrap_or(&target);
    // Unlike a private temporary file, this one gets the permissions of any new file.
    let created = tempfile::Builder::new().prefix(".tiepoint-").make_in(folder, |name| File::create_new(name));
    let temporary = created.map_err(io)?.into_temp_path();
    let made = make(&temporary)?;
    if let Ok(old) = fs::metadata(&target) {
        fs::set_permissions(&temporary, old.permissions()).map_err(io)?;
    }
    temporary.persist(&target).map_err(|error| io(error.error))?;
    Ok(made)
}
