//! TIFF. The `tiff` crate decompresses; this file turns its samples into grey or RGB, with or without alpha.

use std::io::{Cursor, Read, Seek};

use bytemuck::Pod;
use tiff::decoder::{ChunkType, Decoder, DecodingResult, Limits};
use tiff::tags::{ByteOrder, Tag};
use tiff::{TiffError, TiffUnsupportedError};

use super::{CAMERA_RAW, Cause, Decoded, ReadOptions, check_size, damaged, unreadable, zeros};
use crate::{Image, Sample};

// Values of the photometric interpretation.
const MIN_IS_WHITE: u16 = 0;
const MIN_IS_BLACK: u16 = 1;
const RGB: u16 = 2;
const PALETTE: u16 = 3;
const CMYK: u16 = 5;
const YCBCR: u16 = 6;

const DNG_VERSION: Tag = Tag::Unknown(50706);

/// What the tags of one page say about its samples.
struct Page {
    width: usize,
    height: usize,
    bits: usize,
    photometric: u16,
    /// Whether the sample after the colours is marked as alpha.
    has_alpha: bool,
    palette: Vec<u16>,
    no_data: Option<f64>,
}

pub(super) fn decode(source: impl Read + Seek, options: &ReadOptions) -> Result<Decoded, Cause> {
    let mut decoder = open(source, options.page)?;
    let page = Page::read(&mut decoder).map_err(explain)?;
    check_size(page.width, page.height, options)?;
    let orientation = decoder.find_tag_unsigned(Tag::Orientation).ok().flatten().unwrap_or(1);
    let changes = page.workarounds(&mut decoder)?;
    let image = match changes.is_empty() {
        true => page.decode(decoder),
        false => page.decode(open(Cursor::new(relabel(decoder, &changes)?), options.page)?),
    };
    Ok((image?, orientation))
}

fn open<R: Read + Seek>(source: R, page: usize) -> Result<Decoder<R>, Cause> {
    let mut limits = Limits::default();
    limits.intermediate_buffer_size = usize::MAX;
    let mut decoder = Decoder::new(source).map_err(explain)?.with_limits(limits);
    // A raw file in a TIFF container shows a thumbnail first, and keeps the sensor's data in a sub-directory.
    let mut has = |tag| decoder.image_ifd().find_entry(tag).is_some();
    if has(DNG_VERSION) || (has(Tag::SubIfd) && has(Tag::Make)) {
        let is_thumbnail = decoder.find_tag_unsigned::<u32>(Tag::NewSubfileType).ok().flatten() == Some(1);
        if is_thumbnail || decoder.image_ifd().find_entry(DNG_VERSION).is_some() {
            return Err(unreadable(CAMERA_RAW));
        }
    }
    for pages in 1..=page {
        if !decoder.more_images() {
            return Err(format!("there is no page {page}: the file has {pages}, counted from 0").into());
        }
        decoder.next_image().map_err(explain)?;
    }
    Ok(decoder)
}

fn explain(error: TiffError) -> Cause {
    match error {
        TiffError::UnsupportedError(TiffUnsupportedError::UnsupportedCompressionMethod(method)) => {
            unreadable(&format!("TIFF with the compression {method:?}"))
        }
        TiffError::UnsupportedError(error) => unreadable(&format!("this kind of TIFF ({error})")),
        error => damaged("TIFF", error),
    }
}

