//! SIFT and GLOH descriptors on the CPU. Twin: `describe.slang`.
//!
//! Both spread each gradient over the 8 corners of a cell in a grid of rows, columns and directions; for GLOH the
//! rows are rings and the columns sectors. A sample adds its 8 shares to one aligned *slot* for that cell, which is a
//! single vector addition. The slots are folded into bins at the end.

use std::f32::consts::TAU;

use fearless_simd::{f32x8, prelude::*};

use super::Sift;
use super::blur::interleave;
use super::window::{BATCH, Outline, Place, Window};
use crate::Normalization;
use crate::features::lanes::{Aligned, decay, store, turns};
use crate::features::site::Site;

/// GLOH's radius in SIFT's cells: that of the circle around SIFT's window.
const GLOH_RADIUS: f32 = 2.5 * std::f32::consts::SQRT_2;
const SLOTS: usize = 256;
/// No value of a unit descriptor may exceed this, which limits the pull of a few strong edges.
const CLAMP: f32 = 0.2;

/// The width and height of a cell, in octave pixels.
fn cell_size(options: &Sift, site: &Site, place: &Place) -> [f32; 2] {
    if site.aspect == 0.0 {
        return [options.descriptor_window * place.sigma; 2];
    }
    // A rectangle's scale is a twelfth of its shorter side.
    [3.0 * place.sigma * site.aspect.max(1.0), 3.0 * place.sigma / site.aspect.min(1.0)]
}

/// The pixels that a descriptor reads.
pub(super) fn outline(options: &Sift, is_gloh: bool, site: &Site, place: &Place) -> Outline {
    let ([width, height], (sin, cos)) = (cell_size(options, site, place), site.keypoint.angle.sin_cos());
    if is_gloh {
        Outline::Disc { radius: GLOH_RADIUS * width }
    } else {
        Outline::Turned { along: 2.5 * width, across: 2.5 * height, cos, sin }
    }
}

#[derive(Default)]
pub(super) struct Slots {
    sums: Aligned,
    shares: Aligned,
}

/// Writes the descriptor of `site`, normalised, to `descriptor`.
#[inline(always)]
pub(super) fn describe<S: Simd, const GLOH: bool>(
    simd: S,
    window: &mut Window,
    slots: &mut Slots,
    site: &Site,
    descriptor: &mut [f32],
) {
    let (options, place) = (&window.plan.options, Place::new(window.plan, site));
    let ([width, height], (sin, cos)) = (cell_size(options, site, &place), site.keypoint.angle.sin_cos());
    let (columns, directions) = if GLOH { (8.0, 16.0) } else { (5.0, 8.0) };
    let falloff = if site.aspect == 0.0 { 0.125 } else { 0.0 };
    let (sums, shares) =
        (&mut slots.sums.at_least(8 * SLOTS)[..8 * SLOTS], &mut slots.shares.at_least(8 * BATCH)[..8 * BATCH]);
    sums.fill(0.0);
    let (sums, mut indices) = (sums.as_chunks_mut::<8>().0, [0; BATCH]);
    window.read(
        simd,
        site,
        outline(options, GLOH, site, &place),
        #[inline(always)]
        |batch| {
            for at in (0..batch.len).step_by(S::f32s::LEN) {
                let [dx, dy, magnitude, turn] = batch.polar(simd, at);
                let (u, v) =
                    (dx.mul_add(cos / width, dy * (sin / width)), dy.mul_add(cos / height, dx * (-sin / height)));
                let square = u.mul_add(u, v * v);
                let weight = magnitude * decay::<S>(square * falloff);
                let (row, column) = if GLOH {
                    log_polar(simd, u, v, square)
                } else {
                    ((v + 2.5).clamp(0.0, 4.9999), (u + 2.5).clamp(0.0, 4.9999))
                };
                let direction = S::f32s::splat(simd, site.keypoint.angle / TAU) - turn;
                let direction = (direction - direction.floor()) * (directions - 1e-5);
                let (first_row, first_column, first_direction) = (row.floor(), column.floor(), direction.floor());
                store(
                    first_row.mul_add(columns, first_column).mul_add(directions, first_direction).to_int::<S::i32s>(),
                    &mut indices,
                    at,
                );
                let mut corners = [weight; 8];
                split::<S>(&mut corners, 1, column - first_column);
                split::<S>(&mut corners, 2, row - first_row);
                split::<S>(&mut corners, 4, direction - first_direction);
                let slots = shares[8 * at..][..8 * S::f32s::LEN].chunks_exact_mut(S::f32s::LEN);
                interleave::<S, _, 8>(corners).iter().zip(slots).for_each(|(vector, slot)| vector.store_slice(slot));
            }
            // Neighbours tend to hit the same slot and would wait for each other, so four far samples take turns.
            let (quarter, shares) = (batch.len / 4, shares.as_chunks::<8>().0);
            let mut add = |at: usize| {
                let sum = &mut sums[indices[at % BATCH] as usize % SLOTS];
                (f32x8::load_array_ref(simd, sum) + f32x8::load_array_ref(simd, &shares[at % BATCH])).store_array(sum);
            };
            for at in 0..quarter {
                add(at);
                add(at + quarter);
                add(at + 2 * quarter);
                add(at + 3 * quarter);
            }
            (4 * quarter..batch.len).for_each(add);
        },
    );
    descriptor.fill(0.0);
    if GLOH {
        for (cell, slots) in sums.as_chunks::<16>().0.iter().enumerate() {
            for corner in 0..4 {
                let (ring, sector) = (cell / 8 + corner / 2, (cell + corner % 2) % 8);
                fold(slots, corner, &mut descriptor[if ring == 0 { 0 } else { 16 * (8 * ring - 7 + sector) }..]);
            }
        }
    } else {
        for (cell, bins) in descriptor.chunks_exact_mut(8).enumerate() {
            for corner in 0..4 {
                fold(
                    &sums.as_chunks::<8>().0[(cell / 4 + 1 - corner / 2) * 5 + cell % 4 + 1 - corner % 2],
                    corner,
                    bins,
                );
            }
        }
    }
    normalize(descriptor, options.normalization);
}

