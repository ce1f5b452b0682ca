//! Pairs of points in the form that the loop reads: normalised, weighted, shuffled and in blocks.

use fearless_simd::{Level, dispatch};

use super::{Family, PointPairs};
use crate::matrix::{Matrix, scaling, with_unit_corner};

/// Columns x, y, u, v and weight of `N` pairs `(x, y) → (u, v)`. Padding has weight 0.
pub(super) type Block<T, const N: usize> = [[T; N]; 5];

/// Wild coordinates are held within this many spreads, so that their powers stay finite in `f32`.
const FARTHEST: f64 = 1e5;

/// Moves the middle of a set of points to the origin and gives it a spread near 1 (Hartley 1997).
#[derive(Clone, Copy)]
pub(super) struct Frame {
    centre: [f64; 2],
    /// Pixels in one normalised unit.
    pub spread: f64,
}

impl Frame {
    /// Quantiles of a sample, so that wild points change nothing. Points that crowd within `threshold` count once.
    fn around(points: &[[f64; 2]], threshold: f64) -> Self {
        let all = || points.iter().step_by(points.len().div_ceil(128));
        let mut cells = Cells::new(128);
        let mut apart: Vec<_> = all().filter(|[x, y]| cells.enter(x / threshold, y / threshold).1 == 1).collect();
        if apart.len() < 16 {
            apart = all().collect();
        }
        let sample = || apart.iter().copied();
        let quantile = |mut values: Vec<f64>, share: f64| {
            let rank = (share * values.len() as f64) as usize;
            *values.select_nth_unstable_by(rank, f64::total_cmp).1
        };
        let centre = [0, 1].map(|axis| quantile(sample().map(|point| point[axis]).collect(), 0.5));
        let reach = |point: &[f64; 2]| (point[0] - centre[0]).abs().max((point[1] - centre[1]).abs());
        let [inner, outer] = [0.4, 0.75].map(|share| quantile(sample().map(reach).collect(), share));
        let spreads = [
            if inner > threshold { outer.min(100.0 * inner) } else { outer },
            points.iter().map(reach).fold(0.0, f64::max),
        ];
        Self { centre, spread: spreads.into_iter().find(|spread| spread.is_normal()).unwrap_or(1.0) }
    }

    fn apply(&self, point: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|axis| ((point[axis] - self.centre[axis]) / self.spread).clamp(-FARTHEST, FARTHEST))
    }

    fn to_normalised(self) -> Matrix {
        scaling(1.0 / self.spread, self.centre.map(|centre| -centre / self.spread))
    }

    fn to_pixels(self) -> Matrix {
        scaling(self.spread, self.centre)
    }
}

pub(super) struct Problem {
    pub family: Family,
    pub simd: Level,
    pub frames: [Frame; 2],
    /// In normalised units, like all lengths here.
    pub threshold: f64,
    /// x, y, u, v in the caller's order.
    pub pairs: Vec<[f64; 4]>,
    /// Pairs that share a place in either image share one vote.
    pub votes: Vec<f32>,
    pub total_votes: f64,
    /// Shuffled, so that any leading part is a fair sample.
    pub coarse: Vec<Block<f32, 16>>,
    /// In the same order.
    pub precise: Vec<Block<f64, 8>>,
}

impl Problem {
    /// `points` must not be empty; `threshold` is in pixels. With `share_votes` off, every pair counts in full.
    pub fn new(family: Family, simd: Level, points: &PointPairs, threshold: f64, share_votes: bool) -> Self {
        let mut frames = [points.first(), points.second()].map(|side| Frame::around(side, threshold));
        if family.needs_one_scale() {
            let spread = frames[0].spread.max(frames[1].spread);
            frames.iter_mut().for_each(|frame| frame.spread = spread);
        }
        let normalise = |(&first, &second)| bytemuck::cast([frames[0].apply(first), frames[1].apply(second)]);
        let pairs: Vec<[f64; 4]> = points.first().iter().zip(points.second()).map(normalise).collect();
        let threshold = threshold / frames[1].spread;
        let cell = (threshold / 3.0).min(1.0 / 256.0);
        let votes = if share_votes { shared_votes(&pairs, cell) } else { vec![1.0; pairs.len()] };
        Self::from_normalised(family, simd, frames, threshold, pairs, votes)
    }

    /// The pairs at `rows`, for a model of another family in the same coordinates.
    pub fn part(&self, family: Family, threshold: f64, rows: &[usize]) -> Self {
        let (pairs, votes) = rows.iter().map(|&row| (self.pairs[row], self.votes[row])).unzip();
        Self::from_normalised(family, self.simd, self.frames, threshold, pairs, votes)
    }

    /// The same pairs with other votes.
    pub fn with_votes(&self, votes: Vec<f32>) -> Self {
        Self::from_normalised(self.family, self.simd, self.frames, self.threshold, self.pairs.clone(), votes)
    }

    fn from_normalised(
        family: Family,
        simd: Level,
        frames: [Frame; 2],
        threshold: f64,
        pairs: Vec<[f64; 4]>,
        votes: Vec<f32>,
    ) -> Self {
        let count = pairs.len();
        let mut coarse = vec![[[0.0; 16]; 5]; count.div_ceil(16)];
        let mut precise = vec![[[0.0; 8]; 5]; count.div_ceil(8)];
        for (at, row) in scattered(count).enumerate() {
            let [x, y, u, v] = pairs[row];
            for (column, value) in [x, y, u, v, votes[row].into()].into_iter().enumerate() {
                (coarse[at / 16][column][at % 16], precise[at / 8][column][at % 8]) = (value as f32, value);
            }
        }
        let total_votes = votes.iter().map(|&vote| f64::from(vote)).sum();
        Self { family, simd, frames, threshold, pairs, votes, total_votes, coarse, precise }
    }

