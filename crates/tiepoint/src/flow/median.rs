//! Median filters of the flow, which remove outliers and keep edges. Twin: `median.slang`.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};

use super::plane::{LANES, Plane, Row, mirror_margins, store};
use crate::error::Result;

/// The weighted median takes this many samples a side, every second pixel.
const SIDE: usize = 7;
const REACH: usize = SIDE - 1;
/// A sample's weight falls to a quarter at these: its distance in pixels, its difference in brightness, its error in
/// brightness under its own flow, and the convergence of the flow there.
const DISTANCE: f32 = 10.0;
const BRIGHTNESS: f32 = 0.06;
const MISFIT: f32 = 0.03;
const CONVERGENCE: f32 = 0.3;
/// The bound that keeps a hidden pixel's weight from vanishing altogether.
const LARGEST_OCCLUSION: f32 = 1e6;
/// How often the range of the samples is halved around their median.
const BISECTIONS: usize = 5;

/// The median of five rows, then of five columns.
pub(super) fn median(level: Level, flow: &Plane) -> Result<Plane> {
    Plane::build(flow.size(), 2, &|band| {
        let mut mixed = vec![0.0; Plane::stride(flow.width)];
        dispatch!(level, simd => for y in band.rows.clone() {
            for channel in 0..2 {
                let [a, b, c, d, e] = flow.rows(simd, y, channel);
                for x in (0..flow.width).step_by(LANES) {
                    store(&mut mixed, x, median_of_five([a.at(x, 0), b.at(x, 0), c.at(x, 0), d.at(x, 0), e.at(x, 0)]));
                }
                mirror_margins(&mut mixed, flow.width, 2);
                let row = Row { simd, values: &mixed };
                let out = band.line(y, channel);
                for x in (0..flow.width).step_by(LANES) {
                    let around = [row.at(x, -2), row.at(x, -1), row.at(x, 0), row.at(x, 1), row.at(x, 2)];
                    store(out, x, median_of_five(around));
                }
            }
        });
        Ok(())
    })
}

#[inline(always)]
fn median_of_five<S: Simd>([a, b, c, d, e]: [f32x16<S>; 5]) -> f32x16<S> {
    // The least and the greatest of four values cannot be the median of five.
    let low = a.min(b).max(c.min(d));
    let high = a.max(b).min(c.max(d));
    low.min(high).max(low.max(high).min(e))
}

/// The median of the flow around each pixel, weighted towards pixels that are near, alike and visible in the second
/// frame (after Sun, Roth and Black 2010). `warped` is the second frame under `flow`.
pub(super) fn weighted_median(level: Level, first: &Plane, warped: &Plane, flow: &Plane) -> Result<Plane> {
    let visibility = visibility(level, first, warped, flow)?;
    let nearness: [f32; SIDE * SIDE] = std::array::from_fn(|tap| {
        let [across, down] = [tap % SIDE, tap / SIDE].map(|index| (2.0 * index as f32 - REACH as f32) / DISTANCE);
        // Not `powi`, whose rounding depends on whether the compiler can fold it.
        let spread = f64::from(1.0 + across * across + down * down);
        (1.0 / (spread * spread)) as f32
    });
    Plane::build(flow.size(), 2, &|band| {
        dispatch!(level, simd => for y in band.rows.clone() {
            let greys: [_; 2 * REACH + 1] = first.rows(simd, y, 0);
            let visible: [_; 2 * REACH + 1] = visibility.rows(simd, y, 0);
            let components: [[_; 2 * REACH + 1]; 2] = [flow.rows(simd, y, 0), flow.rows(simd, y, 1)];
            let out = band.lines::<2>(y);
            let mut weights = [[f32x16::splat(simd, 0.0); SIDE]; SIDE];
            let mut samples = weights;
            for x in (0..flow.width).step_by(LANES) {
                let own = greys[REACH].at(x, 0);
                for (j, row) in weights.iter_mut().enumerate() {
                    for (i, weight) in row.iter_mut().enumerate() {
                        let offset = 2 * i as isize - REACH as isize;
                        let step = greys[2 * j].at(x, offset) - own;
                        let unlike = (step * step).mul_add(1.0 / (BRIGHTNESS * BRIGHTNESS), 1.0);
                        *weight = visible[2 * j].at(x, offset) * nearness[j * SIDE + i] / (unlike * unlike);
                    }
                }
                for channel in 0..2 {
                    for (j, row) in samples.iter_mut().enumerate() {
                        for (i, sample) in row.iter_mut().enumerate() {
                            *sample = components[channel][2 * j].at(x, 2 * i as isize - REACH as isize);
                        }
                    }
                    store(out[channel], x, select(simd, &samples, &weights));
                }
            }
        });
        Ok(())
    })
}

