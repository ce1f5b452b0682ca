//! The fast Hessian on the CPU, a row at a time. Twin: `hessian.slang`.
//!
//! Each derivative is separable. A pass down the columns takes differences between rows of the integral image, and
//! a pass along the row takes differences of those: 44 reads for a sample in place of 128.

use fearless_simd::prelude::*;

use super::integral::Integral;
use super::plan::{Filter, Octave, Span};
use crate::features::lanes::{WIDEST, store};

/// Scratch memory for one row.
pub(super) struct Strips {
    /// Sums over the rows of: the lobes' width, all three lobes, the middle lobe, and the lower minus the upper squares.
    strips: [Vec<i32>; 4],
    dense: [Vec<f32>; 4],
}

#[inline(always)]
fn integers<S: Simd>(simd: S, values: &[i32], at: i32) -> S::i32s {
    S::i32s::from_slice(simd, &values[at as usize..][..S::i32s::LEN])
}

/// The sum of a strip over `span` around column `x`.
#[inline(always)]
fn across<S: Simd>(simd: S, strip: &[i32], x: i32, span: Span) -> S::f32s {
    let inner =
        (integers(simd, strip, x + span.whole + 1) - integers(simd, strip, x - span.whole)).to_float::<S::f32s>();
    let outer =
        (integers(simd, strip, x + span.whole + 2) - integers(simd, strip, x - span.whole - 1)).to_float::<S::f32s>();
    (outer - inner).mul_add(span.part, inner)
}

/// The sum of a strip to the right of column `x`, minus that to its left, between two spans.
#[inline(always)]
fn opposed<S: Simd>(simd: S, strip: &[i32], x: i32, far: Span, near: Span) -> S::f32s {
    let mut ends = [S::i32s::splat(simd, 0); 4];
    for (end, whole) in ends.iter_mut().zip([far.whole, far.whole + 1, near.whole, near.whole + 1]) {
        *end = integers(simd, strip, x + whole + 1) + integers(simd, strip, x - whole);
    }
    let (far_part, near_part) = ((ends[1] - ends[0]).to_float::<S::f32s>(), (ends[3] - ends[2]).to_float::<S::f32s>());
    near_part.mul_add(-near.part, far_part.mul_add(far.part, (ends[0] - ends[2]).to_float::<S::f32s>()))
}

impl Strips {
    pub fn new(width: usize) -> Self {
        Self {
            strips: [(); 4].map(|()| vec![0; width + 1 + WIDEST]),
            dense: [(); 4].map(|()| vec![0.0; width + WIDEST]),
        }
    }

    #[inline(always)]
    fn sum_down(&mut self, integral: &Integral, filter: &Filter, y: i32) {
        let rows = |span: Span| {
            let outer = (span.part * filter.unit as f32) as i32;
            let [a, b, c, d] =
                [y + span.whole + 1, y - span.whole, y + span.whole + 2, y - span.whole - 1].map(|y| integral.row(y));
            (a.iter().zip(b).zip(c.iter().zip(d)), filter.unit - outer, outer)
        };
        let mix = |inner: i32, a: i32, outer: i32, b: i32| inner.wrapping_mul(a).wrapping_add(outer.wrapping_mul(b));
        for (strip, &span) in self.strips.iter_mut().zip(&filter.spans[..3]) {
            let (entries, inner, outer) = rows(span);
            for (sum, ((a, b), (c, d))) in strip.iter_mut().zip(entries) {
                *sum = mix(inner, a.wrapping_sub(*b), outer, c.wrapping_sub(*d));
            }
        }
        let ((far, far_inner, far_outer), (near, near_inner, near_outer)) =
            (rows(filter.spans[3]), rows(filter.spans[4]));
        for (sum, (((a, b), (c, d)), ((e, f), (g, h)))) in self.strips[3].iter_mut().zip(far.zip(near)) {
            let far = mix(far_inner, a.wrapping_add(*b), far_outer, c.wrapping_add(*d));
            *sum = far.wrapping_sub(mix(near_inner, e.wrapping_add(*f), near_outer, g.wrapping_add(*h)));
        }
    }

    /// Fills each of `maps` with the octave's samples in row `y`: the response, and if there are more, Dxx, Dyy and Dxy.
    #[inline(always)]
    pub fn row<S: Simd>(
        &mut self,
        simd: S,
        integral: &Integral,
        (octave, interval): (&Octave, usize),
        cross_weight: f32,
        y: i32,
        maps: &mut [&mut [f32]],
    ) {
        let (filter, (first, count)) = (&octave.filters[interval], octave.samples(integral.width));
        self.sum_down(integral, filter, y);
        let ([width, length, middle, far, near], gain) = (filter.spans, filter.gain / integral.white);
        let ([flat, long, short, split], step) = (&self.strips, octave.step as usize);
        // Every column is computed and then some are picked, which is quicker than gathering.
        for at in (0..(count - 1) * step + 1).step_by(S::f32s::LEN) {
            let x = first + at as i32;
            let xx = across(simd, flat, x, middle).mul_add(-filter.ratio, across(simd, flat, x, length)) * gain;
            let yy = across(simd, short, x, width).mul_add(-filter.ratio, across(simd, long, x, width)) * gain;
            let xy = opposed(simd, split, x, far, near) * gain;
            store(xx.mul_add(yy, xy * xy * -cross_weight), &mut self.dense[0], at);
            if maps.len() > 1 {
                self.dense[1..].iter_mut().zip([xx, yy, xy]).for_each(|(dense, values)| store(values, dense, at));
            }
        }
        for (map, dense) in maps.iter_mut().zip(&self.dense) {
            match step {
                1 => map[..count].copy_from_slice(&dense[..count]),
                2 => map[..count].iter_mut().zip(dense.as_chunks::<2>().0).for_each(|(sample, pair)| *sample = pair[0]),
                _ => {
                    map[..count].iter_mut().zip(dense.iter().step_by(step)).for_each(|(sample, &value)| *sample = value)
                }
            }
        }
    }
}
