//! Image files. A format is known by the first bytes of a file, never by its name.

mod common;
mod encode;
mod exif;
mod jpeg;
mod options;
mod orientation;
#[cfg(test)]
mod tests;
mod tiff;

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use image::ImageFormat;

#[cfg(feature = "colmap")]
pub(crate) use self::exif::Exif;
pub use self::options::ReadOptions;
use crate::{Error, Image, Options, Result};

/// A decoder's failure: a sentence that follows the name of the file.
type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Pixels as stored, and their EXIF orientation from 1 to 8.
type Decoded = (Image<'static>, u8);

impl Image<'static> {
    /// Reads a JPEG, PNG, TIFF, WebP, BMP, GIF or PNM file, upright and at its full depth.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &ReadOptions::default())
    }

    /// As [`Self::open`], with a choice of page, limit and orientation.
    pub fn open_with(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        options.check()?;
        let path = path.as_ref();
        let io = |error| Error::io(path, error);
        let mut file = File::open(path).map_err(io)?;
        let decoded = if file.metadata().map_err(io)?.is_file() {
            decode_guarded(BufReader::with_capacity(1 << 16, file), options)
        } else {
            // A pipe cannot seek, so it is read whole, once its first bytes show that it holds an image.
            let mut bytes = Vec::new();
            file.by_ref().take(64).read_to_end(&mut bytes).map_err(io)?;
            recognize(&bytes).map_err(|cause| Error::format(path, cause))?;
            file.read_to_end(&mut bytes).map_err(io)?;
            decode_guarded(Cursor::new(bytes), options)
        };
        let (image, orientation) = decoded.map_err(|cause| Error::format(path, cause))?;
        if options.stored_grid { Ok(image) } else { orientation::upright(image, orientation) }
    }
}

/// Some decoders assert what a damaged file can violate; that too must come back as an error.
fn decode_guarded(source: impl BufRead + Seek, options: &ReadOptions) -> Result<Decoded, Cause> {
    catch_unwind(AssertUnwindSafe(|| decode(source, options))).unwrap_or_else(|_| Err("the file is damaged".into()))
}

fn decode(mut source: impl BufRead + Seek, options: &ReadOptions) -> Result<Decoded, Cause> {
    match recognize(source.fill_buf()?)? {
        ImageFormat::Tiff => tiff::decode(source, options),
        _ if options.page > 0 => Err(format!("there is no page {}: only TIFF files have pages", options.page).into()),
        ImageFormat::Jpeg => jpeg::decode(source, options),
        format => common::decode(source, format, options),
    }
}

/// The format that begins with `head`, or the name of one that cannot be read.
fn recognize(head: &[u8]) -> Result<ImageFormat, Cause> {
    let has = |offset: usize, mark: &[u8]| head.get(offset..).is_some_and(|rest| rest.starts_with(mark));
    let any = |offset: usize, marks: &[&[u8]]| marks.iter().any(|mark| has(offset, mark));
    let coding = match head {
        [] => return Err("the file is empty".into()),
        _ if any(0, &[b"FUJIFILM", b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FOVb"]) || has(4, b"ftypcrx") => CAMERA_RAW,
        _ if has(0, b"II*\0") && has(8, b"CR\x02") => CAMERA_RAW,
        _ if any(0, &[b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"]) => return Ok(ImageFormat::Tiff),
        [0xff, 0xd8, 0xff, ..] => return Ok(ImageFormat::Jpeg),
        [0x89, b'P', b'N', b'G', ..] => return Ok(ImageFormat::Png),
        [b'G', b'I', b'F', b'8', ..] => return Ok(ImageFormat::Gif),
        [b'B', b'M', ..] => return Ok(ImageFormat::Bmp),
        [b'P', b'1'..=b'7', ..] => return Ok(ImageFormat::Pnm),
        _ if has(0, b"RIFF") && has(8, b"WEBP") => return Ok(ImageFormat::WebP),
        _ if has(4, b"ftypavi") => "AVIF",
        _ if any(4, &[b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1"]) => "HEIC",
        _ if has(4, b"jP  ") || has(0, b"\xff\x4f\xff\x51") => "JPEG 2000",
        _ if has(4, b"JXL ") || has(0, b"\xff\x0a") => "JPEG XL",
        _ if has(0, b"v/1\x01") => "OpenEXR",
        _ if has(128, b"DICM") => "DICOM",
        _ => return Err("not a JPEG, PNG, TIFF, WebP, BMP, GIF or PNM image".into()),
    };
    Err(unreadable(coding))
}

const CAMERA_RAW: &str = "camera raw";

fn unreadable(coding: &str) -> Cause {
    format!("{coding} cannot be read; convert it to PNG or to TIFF with deflate or no compression").into()
}

fn damaged(format: &str, error: impl std::fmt::Display) -> Cause {
    let words = error.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    format!("the {format} is damaged or cut short: {words}").into()
}

/// Refuses a header that claims too much, before anything is allocated for it.
fn check_size(width: usize, height: usize, options: &ReadOptions) -> Result<(), Cause> {
    if (width as u64).saturating_mul(height as u64) <= options.max_pixels {
        return Ok(());
    }
    let limit = options.max_pixels;
    Err(format!("{width} × {height} pixels are over the limit of {limit}; if the size is real, raise max_pixels")
        .into())
}

/// Zeros whose pages are not touched yet, so that a header which lies costs nothing.
fn zeros<T: bytemuck::Zeroable>(count: usize) -> Result<Vec<T>, Cause> {
    let mebibytes = count.saturating_mul(size_of::<T>()) >> 20;
    bytemuck::try_zeroed_vec(count).map_err(|()| format!("there is no memory for {mebibytes} MiB of pixels").into())
}

/// Whether a file that begins with `head` is an image that can be read.
#[cfg(feature = "formats")]
pub(crate) fn is_image(head: &[u8]) -> bool {
    recognize(head).is_ok()
}

/// The stored pixels of a file in memory.
#[cfg(any(test, feature = "formats"))]
pub(crate) fn decode_bytes(file: &[u8]) -> Result<Image<'static>, Cause> {
    Ok(decode_guarded(Cursor::new(file), &ReadOptions::default())?.0)
}
