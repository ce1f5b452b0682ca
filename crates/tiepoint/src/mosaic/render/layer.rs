//! One image, resampled onto a part of the canvas. Twin: `layer.slang`.

use std::ops::Range;

use fearless_simd::dispatch;
use nalgebra::Vector3;

use super::super::layout::MosaicLayout;
use super::super::view::MosaicView;
use crate::engine::Engine;
use crate::error::Result;
use crate::image::{FromF64, Image, Interpolation, Raster, WarpOptions, interleaved};
use crate::matrix::scaling;

/// A pixel is covered from this far within the image's edge on, which rounding cannot bring outside.
const LEAST_DEPTH: f64 = 2e-3;

/// A rectangle of cells. On a full circle it may reach beyond the canvas, where the canvas repeats.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Window {
    pub columns: Range<isize>,
    pub rows: Range<isize>,
}

impl Window {
    pub fn new(corner: [usize; 2], size: [usize; 2]) -> Self {
        let [columns, rows] = [0, 1].map(|axis| corner[axis] as isize..(corner[axis] + size[axis]) as isize);
        Self { columns, rows }
    }

    /// The cells of `step` canvas pixels that an image may cover.
    pub fn of_image(layout: &MosaicLayout, image: usize, step: [f64; 2]) -> Option<Self> {
        let [least, greatest] = layout.bounds(image)?;
        let cell = |at: f64, axis: usize| ((at + 0.5) / step[axis]).floor() as isize;
        let [columns, rows] = [0, 1].map(|axis| cell(least[axis], axis)..cell(greatest[axis], axis) + 1);
        Some(Self { columns, rows })
    }

    pub fn size(&self) -> [usize; 2] {
        [self.columns.len(), self.rows.len()]
    }

    pub fn area(&self) -> usize {
        self.columns.len() * self.rows.len()
    }

    /// Of a `part` of it, from its own corner.
    pub fn corner_of(&self, part: &Self) -> [usize; 2] {
        [part.columns.start - self.columns.start, part.rows.start - self.rows.start].map(|at| at as usize)
    }

    pub fn grown(&self, by: isize) -> Self {
        let [columns, rows] = [&self.columns, &self.rows].map(|range| range.start - by..range.end + by);
        Self { columns, rows }
    }

    /// Out to the next multiples of `side`.
    pub fn aligned(&self, side: isize) -> Self {
        let down = |at: isize| at.div_euclid(side) * side;
        let [columns, rows] = [&self.columns, &self.rows].map(|range| down(range.start)..down(range.end + side - 1));
        Self { columns, rows }
    }

    pub fn shifted(&self, right: isize) -> Self {
        Self { columns: self.columns.start + right..self.columns.end + right, rows: self.rows.clone() }
    }

    pub fn within(&self, other: &Self) -> Option<Self> {
        let common = |a: &Range<isize>, b: &Range<isize>| a.start.max(b.start)..a.end.min(b.end);
        let (columns, rows) = (common(&self.columns, &other.columns), common(&self.rows, &other.rows));
        (!columns.is_empty() && !rows.is_empty()).then_some(Self { columns, rows })
    }

    /// Its parts within `other`, if it repeats every `period` columns.
    pub fn repeated_within(&self, other: &Self, period: Option<isize>) -> Vec<Self> {
        let shifts = period.map_or(vec![0], |period| vec![-period, 0, period]);
        shifts.into_iter().filter_map(|shift| self.shifted(shift).within(other)).collect()
    }

    /// The place of a cell of it, row by row.
    #[inline]
    pub fn place(&self, x: isize, y: isize) -> usize {
        ((y - self.rows.start) * (self.columns.end - self.columns.start) + x - self.columns.start) as usize
    }

    pub fn cells(&self) -> impl Iterator<Item = (isize, isize)> + use<> {
        let columns = self.columns.clone();
        self.rows.clone().flat_map(move |y| columns.clone().map(move |x| (x, y)))
    }
}

pub(super) struct Layer<T> {
    pub image: usize,
    pub window: Window,
    /// With all channels of a cell side by side.
    pub samples: Vec<T>,
    /// How many pixels each cell lies within the image. Zero where it is not covered, or there are no data.
    pub depths: Vec<f32>,
}

