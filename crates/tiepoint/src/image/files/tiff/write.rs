//! Writing TIFF, as one uncompressed strip.

use std::io::Cursor;

use tiff::encoder::{TiffEncoder, TiffKind};
use tiff::tags::{CompressionMethod, SampleFormat, Tag};

use super::page::{MIN_IS_BLACK, RGB, UNASSOCIATED_ALPHA};
use crate::image::files::decoding::Cause;
use crate::image::pixels::{Image, Samples};

/// Classic TIFF has offsets of 32 bits. This leaves room for the tags, which follow the samples.
const LARGEST_CLASSIC_STRIP: usize = 0xffff_0000;

/// `bytes` are the rows of `image` without gaps.
pub(in crate::image::files) fn encode(image: &Image<'_>, bytes: &[u8]) -> Result<Vec<u8>, Cause> {
    let mut out = Cursor::new(Vec::new());
    if bytes.len() < LARGEST_CLASSIC_STRIP {
        write_page(TiffEncoder::new(&mut out)?, image, bytes)?;
    } else {
        write_page(TiffEncoder::new_big(&mut out)?, image, bytes)?;
    }
    Ok(out.into_inner())
}

/// The tags are written here because the crate lacks most pairs of type and channels.
fn write_page<K: TiffKind>(
    mut file: TiffEncoder<&mut Cursor<Vec<u8>>, K>,
    image: &Image<'_>,
    bytes: &[u8],
) -> Result<(), Cause> {
    let (format, bits): (SampleFormat, u16) = match image.samples() {
        Samples::U8(_) => (SampleFormat::Uint, 8),
        Samples::U16(_) => (SampleFormat::Uint, 16),
        Samples::I16(_) => (SampleFormat::Int, 16),
        Samples::F32(_) => (SampleFormat::IEEEFP, 32),
        Samples::F64(_) => (SampleFormat::IEEEFP, 64),
    };
    let channels = image.channels();
    let mut page = file.image_directory()?;
    let offset = page.write_data(bytes)?;
    page.write_tag(Tag::ImageWidth, image.width() as u32)?;
    page.write_tag(Tag::ImageLength, image.height() as u32)?;
    page.write_tag(Tag::BitsPerSample, &vec![bits; channels][..])?;
    page.write_tag(Tag::SampleFormat, &vec![format.to_u16(); channels][..])?;
    page.write_tag(Tag::SamplesPerPixel, channels as u16)?;
    page.write_tag(Tag::Compression, CompressionMethod::None.to_u16())?;
    page.write_tag(Tag::PhotometricInterpretation, if channels < 3 { MIN_IS_BLACK } else { RGB })?;
    if matches!(channels, 2 | 4) {
        page.write_tag(Tag::ExtraSamples, UNASSOCIATED_ALPHA)?;
    }
    page.write_tag(Tag::RowsPerStrip, image.height() as u32)?;
    page.write_tag(Tag::StripOffsets, K::convert_offset(offset)?)?;
    page.write_tag(Tag::StripByteCounts, K::convert_offset(bytes.len() as u64)?)?;
    Ok(page.finish()?)
}
