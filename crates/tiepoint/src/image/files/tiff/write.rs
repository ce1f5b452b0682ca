//! Writing TIFF, as one uncompressed strip, with missing data marked as GDAL marks them.

use std::borrow::Cow;
use std::io::{Cursor, Seek, Write};

use tiff::encoder::{DirectoryEncoder, TiffEncoder, TiffKind};
use tiff::tags::{CompressionMethod, SampleFormat, Tag};

use super::file::MASK;
use super::geo;
use super::layout::{Integers, Layout};
use super::page::{MIN_IS_BLACK, PALETTE, RGB, TRANSPARENCY_MASK, UNASSOCIATED_ALPHA};
use super::samples::Level;
use crate::image::files::decoding::Cause;
use crate::image::files::encode::packed_bytes;
use crate::image::files::raster::interleaved;
use crate::image::pixels::{Image, Samples, each_sample_type};

/// The value of ExtraSamples for a band that is neither a colour nor alpha.
const PLAIN_BAND: u16 = 0;
/// Classic TIFF has offsets of 32 bits. This leaves room for the tags, which follow the samples.
pub(super) const LARGEST_CLASSIC_STRIP: usize = 0xffff_0000;

/// `images` are one picture, or grey bands of one size and type.
pub(in crate::image::files) fn encode(images: &[Image<'_>], layout: &Layout) -> Result<Vec<u8>, Cause> {
    let mut out = Cursor::new(Vec::new());
    let bytes = bytes_of(images, layout);
    let mask = mask_bits(&images[0]);
    if bytes.len() + mask.len() < LARGEST_CLASSIC_STRIP {
        write_pages(TiffEncoder::new(&mut out)?, images, layout, &bytes, &mask)?;
    } else {
        write_pages(TiffEncoder::new_big(&mut out)?, images, layout, &bytes, &mask)?;
    }
    Ok(out.into_inner())
}

/// The rows of `images` without gaps, in the machine's byte order.
pub(super) fn bytes_of<'a>(images: &'a [Image<'_>], layout: &Layout) -> Cow<'a, [u8]> {
    each_sample_type!(images[0].samples(), samples => stored_bytes(samples, images, layout))
}

fn stored_bytes<'a, T: Level>(_: &[T], images: &'a [Image<'_>], layout: &Layout) -> Cow<'a, [u8]> {
    let Some(Integers { is_signed, bytes }) = layout.integers else {
        if let ([picture], None) = (images, layout.float_no_data) {
            return packed_bytes(picture);
        }
        let mut samples = interleaved::<T>(images);
        if let Some(mark) = layout.float_no_data {
            samples
                .iter_mut()
                .filter(|sample| (**sample).into().is_nan())
                .for_each(|sample| *sample = T::nearest(mark));
        }
        return bytemuck::cast_slice(&samples).to_vec().into();
    };
    let count = 1i128 << (8 * bytes);
    let least = if is_signed { -count / 2 } else { 0 };
    let mut stored = Vec::new();
    for sample in interleaved::<T>(images) {
        let whole = (sample.into().round() as i128).clamp(least, least + count - 1).to_ne_bytes();
        stored.extend_from_slice(if cfg!(target_endian = "big") {
            &whole[whole.len() - bytes..]
        } else {
            &whole[..bytes]
        });
    }
    stored.into()
}

/// The rows of the validity with a bit for each pixel; nothing if the no-data value says as much.
fn mask_bits(image: &Image<'_>) -> Vec<u8> {
    let Some(validity) = image.validity() else { return Vec::new() };
    if let Some(value) = image.no_data_value()
        && let Ok(unmarked) = image.view().with_validity(vec![1; validity.len()])
        && unmarked.with_no_data_value(value).validity() == Some(validity)
    {
        return Vec::new();
    }
    let mut bits = Vec::new();
    for eight in validity.chunks(image.width()).flat_map(|row| row.chunks(8)) {
        bits.push(eight.iter().enumerate().map(|(place, &valid)| u8::from(valid != 0) << (7 - place)).sum());
    }
    bits
}

fn write_pages<K: TiffKind>(
    mut file: TiffEncoder<&mut Cursor<Vec<u8>>, K>,
    images: &[Image<'_>],
    layout: &Layout,
    bytes: &[u8],
    mask: &[u8],
) -> Result<(), Cause> {
    let image = &images[0];
    let mut page = page_with_strip(&mut file, image, bytes)?;
    write_form(&mut page, images, layout)?;
    if let Some(georeference) = &layout.georeference {
        geo::write(&mut page, georeference)?;
    }
    // Under ImageJ's description, a mask would be taken for a second frame.
    if let Some(size) = layout.pixel_size {
        let size = if mask.is_empty() { size } else { size.in_coded_unit() };
        size.write(&mut page)?;
    }
    page.finish()?;

    if !mask.is_empty() {
        let mut page = page_with_strip(&mut file, image, mask)?;
        page.write_tag(Tag::NewSubfileType, MASK)?;
        page.write_tag(Tag::BitsPerSample, 1u16)?;
        page.write_tag(Tag::PhotometricInterpretation, TRANSPARENCY_MASK)?;
        page.finish()?;
    }
    Ok(())
}

/// What a pixel holds. These tags are written here because the crate lacks most pairs of type and channels.
pub(super) fn write_form<W: Write + Seek, K: TiffKind>(
    page: &mut DirectoryEncoder<'_, W, K>,
    images: &[Image<'_>],
    layout: &Layout,
) -> Result<(), Cause> {
    let image = &images[0];
    let bands = image.channels() * images.len();
    let own_bytes = each_sample_type!(image.samples(), samples => size_of_val(&samples[0]));
    let bits = 8 * layout.integers.map_or(own_bytes, |integers| integers.bytes);
    let format = match (layout.integers, image.samples()) {
        (Some(Integers { is_signed: true, .. }), _) | (None, Samples::I16(_)) => SampleFormat::Int,
        (Some(_), _) | (None, Samples::U8(_) | Samples::U16(_)) => SampleFormat::Uint,
        (None, Samples::F32(_) | Samples::F64(_)) => SampleFormat::IEEEFP,
    };
    let has_colours = image.channels() >= 3 || (layout.starts_with_colours && bands >= 3);
    let has_palette = bands == 1 && layout.palette.len() == 3 << bits.min(16);
    let extra_bands = bands - if has_colours { 3 } else { 1 };

    page.write_tag(Tag::BitsPerSample, &vec![bits as u16; bands][..])?;
    page.write_tag(Tag::SampleFormat, &vec![format.to_u16(); bands][..])?;
    page.write_tag(Tag::SamplesPerPixel, u16::try_from(bands)?)?;
    if has_palette {
        page.write_tag(Tag::PhotometricInterpretation, PALETTE)?;
        page.write_tag(Tag::ColorMap, &layout.palette[..])?;
    } else {
        page.write_tag(Tag::PhotometricInterpretation, if has_colours { RGB } else { MIN_IS_BLACK })?;
    }
    if extra_bands > 0 {
        let kind = if images.len() == 1 { UNASSOCIATED_ALPHA } else { PLAIN_BAND };
        page.write_tag(Tag::ExtraSamples, &vec![kind; extra_bands][..])?;
    }
    if let Some(value) = image.no_data_value().or(layout.float_no_data) {
        page.write_tag(Tag::GdalNodata, value.to_string().as_str())?;
    }
    Ok(())
}

/// A new page of the size of `image`, whose rows are `strip`.
fn page_with_strip<'a, W: Write + Seek, K: TiffKind>(
    file: &'a mut TiffEncoder<W, K>,
    image: &Image<'_>,
    strip: &[u8],
) -> Result<DirectoryEncoder<'a, W, K>, Cause> {
    let mut page = file.image_directory()?;
    let offset = page.write_data(strip)?;
    page.write_tag(Tag::ImageWidth, image.width() as u32)?;
    page.write_tag(Tag::ImageLength, image.height() as u32)?;
    page.write_tag(Tag::Compression, CompressionMethod::None.to_u16())?;
    page.write_tag(Tag::RowsPerStrip, image.height() as u32)?;
    page.write_tag(Tag::StripOffsets, K::convert_offset(offset)?)?;
    page.write_tag(Tag::StripByteCounts, K::convert_offset(strip.len() as u64)?)?;
    Ok(page)
}
