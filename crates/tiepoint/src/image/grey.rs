//! The grey form of an image, which is all that the algorithms see.

use std::borrow::Cow;

use super::pixels::each_sample_type;
use super::{Image, Sample, Samples, range};

/// Rows without gaps.
pub(crate) enum GreyPixels<'a> {
    /// Black is 0 and white 255.
    U8(Cow<'a, [u8]>),
    /// Black is 0 and white 1. All are finite.
    F32(Cow<'a, [f32]>),
}

/// Rec. 601 luma, with the intensity range applied and missing data moved to the mask.
pub(crate) struct Grey<'a> {
    pub width: usize,
    pub height: usize,
    pub pixels: GreyPixels<'a>,
    /// The sample values that became black and white.
    pub range: (f64, f64),
    /// Zero where the caller's mask forbids features or there is no data.
    pub mask: Option<Cow<'a, [u8]>>,
}

/// Percentiles are taken from about this many pixels, evenly spread.
const RANGE_SAMPLE: usize = 1 << 20;
/// Outliers are held within this many spans, so that squares of gradients stay finite.
const FARTHEST_VALUE: f64 = 1e6;

impl<'a> Grey<'a> {
    pub fn new(image: &'a Image<'_>) -> Self {
        match image.samples() {
            Samples::U8(values)
                if image.range().is_none_or(|range| range == (0.0, 255.0)) && is_opaque(image, values) =>
            {
                let (width, height, mask) = (image.width(), image.height(), image.mask().map(Cow::Borrowed));
                Self { width, height, pixels: GreyPixels::U8(byte_luma(image, values)), range: (0.0, 255.0), mask }
            }
            samples => each_sample_type!(samples, values => Self::from_any(image, values)),
        }
    }

    fn from_any<T: Sample>(image: &'a Image<'_>, values: &[T]) -> Self {
        let (width, height, channels) = (image.width(), image.height(), image.channels());
        let lumas = || rows(image, values).flat_map(move |row| row.chunks_exact(channels)).map(luma);
        let known = || lumas().filter(|value| value.is_finite());
        let default = matches!(image.samples(), Samples::U8(_)).then_some((0.0, 255.0));
        let (black, white) = image.range().or(default).unwrap_or_else(|| {
            let mut sample: Vec<f64> = known().step_by((width * height / RANGE_SAMPLE) | 1).collect();
            let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
            range::estimate(&mut sample, || known().fold((f64::MAX, f64::MIN), widen))
        });
        let gain = 1.0 / (white - black);
        let scaled = |value: f64| ((value - black) * gain).clamp(-FARTHEST_VALUE, FARTHEST_VALUE) as f32;
        let mut pixels = Vec::with_capacity(width * height);
        lumas().for_each(|value| pixels.push(if value.is_finite() { scaled(value) } else { f32::NAN }));
        let mut mask = image.mask().map(Cow::Borrowed);
        if pixels.iter().any(|value| value.is_nan()) {
            let mask = mask.get_or_insert_with(|| vec![1; width * height].into()).to_mut();
            for (pixel, allowed) in pixels.iter_mut().zip(mask).filter(|(pixel, _)| pixel.is_nan()) {
                (*pixel, *allowed) = (0.5, 0);
            }
        }
        Self { width, height, pixels: GreyPixels::F32(pixels.into()), range: (black, white), mask }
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

/// NaN for a fully transparent pixel.
fn luma<T: Sample>(pixel: &[T]) -> f64 {
    match *pixel {
        [_, alpha] | [_, _, _, alpha] if alpha.into() == 0.0 => f64::NAN,
        [red, green, blue, ..] => 0.299 * red.into() + 0.587 * green.into() + 0.114 * blue.into(),
        _ => pixel[0].into(),
    }
}

fn is_opaque(image: &Image<'_>, values: &[u8]) -> bool {
    let channels = image.channels();
    channels % 2 == 1 || rows(image, values).all(|row| row.chunks_exact(channels).all(|pixel| pixel[channels - 1] > 0))
}

fn byte_luma<'a>(image: &Image<'_>, values: &'a [u8]) -> Cow<'a, [u8]> {
    let count = image.width() * image.height();
    if image.stride() == image.width() {
        return values[..count].into();
    }
    let mix = |rgb: &[u8]| {
        ((19595 * u32::from(rgb[0]) + 38470 * u32::from(rgb[1]) + 7471 * u32::from(rgb[2]) + 32768) >> 16) as u8
    };
    let mut pixels = Vec::with_capacity(count);
    for row in rows(image, values) {
        match image.channels() {
            1 => pixels.extend_from_slice(row),
            2 => pixels.extend(row.iter().step_by(2)),
            3 => pixels.extend(row.chunks_exact(3).map(mix)),
            _ => pixels.extend(row.chunks_exact(4).map(mix)),
        }
    }
    pixels.into()
}
