//! The grey form of an image, which is all that the algorithms see. Twin: `grey.slang`.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::luma::{Scaling, fixed_luma, luma};
use super::pixels::{Image, Sample, Samples, each_sample_type};
use super::range::{self, Extremes};
use super::{holes, specks};
use crate::error::Result;

/// Rows without gaps.
pub(crate) enum GreyPixels<'a> {
    /// Black is 0 and white 255.
    U8(Cow<'a, [u8]>),
    /// Black is 0 and white 1. All are finite.
    F32(Cow<'a, [f32]>),
}

/// Rec. 601 luma, with the intensity range applied, specks replaced and missing data moved to the mask.
pub(crate) struct Grey<'a> {
    pub width: usize,
    pub height: usize,
    pub pixels: GreyPixels<'a>,
    /// The sample values that became black and white.
    pub range: (f64, f64),
    /// Zero where the caller's mask forbids features or there is no data.
    pub mask: Option<Cow<'a, [u8]>>,
}

/// Black and white of bytes.
pub(super) const BYTE_RANGE: (f64, f64) = (0.0, 255.0);

impl<'a> Grey<'a> {
    pub fn new(image: &'a Image<'_>) -> Self {
        Self::with_range(image, Self::range_of(image))
    }

    /// With black and white at the given sample values. Opaque bytes in their own range stay bytes.
    pub fn with_range(image: &'a Image<'_>, range: (f64, f64)) -> Self {
        let mut has_holes = false;
        let is_valid = image.validity().is_none_or(|validity| !validity.contains(&0));
        let pixels = match image.samples() {
            Samples::U8(values) if range == BYTE_RANGE && is_valid && is_opaque(image, values) => {
                GreyPixels::U8(byte_luma(image, values))
            }
            samples => {
                let mut pixels = vec![0.0; image.width() * image.height()];
                let flaws = each_sample_type!(samples, values => scale(image, values, range, &mut pixels));
                if flaws.has_far_pixels {
                    specks::remove(&mut pixels, image.width(), image.height());
                }
                has_holes = flaws.has_holes;
                GreyPixels::F32(pixels.into())
            }
        };
        let mask = image.mask().map(Cow::Borrowed);
        let mut grey = Self { width: image.width(), height: image.height(), pixels, range, mask };
        if has_holes {
            grey.fill_holes();
        }
        grey
    }

    /// Pixels that are in their final form already.
    pub fn unmasked(width: usize, height: usize, pixels: GreyPixels<'a>) -> Self {
        let range = if matches!(pixels, GreyPixels::U8(_)) { BYTE_RANGE } else { (0.0, 1.0) };
        Self { width, height, pixels, range, mask: None }
    }

