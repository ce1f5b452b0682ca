//! The integral image, in wrapping integers: a box's sum is exact however large the image. Twin: `integral.slang`.

use fearless_simd::{Level, dispatch};

use crate::image::{Grey, GreyPixels};

/// Floats become integers with white at this, 16 × 255.
const FLOAT_WHITE: f32 = 4080.0;
/// Outliers are held to this many times white, so that they cannot wrap a sum.
const FARTHEST: f32 = 64.0;

/// What white counts for in the sums.
pub(super) fn white(is_bytes: bool) -> f32 {
    if is_bytes { 255.0 } else { FLOAT_WHITE }
}

/// Entry (x, y) is the sum of the pixels left of column x and above row y.
pub(super) struct Integral {
    pub sums: Vec<i32>,
    pub width: usize,
    pub height: usize,
    pub white: f32,
}

impl Integral {
    pub fn new(level: Level, image: &Grey) -> Self {
        let (width, height) = (image.width, image.height);
        let (mut sums, mut along) = (Vec::with_capacity((width + 1) * (height + 1)), vec![0i32; width + 1]);
        sums.extend_from_slice(&along);
        dispatch!(level, _ => for y in 0..height {
            let (mut sum, row) = (0i32, y * width..(y + 1) * width);
            let add = |(entry, value): (&mut i32, i32)| {
                sum = sum.wrapping_add(value);
                *entry = entry.wrapping_add(sum);
            };
            let round = |&value: &f32| (value.clamp(-FARTHEST, FARTHEST) * FLOAT_WHITE).round_ties_even() as i32;
            match &image.pixels {
                GreyPixels::U8(pixels) => along[1..].iter_mut().zip(pixels[row].iter().map(|&value| value.into())).for_each(add),
                GreyPixels::F32(pixels) => along[1..].iter_mut().zip(pixels[row].iter().map(round)).for_each(add),
            }
            sums.extend_from_slice(&along);
        });
        Self { sums, width, height, white: white(matches!(image.pixels, GreyPixels::U8(_))) }
    }

    #[inline(always)]
    pub fn row(&self, y: i32) -> &[i32] {
        &self.sums[y as usize * (self.width + 1)..][..self.width + 1]
    }

    /// The mean over the pixels within `across` columns and `down` rows of one.
    pub fn mean(&self, x: i32, y: i32, across: i32, down: i32) -> f32 {
        let strip = |row: &[i32]| row[(x + across + 1) as usize].wrapping_sub(row[(x - across) as usize]);
        strip(self.row(y + down + 1)).wrapping_sub(strip(self.row(y - down))) as f32
            / ((2 * across + 1) * (2 * down + 1)) as f32
    }
}
