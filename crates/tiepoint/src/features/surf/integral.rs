//! The integral image, in wrapping integers: a box's sum is exact however large the image. Twin: `integral.slang`.

use fearless_simd::{Level, dispatch};

use crate::image::{Grey, GreyPixels};

/// Floats become integers with white at this, 16 × 255.
const FLOAT_WHITE: f32 = 4080.0;
/// Outliers are held to this many times white. With a greater mean, the sum of the largest box would wrap.
const FARTHEST: f32 = 2.0;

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
        let Grey { width, height, .. } = *image;
        let round = |&value: &f32| (value.clamp(-FARTHEST, FARTHEST) * FLOAT_WHITE).round_ties_even() as i32;
        let mut row = vec![0; width + 1];
        let mut sums = Vec::with_capacity((width + 1) * (height + 1));
        sums.extend_from_slice(&row);
        dispatch!(level, _ => for y in 0..height {
            let range = y * width..(y + 1) * width;
            match &image.pixels {
                GreyPixels::U8(pixels) => add_running_sums(&mut row[1..], pixels[range].iter().copied().map(i32::from)),
                GreyPixels::F32(pixels) => add_running_sums(&mut row[1..], pixels[range].iter().map(round)),
            }
            sums.extend_from_slice(&row);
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
        let sum = strip(self.row(y + down + 1)).wrapping_sub(strip(self.row(y - down)));
        sum as f32 / ((2 * across + 1) * (2 * down + 1)) as f32
    }
}

#[inline(always)]
fn add_running_sums(entries: &mut [i32], values: impl Iterator<Item = i32>) {
    let mut sum = 0i32;
    for (entry, value) in entries.iter_mut().zip(values) {
        sum = sum.wrapping_add(value);
        *entry = entry.wrapping_add(sum);
    }
}
