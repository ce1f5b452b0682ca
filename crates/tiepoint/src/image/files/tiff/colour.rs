//! From a page's bands to grey or RGB, with or without alpha.

use bytemuck::Pod;

use super::page::{CMYK, MIN_IS_BLACK, MIN_IS_WHITE, Page, RGB, YCBCR};
use crate::image::files::decoding::{Cause, damaged, unreadable, zeros};
use crate::image::pixels::{Image, Sample};

/// The colours of a palette's indices, in bytes.
pub(super) fn look_up(page: &Page, indices: &[u16]) -> Result<Image<'static>, Cause> {
    let entries = 1 << page.bits;
    if page.palette.len() != 3 * entries {
        return Err(damaged("TIFF", format!("its palette has {} values, not {}", page.palette.len(), 3 * entries)));
    }
    let mut samples = Vec::with_capacity(3 * indices.len());
    for &index in indices {
        for channel in 0..3 {
            samples.push((page.palette[channel * entries + usize::from(index)] >> 8) as u8);
        }
    }
    Ok(Image::new(page.width, page.height, 3, samples)?)
}

/// Interleaves planes, converts colours, and drops bands that are neither colour nor alpha.
pub(super) fn arrange<T: Level>(page: &Page, samples: Vec<T>, planes: usize) -> Result<Image<'static>, Cause> {
    let pixels = page.width * page.height;
    let is_interleaved = planes == 1;
    let bands = if is_interleaved { samples.len() / pixels } else { planes };
    let colour_bands = match (page.photometric, bands) {
        (CMYK, 4..) => 4,
        (RGB | YCBCR, 3..) => 3,
        // Remote sensing stores colour as plain bands; the first three are taken as red, green and blue.
        (MIN_IS_BLACK, 3..) if !page.has_alpha => 3,
        (MIN_IS_BLACK | MIN_IS_WHITE, 1..) => 1,
        (other, _) => return Err(unreadable(&format!("TIFF with {bands} bands in the colour model {other}"))),
    };
    let colours = colour_bands.min(3);
    let has_alpha = bands > colour_bands && (page.has_alpha || page.photometric == RGB);
    let channels = colours + usize::from(has_alpha);
    if is_interleaved && bands == channels && !matches!(page.photometric, CMYK | YCBCR) {
        return Ok(Image::new(page.width, page.height, channels, samples)?);
    }

    let pixel_step = if is_interleaved { bands } else { 1 };
    // A plane may have rows of padding below.
    let band_step = if is_interleaved { 1 } else { samples.len() / planes };
    let mut arranged = zeros::<T>(pixels * channels)?;
    for (index, pixel) in arranged.chunks_exact_mut(channels).enumerate() {
        let band = |band: usize| samples[index * pixel_step + band * band_step];
        match page.photometric {
            CMYK => pixel[..3].copy_from_slice(&from_cmyk([band(0), band(1), band(2)], band(3))),
            YCBCR => pixel[..3].copy_from_slice(&from_ycbcr(band(0), band(1), band(2))),
            _ => {
                for (channel, sample) in pixel[..colours].iter_mut().enumerate() {
                    *sample = band(channel);
                }
            }
        }
        if has_alpha {
            pixel[colours] = band(colour_bands);
        }
    }
    Ok(Image::new(page.width, page.height, channels, arranged)?)
}

/// Each ink takes its share of the light away.
fn from_cmyk<T: Level>(inks: [T; 3], black: T) -> [T; 3] {
    let left_by_black = 1.0 - black.into() / T::WHITE;
    inks.map(|ink| T::nearest((T::WHITE - ink.into()) * left_by_black))
}

/// With the coefficients of ITU-R BT.601 at full range, as JPEG has them.
fn from_ycbcr<T: Level>(luma: T, blue: T, red: T) -> [T; 3] {
    let middle = (T::WHITE / 2.0).ceil();
    let y: f64 = luma.into();
    let cb = blue.into() - middle;
    let cr = red.into() - middle;
    [y + 1.402 * cr, y - 0.344136 * cb - 0.714136 * cr, y + 1.772 * cb].map(T::nearest)
}

/// A sample type in which colours can be mixed.
pub(super) trait Level: Sample + Pod {
    const WHITE: f64;
    fn nearest(value: f64) -> Self;
}

macro_rules! levels {
    ($($type:ty: white = $white:expr, rounding = $rounding:expr;)*) => {$(
        impl Level for $type {
            const WHITE: f64 = $white;
            fn nearest(value: f64) -> Self {
                (value + $rounding) as Self
            }
        }
    )*};
}

levels! {
    u8: white = 255.0, rounding = 0.5;
    u16: white = 65535.0, rounding = 0.5;
    i16: white = 32767.0, rounding = 0.5;
    f32: white = 1.0, rounding = 0.0;
    f64: white = 1.0, rounding = 0.0;
}
