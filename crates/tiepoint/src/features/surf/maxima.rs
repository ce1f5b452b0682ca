//! Maxima of the response in position and scale, on the CPU. Twin: `maxima.slang`.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::hessian::Strips;
use super::integral::Integral;
use super::plan::{Octave, Plan, SCALE_A_SIZE};
use crate::Keypoint;
use crate::features::fit::Cube;
use crate::features::lanes::{WIDEST, load};
use crate::features::site::Rect;

/// The largest offset of the fit that is accepted.
const LARGEST_OFFSET: f32 = 1.0;

/// A keypoint and the covariance of its position.
pub(super) type Maximum = (Keypoint, [f32; 3]);

pub(super) struct Search<'a> {
    pub plan: &'a Plan,
    pub integral: &'a Integral,
    /// The part of the image that `integral` covers, and the part of that whose maxima count.
    pub region: Rect,
    pub core: Rect,
}

impl Search<'_> {
    /// The maxima in some rows of an octave's samples. Only three rows of responses exist at a time.
    #[inline(always)]
    pub fn band<S: Simd>(&self, simd: S, strips: &mut Strips, octave: &Octave, rows: Range<usize>) -> Vec<Maximum> {
        let ((first, count), lanes, mut found) = (octave.samples(self.integral.width), S::f32s::LEN, Vec::new());
        let mut recent = vec![[(); 3].map(|()| vec![0.0; count + WIDEST]); octave.filters.len()];
        for row in rows.start - 1..=rows.end {
            let y = first + row as i32 * octave.step;
            for (interval, recent) in recent.iter_mut().enumerate() {
                recent.rotate_left(1);
                strips.row(simd, self.integral, (octave, interval), self.plan.cross_weight, y, &mut [&mut recent[2]]);
            }
            for (below, planes) in recent.windows(3).enumerate().filter(|_| row > rows.start) {
                for at in (1..count - 1).step_by(lanes) {
                    let [above, here, under] = &planes[1];
                    let beside = load(simd, here, at - 1)
                        .max(load(simd, here, at + 1))
                        .max(load(simd, above, at).max(load(simd, under, at)));
                    let rivals = beside
                        .max(load(simd, &planes[0][1], at).max(load(simd, &planes[2][1], at)))
                        .max(self.plan.threshold());
                    let mut bits = (load(simd, here, at) * 1.0002).simd_ge(rivals).to_bitmask();
                    while bits != 0 {
                        let column = at + bits.trailing_zeros() as usize;
                        if column < count - 1 {
                            found.extend(self.fit(
                                octave,
                                planes,
                                column,
                                [first + column as i32 * octave.step, y - octave.step],
                                below + 1,
                            ));
                        }
                        bits &= bits - 1;
                    }
                }
            }
        }
        found
    }

    fn fit(
        &self,
        octave: &Octave,
        planes: &[[Vec<f32>; 3]],
        column: usize,
        [x, y]: [i32; 2],
        interval: usize,
    ) -> Option<Maximum> {
        let cube = Cube(
            [0, 1, 2].map(|level| planes[level].each_ref().map(|row| [row[column - 1], row[column], row[column + 1]])),
        );
        let (options, step, (whole_x, whole_y)) =
            (&self.plan.options, octave.step as f32, (x + self.region.left, y + self.region.top));
        if cube.centre() < self.plan.threshold() || !cube.is_extremum() || !self.core.contains(whole_x, whole_y) {
            return None;
        }
        let fit = cube.fit();
        let [xx, xy, yy] = fit.inverse.map(|entry| -step * step * entry);
        if !(fit.offset.iter().all(|offset| offset.abs() < LARGEST_OFFSET) && xx > 0.0 && xx * yy > xy * xy) {
            return None;
        }
        let (offset, response) = if options.subpixel { (fit.offset, fit.value) } else { ([0.0; 3], cube.centre()) };
        // The sign of Dxx + Dyy, from boxes of whole pixels.
        let [width, length, middle] = [0, 1, 2]
            .map(|at| octave.filters[interval].spans[at])
            .map(|span| (span.whole + i32::from(span.part > 0.5)).max(0));
        let lobes = |length| self.integral.mean(x, y, length, width) + self.integral.mean(x, y, width, length);
        let sign = if !options.sign {
            0.0
        } else if lobes(length) > lobes(middle) {
            1.0
        } else {
            -1.0
        };
        let scale = SCALE_A_SIZE * (octave.sizes.0 + (interval as f32 + offset[2]) * octave.sizes.1);
        Some((
            Keypoint {
                x: whole_x as f32 + step * offset[0],
                y: whole_y as f32 + step * offset[1],
                scale,
                angle: 0.0,
                response,
                sign,
            },
            [xx, xy, yy],
        ))
    }
}