    /// A copy that has data only from the first to the second x that `ends_of_row` gives for each y.
    pub fn within(&self, ends_of_row: impl Fn(f64) -> [f64; 2]) -> Grey<'static> {
        let mut pixels = vec![0.0; self.width * self.height];
        for (y, row) in pixels.chunks_exact_mut(self.width).enumerate() {
            self.read_row(0, y, row);
            let [left, right] = ends_of_row(y as f64);
            for (x, pixel) in row.iter_mut().enumerate() {
                if !(left..=right).contains(&(x as f64)) {
                    *pixel = f32::NAN;
                }
            }
        }
        let mask = self.mask.as_deref().map(|mask| mask.to_vec().into());
        let mut grey = Grey { pixels: GreyPixels::F32(pixels.into()), mask, ..*self };
        grey.fill_holes();
        grey
    }

    /// Moves each NaN to the mask, and gives the pixel a value from those around it.
    fn fill_holes(&mut self) {
        let GreyPixels::F32(pixels) = &mut self.pixels else { return };
        let mask = self.mask.get_or_insert_with(|| vec![1; pixels.len()].into());
        for (allowed, pixel) in mask.to_mut().iter_mut().zip(pixels.iter()) {
            *allowed *= u8::from(!pixel.is_nan());
        }
        holes::fill(pixels.to_mut(), self.width, self.height);
    }

    /// [`Self::range_of`] those pixels that the mask allows.
    pub fn range_within_mask(image: &Image<'_>) -> Result<(f64, f64)> {
        let Some(mask) = image.mask() else { return Ok(Self::range_of(image)) };
        let mut counted = mask.to_vec();
        for (counts, &is_valid) in counted.iter_mut().zip(image.validity().unwrap_or_default()) {
            *counts = is_valid.min(*counts);
        }
        Ok(Self::range_of(&image.view().with_validity(counted)?))
    }

    /// The sample values of black and white: as stated, or as the type and the content suggest.
    pub fn range_of(image: &Image<'_>) -> (f64, f64) {
        match (image.range(), image.samples()) {
            (Some(stated), _) => stated,
            (None, Samples::U8(_)) => BYTE_RANGE,
            (None, samples) => each_sample_type!(samples, values => estimate_range(image, values)),
        }
    }

    /// The same pixels, borrowed.
    pub fn view(&self) -> Grey<'_> {
        let pixels = match &self.pixels {
            GreyPixels::U8(pixels) => GreyPixels::U8(Cow::Borrowed(pixels)),
            GreyPixels::F32(pixels) => GreyPixels::F32(Cow::Borrowed(pixels)),
        };
        Grey { pixels, mask: self.mask.as_deref().map(Cow::Borrowed), ..*self }
    }

    /// The same pixels, with a copy of whatever they borrowed.
    pub fn into_owned(self) -> Grey<'static> {
        let pixels = match self.pixels {
            GreyPixels::U8(pixels) => GreyPixels::U8(pixels.into_owned().into()),
            GreyPixels::F32(pixels) => GreyPixels::F32(pixels.into_owned().into()),
        };
        let mask = self.mask.map(|mask| mask.into_owned().into());
        Grey { width: self.width, height: self.height, pixels, range: self.range, mask }
    }

    /// A copy of some pixels, without the mask.
    pub fn crop(&self, columns: Range<usize>, rows: Range<usize>) -> Grey<'static> {
        let pixels = match &self.pixels {
            GreyPixels::U8(pixels) => GreyPixels::U8(cut(pixels, self.width, &columns, &rows).into()),
            GreyPixels::F32(pixels) => GreyPixels::F32(cut(pixels, self.width, &columns, &rows).into()),
        };
        Grey { width: columns.len(), height: rows.len(), pixels, range: self.range, mask: None }
    }

    /// Fills `out` with the pixels of row `y` from column `x` on, with black at 0 and white at 1.
    #[inline(always)]
    pub fn read_row(&self, x: usize, y: usize, out: &mut [f32]) {
        let start = y * self.width + x;
        match &self.pixels {
            GreyPixels::U8(pixels) => {
                for (out, &pixel) in out.iter_mut().zip(&pixels[start..]) {
                    *out = f32::from(pixel) * (1.0 / 255.0);
                }
            }
            GreyPixels::F32(pixels) => out.copy_from_slice(&pixels[start..][..out.len()]),
        }
    }
}

fn rows<'v, T>(image: &Image<'_>, values: &'v [T]) -> impl Iterator<Item = &'v [T]> + use<'v, T> {
    let length = image.width() * image.channels();
    values.chunks(image.stride()).take(image.height()).map(move |row| &row[..length])
}

pub(super) fn cut<T: Copy>(pixels: &[T], width: usize, columns: &Range<usize>, rows: &Range<usize>) -> Vec<T> {
    let mut part = Vec::with_capacity(columns.len() * rows.len());
    for y in rows.clone() {
        part.extend_from_slice(&pixels[y * width..][columns.clone()]);
    }
    part
}

fn estimate_range<T: Sample>(image: &Image<'_>, values: &[T]) -> (f64, f64) {
    let step = range::sample_step(image.width(), image.height());
    let mut sample = Vec::new();
    visit_lumas(image, values, step, |value| sample.push(value));
    if let Some(percentiles) = Extremes::of_sample(&mut sample) {
        return percentiles.range();
    }
    let mut extremes = Extremes::NONE;
    visit_lumas(image, values, 1, |value| extremes.include(value));
    extremes.range()
}

