//! Area resampling: each new pixel is the mean of the image over its footprint, as on a camera's sensor.
//!
//! Under a change of size the footprints are rectangles, and [`area_means`] sums them exactly, one axis after the
//! other. Under a homography they are quadrilaterals, which [`project_row`] covers with a grid of samples.

use std::iter::Sum;
use std::ops::{AddAssign, Div, Mul};

use super::{Grey, GreyPixels, Image};
use crate::error::Result;
use crate::matrix::{Matrix, jacobian, project};

/// The old pixels under a new one, along one axis.
struct Coverage {
    first: usize,
    /// For each pixel from the first on.
    weights: Vec<f32>,
    /// The sum of the weights.
    total: f32,
}

/// How the pixels along one axis map to another number of them.
pub(crate) struct Axis {
    old_length: usize,
    spans: Vec<Coverage>,
}

impl Axis {
    /// An old pixel counts by the share of it that a new one covers.
    pub fn exact(old_length: usize, new_length: usize) -> Self {
        let mut spans = Vec::with_capacity(new_length);
        for index in 0..new_length {
            // In units of which an old pixel has `new_length` and a new one `old_length`, every edge is whole.
            let start = index * old_length;
            let end = start + old_length;
            let covered = |pixel: usize| end.min((pixel + 1) * new_length) - start.max(pixel * new_length);
            let first = start / new_length;
            let weights = (first..end.div_ceil(new_length)).map(|pixel| covered(pixel) as f32 / old_length as f32);
            spans.push(Coverage { first, weights: weights.collect(), total: 1.0 });
        }
        Self { old_length, spans }
    }

    /// Edges move to the edges of old pixels, so that an enlarged picture shows sharp squares.
    #[cfg_attr(not(feature = "draw"), allow(dead_code))]
    pub fn whole_pixels(old_length: usize, new_length: usize) -> Self {
        let mut spans = Vec::with_capacity(new_length);
        for index in 0..new_length {
            let first = index * old_length / new_length;
            let end = (index + 1) * old_length / new_length;
            let count = (end - first).max(1);
            spans.push(Coverage { first, weights: vec![1.0; count], total: count as f32 });
        }
        Self { old_length, spans }
    }
}

/// Resizes pixels of `CHANNELS` values. `read_row` fills in an old row, and `write_row` gets the new ones in order.
pub(crate) fn area_means<T, const CHANNELS: usize>(
    across: &Axis,
    down: &Axis,
    mut read_row: impl FnMut(usize, &mut [[T; CHANNELS]]),
    mut write_row: impl FnMut(usize, &[[T; CHANNELS]]),
) where
    T: Copy + From<f32> + AddAssign + Mul<Output = T> + Div<Output = T> + Sum,
{
    let zero = [T::from(0.0); CHANNELS];
    let mut old_row = vec![zero; across.old_length];
    let mut column_sums = vec![zero; across.old_length];
    let mut new_row = vec![zero; across.spans.len()];
    for (y, rows) in down.spans.iter().enumerate() {
        column_sums.fill(zero);
        for (old_y, &weight) in (rows.first..).zip(&rows.weights) {
            read_row(old_y, &mut old_row);
            for (sum, &value) in column_sums.as_flattened_mut().iter_mut().zip(old_row.as_flattened()) {
                *sum += T::from(weight) * value;
            }
        }
        for (pixel, columns) in new_row.iter_mut().zip(&across.spans) {
            let area = T::from(columns.total) * T::from(rows.total);
            for (channel, mean) in pixel.iter_mut().enumerate() {
                let terms = columns.weights.iter().zip(&column_sums[columns.first..]);
                let sum: T = terms.map(|(&weight, sums)| T::from(weight) * sums[channel]).sum();
                *mean = sum / area;
            }
        }
        write_row(y, &new_row);
    }
}

