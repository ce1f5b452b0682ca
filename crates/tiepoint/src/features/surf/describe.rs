//! SURF's directions and descriptors, from Haar responses, on the CPU. Twin: `describe.slang`.

use std::f32::consts::TAU;

use fearless_simd::prelude::*;

use super::integral::Integral;
use super::options::{Orientation, Surf};
use crate::features::lanes::{WIDEST, load, store, turns};
use crate::features::set::Keypoint;
use crate::features::site::{FARTHEST_POSITION, wrap};
use crate::features::tile::Rect;

/// Scales are held to this, so that the sums of a Haar filter fit 31 bits.
pub(super) const LARGEST_SCALE: f32 = 128.0;
/// How far from a keypoint its samples read, in units of its scale: to a corner of the square, and a filter beyond.
pub(super) const REACH: f32 = 9.5 * std::f32::consts::SQRT_2 + 1.0;

/// The direction comes from the places within this radius, in units of scale, as in the paper.
const DISC_RADIUS: i32 = 6;
const DISC_PLACES: usize = 113;
const PADDED_DISC: usize = DISC_PLACES.next_multiple_of(2 * WIDEST);
const DISC_SIGMA: f32 = 2.5;
/// The descriptor has 4 × 4 cells of 5 × 5 places, and the paper's Gaussian if it is weighted.
const CELLS: usize = 16;
const SQUARE_PLACES: usize = 25 * CELLS;
const SQUARE_SIGMA: f32 = 3.3;

/// Places in units of scale, with their weights, padded to whole vectors by places of no weight.
#[derive(Default)]
struct Pattern {
    us: Vec<f32>,
    vs: Vec<f32>,
    weights: Vec<f32>,
}

impl Pattern {
    fn disc() -> Self {
        let mut pattern = Self::default();
        for v in -DISC_RADIUS..=DISC_RADIUS {
            for u in -DISC_RADIUS..=DISC_RADIUS {
                if u * u + v * v <= DISC_RADIUS * DISC_RADIUS {
                    pattern.push(u as f32, v as f32, DISC_SIGMA);
                }
            }
        }
        for column in [&mut pattern.us, &mut pattern.vs, &mut pattern.weights] {
            column.resize(PADDED_DISC, 0.0);
        }
        pattern
    }

    /// Each run of 16 holds the same one of the 25 places of all 16 cells, so that a lane sums a cell.
    fn square(sigma: f32) -> Self {
        let mut pattern = Self::default();
        for place in 0..25 {
            for cell in 0..CELLS {
                let column = 5 * (cell % 4) + place % 5;
                let row = 5 * (cell / 4) + place / 5;
                pattern.push(column as f32 - 9.5, row as f32 - 9.5, sigma);
            }
        }
        pattern
    }

    fn push(&mut self, u: f32, v: f32, sigma: f32) {
        self.us.push(u);
        self.vs.push(v);
        self.weights.push((-0.5 * (u * u + v * v) / (sigma * sigma)).exp());
    }
}

pub(super) struct Describer<'a> {
    options: &'a Surf,
    integral: &'a Integral,
    /// The part of the image that `integral` covers.
    region: Rect,
    disc: Pattern,
    square: Pattern,
}

/// For each place, the response along the frame's direction, and then that across it.
type Responses = [[f32; SQUARE_PLACES]; 2];

impl<'a> Describer<'a> {
    pub fn new(options: &'a Surf, integral: &'a Integral, region: Rect) -> Self {
        let square = Pattern::square(if options.weighted { SQUARE_SIGMA } else { f32::INFINITY });
        Self { options, integral, region, disc: Pattern::disc(), square }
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
        let Pattern { us, vs, weights } = pattern;
        let scale = keypoint.scale.min(LARGEST_SCALE);
        let (sin, cos) = angle.sin_cos();
        let half = ((side * scale + 0.5) as i32).max(1);
        let x = keypoint.x.clamp(-FARTHEST_POSITION, FARTHEST_POSITION);
        let y = keypoint.y.clamp(-FARTHEST_POSITION, FARTHEST_POSITION);

        // Each filter is centred on the corner between pixels that is nearest to its place.
        let mut lefts = [0; SQUARE_PLACES];
        let mut tops = [0; SQUARE_PLACES];
        for at in (0..us.len()).step_by(S::f32s::LEN) {
            let u = load(simd, us, at) * scale;
            let v = load(simd, vs, at) * scale;
            let dx = u.mul_add(cos, v.mul_add(-sin, x - x.floor() + 1.0));
            let dy = u.mul_add(sin, v.mul_add(cos, y - y.floor() + 1.0));
            store(dx.floor().to_int::<S::i32s>() + (x.floor() as i32 - self.region.left - half), &mut lefts, at);
            store(dy.floor().to_int::<S::i32s>() + (y.floor() as i32 - self.region.top - half), &mut tops, at);
        }

        let half = half as usize;
        let pitch = self.integral.width + 1;
        let sums = &self.integral.sums;
        let room = [self.integral.width, self.integral.height].map(|side| (side + 1).saturating_sub(2 * half));
        let mut haar_x = [0; SQUARE_PLACES];
        let mut haar_y = [0; SQUARE_PLACES];
        for at in 0..us.len() {
            // A negative corner becomes huge, and fails the test too.
            let left = lefts[at] as usize;
            let top = tops[at] as usize;
            if left < room[0] && top < room[1] {
                let square = &sums[top * pitch + left..][..=2 * half * (pitch + 1)];
                let entry = |column: usize, row: usize| std::num::Wrapping(square[half * (row * pitch + column)]);
                // The differences along the two diagonals serve both responses.
                let falling = entry(2, 2) - entry(0, 0);
                let rising = entry(0, 2) - entry(2, 0);
                haar_x[at] = (falling + rising - ((entry(1, 2) - entry(1, 0)) << 1)).0;
                haar_y[at] = (falling - rising - ((entry(2, 1) - entry(0, 1)) << 1)).0;
            }
        }

        for at in 0..us.len() {
            let dx = haar_x[at] as f32 * weights[at];
            let dy = haar_y[at] as f32 * weights[at];
            along[at] = dx * cos + dy * sin;
            across[at] = dy * cos - dx * sin;
        }
    }

