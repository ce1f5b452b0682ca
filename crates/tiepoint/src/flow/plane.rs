//! Images and flows on the CPU: rows with mirrored margins, so that stencils run on whole vectors with no edge case.

use std::ops::Range;
use std::sync::Mutex;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x16, prelude::*};
use rayon::prelude::*;

use super::plan::{CELL, Size};
use crate::error::{Error, Result};

pub(super) const LANES: usize = 16;
/// Floats before the first pixel of a row. More than this many follow the last.
pub(super) const MARGIN: usize = 16;
/// How far the margins mirror the row. Farther out they hold leftovers, which only reach unused lanes.
const MIRRORED: isize = 8;
/// A task of fewer pixels costs more to hand to a thread than to do.
const SMALLEST_TASK: usize = 1 << 11;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; LANES]);

/// The memory of dropped planes, the oldest first. Fresh pages would cost more than most stages do.
static SPARE: Mutex<Vec<Vec<CacheLine>>> = Mutex::new(Vec::new());
/// Enough for the planes of a flow at 1080p, and few enough to search quickly.
const SPARE_BYTES: usize = 256 << 20;
const SPARE_PLANES: usize = 256;

/// Writes a band of rows. It is not generic, so that rayon's plumbing is compiled once.
type Fill<'a> = &'a (dyn Fn(&mut Band<'_>) -> Result<()> + Sync);

/// Each row holds its channels one after another.
pub(super) struct Plane {
    pub width: usize,
    pub height: usize,
    channels: usize,
    stride: usize,
    lines: Vec<CacheLine>,
}

/// The place within `0..length` of any `position`, when the edge is a mirror: −1 is 0, and −2 is 1.
#[inline(always)]
pub(super) fn mirror(position: isize, length: usize) -> usize {
    if (position as usize) < length {
        return position as usize;
    }
    mirror_outside(position, length)
}

#[cold]
fn mirror_outside(position: isize, length: usize) -> usize {
    let folded = position.rem_euclid(2 * length as isize) as usize;
    folded.min(2 * length - 1 - folded)
}

impl Plane {
    /// Floats from one channel of a row to the next.
    pub fn stride(width: usize) -> usize {
        2 * MARGIN + (width + 1).next_multiple_of(LANES)
    }

    /// A plane with arbitrary content.
    pub fn new([width, height]: Size, channels: usize) -> Result<Self> {
        let stride = Self::stride(width);
        let length = stride / LANES * channels * height;
        // Never waiting for the lock keeps threads apart, and a forked child alive.
        let reused = SPARE.try_lock().ok().and_then(|mut spare| {
            let position = spare.iter().rposition(|lines| lines.len() == length)?;
            Some(spare.remove(position))
        });
        let lines = match reused {
            Some(lines) => lines,
            None => bytemuck::try_zeroed_vec(length)
                .map_err(|()| Error::OutOfMemory(format!("a flow of {width} × {height} does not fit")))?,
        };
        Ok(Self { width, height, channels, stride, lines })
    }

    /// Lets `fill` write bands of whole cells in parallel, then mirrors their margins.
    pub fn build(size: Size, channels: usize, fill: Fill) -> Result<Self> {
        // Four bands for each thread even out their work.
        Self::build_in(4, size, channels, fill)
    }

    /// As [`Self::build`], with a choice of how many bands each thread gets.
    pub fn build_in(bands_a_thread: usize, size: Size, channels: usize, fill: Fill) -> Result<Self> {
        let mut plane = Self::new(size, channels)?;
        let Self { width, height, stride, .. } = plane;
        let bands = bands_a_thread * rayon::current_num_threads();
        let rows = height.div_ceil(bands).max(SMALLEST_TASK / width).next_multiple_of(CELL);
        let values: &mut [f32] = bytemuck::cast_slice_mut(&mut plane.lines);
        values.par_chunks_mut(rows * channels * stride).enumerate().try_for_each(|(index, values)| {
            let rows = index * rows..height.min((index + 1) * rows);
            fill(&mut Band { rows, channels, stride, values })?;
            for line in values.chunks_exact_mut(stride) {
                mirror_margins(line, width, MIRRORED);
            }
            Ok(())
        })?;
        Ok(plane)
    }

    pub fn size(&self) -> Size {
        [self.width, self.height]
    }

    /// Any row of the mirrored plane, with its margins.
    #[inline(always)]
    pub fn line(&self, y: isize, channel: usize) -> &[f32] {
        let start = (mirror(y, self.height) * self.channels + channel) * self.stride;
        &bytemuck::cast_slice(&self.lines)[start..start + self.stride]
    }

    /// Any row of the mirrored plane, without its margins.
    #[inline(always)]
    pub fn pixels(&self, y: isize, channel: usize) -> &[f32] {
        &self.line(y, channel)[MARGIN..MARGIN + self.width]
    }

    #[inline(always)]
    pub fn row<S: Simd>(&self, simd: S, y: isize, channel: usize) -> Row<'_, S> {
        Row { simd, values: self.line(y, channel) }
    }

    /// The `N` rows centred on `y`.
    #[inline(always)]
    pub fn rows<S: Simd, const N: usize>(&self, simd: S, y: usize, channel: usize) -> [Row<'_, S>; N] {
        let mut rows = [self.row(simd, y as isize, channel); N];
        for (index, row) in rows.iter_mut().enumerate() {
            *row = self.row(simd, (y + index) as isize - N as isize / 2, channel);
        }
        rows
    }

    /// All rows as one band.
    #[inline(always)]
    pub fn band(&mut self) -> Band<'_> {
        let Self { height, channels, stride, .. } = *self;
        Band { rows: 0..height, channels, stride, values: bytemuck::cast_slice_mut(&mut self.lines) }
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        let Ok(mut spare) = SPARE.try_lock() else { return };
        spare.push(std::mem::take(&mut self.lines));
        let mut bytes: usize = spare.iter().map(|lines| size_of_val(&lines[..])).sum();
        while bytes > SPARE_BYTES || spare.len() > SPARE_PLANES {
            bytes -= size_of_val(&spare.remove(0)[..]);
        }
    }
}