/// The image at another size. Each new pixel takes the mask of the old one under its centre.
#[cfg_attr(not(feature = "colmap"), allow(dead_code))]
pub(crate) fn resize(grey: &Grey<'_>, width: usize, height: usize) -> Result<Image<'static>> {
    let mut pixels = Vec::with_capacity(width * height);
    area_means::<f32, 1>(
        &Axis::exact(grey.width, width),
        &Axis::exact(grey.height, height),
        |y, row| grey.read_row(0, y, row.as_flattened_mut()),
        |_, row| pixels.extend_from_slice(row.as_flattened()),
    );
    let image = Image::new(width, height, 1, pixels)?.with_range(0.0, 1.0)?;
    let Some(old_mask) = &grey.mask else { return Ok(image) };

    let under_centre = |index: usize, old_length: usize, length: usize| (2 * index + 1) * old_length / (2 * length);
    let mut mask = Vec::with_capacity(width * height);
    for y in 0..height {
        let old_row = &old_mask[under_centre(y, grey.height, height) * grey.width..];
        mask.extend((0..width).map(|x| old_row[under_centre(x, grey.width, width)]));
    }
    image.with_mask(mask)
}

/// New pixels this near to the image's edge are not valid: the edge is drawn out beyond it, which makes false features.
const MARGIN: f64 = 3.0;
/// The shape of the footprint is worked out once for this many pixels of a row, over which it hardly changes.
const RUN: usize = 16;
/// The most samples along one side of a footprint, which bounds the work near a horizon.
const MOST_SAMPLES: u32 = 64;
/// A side of a footprint gets a further sample once it passes a whole number of pixels by a fifth.
const ROUND_UP: f64 = 0.8;

/// The grid of samples over the footprint of a new pixel. Lengths are in the image's pixels.
struct Footprint {
    columns: u32,
    rows: u32,
    /// From one sample to the next in a row, and in a column.
    across: [f64; 2],
    down: [f64; 2],
    /// From the centre to the first sample.
    corner: [f64; 2],
    /// [`MARGIN`] along x and y, from the centre of the image's outermost pixel.
    margin: [f64; 2],
}

impl Footprint {
    /// Samples lie about one pixel of the image apart.
    fn at(to_image: &Matrix, point: [f64; 2]) -> Self {
        let [[a, b], [c, d]] = jacobian(to_image, point);
        let samples_along = |x: f64, y: f64| (((x * x + y * y).sqrt() + ROUND_UP) as u32).clamp(1, MOST_SAMPLES);
        let columns = f64::from(samples_along(a, c));
        let rows = f64::from(samples_along(b, d));
        let across = [a / columns, c / columns];
        let down = [b / rows, d / rows];
        let corner = [0, 1].map(|axis| (across[axis] * (1.0 - columns) + down[axis] * (1.0 - rows)) / 2.0);
        let extent = [a.abs() + b.abs(), c.abs() + d.abs()];
        let margin = extent.map(|length| MARGIN * length - 0.5);
        Self { columns: columns as u32, rows: rows as u32, across, down, corner, margin }
    }

    #[inline(always)]
    fn sum<T: Copy + Into<f32>>(&self, source: &Bilinear<'_, T>, centre: [f64; 2]) -> f32 {
        let mut sum = 0.0;
        for row in 0..self.rows {
            let mut x = centre[0] + self.corner[0] + f64::from(row) * self.down[0];
            let mut y = centre[1] + self.corner[1] + f64::from(row) * self.down[1];
            for _ in 0..self.columns {
                sum += source.read(x, y);
                x += self.across[0];
                y += self.across[1];
            }
        }
        sum
    }
}

/// Grey values that can be read anywhere: linear between pixels, and as at the edge beyond it.
struct Bilinear<'a, T> {
    values: &'a [T],
    width: usize,
    height: usize,
    /// The position of the last pixel.
    last: [f64; 2],
}

impl<'a, T: Copy + Into<f32>> Bilinear<'a, T> {
    fn new(grey: &Grey<'_>, values: &'a [T]) -> Self {
        let last = [grey.width as f64 - 1.0, grey.height as f64 - 1.0];
        Self { values, width: grey.width, height: grey.height, last }
    }

    #[inline(always)]
    fn read(&self, x: f64, y: f64) -> f32 {
        // In this order, NaN becomes 0.
        let x = x.max(0.0).min(self.last[0]);
        let y = y.max(0.0).min(self.last[1]);
        let column = x as u32 as usize;
        let row = y as u32 as usize;
        let across = (x - column as f64) as f32;
        let down = (y - row as f64) as f32;
        let to_right = usize::from(column + 1 < self.width);
        let to_below = if row + 1 < self.height { self.width } else { 0 };
        let along_row = |index: usize| {
            let left: f32 = self.values[index].into();
            left + across * (self.values[index + to_right].into() - left)
        };
        let top = along_row(row * self.width + column);
        let bottom = along_row(row * self.width + column + to_below);
        top + down * (bottom - top)
    }