/// The whole file, with new values for some tags of the current page.
fn relabel<R: Read + Seek>(mut decoder: Decoder<R>, changes: &[(Tag, u32)]) -> Result<Vec<u8>, Cause> {
    let (directory, order) = (decoder.ifd_pointer().map_or(0, |pointer| pointer.0) as usize, decoder.byte_order());
    let mut file = Vec::new();
    decoder.inner().rewind()?;
    decoder.inner().read_to_end(&mut file)?;
    let in_order = |value: u64, size: usize| match order {
        ByteOrder::LittleEndian => value.to_le_bytes()[..size].to_vec(),
        ByteOrder::BigEndian => value.to_be_bytes()[8 - size..].to_vec(),
    };
    // An entry is a tag, a type, a count and a value; the last two have 8 bytes each in BigTIFF.
    let (header, word) = if file[2..4].contains(&b'+') { (8, 8) } else { (2, 4) };
    let count = decoder.image_ifd().directory().len();
    let entries = file.get_mut(directory + header..).unwrap_or_default().chunks_exact_mut(4 + 2 * word);
    for entry in entries.take(count) {
        if let Some((_, value)) = changes.iter().find(|(tag, _)| entry[..2] == in_order(tag.to_u16().into(), 2)) {
            const LONG: u64 = 4;
            let fields = [in_order(LONG, 2), in_order(1, word), in_order((*value).into(), 4), vec![0; word - 4]];
            entry[2..].copy_from_slice(&fields.concat());
        }
    }
    Ok(file)
}

impl Page {
    fn read<R: Read + Seek>(decoder: &mut Decoder<R>) -> Result<Self, TiffError> {
        let (width, height) = decoder.dimensions()?;
        let no_data = decoder.get_tag_ascii_string(Tag::GdalNodata).ok().and_then(|text| text.trim().parse().ok());
        let mut list = |tag| decoder.find_tag_unsigned_vec::<u16>(tag).map(Option::unwrap_or_default);
        Ok(Self {
            width: width as usize,
            height: height as usize,
            bits: list(Tag::BitsPerSample)?.first().map_or(1, |&bits| bits.into()),
            photometric: list(Tag::PhotometricInterpretation)?.first().copied().unwrap_or(MIN_IS_BLACK),
            has_alpha: matches!(list(Tag::ExtraSamples)?.first(), Some(1 | 2)),
            palette: list(Tag::ColorMap)?,
            no_data,
        })
    }

    /// Tags to change so that the crate reads what it would otherwise refuse or misread.
    fn workarounds<R: Read + Seek>(&self, decoder: &mut Decoder<R>) -> Result<Vec<(Tag, u32)>, Cause> {
        let mut is_one = |tag| decoder.find_tag_unsigned::<u16>(tag).is_ok_and(|value| value.unwrap_or(1) == 1);
        let is_plain = [Tag::SamplesPerPixel, Tag::Predictor, Tag::SampleFormat].into_iter().all(&mut is_one);
        let is_planar = !is_one(Tag::PlanarConfiguration);
        let (is_packed, (tile_width, tile_height)) = ((9..16).contains(&self.bits), decoder.chunk_dimensions());
        let mut changes = Vec::new();
        // It reads a palette's indices as grey, and never inverts what is not marked min-is-white.
        if self.photometric == PALETTE || is_packed {
            changes.push((Tag::PhotometricInterpretation, MIN_IS_BLACK.into()));
        }
        // It reads rows of 12-bit samples as longer rows of bytes.
        if is_packed {
            if !is_plain {
                return Err(unreadable(&format!("{}-bit TIFF other than plain grey", self.bits)));
            }
            let bytes = |pixels: usize| (pixels * self.bits).div_ceil(8) as u32;
            changes.extend([(Tag::ImageWidth, bytes(self.width)), (Tag::TileWidth, bytes(tile_width as usize))]);
            changes.push((Tag::BitsPerSample, 8));
        }
        // It crops the lowest tiles in the first plane only, so let it crop none.
        if is_planar && !is_plain && decoder.get_chunk_type() == ChunkType::Tile {
            let padded = (self.height as u32).checked_next_multiple_of(tile_height);
            changes.push((Tag::ImageLength, padded.ok_or_else(|| damaged("TIFF", "its tiles are too tall"))?));
        }
        Ok(changes)
    }

