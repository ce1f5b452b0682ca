//! What another camera would see of an image: reduced, tilted, or brought into the frame of the other image.

use rayon::prelude::*;

use crate::geometry::matrix::{Matrix, jacobian, project, scaling};
use crate::image::{Grey, GreyPixels};
use crate::{Engine, Image, Result};

/// Features keep this many pixels from where a view leaves its image, because the edge is drawn out beyond it.
const MARGIN: f64 = 3.0;
/// The mapping counts as affine along this many pixels of a row.
const RUN: usize = 16;
/// The most samples along one side of a pixel.
const MOST_SAMPLES: u32 = 64;

/// A frame over an image.
#[derive(Clone, Copy)]
pub(super) struct View {
    /// From the view's pixels to the image's.
    pub to_image: Matrix,
    pub width: usize,
    pub height: usize,
}

/// A rendered view, with black at 0 and white at 1.
pub(super) struct Rendered {
    pub pixels: Vec<f32>,
    /// Zero off the image and under its mask.
    pub valid: Vec<u8>,
}

impl View {
    /// The whole image in at most `pixels` pixels, and never enlarged.
    pub fn reduced(grey: &Grey<'_>, pixels: f64) -> Self {
        let step = ((grey.width * grey.height) as f64 / pixels).sqrt().max(1.0);
        let side = |length: usize| ((length as f64 / step) as usize).max(1);
        Self { to_image: scaling(step, [(step - 1.0) / 2.0; 2]), width: side(grey.width), height: side(grey.height) }
    }

    /// This view shortened by the factor `tilt` in the direction `angle`, which becomes its x axis.
    pub fn tilted(&self, tilt: f64, angle: f64) -> Self {
        let (sin, cos) = angle.sin_cos();
        let (width, height) = (self.width as f64, self.height as f64);
        let extent = [(width * cos.abs() + height * sin.abs()) / tilt, width * sin.abs() + height * cos.abs()];
        let [across, down] = extent.map(|length| length.round().max(1.0));
        let turn =
            Matrix::new(tilt * cos, -sin, (width - 1.0) / 2.0, tilt * sin, cos, (height - 1.0) / 2.0, 0.0, 0.0, 1.0);
        let to_image = self.to_image * turn * scaling(1.0, [(1.0 - across) / 2.0, (1.0 - down) / 2.0]);
        Self { to_image, width: across as usize, height: down as usize }
    }

    /// The same frame over the image that `mapping` leads to.
    pub fn through(&self, mapping: &Matrix) -> Self {
        Self { to_image: mapping * self.to_image, ..*self }
    }

    /// The view as an image for a detector.
    pub fn image(&self, engine: &Engine, grey: &Grey<'_>) -> Result<Image<'static>> {
        let Rendered { pixels, valid } = self.render(engine, grey)?;
        let image = Image::new(self.width, self.height, 1, pixels)?.with_range(0.0, 1.0)?;
        if valid.contains(&0) { image.with_mask(valid) } else { Ok(image) }
    }

    /// Each pixel is the mean of the image over its footprint, as on a camera's sensor.
    pub fn render(&self, engine: &Engine, grey: &Grey<'_>) -> Result<Rendered> {
        let (mut pixels, mut valid) = (vec![0.0; self.width * self.height], vec![0; self.width * self.height]);
        let fill_row = |(y, (pixels, valid)): (usize, (&mut [f32], &mut [u8]))| {
            match &grey.pixels {
                GreyPixels::U8(values) => self.render_row(grey, values, 1.0 / 255.0, y, pixels, valid),
                GreyPixels::F32(values) => self.render_row(grey, values, 1.0, y, pixels, valid),
            }
            engine.checkpoint()
        };
        let rows = pixels.par_chunks_mut(self.width).zip(valid.par_chunks_mut(self.width)).enumerate();
        engine.stage("views", || engine.parallel(|| rows.with_min_len(16).try_for_each(fill_row)))?;
        Ok(Rendered { pixels, valid })
    }

    fn render_row<T: Copy + Into<f32>>(
        &self,
        grey: &Grey<'_>,
        values: &[T],
        gain: f32,
        y: usize,
        pixels: &mut [f32],
        valid: &mut [u8],
    ) {
        let last = [grey.width as f64 - 1.0, grey.height as f64 - 1.0];
        let read = |x: f64, y: f64| {
            // In this order, NaN becomes 0.
            let (x, y) = (x.max(0.0).min(last[0]), y.max(0.0).min(last[1]));
            let (column, row) = (x as u32 as usize, y as u32 as usize);
            let (across, down) = ((x - column as f64) as f32, (y - row as f64) as f32);
            let (right, at) = (usize::from(column + 1 < grey.width), row * grey.width + column);
            let line = |at: usize| values[at].into() + across * (values[at + right].into() - values[at].into());
            let (top, bottom) = (line(at), line(if row + 1 < grey.height { at + grey.width } else { at }));
            top + down * (bottom - top)
        };
        for (run, (pixels, valid)) in pixels.chunks_mut(RUN).zip(valid.chunks_mut(RUN)).enumerate() {
            let [[a, b], [c, d]] = jacobian(&self.to_image, [(run * RUN + RUN / 2) as f64, y as f64]);
            // Samples lie about one pixel of the image apart.
            let [columns, rows] = [a * a + c * c, b * b + d * d]
                .map(|square| f64::from(((square.sqrt() + 0.8) as u32).clamp(1, MOST_SAMPLES)));
            let (across, down) = ([a / columns, c / columns], [b / rows, d / rows]);
            let corner = [0, 1].map(|axis| (across[axis] * (1.0 - columns) + down[axis] * (1.0 - rows)) / 2.0);
            let margin = [a.abs() + b.abs(), c.abs() + d.abs()].map(|reach| MARGIN * reach - 0.5);
            for (step, (pixel, valid)) in pixels.iter_mut().zip(valid).enumerate() {
                let centre = project(&self.to_image, [(run * RUN + step) as f64, y as f64]);
                let within = |sense: f64| {
                    (0..2).all(|axis| {
                        centre[axis] >= sense * margin[axis] && centre[axis] <= last[axis] - sense * margin[axis]
                    })
                };
                if !within(-1.0) {
                    *pixel = gain * read(centre[0], centre[1]);
                    continue;
                }
                let mut sum = 0.0;
                for row in (0..rows as u32).map(f64::from) {
                    let mut at = [0, 1].map(|axis| centre[axis] + corner[axis] + row * down[axis]);
                    for _ in 0..columns as u32 {
                        sum += read(at[0], at[1]);
                        at = [at[0] + across[0], at[1] + across[1]];
                    }
                }
                *pixel = sum * gain / (columns * rows) as f32;
                let nearest = |axis: usize| (centre[axis] + 0.5).clamp(0.0, last[axis]) as usize;
                *valid = u8::from(
                    within(1.0)
                        && grey.mask.as_ref().is_none_or(|mask| mask[nearest(1) * grey.width + nearest(0)] != 0),
                );
            }
        }
    }
}
