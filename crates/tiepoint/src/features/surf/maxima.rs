//! Maxima of the response in position and scale, on the CPU. Twin: `maxima.slang`.

use std::ops::Range;

use fearless_simd::{Level, dispatch, prelude::*};

use super::hessian::Strips;
use super::integral::Integral;
use super::plan::{Filter, Octave, SCALE_A_SIZE, Span, SurfPlan};
use crate::features::fit::{Cube, NEAR_TIE};
use crate::features::lanes::{WIDEST, load};
use crate::features::set::Keypoint;
use crate::features::tile::Tile;

/// The largest offset of the fit that is accepted: beyond it, the quadratic has left its samples.
const LARGEST_OFFSET: f32 = 1.0;

pub(super) struct Maximum {
    pub keypoint: Keypoint,
    /// Of its position: xx, xy, yy.
    pub covariance: [f32; 3],
}

/// The last three rows of one filter size's responses, the oldest first.
type Recent = [Vec<f32>; 3];

pub(super) struct Search<'a> {
    pub plan: &'a SurfPlan,
    /// Of the tile's region.
    pub integral: &'a Integral,
    pub tile: &'a Tile,
}

impl Search<'_> {
    /// The maxima in some rows of an octave's samples. Only three rows of responses exist at a time.
    pub fn band(&self, level: Level, strips: &mut Strips, octave: &Octave, rows: Range<usize>) -> Vec<Maximum> {
        let count = octave.samples(self.integral.width);
        let pixel = |sample: usize| octave.first_sample() + sample as i32 * octave.step;
        let mut recent: Vec<Recent> = vec![[(); 3].map(|()| vec![0.0; count + WIDEST]); octave.filters.len()];
        let mut candidates = Vec::new();
        let mut found = Vec::new();
        for row in rows.start - 1..=rows.end {
            for (filter, recent) in octave.filters.iter().zip(&mut recent) {
                recent.rotate_left(1);
                strips.fill(
                    level,
                    self.integral,
                    octave,
                    filter,
                    self.plan.cross_weight,
                    pixel(row),
                    &mut [&mut recent[2]],
                );
            }
            if row <= rows.start {
                continue;
            }
            for (interval, sizes) in (1..).zip(recent.windows(3)) {
                dispatch!(level, simd => list_candidates(simd, sizes, count, self.plan.threshold(), &mut candidates));
                for &column in &candidates {
                    let around = |row: &Vec<f32>| [row[column - 1], row[column], row[column + 1]];
                    let cube = Cube([0, 1, 2].map(|size| sizes[size].each_ref().map(around)));
                    found.extend(self.fit(&cube, octave, interval, pixel(column), pixel(row - 1)));
                }
            }
        }
        found
    }

    /// `x` and `y` are the pixel of the cube's middle sample, in the tile.
    fn fit(&self, cube: &Cube, octave: &Octave, interval: usize, x: i32, y: i32) -> Option<Maximum> {
        let options = &self.plan.options;
        let image_x = x + self.tile.region.left;
        let image_y = y + self.tile.region.top;
        if cube.centre() < self.plan.threshold() || !cube.is_extremum() || !self.tile.core.contains(image_x, image_y) {
            return None;
        }
        // The covariance is minus the inverse Hessian of the response, in pixels.
        let fit = cube.fit();
        let step = octave.step as f32;
        let covariance @ [xx, xy, yy] = fit.inverse.map(|entry| -step * step * entry);
        let is_definite = xx > 0.0 && xx * yy > xy * xy;
        if !(fit.offset.iter().all(|offset| offset.abs() < LARGEST_OFFSET) && is_definite) {
            return None;
        }
        let offset = if options.subpixel { fit.offset } else { [0.0; 3] };
        let keypoint = Keypoint {
            x: image_x as f32 + step * offset[0],
            y: image_y as f32 + step * offset[1],
            scale: SCALE_A_SIZE * octave.size(interval as f32 + offset[2]),
            angle: 0.0,
            response: if options.subpixel { fit.value } else { cube.centre() },
            sign: if options.sign { self.laplacian_sign(&octave.filters[interval], x, y) } else { 0.0 },
        };
        Some(Maximum { keypoint, covariance })
    }

    /// The sign of Dxx + Dyy, from boxes of whole pixels.
    fn laplacian_sign(&self, filter: &Filter, x: i32, y: i32) -> f32 {
        let rounded = |span: Span| (span.whole + i32::from(span.part > 0.5)).max(0);
        let width = rounded(filter.width);
        let cross = |length| self.integral.mean(x, y, length, width) + self.integral.mean(x, y, width, length);
        if cross(rounded(filter.length)) > cross(rounded(filter.middle)) { 1.0 } else { -1.0 }
    }
}

/// The columns where the middle row of the middle size reaches `threshold` and its six nearest neighbours.
#[inline(always)]
fn list_candidates<S: Simd>(simd: S, sizes: &[Recent], count: usize, threshold: f32, columns: &mut Vec<usize>) {
    let [above, here, under] = &sizes[1];
    columns.clear();
    for at in (1..count - 1).step_by(S::f32s::LEN) {
        let beside = load(simd, here, at - 1).max(load(simd, here, at + 1));
        let vertical = load(simd, above, at).max(load(simd, under, at));
        let other_sizes = load(simd, &sizes[0][1], at).max(load(simd, &sizes[2][1], at));
        let largest = beside.max(vertical).max(other_sizes).max(threshold);
        let mut bits = (load(simd, here, at) * NEAR_TIE).simd_ge(largest).to_bitmask();
        while bits != 0 {
            let column = at + bits.trailing_zeros() as usize;
            if column < count - 1 {
                columns.push(column);
            }
            bits &= bits - 1;
        }
    }
}
