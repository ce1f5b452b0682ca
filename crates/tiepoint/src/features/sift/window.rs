//! The gradients around a keypoint, on the CPU. Twin: `window.slang`.
//!
//! The level is blurred anew for just this window. Gradients are then packed row after row into short batches, so
//! that the arithmetic on them runs on full vectors whatever the window's shape.

use fearless_simd::prelude::*;

use super::blur::{Blur, Plane};
use super::plan::Plan;
use crate::features::lanes::{WIDEST, lane_numbers, load, store};
use crate::features::site::{Rect, Site};
use crate::image::Grey;

pub(super) const BATCH: usize = 256;

/// A site in the pixels of its octave.
pub(super) struct Place {
    pub x: f32,
    pub y: f32,
    pub sigma: f32,
}

impl Place {
    pub fn new(plan: &Plan, site: &Site) -> Self {
        let (at, unit) = (&site.keypoint, 1.0 / plan.octaves[site.octave()].pixel_size());
        let [x, y] = [at.x, at.y].map(|position| (position * unit).clamp(-1e8, 1e8));
        Self { x, y, sigma: (at.scale * unit).clamp(0.05, 1e6) }
    }
}

/// Which pixels around a place count.
#[derive(Clone, Copy)]
pub(super) enum Outline {
    Disc {
        radius: f32,
    },
    /// A rectangle of half-sides `along` and `across`, turned by the angle of `cos` and `sin`.
    Turned {
        along: f32,
        across: f32,
        cos: f32,
        sin: f32,
    },
}

impl Outline {
    /// Half the width and height of the box around it.
    pub fn reach(&self) -> [f32; 2] {
        match *self {
            Self::Disc { radius } => [radius; 2],
            Self::Turned { along, across, cos, sin } => {
                [along * cos.abs() + across * sin.abs(), along * sin.abs() + across * cos.abs()]
            }
        }
    }

    /// The least and greatest dx in the rows at `dy`.
    #[inline(always)]
    fn spans<S: Simd>(&self, simd: S, dy: S::f32s) -> (S::f32s, S::f32s) {
        match *self {
            Self::Disc { radius } => {
                let half = (S::f32s::splat(simd, radius * radius) - dy * dy).max(0.0).sqrt();
                (half * -1.0, half)
            }
            Self::Turned { along, across, cos, sin } => {
                // |dx·cos + dy·sin| ≤ along and |dy·cos − dx·sin| ≤ across.
                let (over_cos, over_sin) =
                    (1.0 / cos.abs().max(1e-6).copysign(cos), 1.0 / sin.abs().max(1e-6).copysign(sin));
                let (first, second) = (dy * (-sin * over_cos), dy * (cos * over_sin));
                let (first_half, second_half) = (along * over_cos.abs(), across * over_sin.abs());
                ((first - first_half).max(second - second_half), (first + first_half).min(second + second_half))
            }
        }
    }
}

/// Offsets from the place and the gradients there.
#[repr(C, align(64))]
pub(super) struct Batch {
    dx: [f32; BATCH + 2 * WIDEST],
    dy: [f32; BATCH + 2 * WIDEST],
    gx: [f32; BATCH + 2 * WIDEST],
    gy: [f32; BATCH + 2 * WIDEST],
    pub len: usize,
    largest_magnitude: f32,
}

impl Batch {
    /// dx, dy, the gradient's magnitude, and its direction in turns.
    #[inline(always)]
    pub fn polar<S: Simd>(&self, simd: S, at: usize) -> [S::f32s; 4] {
        let (gx, gy) = (load(simd, &self.gx, at), load(simd, &self.gy, at));
        let magnitude = gx.mul_add(gx, gy * gy).sqrt().min(self.largest_magnitude);
        [load(simd, &self.dx, at), load(simd, &self.dy, at), magnitude, crate::features::lanes::turns(simd, gy, gx)]
    }
}

/// Scratch memory for reading windows.
pub(super) struct Window<'a> {
    pub plan: &'a Plan,
    sources: &'a [&'a Grey<'a>],
    blur: Blur,
    level: [Plane; 1],
    /// The octave and level that `level` holds a part of.
    origin: u32,
    batch: Box<Batch>,
}

