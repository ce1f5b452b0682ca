//! From a folder of photos to a COLMAP database.
//!
//! A `coordinator` owns the database and hands out `task`s: first one for each new photo, then blocks of pairs. Tasks
//! hold all that they need, so threads here or workers elsewhere can run them. Their outcomes are written in the order
//! of the tasks, each in one transaction, so the contents do not depend on who ran what or on where a run was cut off.

mod cameras;
mod coordinator;
mod database;
mod extract;
mod folder;
mod grid;
mod local;
mod neighbourhood;
mod options;
mod pairing;
mod retrieval;
mod settings;
mod summary;
mod task;
#[cfg(test)]
mod tests;
mod verify;
mod wire;

use std::path::PathBuf;

#[doc(hidden)]
pub use self::coordinator::Coordinator;
pub use self::options::{CameraModel, CameraSharing, ColmapOptions, Pairing};
pub use self::summary::{ColmapSummary, Progress, Stage};
#[doc(hidden)]
pub use self::wire::run_encoded_task;
use crate::{Engine, Error, Result};

/// Extracts, matches and verifies a folder of photos into a database that COLMAP's mapper reads.
///
/// An existing database is continued: what it holds is not done again.
///
/// ```no_run
/// use tiepoint::{Colmap, Device, Engine};
/// let summary = Colmap::new("photos", "database.db").run(&[Engine::new(Device::Auto)?], |_| {})?;
/// println!("{summary}");
/// # Ok::<(), tiepoint::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Colmap {
    folder: PathBuf,
    database: PathBuf,
    except: Vec<PathBuf>,
    masks: Option<PathBuf>,
    pair_list: Option<PathBuf>,
    camera_params: Option<Vec<f64>>,
    options: ColmapOptions,
    #[allow(dead_code)]
    explicit_options: Vec<String>,
}

impl Colmap {
    /// The photos in `folder` and below it, with default options.
    pub fn new(folder: impl Into<PathBuf>, database: impl Into<PathBuf>) -> Self {
        let (folder, database) = (folder.into(), database.into());
        Self {
            folder,
            database,
            except: Vec::new(),
            masks: None,
            pair_list: None,
            camera_params: None,
            options: ColmapOptions::default(),
            explicit_options: Vec::new(),
        }
    }

    /// Sets the options.
    #[must_use]
    pub fn options(self, options: ColmapOptions) -> Self {
        Self { options, ..self }
    }

    /// Names the options that the user chose, though they may have their default values.
    #[must_use]
    pub fn explicit_options(self, names: Vec<String>) -> Self {
        Self { explicit_options: names, ..self }
    }

    /// Files and folders below the folder that hold no photos of the scene.
    #[must_use]
    pub fn except(self, paths: Vec<PathBuf>) -> Self {
        Self { except: paths, ..self }
    }

    /// A folder with `a.jpg.png` or `a.png` for each photo `a.jpg`. Black excludes, and a photo with no mask is skipped.
    #[must_use]
    pub fn masks(self, folder: Option<PathBuf>) -> Self {
        Self { masks: folder, ..self }
    }

    /// A text file with two names in each line, as the pairs to match.
    #[must_use]
    pub fn pair_list(self, file: Option<PathBuf>) -> Self {
        Self { pair_list: file, ..self }
    }

    /// The parameters of one known camera for all photos, in COLMAP's order for the camera model.
    #[must_use]
    pub fn camera_params(self, params: Option<Vec<f64>>) -> Self {
        Self { camera_params: params, ..self }
    }

    /// Does the work, shared among `engines`. `progress` is called on this thread after each write.
    pub fn run(&self, engines: &[Engine], mut progress: impl FnMut(Progress)) -> Result<ColmapSummary> {
        if engines.is_empty() {
            return Err(Error::InvalidInput("at least one device is needed".into()));
        }
        local::run(self, engines, &mut progress)
    }
}
