//! What another camera would see of an image: reduced, tilted, or brought into the frame of the other image.

use rayon::prelude::*;

use crate::engine::Engine;
use crate::error::Result;
use crate::image::resample::project_row;
use crate::image::{Grey, Image};
use crate::matrix::{Matrix, scaling};

/// A thread takes at least this many rows, because one row is less work than handing it over.
const ROWS_A_TASK: usize = 16;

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
    /// A rectangle of the image, pixel for pixel.
    pub fn window(corner: [usize; 2], [width, height]: [usize; 2]) -> Self {
        Self { to_image: scaling(1.0, corner.map(|at| at as f64)), width, height }
    }

    /// The whole image in at most `pixels` pixels, and never enlarged.
    pub fn reduced(grey: &Grey<'_>, pixels: f64) -> Self {
        let step = ((grey.width * grey.height) as f64 / pixels).sqrt().max(1.0);
        let first_centre = (step - 1.0) / 2.0;
        let side = |length: usize| ((length as f64 / step) as usize).max(1);
        Self { to_image: scaling(step, [first_centre; 2]), width: side(grey.width), height: side(grey.height) }
    }

    /// This view shortened by the factor `tilt` in the direction `angle`, which becomes its x axis.
    pub fn tilted(&self, tilt: f64, angle: f64) -> Self {
        let (sin, cos) = angle.sin_cos();
        let old_width = self.width as f64;
        let old_height = self.height as f64;
        let width = ((old_width * cos.abs() + old_height * sin.abs()) / tilt).round().max(1.0);
        let height = (old_width * sin.abs() + old_height * cos.abs()).round().max(1.0);
        // The centre of the new view goes to the origin, and from there to the centre of the old one.
        let to_origin = scaling(1.0, [(1.0 - width) / 2.0, (1.0 - height) / 2.0]);
        let centre = [(old_width - 1.0) / 2.0, (old_height - 1.0) / 2.0];
        let stretch_and_turn = Matrix::new(tilt * cos, -sin, centre[0], tilt * sin, cos, centre[1], 0.0, 0.0, 1.0);
        Self { to_image: self.to_image * stretch_and_turn * to_origin, width: width as usize, height: height as usize }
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

    /// Each pixel is the mean of the image over its footprint.
    pub fn render(&self, engine: &Engine, grey: &Grey<'_>) -> Result<Rendered> {
        let mut pixels = vec![0.0; self.width * self.height];
        let mut valid = vec![0; self.width * self.height];
        let render_row = |(y, (pixels, valid)): (usize, (&mut [f32], &mut [u8]))| {
            project_row(grey, &self.to_image, y, pixels, valid);
            engine.checkpoint()
        };
        let rows = pixels.par_chunks_mut(self.width).zip(valid.par_chunks_mut(self.width)).enumerate();
        engine.stage("views", || engine.parallel(|| rows.with_min_len(ROWS_A_TASK).try_for_each(render_row)))?;
        Ok(Rendered { pixels, valid })
    }
}