impl<'a> Window<'a> {
    pub fn new(simd: fearless_simd::Level, plan: &'a Plan, sources: &'a [&'a Grey<'a>]) -> Self {
        let empty = [0.0; BATCH + 2 * WIDEST];
        let batch = Box::new(Batch { dx: empty, dy: empty, gx: empty, gy: empty, len: 0, largest_magnitude: 0.0 });
        Self { plan, sources, blur: Blur::new(simd), level: Default::default(), origin: u32::MAX, batch }
    }

    /// Blurs the box around `outline`, unless it is at hand, and returns its pixels that have all four neighbours.
    pub fn fetch(&mut self, site: &Site, outline: Outline) -> Rect {
        let (place, octave) = (Place::new(self.plan, site), &self.plan.octaves[site.octave()]);
        let ([across, down], [x, y]) = (outline.reach(), [place.x, place.y].map(f32::floor));
        let [left, top] = [place.x - x - across, place.y - y - down].map(|at| at.ceil().max(-1e8) as i32);
        let [right, bottom] = [place.x - x + across, place.y - y + down].map(|at| at.floor().min(1e8) as i32 + 1);
        let region = Rect { left, top, right, bottom }.moved(x as i32, y as i32).within(&octave.bounds().grown(-1));
        let is_at_hand = self.origin == site.origin && region.within(&self.level[0].region.grown(-1)) == region;
        if !region.is_empty() && !is_at_hand {
            let filter = &octave.filters[site.level()..=site.level()];
            self.blur.run(self.sources[site.octave()], filter, region.grown(1), &mut self.level);
            self.origin = site.origin;
        }
        region
    }

    /// Hands the gradient at every pixel within `outline` to `consume`.
    #[inline(always)]
    pub fn read<S: Simd>(&mut self, simd: S, site: &Site, outline: Outline, mut consume: impl FnMut(&Batch)) {
        let (place, region) = (Place::new(self.plan, site), self.fetch(site, outline));
        if region.is_empty() {
            return;
        }
        // Offsets are taken from the whole pixel, so that they round alike anywhere in a large image.
        let (x, y) = (place.x.floor(), place.y.floor());
        let (x_rest, y_rest) = (place.x - x, place.y - y);
        let (level, batch, lanes) = (&self.level[0], &mut *self.batch, S::f32s::LEN);
        let (values, pitch) = (level.values(), level.pitch);
        // The GPU sums in fixed point and needs a bound. Only outliers far beyond white reach it.
        let centre = level
            .index((x as i32).clamp(region.left, region.right - 1), (y as i32).clamp(region.top, region.bottom - 1));
        batch.largest_magnitude = 2.0 * values[centre].abs().max(1.0);
        let (mut len, x, y) = (0, x as i32, y as i32);
        let (leftmost, rightmost) = ((region.left - x) as f32, (region.right - x) as f32);
        for first_row in region.rows().step_by(lanes) {
            let dy = lane_numbers(simd) + (first_row - y) as f32 - y_rest;
            let (least, greatest) = outline.spans(simd, dy);
            let starts = (least + x_rest).ceil().clamp(leftmost, rightmost).to_int::<S::i32s>();
            let ends = ((greatest + x_rest).floor() + 1.0).clamp(leftmost, rightmost).to_int::<S::i32s>();
            for (lane, row) in (first_row..region.bottom).take(lanes).enumerate() {
                let (mut column, end) = (starts[lane].max(region.left - x), ends[lane].min(region.right - x));
                while column < end {
                    let around = &values[level.index(x + column, row - 1)..][..2 * pitch + lanes];
                    store(lane_numbers(simd) + (column as f32 - x_rest), &mut batch.dx, len);
                    store(S::f32s::splat(simd, dy[lane]), &mut batch.dy, len);
                    store(load(simd, around, pitch + 1) - load(simd, around, pitch - 1), &mut batch.gx, len);
                    store(load(simd, around, 2 * pitch) - load(simd, around, 0), &mut batch.gy, len);
                    len += lanes.min((end - column) as usize);
                    column += lanes as i32;
                    if len > BATCH - lanes {
                        batch.len = std::mem::take(&mut len);
                        consume(batch);
                    }
                }
            }
        }
        batch.len = len;
        consume(batch);
    }
}