    fn decode<R: Read + Seek>(&self, mut decoder: Decoder<R>) -> Result<Image<'static>, Cause> {
        let bands = usize::from(decoder.colortype().map_err(explain)?.num_samples());
        let layout = decoder.image_buffer_layout().map_err(explain)?;
        let (planes, length) = (layout.planes.max(1), layout.complete_len);
        macro_rules! read {
            ($type:ty) => {{
                let mut samples = zeros::<$type>(length / size_of::<$type>())?;
                decoder.read_image_bytes(bytemuck::cast_slice_mut(&mut samples)).map_err(explain)?;
                samples
            }};
        }
        macro_rules! widened {
            ($type:ty => $wide:ty) => {
                read!($type).into_iter().map(|value| value as $wide).collect::<Vec<_>>()
            };
        }
        use tiff::tags::SampleFormat::{IEEEFP, Int, Uint};
        match (layout.sample_format, self.bits) {
            (Uint, 1..=16) if self.photometric == PALETTE && bands == 1 => match self.bits {
                16 => self.look_up(&read!(u16)),
                _ => self.look_up(&self.unpack(&read!(u8), 1, 1)),
            },
            (Uint, 1..8) => {
                let (samples, top) = (self.unpack(&read!(u8), planes, bands), (1 << self.bits) - 1);
                self.arrange(samples.into_iter().map(|value| (value * 255 / top) as u8).collect(), planes)
            }
            (Uint, 9..16) => {
                let flip = if self.photometric == MIN_IS_WHITE { u16::MAX } else { 0 };
                let samples = self.unpack(&read!(u8), 1, 1).into_iter();
                self.arrange(samples.map(|value| (value << (16 - self.bits)) ^ flip).collect(), 1)
            }
            (Uint, 8) => self.arrange(read!(u8), planes),
            (Uint, 16) => self.arrange(read!(u16), planes),
            (Uint, 32) => self.arrange(widened!(u32 => f64), planes),
            (Uint, 64) => self.arrange(widened!(u64 => f64), planes),
            (Int, 8) => self.arrange(widened!(i8 => i16), planes),
            (Int, 16) => self.arrange(read!(i16), planes),
            (Int, 32) => self.arrange(widened!(i32 => f64), planes),
            (Int, 64) => self.arrange(widened!(i64 => f64), planes),
            (IEEEFP, 16) => {
                let mut halves = DecodingResult::F16(Vec::new());
                decoder.with_limits(Limits::unlimited()).read_image_to_buffer(&mut halves).map_err(explain)?;
                let DecodingResult::F16(halves) = halves else { return Err(damaged("TIFF", "mixed sample types")) };
                self.arrange(halves.into_iter().map(f32::from).collect(), planes)
            }
            (IEEEFP, 32) => self.arrange(self.without_no_data(read!(f32), |value| value as f32), planes),
            (IEEEFP, 64) => self.arrange(self.without_no_data(read!(f64), |value| value), planes),
            (format, bits) => Err(unreadable(&format!("TIFF with {bits}-bit samples of the format {format:?}"))),
        }
    }

    /// One value for each packed sample. Rows start on a byte, and the highest bit comes first.
    fn unpack(&self, bytes: &[u8], planes: usize, bands: usize) -> Vec<u16> {
        let per_row = self.width * bands / planes;
        let sample = |row: &[u8], index: usize| {
            let (start, skip) = (index * self.bits / 8, index * self.bits % 8);
            let window = u32::from_be_bytes(std::array::from_fn(|at| row.get(start + at).copied().unwrap_or(0)));
            ((window << skip) >> (32 - self.bits)) as u16
        };
        let rows = bytes.chunks((per_row * self.bits).div_ceil(8));
        rows.flat_map(|row| (0..per_row).map(move |index| sample(row, index))).collect()
    }

    /// The palette lists all reds, then all greens, then all blues, in 16 bits.
    fn look_up(&self, indices: &[u16]) -> Result<Image<'static>, Cause> {
        let size = 1 << self.bits;
        if self.palette.len() != 3 * size {
            return Err(damaged("TIFF", format!("its palette has {} values, not {}", self.palette.len(), 3 * size)));
        }
        let colour = |&index| [0, 1, 2].map(|channel| (self.palette[channel * size + usize::from(index)] >> 8) as u8);
        Ok(Image::new(self.width, self.height, 3, indices.iter().flat_map(colour).collect::<Vec<_>>())?)
    }

    /// GeoTIFF marks missing data with a value of its choice.
    fn without_no_data<T: Copy + PartialEq>(&self, mut samples: Vec<T>, cast: impl Fn(f64) -> T) -> Vec<T> {
        if let Some(mark) = self.no_data.map(&cast) {
            samples.iter_mut().filter(|value| **value == mark).for_each(|value| *value = cast(f64::NAN));
        }
        samples
    }

    /// Interleaves planes, converts colours, and drops bands that are neither colour nor alpha.
    fn arrange<T: Level>(&self, samples: Vec<T>, planes: usize) -> Result<Image<'static>, Cause> {
        let pixels = self.width * self.height;
        // Planes may have rows of padding below.
        let (bands, plane) =
            if planes == 1 { (samples.len() / pixels, pixels) } else { (planes, samples.len() / planes) };
        let (colours, kept) = match (self.photometric, bands) {
            (CMYK, 4..) => (4, 3),
            (RGB | YCBCR, 3..) => (3, 3),
            // Remote sensing stores colour as plain bands; the first three are taken as red, green and blue.
            (MIN_IS_BLACK, 3..) if !self.has_alpha => (3, 3),
            (MIN_IS_BLACK | MIN_IS_WHITE, 1..) => (1, 1),
            (other, _) => return Err(unreadable(&format!("TIFF with {bands} bands in the colour model {other}"))),
        };
        let has_alpha = bands > colours && (self.has_alpha || self.photometric == RGB);
        let channels = kept + usize::from(has_alpha);
        if planes == 1 && bands == channels && !matches!(self.photometric, CMYK | YCBCR) {
            return Ok(Image::new(self.width, self.height, channels, samples)?);
        }
        let (pixel_step, band_step) = if planes == 1 { (bands, 1) } else { (1, plane) };
        let mut arranged = zeros::<T>(pixels * channels)?;
        for (index, pixel) in arranged.chunks_exact_mut(channels).enumerate() {
            let band = |band: usize| samples[index * pixel_step + band * band_step];
            let value = |index: usize| -> f64 { band(index).into() };
            match self.photometric {
                CMYK => {
                    let lit = |ink| T::nearest((T::WHITE - value(ink)) * (1.0 - value(3) / T::WHITE));
                    pixel[..3].copy_from_slice(&[0, 1, 2].map(lit));
                }
                YCBCR => {
                    let middle = (T::WHITE / 2.0).ceil();
                    let (luma, blue, red) = (value(0), value(1) - middle, value(2) - middle);
                    let rgb = [luma + 1.402 * red, luma - 0.344136 * blue - 0.714136 * red, luma + 1.772 * blue];
                    pixel[..3].copy_from_slice(&rgb.map(T::nearest));
                }
                _ => (0..kept).for_each(|channel| pixel[channel] = band(channel)),
            }
            if has_alpha {
                pixel[kept] = band(colours);
            }
        }
        Ok(Image::new(self.width, self.height, channels, arranged)?)
    }
}

/// A sample type in which colours can be mixed.
trait Level: Sample + Pod {
    const WHITE: f64;
    fn nearest(value: f64) -> Self;
}

macro_rules! levels {
    ($($type:ty: $white:expr, $rounding:expr;)*) => {$(
        impl Level for $type {
            const WHITE: f64 = $white;
            fn nearest(value: f64) -> Self {
                (value + $rounding) as Self
            }
        }
    )*};
}

levels! {
    u8: 255.0, 0.5;
    u16: 65535.0, 0.5;
    i16: 32767.0, 0.5;
    f32: 1.0, 0.0;
    f64: 1.0, 0.0;
}
