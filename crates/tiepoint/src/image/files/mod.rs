//! Image files. A format is known by the first bytes of a file, never by its name.

mod bands;
mod common;
mod decoding;
mod encode;
mod exif;
mod jpeg;
mod jpeg_markers;
mod options;
mod orientation;
mod png;
mod raster;
mod signature;
#[cfg(test)]
mod tests;
mod tiff;

use std::fs::File;
use std::io::{BufRead, Cursor, Read};
use std::path::{Path, PathBuf};

use image::ImageFormat;

use self::bands::Grouping;
use self::decoding::{Cause, Decoded, Reader, buffered, without_panic};
pub(crate) use self::exif::Exif;
pub use self::options::ReadOptions;
pub(super) use self::orientation::{from_exif as orientation_in, upright};
pub use self::raster::Raster;
#[cfg(feature = "mosaic")]
pub(crate) use self::raster::{interleaved, is_tiff_name};
use self::signature::recognize;
#[cfg(feature = "mosaic")]
pub(crate) use self::tiff::{Axes, Pages, TILE_SIDE, save_pages, save_tiles, tiles_in_order};
use super::mask::Mask;
use super::pixels::Image;
use crate::error::{Error, Result};
use crate::options::Options;

/// Enough to recognise each format that can be read.
const SIGNATURE_BYTES: u64 = 64;

impl Image<'static> {
    /// Reads a JPEG, PNG, TIFF, WebP, BMP, GIF or PNM file, upright and at its full depth.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &ReadOptions::default())
    }

    /// As [`Self::open`], with a choice of page, bands, limit and orientation.
    pub fn open_with(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        if let Some(bands) = &options.bands
            && !matches!(bands.len(), 1 | 3)
        {
            return Err(Error::option("bands", format!("{bands:?}"), "one band for grey, or three for RGB"));
        }
        Ok(read(path.as_ref(), options, Grouping::Together)?.remove(0))
    }

    /// A grey image for each band that `options` name, of any number; for every band of the file if they name none.
    ///
    /// Each has the file's marks of missing data. The band of a TIFF with a palette holds its indices.
    pub fn open_bands(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Vec<Self>> {
        if options.bands.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::option("bands", "[]", "one band or more"));
        }
        read(path.as_ref(), options, Grouping::Apart)
    }
}

fn read(path: &Path, options: &ReadOptions, grouping: Grouping) -> Result<Vec<Image<'static>>> {
    options.check()?;
    finish(path, decode_file(path, options, grouping)?, options)
}

/// Applies the mask beside the file, and the orientation.
fn finish(path: &Path, decoded: Vec<Decoded>, options: &ReadOptions) -> Result<Vec<Image<'static>>> {
    let mask = read_mask_beside(path, options)?;
    let mut images = Vec::new();
    for Decoded { mut image, orientation } in decoded {
        if let Some(mask) = &mask {
            image = within(image, mask).map_err(|cause| Error::format(path, cause))?;
        }
        images.push(if options.stored_grid { image } else { orientation::upright(image, orientation)? });
    }
    Ok(images)
}

/// GDAL can keep the validity of `a.tif` in `a.tif.msk`.
pub(super) fn mask_beside(path: &Path) -> Option<PathBuf> {
    let mut name = path.as_os_str().to_owned();
    name.push(".msk");
    let beside = PathBuf::from(name);
    beside.is_file().then_some(beside)
}

fn read_mask_beside(path: &Path, options: &ReadOptions) -> Result<Option<Mask>> {
    let Some(name) = mask_beside(path).filter(|_| options.page == 0) else { return Ok(None) };
    let decoded = decode_file(&name, &options.clone().bands(None), Grouping::Together)?;
    Ok(Some(Mask::from_image(&decoded[0].image)))
}

/// `image` without data outside `mask`.
fn within(image: Image<'static>, mask: &Mask) -> Result<Image<'static>, Cause> {
    if mask.width() != image.width() || mask.height() != image.height() {
        return Err(format!("it is an {image:?}, and the .msk file beside it a {mask:?}").into());
    }
    let mut validity = mask.as_bytes().to_vec();
    for (valid, &own) in validity.iter_mut().zip(image.validity().unwrap_or_default()) {
        *valid &= u8::from(own != 0);
    }
    Ok(bands::marked(image, Some(validity), None)?)
}

fn decode_file(path: &Path, options: &ReadOptions, grouping: Grouping) -> Result<Vec<Decoded>> {
    let io_error = |error| Error::io(path, error);
    let format_error = |cause| Error::format(path, cause);
    let mut file = File::open(path).map_err(io_error)?;
    let source = if file.metadata().map_err(io_error)?.is_file() {
        buffered(file)
    } else {
        // A pipe cannot seek, so it is read whole, once its first bytes show that it holds an image.
        let mut bytes = Vec::new();
        file.by_ref().take(SIGNATURE_BYTES).read_to_end(&mut bytes).map_err(io_error)?;
        recognize(&bytes).map_err(format_error)?;
        file.read_to_end(&mut bytes).map_err(io_error)?;
        buffered(Cursor::new(bytes))
    };
    decode_guarded(source, options, grouping).map_err(format_error)
}

fn decode_guarded(source: Reader<'_>, options: &ReadOptions, grouping: Grouping) -> Result<Vec<Decoded>, Cause> {
    without_panic(|| decode(source, options, grouping))
}

fn decode(mut source: Reader<'_>, options: &ReadOptions, grouping: Grouping) -> Result<Vec<Decoded>, Cause> {
    let decoded = match recognize(source.fill_buf()?)? {
        ImageFormat::Tiff => return tiff::decode(source, options, grouping),
        _ if options.page > 0 => Err(format!("there is no page {}: only TIFF files have pages", options.page).into()),
        ImageFormat::Jpeg => jpeg::decode(source, options),
        ImageFormat::Png => png::decode(source, options),
        format => common::decode(source, format, options),
    }?;
    if bands::are_usual(options, grouping) {
        return Ok(vec![decoded]);
    }
    let images = bands::of_image(&decoded.image, options, grouping)?;
    Ok(images.into_iter().map(|image| Decoded { image, orientation: decoded.orientation }).collect())
}

/// Whether a file that begins with `head` is an image that can be read.
#[cfg(feature = "formats")]
pub(crate) fn is_image(head: &[u8]) -> bool {
    recognize(head).is_ok()
}

/// The stored pixels of a file in memory.
pub(crate) fn decode_bytes(file: &[u8]) -> Result<Image<'static>, Cause> {
    Ok(decode_guarded(buffered(Cursor::new(file)), &ReadOptions::default(), Grouping::Together)?.remove(0).image)
}