    pub fn len(&self) -> usize {
        self.pairs.len()
    }

    /// The leading blocks in which a model with this `support` has about `enough` of it, and their share of all.
    pub fn sample(&self, support: f32, enough: f32) -> (&[Block<f64, 8>], f64) {
        let all = self.precise.len();
        let count = ((all as f32 * enough / support.max(1.0)).ceil() as usize).min(all);
        (&self.precise[..count], count as f64 / all as f64)
    }

    /// The squared error of each pair in the caller's order; infinite where it has none.
    pub fn squared_errors(&self, model: &Matrix) -> Vec<f64> {
        let mut errors = vec![0.0; self.len()];
        dispatch!(self.simd, _ => {
            let rows = errors.iter_mut().zip(&self.pairs);
            if self.family.is_planar() {
                rows.for_each(|(error, &pair)| *error = Family::HOMOGRAPHY.squared_error(model, pair).min(f64::INFINITY));
            } else {
                rows.for_each(|(error, &pair)| *error = Family::Fundamental.squared_error(model, pair).min(f64::INFINITY));
            }
        });
        errors
    }

    /// The density, near zero, of the error of a pair drawn at random from the images.
    ///
    /// Three quarters of an even spread lie within 0.87 of its half-width, so the second image is about 2.3 wide.
    pub fn chance_density(&self) -> f64 {
        if self.family.is_planar() { 1.0 / (2.3 * 2.3) } else { std::f64::consts::SQRT_2 / 2.3 }
    }

    /// A normalised model in the caller's pixels, scaled by the conventions.
    pub fn to_pixels(&self, model: &Matrix) -> Matrix {
        let [first, second] = self.frames;
        if self.family.is_planar() {
            let mut matrix = with_unit_corner(&(second.to_pixels() * model * first.to_normalised()));
            if self.family == Family::Planar(super::Transform::Translation) {
                matrix.fill_diagonal(1.0);
            }
            return matrix;
        }
        let matrix = (second.to_normalised().transpose() * model * first.to_normalised()).normalize();
        matrix
            * matrix
                .as_slice()
                .iter()
                .fold(0.0f64, |most, &entry| if entry.abs() > most.abs() { entry } else { most })
                .signum()
    }

    /// The reverse of [`Self::to_pixels`], for a transform.
    pub fn to_normalised(&self, transform: &Matrix) -> Matrix {
        self.family.retract(self.frames[1].to_normalised() * transform * self.frames[0].to_pixels())
    }
}

/// The rows whose squared error is within `threshold`.
pub(super) fn rows_within(squared_errors: &[f64], threshold: f64) -> Vec<usize> {
    let (mut rows, mut count) = (vec![0; squared_errors.len() + 1], 0);
    // Without a branch, which would be as hard to predict as the inliers are.
    for (row, &error) in squared_errors.iter().enumerate() {
        rows[count] = row;
        count += usize::from(error <= threshold * threshold);
    }
    rows.truncate(count);
    rows
}

/// `0..count` in steps near `count / φ`, which spreads every leading part evenly.
pub(super) fn scattered(count: usize) -> impl Iterator<Item = usize> {
    let coprime = |step: &usize| {
        let (mut a, mut b) = (*step, count);
        while b > 0 {
            (a, b) = (b, a % b);
        }
        a == 1
    };
    let step = ((count as f64 * 0.618) as usize..).find(coprime).unwrap_or(1);
    let next = move |row: &usize| Some(if row + step >= count { row + step - count } else { row + step });
    std::iter::successors(Some(0), next).take(count)
}

/// Counts the points in each cell of an endless grid.
pub(super) struct Cells {
    slots: Vec<(u32, u32)>,
}

impl Cells {
    /// Room for `count` occupied cells.
    pub fn new(count: usize) -> Self {
        Self { slots: vec![(0, 0); (3 * count + 2).next_power_of_two()] }
    }

    /// The slot of the cell that holds a point, given in cells.
    #[inline]
    pub fn find(&mut self, x: f64, y: f64) -> usize {
        // Adding 1.5 · 2⁵² leaves the nearest integer in the low bits.
        let round = |value: f64| (value + 6_755_399_441_055_744.0).to_bits();
        let key = (round(x).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ round(y)).wrapping_mul(0xd1b5_4a32_d192_ed03);
        let mask = self.slots.len() - 1;
        let (mut slot, key) = (key.rotate_left(24) as usize & mask, (key >> 16) as u32);
        while self.slots[slot].1 > 0 && self.slots[slot].0 != key {
            slot = (slot + 1) & mask;
        }
        self.slots[slot].0 = key;
        slot
    }

    /// Counts a point, and returns its slot and the count there.
    #[inline]
    fn enter(&mut self, x: f64, y: f64) -> (usize, u32) {
        let slot = self.find(x, y);
        self.slots[slot].1 += 1;
        (slot, self.slots[slot].1)
    }

    pub fn count(&mut self, slot: usize) -> &mut u32 {
        &mut self.slots[slot].1
    }
}

fn shared_votes(pairs: &[[f64; 4]], cell: f64) -> Vec<f32> {
    let mut votes = vec![1.0f32; pairs.len()];
    for side in [0, 2] {
        let mut cells = Cells::new(pairs.len());
        let enter = |pair: &[f64; 4]| cells.enter(pair[side] / cell, pair[side + 1] / cell).0;
        let slots: Vec<usize> = pairs.iter().map(enter).collect();
        votes.iter_mut().zip(slots).for_each(|(vote, slot)| *vote = vote.min(1.0 / *cells.count(slot) as f32));
    }
    votes
}