    /// The direction of the longest sum of the responses to filters of side 4 × scale.
    #[inline(always)]
    pub fn orient<S: Simd>(&self, simd: S, keypoint: &Keypoint) -> f32 {
        let mut responses = [[0.0; SQUARE_PLACES]; 2];
        self.sample(simd, keypoint, &self.disc, 2.0, 0.0, &mut responses);
        let [xs, ys] = &responses;
        let [x, y] = match self.options.orientation {
            Orientation::Window => longest_window(simd, xs, ys),
            Orientation::Fast => [xs[..DISC_PLACES].iter().sum(), ys[..DISC_PLACES].iter().sum()],
        };
        wrap(TAU * turns(simd, S::f32s::splat(simd, y), S::f32s::splat(simd, x))[0])
    }

    /// Each cell gives Σdx, Σ|dx|, Σdy, Σ|dy|; if `extended`, each pair of them first where the other response is
    /// not negative and then where it is.
    #[inline(always)]
    pub fn describe<S: Simd>(&self, simd: S, keypoint: &Keypoint, descriptor: &mut [f32]) {
        let mut responses = [[0.0; SQUARE_PLACES]; 2];
        self.sample(simd, keypoint, &self.square, 1.0, keypoint.angle, &mut responses);

        // Without `extended` no response is below this, and the second pair of each axis stays zero.
        let split = if self.options.extended { 0.0 } else { f32::MIN };
        let zero = S::f32s::splat(simd, 0.0);
        let mut sums = [[0.0; CELLS]; 8];
        for cell in (0..CELLS).step_by(S::f32s::LEN) {
            for axis in 0..2 {
                let mut totals = [zero; 4];
                for at in (cell..SQUARE_PLACES).step_by(CELLS) {
                    let own = load(simd, &responses[axis], at);
                    let second = load(simd, &responses[1 - axis], at).simd_lt(split).select(own, zero);
                    let first = own - second;
                    totals = [totals[0] + first, totals[1] + first.abs(), totals[2] + second, totals[3] + second.abs()];
                }
                for (sums, total) in sums[4 * axis..].iter_mut().zip(totals) {
                    store(total, sums, cell);
                }
            }
        }

        let squares_of = |cell: usize| sums.iter().map(|sums| sums[cell] * sums[cell]).sum::<f32>();
        let length = (0..CELLS).map(squares_of).sum::<f32>().sqrt();
        // The floor leaves a flat region's descriptor at zero.
        let scale = 1.0 / length.max(1e-20);
        let kinds: &[usize] = if self.options.extended { &[0, 1, 2, 3, 4, 5, 6, 7] } else { &[0, 1, 4, 5] };
        for (cell, values) in descriptor.chunks_exact_mut(kinds.len()).enumerate() {
            for (value, &kind) in values.iter_mut().zip(kinds) {
                *value = sums[kind][cell] * scale;
            }
        }
    }
}

/// The longest sum of the responses within a sixth of a turn from the direction of one of them.
#[inline(always)]
fn longest_window<S: Simd>(simd: S, xs: &[f32; SQUARE_PLACES], ys: &[f32; SQUARE_PLACES]) -> [f32; 2] {
    let lanes = S::f32s::LEN;
    // In steps of 2⁻¹² turns, and in units of 2⁻³², so that differences wrap by themselves.
    let mut directions = [0u32; PADDED_DISC];
    for at in (0..PADDED_DISC).step_by(lanes) {
        let steps = (turns(simd, load(simd, ys, at), load(simd, xs, at)) * 4096.0).floor().to_int::<S::i32s>();
        store((steps << 20).bitcast::<S::u32s>(), &mut directions, at);
    }

    // Two vectors of windows at a time hide each other's latency.
    let mut x_sums = [0.0; PADDED_DISC];
    let mut y_sums = [0.0; PADDED_DISC];
    for at in (0..PADDED_DISC).step_by(2 * lanes) {
        let starts = [
            S::u32s::from_slice(simd, &directions[at..][..lanes]),
            S::u32s::from_slice(simd, &directions[at + lanes..][..lanes]),
        ];
        let mut totals = [[S::f32s::splat(simd, 0.0); 2]; 2];
        for other in 0..DISC_PLACES {
            for (start, [x, y]) in starts.iter().zip(&mut totals) {
                let is_inside = (S::u32s::splat(simd, directions[other]) - *start).simd_lt(u32::MAX / 6);
                *x = is_inside.select(*x + xs[other], *x);
                *y = is_inside.select(*y + ys[other], *y);
            }
        }
        for (part, [x, y]) in totals.into_iter().enumerate() {
            store(x, &mut x_sums, at + part * lanes);
            store(y, &mut y_sums, at + part * lanes);
        }
    }

    let mut longest = [0.0, 0.0];
    for (&x, &y) in x_sums[..DISC_PLACES].iter().zip(&y_sums) {
        if x * x + y * y > longest[0] * longest[0] + longest[1] * longest[1] {
            longest = [x, y];
        }
    }
    longest
}
