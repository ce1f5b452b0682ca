//! Keeps a forked child away from the GPU drivers, whose threads and locks it would wait on for ever.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::error::{Error, Result};

/// The process that first touched a GPU driver, or 0.
static DRIVER_OWNER: AtomicU32 = AtomicU32::new(0);

/// Fails if another process, which is then an ancestor, has touched a driver.
pub(super) fn claim_drivers() -> Result<()> {
    let process = std::process::id();
    match DRIVER_OWNER.compare_exchange(0, process, Ordering::Relaxed, Ordering::Relaxed) {
        Err(owner) if owner != process => {
            Err(Error::Device("the process forked after a GPU was opened; start workers by spawning".into()))
        }
        _ => Ok(()),
    }
}
