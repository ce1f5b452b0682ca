//! Image files. A format is known by the first bytes of a file, never by its name.

mod common;
mod decoding;
mod encode;
#[cfg(feature = "colmap")]
mod exif;
mod jpeg;
mod options;
mod orientation;
mod signature;
#[cfg(test)]
mod tests;
mod tiff;

use std::fs::File;
use std::io::{BufRead, Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use image::ImageFormat;

use self::decoding::{Cause, Decoded, Reader, buffered};
#[cfg(feature = "colmap")]
pub(crate) use self::exif::Exif;
pub use self::options::ReadOptions;
use self::signature::recognize;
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

    /// As [`Self::open`], with a choice of page, limit and orientation.
    pub fn open_with(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        read(path.as_ref(), options)
    }
}

fn read(path: &Path, options: &ReadOptions) -> Result<Image<'static>> {
    options.check()?;
    let io_error = |error| Error::io(path, error);
    let format_error = |cause| Error::format(path, cause);
    let mut file = File::open(path).map_err(io_error)?;
    let decoded = if file.metadata().map_err(io_error)?.is_file() {
        decode_guarded(buffered(file), options)
    } else {
        // A pipe cannot seek, so it is read whole, once its first bytes show that it holds an image.
        let mut bytes = Vec::new();
        file.by_ref().take(SIGNATURE_BYTES).read_to_end(&mut bytes).map_err(io_error)?;
        recognize(&bytes).map_err(format_error)?;
        file.read_to_end(&mut bytes).map_err(io_error)?;
        decode_guarded(buffered(Cursor::new(bytes)), options)
    };
    let Decoded { image, orientation } = decoded.map_err(format_error)?;
    if options.stored_grid { Ok(image) } else { orientation::upright(image, orientation) }
}

/// Some decoders assert what a damaged file can violate; that too must come back as an error.
fn decode_guarded(source: Reader<'_>, options: &ReadOptions) -> Result<Decoded, Cause> {
    catch_unwind(AssertUnwindSafe(|| decode(source, options))).unwrap_or_else(|_| Err("the file is damaged".into()))
}

fn decode(mut source: Reader<'_>, options: &ReadOptions) -> Result<Decoded, Cause> {
    match recognize(source.fill_buf()?)? {
        ImageFormat::Tiff => tiff::decode(source, options),
        _ if options.page > 0 => Err(format!("there is no page {}: only TIFF files have pages", options.page).into()),
        ImageFormat::Jpeg => jpeg::decode(source, options),
        format => common::decode(source, format, options),
    }
}

/// Whether a file that begins with `head` is an image that can be read.
#[cfg(feature = "formats")]
pub(crate) fn is_image(head: &[u8]) -> bool {
    recognize(head).is_ok()
}

/// The stored pixels of a file in memory.
#[cfg(any(test, feature = "formats"))]
pub(crate) fn decode_bytes(file: &[u8]) -> Result<Image<'static>, Cause> {
    Ok(decode_guarded(buffered(Cursor::new(file)), &ReadOptions::default())?.image)
}
