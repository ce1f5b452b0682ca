//! JPEG. Headers are read leniently, as cameras write them; the scans strictly, so that no pixel is made up.

use std::io::Read;

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::{Cause, Decoded, ReadOptions, check_size, damaged, orientation, unreadable, zeros};
use crate::Image;

pub(super) fn decode(mut source: impl Read, options: &ReadOptions) -> Result<Decoded, Cause> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes)?;
    if let Some(coding) = rare_coding(&bytes) {
        return Err(unreadable(coding));
    }
    let lenient = DecoderOptions::default().set_strict_mode(false).set_max_width(1 << 16).set_max_height(1 << 16);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(&bytes), lenient);
    decoder.decode_headers().map_err(|error| damaged("JPEG", error))?;
    let (width, height) = decoder.dimensions().ok_or("the JPEG states no size")?;
    check_size(width, height, options)?;
    // Each 8 × 8 block of luma takes a bit at least.
    if width * height / 64 > 8 * bytes.len() {
        return Err(damaged("JPEG", format!("{} bytes cannot hold {width} × {height} pixels", bytes.len())));
    }
    let colours = if decoder.input_colorspace() == Some(ColorSpace::Luma) { ColorSpace::Luma } else { ColorSpace::RGB };
    decoder.set_options(lenient.set_strict_mode(true).jpeg_set_out_colorspace(colours));
    let mut samples = zeros(width * height * colours.num_components())?;
    decoder.decode_into(&mut samples).map_err(|error| damaged("JPEG", error))?;
    let orientation = decoder.exif().map_or(1, |exif| orientation::from_exif(exif));
    Ok((Image::new(width, height, colours.num_components(), samples)?, orientation))
}

/// The coding that the frame header states (ITU T.81, table B.1), unless it is Huffman-coded DCT of 8 bits.
fn rare_coding(bytes: &[u8]) -> Option<&'static str> {
    let mut rest = bytes.get(2..)?;
    loop {
        rest = match *rest {
            [0xff, 0xc9..=0xcb | 0xcd..=0xcf, ..] => return Some("arithmetic-coded JPEG"),
            [0xff, 0xc3 | 0xc7, ..] => return Some("lossless JPEG"),
            [0xff, 0xc5 | 0xc6, ..] => return Some("hierarchical JPEG"),
            [0xff, 0xf7, ..] => return Some("JPEG-LS"),
            [0xff, 0xc0..=0xc2, _, _, precision, ..] => return (precision == 12).then_some("12-bit JPEG"),
            [0xff, 0xff, ..] => &rest[1..],
            [0xff, _, high, low, ..] => rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..)?,
            _ => return None,
        };
    }
}
