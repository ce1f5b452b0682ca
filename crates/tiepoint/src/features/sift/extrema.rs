//! Samples of the difference of Gaussians that may be extrema, on the CPU. Twins: `blur.slang` and `octave.slang`.
//!
//! A candidate is the largest in magnitude of its 8 neighbours in the plane and of the samples above and below it.
//! That needs no level past S + 1. `refine` then holds it to all 26 neighbours.

use fearless_simd::prelude::*;

use super::blur::Plane;
use crate::features::lanes::load;
use crate::features::site::Rect;

/// Lets through everything that `fit::TIE` could call a tie.
const NEAR_TIE: f32 = 1.0002;

/// Appends the candidates in `region` of D = `gaussians[2]` − `gaussians[1]`. A fourth plane is used if given.
/// The planes reach two rows above the region, and one pixel past its other sides.
#[inline(always)]
pub(super) fn find<S: Simd>(simd: S, gaussians: &[Plane], region: Rect, threshold: f32, found: &mut Vec<[i32; 2]>) {
    let (lanes, first) = (S::f32s::LEN, &gaussians[0]);
    let (pitch, end) = (first.pitch, first.index(region.right, region.bottom) + lanes + 1);
    let planes = [0, 1, 2, 3].map(|level| &gaussians[level.min(gaussians.len() - 1)].values()[..end]);
    // Few vectors pass the tests that need no shifted load; they are listed without a branch and finished later.
    let mut passed = [(0, 0); 256];
    assert!(region.height() < passed.len());
    for left in (first.region.left..region.right).step_by(lanes) {
        let (mut at, mut count) = (first.index(left, region.top), 0);
        let (mut above, mut here) = (magnitude(simd, &planes, 1, at - pitch), magnitude(simd, &planes, 1, at));
        for y in region.rows() {
            let below = magnitude(simd, &planes, 1, at + pitch);
            let rivals = above.max(below).max(magnitude(simd, &planes, 0, at).max(magnitude(simd, &planes, 2, at)));
            let bits = (here * NEAR_TIE).simd_ge(rivals.max(threshold)).to_bitmask();
            passed[count % passed.len()] = (y, bits as u32);
            count += usize::from(bits != 0);
            (above, here, at) = (here, below, at + pitch);
        }
        for &(y, bits) in &passed[..count] {
            let at = first.index(left, y);
            let mut rivals = magnitude(simd, &planes, 1, at - 1);
            for other in [at + 1, at - pitch - 1, at - pitch + 1, at + pitch - 1, at + pitch + 1] {
                rivals = rivals.max(magnitude(simd, &planes, 1, other));
            }
            let mut bits = bits & (magnitude(simd, &planes, 1, at) * NEAR_TIE).simd_ge(rivals).to_bitmask() as u32;
            while bits != 0 {
                let x = left + bits.trailing_zeros() as i32;
                if region.columns().contains(&x) {
                    found.push([x, y]);
                }
                bits &= bits - 1;
            }
        }
    }
}

#[inline(always)]
fn magnitude<S: Simd>(simd: S, planes: &[&[f32]; 4], level: usize, at: usize) -> S::f32s {
    (load(simd, planes[level + 1], at) - load(simd, planes[level], at)).abs()
}
