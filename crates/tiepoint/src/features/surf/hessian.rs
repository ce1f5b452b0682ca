//! The fast Hessian on the CPU, a row at a time. Twin: `hessian.slang`.
//!
//! Each derivative is separable. A pass down the columns takes differences between rows of the integral image, and
//! a pass along the row takes differences of those: 44 reads for a sample in place of 128.

use fearless_simd::{Level, dispatch, prelude::*};

use super::integral::Integral;
use super::plan::{Filter, Octave, Span};
use crate::features::lanes::{WIDEST, store};

/// Scratch memory for one row.
pub(super) struct Strips {
    /// Sums down the columns: over the lobes' width, all three lobes, and the middle lobe.
    lobes: [Vec<i32>; 3],
    /// The same for the lower minus the upper squares.
    squares: Vec<i32>,
    /// The response, Dxx, Dyy and Dxy at every pixel.
    dense: [Vec<f32>; 4],
}

#[inline(always)]
fn integers<S: Simd>(simd: S, values: &[i32], at: i32) -> S::i32s {
    S::i32s::from_slice(simd, &values[at as usize..][..S::i32s::LEN])
}

/// The sum of a strip over `span` around column `x`.
#[inline(always)]
fn across<S: Simd>(simd: S, strip: &[i32], x: i32, span: Span) -> S::f32s {
    let inner = integers(simd, strip, x + span.whole + 1) - integers(simd, strip, x - span.whole);
    let outer = integers(simd, strip, x + span.whole + 2) - integers(simd, strip, x - span.whole - 1);
    let inner = inner.to_float::<S::f32s>();
    (outer.to_float::<S::f32s>() - inner).mul_add(span.part, inner)
}

#[inline(always)]
fn ends<S: Simd>(simd: S, strip: &[i32], x: i32, whole: i32) -> S::i32s {
    integers(simd, strip, x + whole + 1) + integers(simd, strip, x - whole)
}

/// The squares to the right of column `x`, minus those to its left.
#[inline(always)]
fn opposed<S: Simd>(simd: S, strip: &[i32], x: i32, filter: &Filter) -> S::f32s {
    let far = ends(simd, strip, x, filter.far.whole);
    let near = ends(simd, strip, x, filter.near.whole);
    let far_rim = (ends(simd, strip, x, filter.far.whole + 1) - far).to_float::<S::f32s>();
    let near_rim = (ends(simd, strip, x, filter.near.whole + 1) - near).to_float::<S::f32s>();
    near_rim.mul_add(-filter.near.part, far_rim.mul_add(filter.far.part, (far - near).to_float::<S::f32s>()))
}

/// The rows of the integral image on both sides of each end of a span, with the weights that interpolate them.
struct SpanRows<'a> {
    inner: [&'a [i32]; 2],
    outer: [&'a [i32]; 2],
    inner_weight: i32,
    outer_weight: i32,
}

impl<'a> SpanRows<'a> {
    #[inline(always)]
    fn new(integral: &'a Integral, y: i32, span: Span, unit: i32) -> Self {
        let outer_weight = (span.part * unit as f32) as i32;
        Self {
            inner: [integral.row(y + span.whole + 1), integral.row(y - span.whole)],
            outer: [integral.row(y + span.whole + 2), integral.row(y - span.whole - 1)],
            inner_weight: unit - outer_weight,
            outer_weight,
        }
    }

    /// The entries at the lower and the upper end, joined by `combine`, times the unit.
    #[inline(always)]
    fn at(&self, x: usize, combine: impl Fn(i32, i32) -> i32) -> i32 {
        let inner = self.inner_weight.wrapping_mul(combine(self.inner[0][x], self.inner[1][x]));
        let outer = self.outer_weight.wrapping_mul(combine(self.outer[0][x], self.outer[1][x]));
        inner.wrapping_add(outer)
    }
}

impl Strips {
    pub fn new(width: usize) -> Self {
        let strip = || vec![0; width + 1 + WIDEST];
        Self {
            lobes: [strip(), strip(), strip()],
            squares: strip(),
            dense: [(); 4].map(|()| vec![0.0; width + WIDEST]),
        }
    }

    /// Fills each of `maps` with the octave's samples in pixel row `y`: the response, and then, if there are more
    /// maps, Dxx, Dyy and Dxy.
    #[expect(clippy::too_many_arguments, reason = "they name one row of one filter of one image")]
    pub fn fill(
        &mut self,
        level: Level,
        integral: &Integral,
        octave: &Octave,
        filter: &Filter,
        cross_weight: f32,
        y: i32,
        maps: &mut [&mut [f32]],
    ) {
        let count = octave.samples(integral.width);
        let first = octave.first_sample();
        let step = octave.step as usize;
        let gain = filter.gain / integral.white;
        dispatch!(level, simd => {
            self.sum_down(integral, filter, y);
            let [over_width, over_length, over_middle] = &self.lobes;
            // Every column is computed and then some are picked, which is quicker than gathering.
            for at in (0..(count - 1) * step + 1).step_by(lanes_of(simd)) {
                let x = first + at as i32;
                let all_lobes = across(simd, over_width, x, filter.length);
                let xx = across(simd, over_width, x, filter.middle).mul_add(-filter.ratio, all_lobes) * gain;
                let all_lobes = across(simd, over_length, x, filter.width);
                let yy = across(simd, over_middle, x, filter.width).mul_add(-filter.ratio, all_lobes) * gain;
                let xy = opposed(simd, &self.squares, x, filter) * gain;
                store(xx.mul_add(yy, xy * xy * -cross_weight), &mut self.dense[0], at);
                if maps.len() > 1 {
                    store(xx, &mut self.dense[1], at);
                    store(yy, &mut self.dense[2], at);
                    store(xy, &mut self.dense[3], at);
                }
            }
            for (map, dense) in maps.iter_mut().zip(&self.dense) {
                pick(dense, step, &mut map[..count]);
            }
        });
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "one index into slices of one length needs no checks")]
    fn sum_down(&mut self, integral: &Integral, filter: &Filter, y: i32) {
        let len = integral.width + 1;
        for (strip, span) in self.lobes.iter_mut().zip([filter.width, filter.length, filter.middle]) {
            let rows = SpanRows::new(integral, y, span, filter.unit);
            let strip = &mut strip[..len];
            for x in 0..len {
                strip[x] = rows.at(x, i32::wrapping_sub);
            }
        }
        let far = SpanRows::new(integral, y, filter.far, filter.unit);
        let near = SpanRows::new(integral, y, filter.near, filter.unit);
        let squares = &mut self.squares[..len];
        for x in 0..len {
            squares[x] = far.at(x, i32::wrapping_add).wrapping_sub(near.at(x, i32::wrapping_add));
        }
    }
}

#[inline(always)]
fn lanes_of<S: Simd>(_: S) -> usize {
    S::f32s::LEN
}

/// Every `step`th value. The common steps have loops of their own, which run on vectors.
#[inline(always)]
fn pick(dense: &[f32], step: usize, samples: &mut [f32]) {
    match step {
        1 => samples.copy_from_slice(&dense[..samples.len()]),
        2 => {
            for (sample, pair) in samples.iter_mut().zip(dense.as_chunks::<2>().0) {
                *sample = pair[0];
            }
        }
        _ => {
            for (sample, &value) in samples.iter_mut().zip(dense.iter().step_by(step)) {
                *sample = value;
            }
        }
    }
}
