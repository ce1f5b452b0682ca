//! SURF's directions and descriptors, from Haar responses, on the CPU. Twin: `describe.slang`.

use std::f32::consts::TAU;

use fearless_simd::prelude::*;

use super::integral::Integral;
use super::{Orientation, Surf};
use crate::Keypoint;
use crate::features::lanes::{WIDEST, load, store, turns};
use crate::features::site::{Rect, wrap};

/// Scales are held to this, so that the sums of a Haar filter fit 31 bits.
pub(super) const LARGEST_SCALE: f32 = 128.0;
/// How far from a keypoint its samples read, in units of its scale.
pub(super) const REACH: f32 = 9.5 * std::f32::consts::SQRT_2 + 1.0;

/// Places in units of scale, with their weights, padded to whole vectors by places of no weight.
struct Pattern([Vec<f32>; 3]);

impl Pattern {
    fn new(places: impl Iterator<Item = (f32, f32)>, sigma: f32) -> Self {
        let mut columns = [Vec::new(), Vec::new(), Vec::new()];
        for (u, v) in places {
            columns
                .iter_mut()
                .zip([u, v, (-0.5 * (u * u + v * v) / (sigma * sigma)).exp()])
                .for_each(|(column, value)| column.push(value));
        }
        columns.iter_mut().for_each(|column| column.resize(column.len().next_multiple_of(WIDEST), 0.0));
        Self(columns)
    }
}

pub(super) struct Describer<'a> {
    options: &'a Surf,
    integral: &'a Integral,
    /// The part of the image that `integral` covers.
    region: Rect,
    disc: Pattern,
    /// Each run of 16 holds the same one of the 25 samples of all 16 cells.
    square: Pattern,
}

type Responses = [[f32; 400]; 2];

impl<'a> Describer<'a> {
    pub fn new(options: &'a Surf, integral: &'a Integral, region: Rect) -> Self {
        let grid = (0..169).map(|at| ((at % 13 - 6) as f32, (at / 13 - 6) as f32));
        let square =
            (0..400).map(|at| ((5 * (at % 4) + at / 16 % 5) as f32 - 9.5, (5 * (at / 4 % 4) + at / 80) as f32 - 9.5));
        let square = Pattern::new(square, if options.weighted { 3.3 } else { f32::INFINITY });
        Self { options, integral, region, disc: Pattern::new(grid.filter(|(u, v)| u * u + v * v <= 36.0), 2.5), square }
    }

    /// Weighted Haar responses of half-side `side` × scale at the places of `pattern`, in the frame turned by `angle`.
    /// A filter that leaves the image gives 0.
    #[inline(always)]
    fn sample<S: Simd>(
        &self,
        simd: S,
        keypoint: &Keypoint,
        pattern: &Pattern,
        side: f32,
        angle: f32,
        [along, across]: &mut Responses,
    ) {
        let (scale, (sin, cos), [us, vs, weights]) = (keypoint.scale.min(LARGEST_SCALE), angle.sin_cos(), &pattern.0);
        let (half, pitch) = (((side * scale + 0.5) as i32).max(1), self.integral.width as i32 + 1);
        let [x, y] = [keypoint.x, keypoint.y].map(|at| at.clamp(-1e8, 1e8));
        let mut corners = [[0; 400]; 2];
        for at in (0..us.len()).step_by(S::f32s::LEN) {
            let (u, v) = (load(simd, us, at) * scale, load(simd, vs, at) * scale);
            // The corner between pixels that is nearest to the place.
            let (dx, dy) = (
                u.mul_add(cos, v.mul_add(-sin, x - x.floor() + 1.0)),
                u.mul_add(sin, v.mul_add(cos, y - y.floor() + 1.0)),
            );
            store(dx.floor().to_int::<S::i32s>() + (x.floor() as i32 - self.region.left - half), &mut corners[0], at);
            store(dy.floor().to_int::<S::i32s>() + (y.floor() as i32 - self.region.top - half), &mut corners[1], at);
        }
        let (half, pitch, sums) = (half as usize, pitch as usize, &self.integral.sums);
        let room = [self.integral.width, self.integral.height].map(|side| (side + 1).saturating_sub(2 * half));
        let mut haar = [[0; 400]; 2];
        for at in 0..us.len() {
            let (left, top) = (corners[0][at] as usize, corners[1][at] as usize);
            if left < room[0] && top < room[1] {
                let square = &sums[top * pitch + left..][..=2 * half * (pitch + 1)];
                let entry = |column: usize, row: usize| std::num::Wrapping(square[half * (row * pitch + column)]);
                let (falling, rising) = (entry(2, 2) - entry(0, 0), entry(0, 2) - entry(2, 0));
                haar[0][at] = (falling + rising - ((entry(1, 2) - entry(1, 0)) << 1)).0;
                haar[1][at] = (falling - rising - ((entry(2, 1) - entry(0, 1)) << 1)).0;
            }
        }
        for at in 0..us.len() {
            let (dx, dy) = (haar[0][at] as f32 * weights[at], haar[1][at] as f32 * weights[at]);
            (along[at], across[at]) = (dx * cos + dy * sin, dy * cos - dx * sin);
        }
    }

