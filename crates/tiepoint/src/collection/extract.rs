//! From a photo's file to its features.

use std::path::{Path, PathBuf};

use super::ColmapOptions;
use super::photo::{Photo, PhotoMetadata, copy_on_host};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::image::resample::resize;
use crate::image::{Exif, Grey, Image, Mask, ReadOptions};

/// `mask` is where the photo would lie in the folder of masks.
pub(super) fn extract(engine: &Engine, path: &Path, mask: Option<&Path>, options: &ColmapOptions) -> Result<Photo> {
    let file = std::fs::metadata(path).map_err(|error| Error::io(path, error))?;
    if !file.is_file() {
        return Err(Error::format(path, "not a regular file"));
    }
    let stored_grid = ReadOptions::default().stored_grid(true);
    let mut image = engine.stage("decode", || Image::open_with(path, &stored_grid))?;
    let size = [image.width(), image.height()];
    if let Some(mask) = mask {
        image = image.with_mask(read_mask(&find_mask(mask)?, size, &stored_grid)?.into_bytes())?;
    }
    let longer_side = image.width().max(image.height());
    if let Some(most) = options.max_image_side
        && longer_side > most
    {
        let [width, height] = size.map(|length| (length * most / longer_side).max(1));
        image = engine.stage("reduce", || resize(&Grey::new(&image), width, height))?;
    }
    let features = copy_on_host(&engine.detect(&image, &options.detector)?)?;
    let metadata = PhotoMetadata::new(file.len(), size, [image.width(), image.height()], &Exif::open(path));
    Ok(Photo { metadata, features })
}

/// `a.jpg.png`, as in COLMAP, or else `a.png`.
fn find_mask(photo: &Path) -> Result<PathBuf> {
    let mut appended = photo.to_owned();
    appended.as_mut_os_string().push(".png");
    if appended.is_file() {
        return Ok(appended);
    }
    let replaced = photo.with_extension("png");
    if replaced.is_file() {
        return Ok(replaced);
    }
    Err(Error::InvalidInput(format!("it has no mask {}", appended.display())))
}

fn read_mask(path: &Path, [width, height]: [usize; 2], options: &ReadOptions) -> Result<Mask> {
    let mask = Mask::open_with(path, options).map_err(|error| Error::InvalidInput(format!("its mask {error}")))?;
    if mask.width() != width || mask.height() != height {
        let cause = format!("it is {width} × {height}, and its mask {} × {}", mask.width(), mask.height());
        return Err(Error::InvalidInput(cause));
    }
    Ok(mask)
}
