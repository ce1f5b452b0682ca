//! Knowing a format by the first bytes of a file.

use image::ImageFormat;

use super::decoding::{CAMERA_RAW, Cause, unreadable};

/// Those of Fujifilm, Olympus (three), Panasonic and Sigma.
const RAW_MARKS: [&[u8]; 6] = [b"FUJIFILM", b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FOVb"];
/// TIFF and BigTIFF, in each byte order.
const TIFF_MARKS: [&[u8]; 4] = [b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"];
const HEIC_BRANDS: [&[u8]; 4] = [b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1"];

/// The format that begins with `head`. The error names a format that is known but cannot be read.
pub(super) fn recognize(head: &[u8]) -> Result<ImageFormat, Cause> {
    let has = |offset: usize, mark: &[u8]| head.get(offset..).is_some_and(|rest| rest.starts_with(mark));
    let has_any = |offset: usize, marks: &[&[u8]]| marks.iter().any(|mark| has(offset, mark));
    // Canon's CR3 is a media container, and its CR2 a TIFF.
    let is_canon_raw = has(4, b"ftypcrx") || (has(0, b"II*\0") && has(8, b"CR\x02"));
    match head {
        [] => Err("the file is empty".into()),
        _ if is_canon_raw || has_any(0, &RAW_MARKS) => Err(unreadable(CAMERA_RAW)),
        _ if has_any(0, &TIFF_MARKS) => Ok(ImageFormat::Tiff),
        [0xff, 0xd8, 0xff, ..] => Ok(ImageFormat::Jpeg),
        [0x89, b'P', b'N', b'G', ..] => Ok(ImageFormat::Png),
        [b'G', b'I', b'F', b'8', ..] => Ok(ImageFormat::Gif),
        [b'B', b'M', ..] => Ok(ImageFormat::Bmp),
        [b'P', b'1'..=b'7', ..] => Ok(ImageFormat::Pnm),
        _ if has(0, b"RIFF") && has(8, b"WEBP") => Ok(ImageFormat::WebP),
        _ if has(4, b"ftypavi") => Err(unreadable("AVIF")),
        _ if has_any(4, &HEIC_BRANDS) => Err(unreadable("HEIC")),
        _ if has(4, b"jP  ") || has(0, b"\xff\x4f\xff\x51") => Err(unreadable("JPEG 2000")),
        _ if has(4, b"JXL ") || has(0, b"\xff\x0a") => Err(unreadable("JPEG XL")),
        _ if has(0, b"v/1\x01") => Err(unreadable("OpenEXR")),
        _ if has(128, b"DICM") => Err(unreadable("DICOM")),
        _ => Err("not a JPEG, PNG, TIFF, WebP, BMP, GIF or PNM image".into()),
    }
}
