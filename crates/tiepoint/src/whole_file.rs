//! Files that are written whole or not at all.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::error::{Error, Result};

/// Gives `path` what `write` writes, or leaves it as it was.
pub(crate) fn write_whole(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let fill = |target: &Path| write(&mut File::create(target)?);
    // A pipe or a device must be written to, not replaced.
    let is_special = fs::metadata(path).is_ok_and(|found| !found.is_file());
    let written = if is_special { fill(path) } else { replace(path, fill) };
    written.map_err(|error| Error::io(path, error))
}

/// Lets `fill` write an empty file beside `path`, which takes the place of `path` only if `fill` succeeds.
fn replace(path: &Path, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    // A link stays a link: the file that it names is replaced.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().unwrap_or(&target);
    // Unlike a private temporary file, this one gets the permissions of any new file.
    let created = tempfile::Builder::new().prefix(".tiepoint-").make_in(folder, |name| File::create_new(name))?;
    let temporary = created.into_temp_path();
    fill(&temporary)?;
    if let Ok(old) = fs::metadata(&target) {
        fs::set_permissions(&temporary, old.permissions())?;
    }
    temporary.persist(&target).map_err(|failure| failure.error)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a");
        write_whole(&path, |out| out.write_all(b"old")).unwrap();
        let fail_halfway = |out: &mut File| {
            out.write_all(&[0; 1 << 17])?;
            Err(io::Error::other("full"))
        };
        assert!(write_whole(&path, fail_halfway).is_err());
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
