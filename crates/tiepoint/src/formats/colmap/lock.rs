//! Keeping a second run out of a database.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// A locked file beside the database, because SQLite's own locks do not bear another handle on its file.
pub(super) struct RunLock {
    path: PathBuf,
    /// Closing it releases the lock.
    _file: File,
}

impl RunLock {
    pub fn take(database: &Path) -> Result<Self> {
        let mut path = database.canonicalize().unwrap_or_else(|_| database.into());
        path.as_mut_os_string().push("-lock");
        let file = File::create(&path).map_err(|error| Error::io(database, error))?;
        // Where the file system has no locks, SQLite's constraints still stop a second run at its first write.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::format(database, "another run is writing to it; wait for that to end"));
        }
        Ok(Self { path, _file: file })
    }
}

impl Drop for RunLock {
    fn drop(&mut self) {
        // A file that is left behind does no harm.
        _ = std::fs::remove_file(&self.path);
    }
}
