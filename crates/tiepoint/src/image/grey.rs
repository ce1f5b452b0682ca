//! The grey form of an image, which is all that the algorithms see.

use std::borrow::Cow;

use fearless_simd::{Level, dispatch};

use super::{Image, Sample, Samples, each_sample_type, holes, range};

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
const RANGE_SAMPLE: usize = 1 << 16;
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
        let (width, height) = (image.width(), image.height());
        let (black, white) = range_of(image, values);
        let mut pixels = vec![0.0; width * height];
        let mut has_holes = false;
        dispatch!(Level::new(), _ => for (out, row) in pixels.chunks_exact_mut(width).zip(rows(image, values)) {
            has_holes |= match image.channels() {
                1 => scale_row::<T, 1>(row, black, white, out),
                2 => scale_row::<T, 2>(row, black, white, out),
                3 => scale_row::<T, 3>(row, black, white, out),
                _ => scale_row::<T, 4>(row, black, white, out),
            };
        });
        let mut mask = image.mask().map(Cow::Borrowed);
        if has_holes {
            let mask = mask.get_or_insert_with(|| vec![1; width * height].into()).to_mut();
            mask.iter_mut().zip(&pixels).for_each(|(allowed, pixel)| *allowed *= u8::from(!pixel.is_nan()));
            holes::fill(&mut pixels, width, height);
        }
        Self { width, height, pixels: GreyPixels::F32(pixels.into()), range: (black, white), mask }
    }

    /// The [`Self::range`] that `image` gets, without converting it.
    pub fn range_of(image: &Image<'_>) -> (f64, f64) {
        each_sample_type!(image.samples(), values => range_of(image, values))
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

fn range_of<T: Sample>(image: &Image<'_>, values: &[T]) -> (f64, f64) {
    let default = matches!(image.samples(), Samples::U8(_)).then_some((0.0, 255.0));
    image.range().or(default).unwrap_or_else(|| {
        let (width, channels) = (image.width(), image.channels());
        let step = (width * image.height() / RANGE_SAMPLE).max(1);
        // Each row starts at another column, so that the sample cannot fall in step with a pattern.
        let sampled = rows(image, values).enumerate().flat_map(|(y, row)| {
            row.chunks_exact(channels).skip((y.wrapping_mul(0x9e37_79b9) >> 8) % step).step_by(step)
        });
        let mut sample: Vec<f64> = sampled.map(luma).filter(|value| value.is_finite()).collect();
        range::estimate(&mut sample, || {
            let lumas = rows(image, values).flat_map(|row| row.chunks_exact(channels)).map(luma);
            let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
            lumas.filter(|value| value.is_finite()).fold((f64::MAX, f64::MIN), widen)
        })
    })
}

/// Brings a row to black 0 and white 1, with NaN for no data, and tells whether there was any.
#[inline(always)]
fn scale_row<T: Sample, const CHANNELS: usize>(row: &[T], black: f64, white: f64, out: &mut [f32]) -> bool {
    let (gain, mut has_holes) = (1.0 / (white - black), false);
    for (out, pixel) in out.iter_mut().zip(row.as_chunks::<CHANNELS>().0) {
        let value = luma(pixel);
        let scaled = ((value - black) * gain).clamp(-FARTHEST_VALUE, FARTHEST_VALUE) as f32;
        *out = if value.is_finite() { scaled } else { f32::NAN };
        has_holes |= out.is_nan();
    }
    has_holes
}

/// NaN for a fully transparent pixel.
#[inline(always)]
fn luma<T: Sample>(pixel: &[T]) -> f64 {
    match *pixel {
        [_, alpha] | [_, _, _, alpha] if alpha.into() == 0.0 => f64::NAN,
        [red, green, blue, ..] => 0.299 * red.into() + 0.587 * green.into() + 0.114 * blue.into(),
        _ => pixel[0].into(),
    }
}

fn is_opaque(image: &Image<'_>, values: &[u8]) -> bool {
    let channels = image.channels();
    channels % 2 == 1 || {
        dispatch!(Level::new(), _ => rows(image, values).all(|row| match channels {
            2 => least_alpha::<2>(row) > 0,
            _ => least_alpha::<4>(row) > 0,
        }))
    }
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
            [red, green, blue, ..] => {
                ((19595 * u32::from(red) + 38470 * u32::from(green) + 7471 * u32::from(blue) + 32768) >> 16) as u8
            }
            _ => pixel[0],
        };
    }
}