/// Calls `visit` for those that have data among every `step`th pixel of each row.
fn visit_lumas<T: Sample>(image: &Image<'_>, values: &[T], step: usize, mut visit: impl FnMut(f64)) {
    let channels = image.channels();
    for (y, row) in rows(image, values).enumerate() {
        let validity = image.validity_of_row(y);
        for x in (range::first_column(y, step)..image.width()).step_by(step) {
            let value = luma(&row[x * channels..][..channels]);
            if value.is_finite() && validity.is_none_or(|validity| validity[x] != 0) {
                visit(value);
            }
        }
    }
}

/// What scaled pixels still need.
#[derive(Default)]
struct Flaws {
    has_holes: bool,
    has_far_pixels: bool,
}

/// Brings the pixels to black 0 and white 1, with NaN for no data.
fn scale<T: Sample>(image: &Image<'_>, values: &[T], range: (f64, f64), pixels: &mut [f32]) -> Flaws {
    let scaling = Scaling::new(range);
    let mut flaws = Flaws::default();
    let row_pairs = pixels.chunks_exact_mut(image.width()).zip(rows(image, values));
    dispatch!(Level::new(), _ => for (y, (out, row)) in row_pairs.enumerate() {
        match image.channels() {
            1 => scale_row::<T, 1>(row, scaling, out),
            2 => scale_row::<T, 2>(row, scaling, out),
            3 => scale_row::<T, 3>(row, scaling, out),
            _ => scale_row::<T, 4>(row, scaling, out),
        }
        for (pixel, &valid) in out.iter_mut().zip(image.validity_of_row(y).unwrap_or_default()) {
            *pixel = if valid == 0 { f32::NAN } else { *pixel };
        }
        for &pixel in out.iter() {
            flaws.has_holes |= pixel.is_nan();
            flaws.has_far_pixels |= specks::is_far(pixel);
        }
    });
    flaws
}

#[inline(always)]
fn scale_row<T: Sample, const CHANNELS: usize>(row: &[T], scaling: Scaling, out: &mut [f32]) {
    for (out, pixel) in out.iter_mut().zip(row.as_chunks::<CHANNELS>().0) {
        *out = scaling.apply::<T>(luma(pixel));
    }
}

fn is_opaque(image: &Image<'_>, values: &[u8]) -> bool {
    let channels = image.channels();
    if channels % 2 == 1 {
        return true;
    }
    dispatch!(Level::new(), _ => rows(image, values).all(|row| match channels {
        2 => least_alpha::<2>(row) > 0,
        _ => least_alpha::<4>(row) > 0,
    }))
}

#[inline(always)]
fn least_alpha<const CHANNELS: usize>(row: &[u8]) -> u8 {
    row.as_chunks::<CHANNELS>().0.iter().fold(u8::MAX, |least, pixel| least.min(pixel[CHANNELS - 1]))
}

fn byte_luma<'a>(image: &Image<'_>, values: &'a [u8]) -> Cow<'a, [u8]> {
    let count = image.width() * image.height();
    if image.stride() == image.width() {
        return values[..count].into();
    }
    let mut pixels = vec![0; count];
    dispatch!(Level::new(), _ => for (out, row) in pixels.chunks_exact_mut(image.width()).zip(rows(image, values)) {
        match image.channels() {
            1 => out.copy_from_slice(row),
            2 => mix_row::<2>(row, out),
            3 => mix_row::<3>(row, out),
            _ => mix_row::<4>(row, out),
        }
    });
    pixels.into()
}

#[inline(always)]
fn mix_row<const CHANNELS: usize>(row: &[u8], out: &mut [u8]) {
    for (out, pixel) in out.iter_mut().zip(row.as_chunks::<CHANNELS>().0) {
        *out = match pixel[..] {
            [red, green, blue, ..] => ((fixed_luma(red.into(), green.into(), blue.into()) + 32768) >> 16) as u8,
            _ => pixel[0],
        };
    }
}