    #[inline(always)]
    pub fn orient<S: Simd>(&self, simd: S, keypoint: &Keypoint) -> f32 {
        const COUNT: usize = 113;
        let (mut responses, mut directions) = ([[0.0; 400]; 2], [0.0; 128]);
        self.sample(simd, keypoint, &self.disc, 2.0, 0.0, &mut responses);
        let [xs, ys] = &responses;
        let mut best = (xs[..COUNT].iter().sum::<f32>(), ys[..COUNT].iter().sum::<f32>());
        if self.options.orientation == Orientation::Window {
            // Directions are in units of 2⁻³² turns, so that their differences wrap by themselves.
            let mut fixed = [0u32; 128];
            for at in (0..128).step_by(S::f32s::LEN) {
                store(turns(simd, load(simd, ys, at), load(simd, xs, at)), &mut directions, at);
                store(
                    ((load(simd, &directions, at) * 4096.0).floor().to_int::<S::i32s>() << 20).bitcast::<S::u32s>(),
                    &mut fixed,
                    at,
                );
            }
            let mut sums = [[0.0; 128]; 2];
            for at in (0..128).step_by(2 * S::f32s::LEN) {
                let starts = [
                    S::u32s::from_slice(simd, &fixed[at..][..S::u32s::LEN]),
                    S::u32s::from_slice(simd, &fixed[at + S::u32s::LEN..][..S::u32s::LEN]),
                ];
                let mut totals = [[S::f32s::splat(simd, 0.0); 2]; 2];
                for other in 0..COUNT {
                    for (start, [x, y]) in starts.iter().zip(&mut totals) {
                        let is_inside = (S::u32s::splat(simd, fixed[other]) - *start).simd_lt(u32::MAX / 6);
                        (*x, *y) = (is_inside.select(*x + xs[other], *x), is_inside.select(*y + ys[other], *y));
                    }
                }
                for (part, [x, y]) in totals.into_iter().enumerate() {
                    store(x, &mut sums[0], at + part * S::f32s::LEN);
                    store(y, &mut sums[1], at + part * S::f32s::LEN);
                }
            }
            let longer = |best: (f32, f32), (&x, &y): (&f32, &f32)| {
                if x * x + y * y > best.0 * best.0 + best.1 * best.1 { (x, y) } else { best }
            };
            best = sums[0][..COUNT].iter().zip(&sums[1]).fold((0.0, 0.0), longer);
        }
        wrap(TAU * turns(simd, S::f32s::splat(simd, best.1), S::f32s::splat(simd, best.0))[0])
    }

    /// Each cell gives Σdx, Σ|dx|, Σdy, Σ|dy|; if `extended`, each pair of them first where the other response is
    /// not negative and then where it is.
    #[inline(always)]
    pub fn describe<S: Simd>(&self, simd: S, keypoint: &Keypoint, descriptor: &mut [f32]) {
        let (mut responses, mut sums) = ([[0.0; 400]; 2], [[0.0; 16]; 8]);
        self.sample(simd, keypoint, &self.square, 1.0, keypoint.angle, &mut responses);
        let zero = S::f32s::splat(simd, 0.0);
        for cell in (0..16).step_by(S::f32s::LEN) {
            for axis in 0..2 {
                let mut totals = [zero; 4];
                for at in (cell..400).step_by(16) {
                    let own = load(simd, &responses[axis], at);
                    let second = load(simd, &responses[1 - axis], at)
                        .simd_lt(if self.options.extended { 0.0 } else { f32::MIN })
                        .select(own, zero);
                    let first = own - second;
                    totals = [totals[0] + first, totals[1] + first.abs(), totals[2] + second, totals[3] + second.abs()];
                }
                sums[4 * axis..].iter_mut().zip(totals).for_each(|(sums, total)| store(total, sums, cell));
            }
        }
        let kinds: &[usize] = if self.options.extended { &[0, 1, 2, 3, 4, 5, 6, 7] } else { &[0, 1, 4, 5] };
        let squares = (0..16).map(|cell| sums.iter().map(|sums| sums[cell] * sums[cell]).sum::<f32>()).sum::<f32>();
        let scale = 1.0 / squares.sqrt().max(1e-20);
        for (cell, values) in descriptor.chunks_exact_mut(kinds.len()).enumerate() {
            values.iter_mut().zip(kinds).for_each(|(value, &kind)| *value = sums[kind][cell] * scale);
        }
    }
}