/// Gives `share` of each of the first `count` corners to the corner `count` after it.
#[inline(always)]
fn split<S: Simd>(corners: &mut [S::f32s; 8], count: usize, share: S::f32s) {
    for corner in 0..count {
        corners[corner + count] = corners[corner] * share;
        corners[corner] -= corners[corner + count];
    }
}

/// The ring and sector, each on a scale where bins are at whole numbers. Rings end at 6, 11 and 15 fifteenths.
#[inline(always)]
fn log_polar<S: Simd>(simd: S, u: S::f32s, v: S::f32s, square: S::f32s) -> (S::f32s, S::f32s) {
    let radius = square.sqrt() * (15.0 / GLOH_RADIUS);
    let ring = radius.mul_add(1.0 / 6.0, -0.5).max(radius.mul_add(0.2, -0.7)).max(radius.mul_add(0.25, -1.25));
    let sector = turns(simd, v, u);
    (ring.clamp(0.0, 1.9999), (sector - sector.floor()) * 7.9999)
}

/// Adds one spatial corner of a cell's slots to the bins of its directions.
#[inline(always)]
fn fold<const DIRECTIONS: usize>(slots: &[[f32; 8]; DIRECTIONS], corner: usize, bins: &mut [f32]) {
    for (direction, bin) in bins[..DIRECTIONS].iter_mut().enumerate() {
        *bin += slots[direction][corner] + slots[(direction + DIRECTIONS - 1) % DIRECTIONS][corner + 4];
    }
}

#[inline(always)]
fn normalize(descriptor: &mut [f32], normalization: Normalization) {
    #[inline(always)]
    fn total(values: &[f32], squared: bool) -> f32 {
        let mut sums = [0.0; 16];
        for chunk in values.as_chunks::<16>().0 {
            sums.iter_mut().zip(chunk).for_each(|(sum, value)| *sum += if squared { value * value } else { *value });
        }
        sums.iter().sum()
    }
    if normalization == Normalization::Raw {
        return;
    }
    let length = total(descriptor, true).sqrt();
    // Rounding leaves gradients of about 10⁻⁷ in a flat region, which must not be blown up into a descriptor.
    if length < 1e-4 {
        return descriptor.fill(0.0);
    }
    descriptor.iter_mut().for_each(|value| *value = value.clamp(0.0, CLAMP * length));
    if normalization == Normalization::Root {
        let scale = 1.0 / total(descriptor, false);
        descriptor.iter_mut().for_each(|value| *value = (*value * scale).sqrt());
    } else {
        let scale = 1.0 / total(descriptor, true).sqrt();
        descriptor.iter_mut().for_each(|value| *value *= scale);
    }
}