    /// Whether a point is at least `margin` inside the outermost pixels. A negative margin reaches beyond them.
    #[inline(always)]
    fn contains(&self, point: [f64; 2], margin: [f64; 2]) -> bool {
        (0..2).all(|axis| point[axis] >= margin[axis] && point[axis] <= self.last[axis] - margin[axis])
    }

    #[inline(always)]
    fn nearest_index(&self, point: [f64; 2]) -> usize {
        let nearest = |axis: usize| (point[axis] + 0.5).clamp(0.0, self.last[axis]) as usize;
        nearest(1) * self.width + nearest(0)
    }
}

/// Renders row `y` of the view whose pixels `to_image` maps into `grey`, with black at 0 and white at 1.
///
/// `valid` becomes zero off the image, near its edge and under its mask, and one elsewhere.
pub(crate) fn project_row(grey: &Grey<'_>, to_image: &Matrix, y: usize, pixels: &mut [f32], valid: &mut [u8]) {
    match &grey.pixels {
        GreyPixels::U8(values) => project_values(grey, values, 1.0 / 255.0, to_image, y, pixels, valid),
        GreyPixels::F32(values) => project_values(grey, values, 1.0, to_image, y, pixels, valid),
    }
}

fn project_values<T: Copy + Into<f32>>(
    grey: &Grey<'_>,
    values: &[T],
    gain: f32,
    to_image: &Matrix,
    y: usize,
    pixels: &mut [f32],
    valid: &mut [u8],
) {
    let source = Bilinear::new(grey, values);
    for (run, (pixels, valid)) in pixels.chunks_mut(RUN).zip(valid.chunks_mut(RUN)).enumerate() {
        let first_x = run * RUN;
        let footprint = Footprint::at(to_image, [(first_x + RUN / 2) as f64, y as f64]);
        let sample_count = (footprint.columns * footprint.rows) as f32;
        let outer_margin = footprint.margin.map(|margin| -margin);
        for (step, (pixel, valid)) in pixels.iter_mut().zip(valid).enumerate() {
            let centre = project(to_image, [(first_x + step) as f64, y as f64]);
            if !source.contains(centre, outer_margin) {
                // Far off the image, one sample is as good as many.
                *pixel = gain * source.read(centre[0], centre[1]);
                *valid = 0;
                continue;
            }
            *pixel = footprint.sum(&source, centre) * gain / sample_count;
            let is_allowed = grey.mask.as_ref().is_none_or(|mask| mask[source.nearest_index(centre)] != 0);
            *valid = u8::from(is_allowed && source.contains(centre, footprint.margin));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::scaling;
    use crate::testing::photo;

    fn resized_row(values: &[f64], across: &Axis) -> Vec<f64> {
        let mut result = Vec::new();
        area_means::<f64, 1>(
            across,
            &Axis::exact(1, 1),
            |_, row| row.as_flattened_mut().copy_from_slice(values),
            |_, row| result.extend_from_slice(row.as_flattened()),
        );
        result
    }

    #[test]
    fn a_pixel_under_an_edge_is_split_or_goes_to_one_side() {
        let values = [0.0, 3.0, 9.0];
        let exact = resized_row(&values, &Axis::exact(3, 2));
        assert!((exact[0] - 1.0).abs() < 1e-6 && (exact[1] - 7.0).abs() < 1e-6, "{exact:?}");
        assert_eq!(resized_row(&values, &Axis::whole_pixels(3, 2)), [0.0, 6.0]);
        assert_eq!(resized_row(&values, &Axis::whole_pixels(3, 6)), [0.0, 0.0, 3.0, 3.0, 9.0, 9.0]);
    }

    #[test]
    fn samples_and_exact_sums_agree_where_the_size_shrinks_by_a_whole_factor() {
        let image = photo(1, 90, 60);
        let grey = Grey::new(&image);
        let exact = resize(&grey, 30, 20).unwrap();
        for y in 0..20 {
            let mut pixels = [0.0; 30];
            let mut valid = [0; 30];
            project_row(&grey, &scaling(3.0, [1.0, 1.0]), y, &mut pixels, &mut valid);
            for (sampled, summed) in pixels.iter().zip(exact.row::<f32>(y).unwrap()) {
                assert!((sampled - summed).abs() < 1e-5);
            }
            assert_eq!([valid[0], valid[15]], [0, u8::from((3..17).contains(&y))]);
        }
    }
}
