//! Writing images.

use std::borrow::Cow;
use std::io::{Cursor, Write};
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageEncoder, ImageFormat};
use tiff::encoder::{TiffEncoder, TiffKind};
use tiff::tags::Tag;

use super::Cause;
use crate::image::each_sample_type;
use crate::whole_file::write_whole;
use crate::{Error, Image, Result, Samples};

const JPEG_QUALITY: u8 = 92;

impl Image<'_> {
    /// Writes the image, whole or not at all, in the format that the extension of `path` names.
    ///
    /// TIFF holds every image. PNG holds `u8` and `u16`; JPEG, WebP, BMP and PNM hold `u8`. JPEG drops alpha.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let bytes = self.encoded(&extension).map_err(|cause| Error::format(path, cause))?;
        write_whole(path, |out| out.write_all(&bytes))
    }

    /// The bytes of a PNG file of this image, whose samples must be `u8` or `u16`.
    pub fn to_png(&self) -> Result<Vec<u8>> {
        self.encoded("png").map_err(|cause| Error::InvalidInput(cause.to_string()))
    }

    fn encoded(&self, extension: &str) -> Result<Vec<u8>, Cause> {
        use ExtendedColorType::{L8, L16, La8, La16, Rgb8, Rgb16, Rgba8, Rgba16};
        use ImageFormat::{Bmp, Jpeg, Png, Pnm, Tiff, WebP};
        let mut out = Cursor::new(Vec::new());
        let (width, height) = (u32::try_from(self.width())?, u32::try_from(self.height())?);
        let format = match ImageFormat::from_extension(extension) {
            Some(Tiff) => {
                // Classic TIFF has offsets of 32 bits.
                let bytes = self.bytes();
                match bytes.len() < 0xffff_0000 {
                    true => self.write_tiff(TiffEncoder::new(&mut out)?, &bytes)?,
                    false => self.write_tiff(TiffEncoder::new_big(&mut out)?, &bytes)?,
                }
                return Ok(out.into_inner());
            }
            Some(format @ (Png | Jpeg | WebP | Bmp | Pnm)) => format,
            _ => return Err("the name of an image must end in .png, .jpg, .tif, .webp, .bmp, .pgm or .ppm".into()),
        };
        let colour = match self.samples() {
            Samples::U8(_) => [L8, La8, Rgb8, Rgba8][self.channels() - 1],
            Samples::U16(_) if format == Png => [L16, La16, Rgb16, Rgba16][self.channels() - 1],
            _ => return Err(format!("a .{extension} file cannot hold an {self:?}; use .tif").into()),
        };
        let bytes = self.bytes();
        match format {
            Png => PngEncoder::new_with_quality(&mut out, CompressionType::Fast, FilterType::Adaptive)
                .write_image(&bytes, width, height, colour)?,
            Jpeg => {
                let (kept, colour) = if self.channels() < 3 { (1, L8) } else { (3, Rgb8) };
                let opaque: Vec<u8> = bytes.chunks(self.channels()).flat_map(|pixel| &pixel[..kept]).copied().collect();
                JpegEncoder::new_with_quality(&mut out, JPEG_QUALITY).write_image(&opaque, width, height, colour)?;
            }
            Pnm => {
                let kind = match self.channels() {
                    1 => 5,
                    3 => 6,
                    _ => return Err(format!("a .{extension} file cannot hold alpha; use .png").into()),
                };
                write!(out, "P{kind}\n{width} {height}\n255\n")?;
                out.write_all(&bytes)?;
            }
            _ => image::write_buffer_with_format(&mut out, &bytes, width, height, colour, format)?,
        }
        Ok(out.into_inner())
    }

    /// The rows without gaps, in the machine's byte order.
    fn bytes(&self) -> Cow<'_, [u8]> {
        let length = self.width() * self.channels();
        each_sample_type!(self.samples(), values => if self.stride() == length {
            Cow::Borrowed(bytemuck::cast_slice(&values[..length * self.height()]))
        } else {
            let rows = values.chunks(self.stride()).take(self.height());
            rows.flat_map(|row| bytemuck::cast_slice::<_, u8>(&row[..length])).copied().collect()
        })
    }

    /// One uncompressed strip. The tags are written here because the crate lacks most pairs of type and channels.
    fn write_tiff<K: TiffKind>(
        &self,
        mut file: TiffEncoder<&mut Cursor<Vec<u8>>, K>,
        bytes: &[u8],
    ) -> Result<(), Cause> {
        let (bits, format): (u16, u16) = match self.samples() {
            Samples::U8(_) => (8, 1),
            Samples::U16(_) => (16, 1),
            Samples::I16(_) => (16, 2),
            Samples::F32(_) => (32, 3),
            Samples::F64(_) => (64, 3),
        };
        let (mut page, channels) = (file.image_directory()?, self.channels());
        let offset = page.write_data(bytes)?;
        page.write_tag(Tag::ImageWidth, self.width() as u32)?;
        page.write_tag(Tag::ImageLength, self.height() as u32)?;
        page.write_tag(Tag::BitsPerSample, &vec![bits; channels][..])?;
        page.write_tag(Tag::SampleFormat, &vec![format; channels][..])?;
        page.write_tag(Tag::SamplesPerPixel, channels as u16)?;
        page.write_tag(Tag::Compression, 1u16)?;
        page.write_tag(Tag::PhotometricInterpretation, if channels < 3 { 1u16 } else { 2 })?;
        if channels % 2 == 0 {
            page.write_tag(Tag::ExtraSamples, 2u16)?;
        }
        page.write_tag(Tag::RowsPerStrip, self.height() as u32)?;
        page.write_tag(Tag::StripOffsets, K::convert_offset(offset)?)?;
        page.write_tag(Tag::StripByteCounts, K::convert_offset(bytes.len() as u64)?)?;
        Ok(page.finish()?)
    }
}
