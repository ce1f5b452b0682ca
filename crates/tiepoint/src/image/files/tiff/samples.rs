//! From stored samples of any depth to one of the types of an image.

use std::io::{Read, Seek};

use bytemuck::Pod;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::SampleFormat::{IEEEFP, Int, Uint};

use super::colour::{arrange, look_up};
use super::page::{MIN_IS_WHITE, PALETTE, Page, explain};
use crate::image::files::decoding::{Cause, damaged, unreadable, zeros};
use crate::image::pixels::Image;

pub(super) fn decode<R: Read + Seek>(page: &Page, mut decoder: Decoder<R>) -> Result<Image<'static>, Cause> {
    let bands = usize::from(decoder.colortype().map_err(explain)?.num_samples());
    let layout = decoder.image_buffer_layout().map_err(explain)?;
    let planes = layout.planes.max(1);
    let stored = Stored { decoder, bytes: layout.complete_len };
    let has_palette = page.photometric == PALETTE && bands == 1;
    match (layout.sample_format, page.bits) {
        (Uint, 16) if has_palette => look_up(page, &stored.read()?),
        (Uint, 1..16) if has_palette => look_up(page, &unpack(&stored.read()?, page.bits, page.width)),
        (Uint, 1..8) => {
            let samples = unpack(&stored.read()?, page.bits, page.width * bands / planes);
            let white = (1 << page.bits) - 1;
            arrange(page, samples.into_iter().map(|value| (value * 255 / white) as u8).collect(), planes)
        }
        (Uint, 9..16) => {
            let samples = unpack(&stored.read()?, page.bits, page.width);
            let inversion = if page.photometric == MIN_IS_WHITE { u16::MAX } else { 0 };
            arrange(page, samples.into_iter().map(|value| (value << (16 - page.bits)) ^ inversion).collect(), 1)
        }
        (Uint, 8) => arrange(page, stored.read::<u8>()?, planes),
        (Uint, 16) => arrange(page, stored.read::<u16>()?, planes),
        (Uint, 32) => arrange(page, stored.read_as(|value: u32| f64::from(value))?, planes),
        (Uint, 64) => arrange(page, stored.read_as(|value: u64| value as f64)?, planes),
        (Int, 8) => arrange(page, stored.read_as(|value: i8| i16::from(value))?, planes),
        (Int, 16) => arrange(page, stored.read::<i16>()?, planes),
        (Int, 32) => arrange(page, stored.read_as(|value: i32| f64::from(value))?, planes),
        (Int, 64) => arrange(page, stored.read_as(|value: i64| value as f64)?, planes),
        (IEEEFP, 16) => arrange(page, stored.read_halves()?, planes),
        (IEEEFP, 32) => arrange(page, replaced(stored.read()?, page.no_data.map(|mark| mark as f32), f32::NAN), planes),
        (IEEEFP, 64) => arrange(page, replaced(stored.read()?, page.no_data, f64::NAN), planes),
        (format, bits) => Err(unreadable(&format!("TIFF with {bits}-bit samples of the format {format:?}"))),
    }
}

/// The samples of a page, not yet read.
struct Stored<R: Read + Seek> {
    decoder: Decoder<R>,
    bytes: usize,
}

impl<R: Read + Seek> Stored<R> {
    fn read<T: Pod>(mut self) -> Result<Vec<T>, Cause> {
        let mut samples = zeros::<T>(self.bytes / size_of::<T>())?;
        self.decoder.read_image_bytes(bytemuck::cast_slice_mut(&mut samples)).map_err(explain)?;
        Ok(samples)
    }

    fn read_as<T: Pod, Wide>(self, widen: impl Fn(T) -> Wide) -> Result<Vec<Wide>, Cause> {
        Ok(self.read()?.into_iter().map(widen).collect())
    }

    fn read_halves(self) -> Result<Vec<f32>, Cause> {
        let mut buffer = DecodingResult::F16(Vec::new());
        self.decoder.with_limits(Limits::unlimited()).read_image_to_buffer(&mut buffer).map_err(explain)?;
        let DecodingResult::F16(halves) = buffer else { return Err(damaged("TIFF", "mixed sample types")) };
        Ok(halves.into_iter().map(f32::from).collect())
    }
}

/// One value for each packed sample of `bits`. Rows start on a byte, and the highest bit comes first.
fn unpack(bytes: &[u8], bits: usize, samples_in_row: usize) -> Vec<u16> {
    let mut samples = Vec::new();
    for row in bytes.chunks((samples_in_row * bits).div_ceil(8)) {
        samples.extend((0..samples_in_row).map(|index| {
            let first_bit = index * bits;
            let window = std::array::from_fn(|byte| row.get(first_bit / 8 + byte).copied().unwrap_or(0));
            let at_top = u32::from_be_bytes(window) << (first_bit % 8);
            (at_top >> (32 - bits)) as u16
        }));
    }
    samples
}

/// `samples` with `replacement` for each that equals `mark`.
fn replaced<T: Copy + PartialEq>(mut samples: Vec<T>, mark: Option<T>, replacement: T) -> Vec<T> {
    let Some(mark) = mark else { return samples };
    for sample in &mut samples {
        if *sample == mark {
            *sample = replacement;
        }
    }
    samples
}
