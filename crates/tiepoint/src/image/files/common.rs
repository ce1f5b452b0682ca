//! PNG, WebP, BMP, GIF and PNM, which the `image` crate reads as we want them.

use image::codecs::{bmp, gif, png, pnm, webp};
use image::error::ImageFormatHint;
use image::{ImageDecoder, ImageError, ImageFormat, ImageResult, Limits};

use super::decoding::{Cause, Decoded, Reader, check_size, damaged, zeros};
use super::options::ReadOptions;
use super::orientation;
use crate::image::pixels::{Image, Sample};

/// That of the widest pixel: four channels of 16 bits.
const SCRATCH_BYTES_PER_PIXEL: u64 = 8;
/// A low `max_pixels` must not starve a decoder of its tables and buffers.
const LEAST_SCRATCH_BYTES: u64 = 64 << 20;

pub(super) fn decode(source: Reader<'_>, format: ImageFormat, options: &ReadOptions) -> Result<Decoded, Cause> {
    let name = format!("{format:?}").to_uppercase();
    // The decoders' own scratch, such as a GIF's frame, is held to the same limit as the pixels.
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(options.max_pixels.saturating_mul(SCRATCH_BYTES_PER_PIXEL).max(LEAST_SCRATCH_BYTES));
    let mut decoder = open(source, format, limits).map_err(|error| damaged(&name, error))?;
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

/// `image::ImageReader` would do this too, but also compile a JPEG decoder that is never used.
fn open<'a>(source: Reader<'a>, format: ImageFormat, limits: Limits) -> ImageResult<Box<dyn ImageDecoder + 'a>> {
    let mut decoder: Box<dyn ImageDecoder> = match format {
        ImageFormat::Bmp => Box::new(bmp::BmpDecoder::new(source)?),
        ImageFormat::Gif => Box::new(gif::GifDecoder::new(source)?),
        ImageFormat::Png => Box::new(png::PngDecoder::with_limits(source, limits.clone())?),
        ImageFormat::Pnm => Box::new(pnm::PnmDecoder::new(source)?),
        ImageFormat::WebP => Box::new(webp::WebPDecoder::new(source)?),
        other => return Err(ImageError::Unsupported(ImageFormatHint::Exact(other).into())),
    };
    decoder.set_limits(limits)?;
    Ok(decoder)
}

fn read<T: Sample + bytemuck::Pod>(decoder: impl ImageDecoder, name: &str) -> Result<Image<'static>, Cause> {
    let (width, height) = decoder.dimensions();
    let channels = decoder.color_type().channel_count();
    let mut samples = zeros::<T>(usize::try_from(decoder.total_bytes())? / size_of::<T>())?;
    decoder.read_image(bytemuck::cast_slice_mut(&mut samples)).map_err(|error| damaged(name, error))?;
    Ok(Image::new(width as usize, height as usize, channels.into(), samples)?)
}
