//! The directions of a keypoint: peaks in a histogram of the gradients around it. Twin: `orient.slang`.

use std::f32::consts::TAU;

use fearless_simd::prelude::*;

use super::window::{BATCH, Outline, Place, Window};
use crate::features::lanes::{decay, store};
use crate::features::site::{Site, wrap};

const BINS: usize = 36;

/// The votes' Gaussian has this many times the keypoint's σ.
pub(super) const VOTE_SIGMA: f32 = 1.5;

/// Appends `site` once for each of its directions, of which it has one at least and `most` at most, by rising angle.
#[inline(always)]
pub(super) fn orient<S: Simd>(simd: S, window: &mut Window, site: &Site, most: usize, oriented: &mut Vec<Site>) {
    let (options, sigma) = (&window.plan.options, VOTE_SIGMA * Place::new(window.plan, site).sigma);
    // For each bin, what its samples give to it and to the next. There are several copies, because neighbouring
    // samples tend to hit the same bin and would wait for each other.
    let mut votes = [[[0.0f32; 2]; 64]; 2];
    let (mut bins, mut shares) = ([0; BATCH], [0.0; 2 * BATCH]);
    window.read(
        simd,
        site,
        Outline::Disc { radius: options.orientation_window * sigma },
        #[inline(always)]
        |batch| {
            for at in (0..batch.len).step_by(S::f32s::LEN) {
                let [dx, dy, magnitude, turn] = batch.polar(simd, at);
                let root = decay::<S>(dx.mul_add(dx, dy * dy) * (0.25 / (sigma * sigma)));
                let (weight, bin) = (magnitude * root * root, (turn - turn.floor()) * BINS as f32);
                let upper = weight * (bin - bin.floor());
                let (first, second) = (weight - upper).interleave(upper);
                store(bin.to_int::<S::i32s>(), &mut bins, at);
                store(first, &mut shares, 2 * at);
                store(second, &mut shares, 2 * at + S::f32s::LEN);
            }
            for (at, (&bin, share)) in bins[..batch.len].iter().zip(shares.as_chunks::<2>().0).enumerate() {
                let vote = &mut votes[at % 2][bin as usize % 64];
                *vote = [vote[0] + share[0], vote[1] + share[1]];
            }
        },
    );
    // Three bins of the other end stand on each side.
    let mut histogram = [0.0; BINS + 6];
    for copy in &votes {
        for (bin, vote) in copy[..=BINS].iter().enumerate() {
            histogram[3 + bin % BINS] += vote[0];
            histogram[3 + (bin + 1) % BINS] += vote[1];
        }
    }
    histogram.copy_within(BINS..BINS + 3, 0);
    histogram.copy_within(3..6, BINS + 3);
    let smooth: [f32; BINS + 2] = std::array::from_fn(|at| {
        (histogram[at] + histogram[at + 4]) + 4.0 * (histogram[at + 1] + histogram[at + 3]) + 6.0 * histogram[at + 2]
    });
    let least = options.peak_ratio * smooth.iter().fold(0.0, |most: f32, &value| most.max(value));
    let (mut peaks, mut count) = ([(0.0, 0.0); BINS / 2], 0);
    for (bin, around) in smooth.windows(3).enumerate() {
        let (before, here, after) = (around[0], around[1], around[2]);
        if here >= least && here > before && here >= after {
            let offset = 0.5 * (before - after) / ((before - here) + (after - here));
            peaks[count] = (here, wrap((bin as f32 + offset) * (TAU / BINS as f32)));
            count += 1;
        }
    }
    peaks[..count].sort_by(|a, b| b.0.total_cmp(&a.0));
    let peaks = &mut peaks[..count.clamp(1, most)];
    peaks.sort_by(|a, b| a.1.total_cmp(&b.1));
    oriented
        .extend(peaks.iter().map(|&(_, angle)| Site { keypoint: crate::Keypoint { angle, ..site.keypoint }, ..*site }));
}
