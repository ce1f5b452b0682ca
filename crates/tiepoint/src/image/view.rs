//! Grey pixels as another camera would see them: each is the mean over its footprint. Twin: `view.slang`.
//!
//! Under a homography the footprints are quadrilaterals, which are covered with a grid of samples.

use rayon::prelude::*;

use super::grey::{Grey, GreyPixels};
use super::kernels::{VIEW_RENDER, ViewRender, Viewing};
use super::patch::patches;
use super::source::{DevicePixels, Pixels};
use crate::device::{Commands, Session};
use crate::engine::Engine;
use crate::error::Result;
use crate::matrix::{Matrix, jacobian, project};

/// A thread takes at least this many rows, because one row is less work than handing it over.
const ROWS_A_TASK: usize = 16;
/// New pixels this near to the image's edge are not valid: the edge is drawn out beyond it, which makes false features.
const MARGIN: f64 = 3.0;
/// The shape of the footprint is worked out once for this many pixels of a row, over which it hardly changes.
const RUN: usize = 16;
/// The most samples along one side of a footprint, which bounds the work near a horizon.
const MOST_SAMPLES: u32 = 64;
/// A side of a footprint gets a further sample once it passes a whole number of pixels by a fifth.
const ROUND_UP: f64 = 0.8;

impl Pixels<'_> {
    /// The view of `size` whose pixels `to_image` maps into these, as floats, on the side where these are.
    ///
    /// It always has a mask, which is zero off the image, near its edge and under its own mask.
    pub fn view(&self, engine: &Engine, to_image: &Matrix, size: [usize; 2]) -> Result<Pixels<'static>> {
        if let Some(pixels) = self.on_device_with_room(engine, size)? {
            return Ok(pixels.view(&mut engine.own_session()?, to_image, size)?.into());
        }
        let grey = &self.on_host(engine)?;
        let [width, height] = size;
        let mut pixels = vec![0.0; width * height];
        let mut valid = vec![0; width * height];
        let render_row = |(y, (pixels, valid)): (usize, (&mut [f32], &mut [u8]))| {
            project_row(grey, to_image, y, pixels, valid);
            engine.checkpoint()
        };
        let rows = pixels.par_chunks_mut(width).zip(valid.par_chunks_mut(width)).enumerate();
        engine.stage("views", || engine.parallel(|| rows.with_min_len(ROWS_A_TASK).try_for_each(render_row)))?;
        let unmasked = Grey::unmasked(width, height, GreyPixels::F32(pixels.into()));
        Ok(Pixels::Host(Grey { mask: Some(valid.into()), ..unmasked }))
    }
}

impl DevicePixels {
    /// [`Pixels::view`], in a session that may go on to use it.
    pub fn view(&self, session: &mut Session, to_image: &Matrix, [width, height]: [usize; 2]) -> Result<Self> {
        let rendered = session.allocate(width * height)?;
        let valid = session.allocate::<u8>(width * height)?.words();
        let arguments = ViewRender {
            pixels: &self.words,
            mask: self.mask.as_ref().unwrap_or(&self.words),
            patches: &session.upload(&patches(to_image, [width, height], [self.width, self.height]))?,
            rendered: &rendered,
            valid: &valid,
            parameters: Viewing {
                size: [width as u32, height as u32],
                image_size: [self.width as u32, self.height as u32],
                is_bytes: self.is_bytes.into(),
                has_mask: self.mask.is_some().into(),
            },
        };
        let mut commands = Commands::default();
        commands.stage("views");
        commands.cover_list(&VIEW_RENDER, valid.len(), arguments);
        session.run(commands)?;
        Ok(Self { words: rendered.words(), mask: Some(valid), width, height, is_bytes: false })
    }
}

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
fn project_row(grey: &Grey<'_>, to_image: &Matrix, y: usize, pixels: &mut [f32], valid: &mut [u8]) {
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