/// Near 1 where a pixel is seen in both frames. A hidden one fits badly, and the flow converges on it.
fn visibility(level: Level, first: &Plane, warped: &Plane, flow: &Plane) -> Result<Plane> {
    Plane::build(flow.size(), 1, &|band| {
        dispatch!(level, simd => for y in band.rows.clone() {
            let own = first.row(simd, y as isize, 0);
            let seen = warped.row(simd, y as isize, 0);
            let us = flow.row(simd, y as isize, 0);
            let [vs_above, _, vs_below] = flow.rows(simd, y, 1);
            let out = band.line(y, 0);
            for x in (0..flow.width).step_by(LANES) {
                let misfit = (seen.at(x, 0) - own.at(x, 0)) * (1.0 / MISFIT);
                let divergence = (us.at(x, 1) - us.at(x, -1)) + (vs_below.at(x, 0) - vs_above.at(x, 0));
                let convergence = divergence.min(0.0) * (0.5 / CONVERGENCE);
                let occlusion = misfit.mul_add(misfit, convergence.mul_add(convergence, 1.0)).min(LARGEST_OCCLUSION);
                store(out, x, 1.0 / (occlusion * occlusion));
            }
        });
        Ok(())
    })
}

type Window<S> = [[f32x16<S>; SIDE]; SIDE];

/// The weighted mean of the samples in a narrow bracket around their weighted median. Bisection needs no sorting.
#[inline(always)]
fn select<S: Simd>(simd: S, samples: &Window<S>, weights: &Window<S>) -> f32x16<S> {
    let zero = f32x16::splat(simd, 0.0);
    // Each row has its own sums, so that their additions overlap.
    let mut low = samples[0][0];
    let mut high = samples[0][0];
    let mut total = zero;
    for (samples, weights) in samples.iter().zip(weights) {
        let mut least = samples[0];
        let mut greatest = samples[0];
        let mut sum = weights[0];
        for i in 1..SIDE {
            least = least.min(samples[i]);
            greatest = greatest.max(samples[i]);
            sum += weights[i];
        }
        low = low.min(least);
        high = high.max(greatest);
        total += sum;
    }

    for _ in 0..BISECTIONS {
        let middle = (low + high) * 0.5;
        let mut below = zero;
        for (samples, weights) in samples.iter().zip(weights) {
            let mut sum = zero;
            for i in 0..SIDE {
                sum = samples[i].simd_le(middle).select(sum + weights[i], sum);
            }
            below += sum;
        }
        let is_lower = below.simd_ge(total * 0.5);
        low = is_lower.select(low, middle);
        high = is_lower.select(middle, high);
    }

    let mut moment = zero;
    let mut mass = zero;
    for (samples, weights) in samples.iter().zip(weights) {
        let mut row_moment = zero;
        let mut row_mass = zero;
        for i in 0..SIDE {
            let weight = (samples[i].simd_ge(low) & samples[i].simd_le(high)).select(weights[i], zero);
            row_moment = weight.mul_add(samples[i] - low, row_moment);
            row_mass += weight;
        }
        moment += row_moment;
        mass += row_mass;
    }
    // The floor only keeps an empty bracket from giving NaN.
    low + moment / mass.max(1e-30)
}
