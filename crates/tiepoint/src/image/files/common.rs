//! PNG, WebP, BMP, GIF and PNM, which the `image` crate reads as we want them.

use std::io::{BufRead, Seek};

use image::{ImageDecoder, ImageFormat, ImageReader, Limits};

use super::decoding::{Cause, Decoded, check_size, damaged, zeros};
use super::options::ReadOptions;
use super::orientation;
use crate::image::pixels::{Image, Sample};

/// That of the widest pixel: four channels of 16 bits.
const SCRATCH_BYTES_PER_PIXEL: u64 = 8;
/// A low `max_pixels` must not starve a decoder of its tables and buffers.
const LEAST_SCRATCH_BYTES: u64 = 64 << 20;

pub(super) fn decode(
    source: impl BufRead + Seek,
    format: ImageFormat,
    options: &ReadOptions,
) -> Result<Decoded, Cause> {
    let name = format!("{format:?}").to_uppercase();
    let mut reader = ImageReader::with_format(source, format);
    // The decoders' own scratch, such as a GIF's frame, is held to the same limit as the pixels.
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(options.max_pixels.saturating_mul(SCRATCH_BYTES_PER_PIXEL).max(LEAST_SCRATCH_BYTES));
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(|error| damaged(&name, error))?;
    let (width, height) = decoder.dimensions();
    check_size(width as usize, height as usize, options)?;
    let exif = decoder.exif_metadata().ok().flatten().unwrap_or_default();
    let colour = decoder.color_type();
    let image = match colour.bytes_per_pixel() / colour.channel_count() {
        1 => read::<u8>(decoder, &name),
        2 => read::<u16>(decoder, &name),
        _ => read::<f32>(decoder, &name),
    };
    Ok(Decoded { image: image?, orientation: orientation::from_exif(&exif) })
}

fn read<T: Sample + bytemuck::Pod>(decoder: impl ImageDecoder, name: &str) -> Result<Image<'static>, Cause> {
    let (width, height) = decoder.dimensions();
    let channels = decoder.color_type().channel_count();
    let mut samples = zeros::<T>(usize::try_from(decoder.total_bytes())? / size_of::<T>())?;
    decoder.read_image(bytemuck::cast_slice_mut(&mut samples)).map_err(|error| damaged(name, error))?;
    Ok(Image::new(width as usize, height as usize, channels.into(), samples)?)
}
