//! Brightness less its local mean, over its local spread. Two images that differ by a smooth gain and offset have the
//! same contrast, or opposite ones.

use nalgebra::Vector2;
use rayon::prelude::*;

use super::{CELL, Deformation};
use crate::image::Grey;

/// A binomial blur of σ = 1, which leaves little of the frequencies that interpolation shifts.
const BLUR: [f32; 5] = [1.0 / 16.0, 4.0 / 16.0, 6.0 / 16.0, 4.0 / 16.0, 1.0 / 16.0];
/// The mean and the spread are taken within this many pixels. Shapes of a block's size then keep their contrast.
const RADIUS: usize = 2 * CELL;
/// This share of the image's variance is added to each local one, so that the noise of what is flat stays small.
const SOFTNESS: f64 = 1.0 / 16.0;

/// It is NaN where there is no data.
pub(super) struct Contrast {
    pub width: usize,
    pub height: usize,
    values: Vec<f32>,
}

impl Contrast {
    pub fn new(grey: &Grey<'_>) -> Self {
        let Grey { width, height, .. } = *grey;
        let mut values = vec![0.0; width * height];
        for (y, row) in values.chunks_mut(width).enumerate() {
            grey.read_row(0, y, row);
        }
        for (value, &valid) in values.iter_mut().zip(grey.mask.as_deref().unwrap_or_default()) {
            if valid == 0 {
                *value = f32::NAN;
            }
        }
        // Along a row, the blur would reach into the next.
        for row in values.chunks_mut(width) {
            row[0] = f32::NAN;
        }
        let mut values = blurred(&blurred(&values, 1), width);

        let means = local_means(&values, width);
        for (value, mean) in values.iter_mut().zip(means) {
            *value -= mean;
        }
        let squares = Vec::from_iter(values.iter().map(|value| value * value));
        let valid = || squares.iter().filter(|square| !square.is_nan());
        let variance = valid().map(|&square| f64::from(square)).sum::<f64>() / valid().count() as f64;
        let least = (SOFTNESS * variance) as f32;
        for (value, local) in values.iter_mut().zip(local_means(&squares, width)) {
            *value /= (local + least).sqrt();
        }
        Self { width, height, values }
    }

    /// What lies at `q + displacement(q)`, for each pixel q.
    pub fn moved_by(&self, deformation: &Deformation) -> Self {
        let mut values = vec![0.0; self.values.len()];
        values.par_chunks_mut(self.width).enumerate().for_each(|(y, row)| {
            for (x, [right, down]) in deformation.along_row(y, self.width).enumerate() {
                row[x] = self.between(x as f64 + right, y as f64 + down);
            }
        });
        Self { values, ..*self }
    }

    /// The value and the gradient at a pixel that is not on the rim.
    pub fn at(&self, x: usize, y: usize) -> (f32, Vector2<f32>) {
        let index = y * self.width + x;
        let across = self.values[index + 1] - self.values[index - 1];
        let down = self.values[index + self.width] - self.values[index - self.width];
        (self.values[index], Vector2::new(across, down) / 2.0)
    }

    fn between(&self, x: f64, y: f64) -> f32 {
        if !(x >= 0.0 && y >= 0.0 && x < (self.width - 1) as f64 && y < (self.height - 1) as f64) {
            return f32::NAN;
        }
        let column = x as usize;
        let row = y as usize;
        let across = (x - column as f64) as f32;
        let down = (y - row as f64) as f32;
        let along = |index: usize| self.values[index] + across * (self.values[index + 1] - self.values[index]);
        let top = along(row * self.width + column);
        let bottom = along((row + 1) * self.width + column);
        top + down * (bottom - top)
    }
}

/// Over values that are `step` apart. The first and last two steps have no data.
fn blurred(values: &[f32], step: usize) -> Vec<f32> {
    let mut blurred = vec![f32::NAN; values.len()];
    for (sum, window) in blurred.iter_mut().skip(2 * step).zip(values.windows(4 * step + 1)) {
        *sum = BLUR.iter().enumerate().map(|(tap, weight)| weight * window[tap * step]).sum();
    }
    blurred
}

/// Of the values within [`RADIUS`] that are not NaN, from a table of summed areas.
fn local_means(values: &[f32], width: usize) -> Vec<f32> {
    let height = values.len() / width;
    let stride = width + 1;
    // The sum and the count of all that lies above and to the left.
    let mut table = vec![Vector2::<f64>::zeros(); stride * (height + 1)];
    for (y, row) in values.chunks(width).enumerate() {
        let mut in_row = Vector2::zeros();
        for (x, &value) in row.iter().enumerate() {
            if !value.is_nan() {
                in_row += Vector2::new(f64::from(value), 1.0);
            }
            table[(y + 1) * stride + x + 1] = table[y * stride + x + 1] + in_row;
        }
    }
    let mut means = Vec::with_capacity(values.len());
    for y in 0..height {
        let top = &table[y.saturating_sub(RADIUS) * stride..];
        let bottom = &table[height.min(y + RADIUS + 1) * stride..];
        for x in 0..width {
            let left = x.saturating_sub(RADIUS);
            let right = width.min(x + RADIUS + 1);
            let sums = bottom[right] - bottom[left] - top[right] + top[left];
            means.push((sums.x / sums.y) as f32);
        }
    }
    means
}