pub(super) struct Resampler<'a> {
    pub engine: &'a Engine,
    pub layout: &'a MosaicLayout,
    /// Canvas pixels for each cell.
    pub step: [f64; 2],
    pub interpolation: Interpolation,
}

impl Resampler<'_> {
    /// On the CPU.
    pub fn layer<T: FromF64>(&self, image: usize, raster: &Raster, window: Window) -> Result<Layer<T>> {
        let view = self.layout.views()[image].as_ref().expect("it has a window");
        let on_canvas = |cell: isize, axis: usize| (cell as f64 + 0.5) * self.step[axis] - 0.5;
        let columns = Vec::from_iter(window.columns.clone().map(|x| self.layout.column_terms(on_canvas(x, 0))));
        let [width, height] = window.size();
        let mut flow = vec![[0.0; 2]; width * height];
        let mut depths = vec![0.0; width * height];
        for (y, (vectors, depths)) in flow.chunks_mut(width).zip(depths.chunks_mut(width)).enumerate() {
            let row = self.layout.row_terms(on_canvas(window.rows.start + y as isize, 1));
            dispatch!(self.engine.simd(), _ => trace_row(*view, &columns, row, y as f64, vectors, depths));
        }

        // A canvas at a lower resolution needs each image filtered. A survey's cells are samples, and do not.
        let shrinking = (self.step == [1.0; 2]).then(|| scaling(self.pixels_a_cell(image), [0.0; 2]));
        let options = raster.suited(&WarpOptions::default().interpolation(self.interpolation));
        let engine = self.engine.on_host();
        let warped = raster.map(|band| engine.warp_by_flow_near(band, &flow, shrinking, (width, height), &options))?;
        warped.images().iter().for_each(|band| uncover_missing::<T>(band, &mut depths));
        Ok(Layer { image, window, samples: interleaved(warped.images()), depths })
    }

    /// At the image's centre.
    pub fn pixels_a_cell(&self, image: usize) -> f64 {
        let Some(view) = &self.layout.views()[image] else { return 1.0 };
        let [x, y] = view.centre();
        let [here, below] = [[x, y], [x, y + 1.0]].map(|point| self.layout.unrolled(view, point));
        (below[0] - here[0]).hypot(below[1] - here[1]).recip()
    }
}

/// For each cell of the row `y` of a layer, the vector from it to its pixel and the depth of that; NaN and 0 outside.
#[inline(always)]
fn trace_row(
    view: MosaicView,
    columns: &[(f64, f64)],
    (down, level): (f64, f64),
    y: f64,
    vectors: &mut [[f32; 2]],
    depths: &mut [f32],
) {
    for (x, ((vector, depth), (right, ahead))) in vectors.iter_mut().zip(depths).zip(columns).enumerate() {
        let (pixel, is_seen) = view.project(&Vector3::new(right * level, down, ahead * level));
        let within = view.depth(pixel);
        let is_covered = is_seen & (within >= LEAST_DEPTH);
        let offset = [pixel[0] - f64::from(x as i32), pixel[1] - y];
        *vector = offset.map(|length| if is_covered { length as f32 } else { f32::NAN });
        *depth = if is_covered { within as f32 } else { 0.0 };
    }
}

fn uncover_missing<T: FromF64>(band: &Image<'_>, depths: &mut [f32]) {
    let has_alpha = band.channels().is_multiple_of(2);
    let is_float = T::nearest_to(f64::NAN).into().is_nan();
    for (depth, _) in depths.iter_mut().zip(band.validity().unwrap_or_default()).filter(|(_, valid)| **valid == 0) {
        *depth = 0.0;
    }
    if !has_alpha && !is_float {
        return;
    }
    let pixels = (0..band.height()).filter_map(|y| band.row::<T>(y)).flat_map(|row| row.chunks(band.channels()));
    for (depth, pixel) in depths.iter_mut().zip(pixels) {
        let is_clear = has_alpha && pixel[pixel.len() - 1].into() == 0.0;
        if is_clear || !pixel.iter().all(|&sample| sample.into().is_finite()) {
            *depth = 0.0;
        }
    }
}
