//! Samples of the difference of Gaussians that may be extrema, on the CPU. Twins: `blur.slang` and `octave.slang`.
//!
//! A candidate is the largest in magnitude of its 8 neighbours on its level and of the samples above and below it.
//! That needs no level past S + 1. `refine` then holds it to all 26 neighbours.

use fearless_simd::prelude::*;

use super::blur::Raster;
use crate::features::fit::NEAR_TIE;
use crate::features::lanes::load;
use crate::features::tile::Rect;

/// The three differences between four Gaussians.
const LOWER: usize = 0;
const OWN: usize = 1;
const UPPER: usize = 2;
/// More rows than a region has.
const MOST_ROWS: usize = 256;

/// Appends the candidates in `region` of D = `gaussians[2]` − `gaussians[1]`. A fourth Gaussian is used if given.
/// They reach two rows above the region, and one pixel past its other sides.
#[inline(always)]
pub(super) fn find<S: Simd>(simd: S, gaussians: &[Raster], region: Rect, threshold: f32, found: &mut Vec<[i32; 2]>) {
    let lanes = S::f32s::LEN;
    let layout = &gaussians[0];
    let pitch = layout.pitch;
    // With one length for all four, one check of an index serves them all.
    let end = layout.index(region.right, region.bottom) + lanes + 1;
    let levels = [0, 1, 2, 3].map(|level| &gaussians[level.min(gaussians.len() - 1)].values()[..end]);
    // Few vectors pass the tests that need no shifted load; their rows and lanes are listed without a branch.
    let mut passed = [(0, 0); MOST_ROWS];
    assert!(region.height() < MOST_ROWS);
    for left in (layout.region.left..region.right).step_by(lanes) {
        let mut count = 0;
        let mut at = layout.index(left, region.top);
        let mut above = magnitude(simd, &levels, OWN, at - pitch);
        let mut here = magnitude(simd, &levels, OWN, at);
        for y in region.rows() {
            let below = magnitude(simd, &levels, OWN, at + pitch);
            let other_levels = magnitude(simd, &levels, LOWER, at).max(magnitude(simd, &levels, UPPER, at));
            let largest = above.max(below).max(other_levels).max(threshold);
            let bits = (here * NEAR_TIE).simd_ge(largest).to_bitmask();
            passed[count % MOST_ROWS] = (y, bits as u32);
            count += usize::from(bits != 0);
            above = here;
            here = below;
            at += pitch;
        }
        for &(y, bits) in &passed[..count] {
            let at = layout.index(left, y);
            let mut largest = magnitude(simd, &levels, OWN, at - 1);
            for other in [at + 1, at - pitch - 1, at - pitch + 1, at + pitch - 1, at + pitch + 1] {
                largest = largest.max(magnitude(simd, &levels, OWN, other));
            }
            let mut bits = bits & (magnitude(simd, &levels, OWN, at) * NEAR_TIE).simd_ge(largest).to_bitmask() as u32;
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
fn magnitude<S: Simd>(simd: S, levels: &[&[f32]; 4], difference: usize, at: usize) -> S::f32s {
    (load(simd, levels[difference + 1], at) - load(simd, levels[difference], at)).abs()
}