#[inline(always)]
pub(super) fn mirror_margins(line: &mut [f32], width: usize, reach: isize) {
    for distance in 0..reach {
        for x in [-1 - distance, width as isize + distance] {
            line[MARGIN.wrapping_add_signed(x)] = line[MARGIN + mirror(x, width)];
        }
    }
}

/// Rows of a plane that one task writes.
pub(super) struct Band<'a> {
    pub rows: Range<usize>,
    channels: usize,
    stride: usize,
    values: &'a mut [f32],
}

impl Band<'_> {
    /// The first `N` channels of row `y`, with their margins.
    #[inline(always)]
    pub fn lines<const N: usize>(&mut self, y: usize) -> [&mut [f32]; N] {
        let mut lines =
            self.values[(y - self.rows.start) * self.channels * self.stride..].chunks_exact_mut(self.stride);
        std::array::from_fn(|_| lines.next().unwrap_or_default())
    }

    /// One channel of row `y`, with its margins.
    #[inline(always)]
    pub fn line(&mut self, y: usize, channel: usize) -> &mut [f32] {
        &mut self.values[((y - self.rows.start) * self.channels + channel) * self.stride..][..self.stride]
    }
}

/// One channel of a row, read by vectors.
#[derive(Clone, Copy)]
pub(super) struct Row<'a, S> {
    pub simd: S,
    pub values: &'a [f32],
}

impl<S: Simd> Row<'_, S> {
    /// The pixels from column `x + offset` on.
    #[inline(always)]
    pub fn at(self, x: usize, offset: isize) -> f32x16<S> {
        let start = (MARGIN + x).wrapping_add_signed(offset);
        f32x16::from_slice(self.simd, &self.values[start..start + LANES])
    }
}

/// Writes the pixels from column `x` on.
#[inline(always)]
pub(super) fn store<S: Simd>(line: &mut [f32], x: usize, pixels: f32x16<S>) {
    pixels.store_slice(&mut line[MARGIN + x..MARGIN + x + LANES]);
}

/// The column of each lane.
#[inline(always)]
pub(super) fn columns<S: Simd>(simd: S, x: usize) -> f32x16<S> {
    f32x16::from_slice(simd, &[0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.]) + x as f32
}
