//! JPEG. Headers are read leniently, as cameras write them; the scans strictly, so that no pixel is made up.

use std::io::Read;

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::decoding::{Cause, Decoded, check_size, damaged, unreadable, zeros};
use super::options::ReadOptions;
use super::orientation;
use crate::image::pixels::Image;

/// A header has 16 bits for a side, so this is no limit; `max_pixels` is.
const LONGEST_SIDE: usize = 1 << 16;
const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];

pub(super) fn decode(mut source: impl Read, options: &ReadOptions) -> Result<Decoded, Cause> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes)?;
    if let Some(frame) = frame(&bytes) {
        check_frame(frame)?;
    }
    let lenient =
        DecoderOptions::default().set_strict_mode(false).set_max_width(LONGEST_SIDE).set_max_height(LONGEST_SIDE);
    let length = bytes.len();
    // The `tiff` crate gives its JPEG decoder an owned vector too, so the two are compiled once.
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), lenient);
    decoder.decode_headers().map_err(|error| damaged("JPEG", error))?;
    let (width, height) = decoder.dimensions().ok_or("the JPEG states no size")?;
    check_size(width, height, options)?;
    // Each 8 × 8 block of luma takes a bit at least.
    if width * height / 64 > 8 * length {
        return Err(damaged("JPEG", format!("{length} bytes cannot hold {width} × {height} pixels")));
    }
    let colours = if decoder.input_colorspace() == Some(ColorSpace::Luma) { ColorSpace::Luma } else { ColorSpace::RGB };
    decoder.set_options(lenient.set_strict_mode(true).jpeg_set_out_colorspace(colours));
    let mut samples = zeros(width * height * colours.num_components())?;
    decoder.decode_into(&mut samples).map_err(|error| damaged("JPEG", error))?;
    let orientation = decoder.exif().map_or(1, |exif| orientation::from_exif(exif));
    Ok(Decoded { image: Image::new(width, height, colours.num_components(), samples)?, orientation })
}

/// The file from its frame header on, past the segments before it and any thumbnail in them.
fn frame(bytes: &[u8]) -> Option<&[u8]> {
    let mut rest = bytes.get(2..)?;
    loop {
        rest = match *rest {
            // A start of frame, of any coding.
            [0xff, 0xc0..=0xc3 | 0xc5..=0xc7 | 0xc9..=0xcb | 0xcd..=0xcf | 0xf7, ..] => return Some(rest),
            // A fill byte.
            [0xff, 0xff, ..] => &rest[1..],
            // Another segment, whose length counts itself but not its marker.
            [0xff, _, high, low, ..] => rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..)?,
            _ => return None,
        };
    }
}

/// Refuses all but Huffman-coded DCT of 8 bits (ITU T.81, table B.1), and a progressive file that lacks its end,
/// which the decoder would show blurred.
fn check_frame(frame: &[u8]) -> Result<(), Cause> {
    let has_end = || frame.windows(2).rev().any(|pair| pair == END_OF_IMAGE);
    // The marker has two bytes and the length two; the precision follows.
    match *frame {
        [_, 0xc9..=0xcf, ..] => Err(unreadable("arithmetic-coded JPEG")),
        [_, 0xc3 | 0xc7, ..] => Err(unreadable("lossless JPEG")),
        [_, 0xc5 | 0xc6, ..] => Err(unreadable("hierarchical JPEG")),
        [_, 0xf7, ..] => Err(unreadable("JPEG-LS")),
        [_, _, _, _, 12, ..] => Err(unreadable("12-bit JPEG")),
        [_, 0xc2, ..] if !has_end() => Err(damaged("JPEG", "it has no end mark")),
        _ => Ok(()),
    }
}
