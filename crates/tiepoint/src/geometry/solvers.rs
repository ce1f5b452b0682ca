//! Minimal solvers, for 16 samples at once: one sample in each vector lane.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, mask32x16};

use super::family::linear;
use super::sampler::Sampler;
use super::{Family, Transform};

/// A model's entries, row by row.
pub(super) type Hypothesis = [f32; 9];

type Lanes<S> = f32x16<S>;
/// x, y, u, v of each pair of a sample.
type Sample<S> = [[Lanes<S>; 4]; 7];

/// Twice the area of a triangle, or a squared distance, below which a normalised sample is degenerate.
const FLAT: f32 = 1e-6;

/// Appends the models of the first `count` of the 16 trials from `first_trial` on. Degenerate samples give none.
#[inline(always)]
pub(super) fn solve<S: Simd>(
    simd: S,
    family: Family,
    sampler: &Sampler,
    first_trial: u32,
    count: u32,
    models: &mut Vec<Hypothesis>,
) {
    let mut sample = [[Lanes::splat(simd, 0.0); 4]; 7];
    for (pair, rows) in sample.iter_mut().zip(&sampler.rows(first_trial, family.sample_size())[..family.sample_size()])
    {
        for (lane, &row) in rows.iter().enumerate() {
            for (column, &value) in pair.iter_mut().zip(&sampler.pairs[row as usize]) {
                column.as_mut_slice()[lane] = value;
            }
        }
    }
    let wanted = (1 << count.min(16)) - 1;
    match family {
        Family::Planar(Transform::Homography) => keep(homography(simd, &sample), wanted, models),
        Family::Planar(transform) => keep(affinity(simd, transform, &sample), wanted, models),
        Family::Fundamental => {
            let (base, direction) = null_space(simd, &sample);
            for root in singular_blends(simd, &base, &direction) {
                let mut model = base;
                for at in 0..9 {
                    model[at] = direction[at].mul_add(root, base[at]);
                }
                keep((model, is_oriented(simd, &model, &sample)), wanted, models);
            }
        }
    }
}

#[inline(always)]
fn keep<S: Simd>((entries, valid): ([Lanes<S>; 9], mask32x16<S>), wanted: u64, models: &mut Vec<Hypothesis>) {
    let mut lanes = valid.to_bitmask() & wanted;
    while lanes != 0 {
        let lane = lanes.trailing_zeros() as usize % 16;
        models.push(std::array::from_fn(|at| entries[at].as_slice()[lane]));
        lanes &= lanes - 1;
    }
}

/// The transforms whose last row is 0 0 1.
#[inline(always)]
fn affinity<S: Simd>(simd: S, transform: Transform, sample: &Sample<S>) -> ([Lanes<S>; 9], mask32x16<S>) {
    let (zero, one) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
    let ([x, y, u, v], second, third) = (sample[0], sample[1], sample[2]);
    let (dx, dy, du, dv) = (second[0] - x, second[1] - y, second[2] - u, second[3] - v);
    let ([a, b, c, d], size) = match transform {
        Transform::Translation => ([one, zero, zero, one], one),
        Transform::Affine => {
            let (ex, ey, eu, ev) = (third[0] - x, third[1] - y, third[2] - u, third[3] - v);
            let area = dx * ey - dy * ex;
            let size = area.abs().min((du * ev - dv * eu).abs());
            (
                [
                    (du * ey - eu * dy) / area,
                    (eu * dx - du * ex) / area,
                    (dv * ey - ev * dy) / area,
                    (ev * dx - dv * ex) / area,
                ],
                size,
            )
        }
        _ => {
            // The quotient of the two segments as complex numbers.
            let (before, after) = (dx * dx + dy * dy, du * du + dv * dv);
            let divisor = if transform == Transform::Rigid { (before * after).sqrt() } else { before };
            let (cos, sin) = ((dx * du + dy * dv) / divisor, (dx * dv - dy * du) / divisor);
            ([cos, -sin, sin, cos], before.min(after))
        }
    };
    ([a, b, u - a * x - b * y, c, d, v - c * x - d * y, zero, zero, one], size.simd_gt(FLAT))
}

/// The line through two points.
#[inline(always)]
fn join<S: Simd>(p: &[Lanes<S>], q: &[Lanes<S>]) -> [Lanes<S>; 3] {
    [p[1] - q[1], q[0] - p[0], p[0] * q[1] - p[1] * q[0]]
}

/// H = Σ (μᵢ / λᵢ) qᵢ lᵢᵀ over the first three pairs pᵢ → qᵢ, where lᵢ joins the other two p, and λᵢ = lᵢ · p₃ and
/// μᵢ likewise are the areas that the fourth point spans with them.
///
/// A view of a plane keeps the sense of all four triangles, or mirrors them all; other samples are dropped.
#[inline(always)]
fn homography<S: Simd>(simd: S, sample: &Sample<S>) -> ([Lanes<S>; 9], mask32x16<S>) {
    let zero = Lanes::splat(simd, 0.0);
    let [x, y, u, v] = sample[3];
    let (mut entries, mut whole, mut senses, mut smallest) = ([zero; 9], [zero; 2], [zero; 3], zero + 1.0);
    for corner in 0..3 {
        let (next, last) = (&sample[(corner + 1) % 3], &sample[(corner + 2) % 3]);
        let line = join(&next[..2], &last[..2]);
        let (before, after) = (linear(line, x, y), linear(join(&next[2..], &last[2..]), u, v));
        whole = [whole[0] + before, whole[1] + after];
        senses[corner] = before * after;
        smallest = smallest.min(before.abs()).min(after.abs());
        let gain = after / before;
        for column in 0..3 {
            let term = line[column] * gain;
            entries[column] = term.mul_add(sample[corner][2], entries[column]);
            entries[3 + column] = term.mul_add(sample[corner][3], entries[3 + column]);
            entries[6 + column] += term;
        }
    }
    let sense = whole[0] * whole[1];
    let agreement = (senses[0] * sense).min(senses[1] * sense).min(senses[2] * sense);
    (entries, agreement.simd_gt(0.0) & smallest.min(whole[0].abs()).min(whole[1].abs()).simd_gt(FLAT))
}

#[inline(always)]
fn dot<S: Simd>(a: &[Lanes<S>; 9], b: &[Lanes<S>; 9]) -> Lanes<S> {
    let mut sums = [a[0] * b[0], a[1] * b[1], a[2] * b[2]];
    for at in 3..9 {
        sums[at % 3] = a[at].mul_add(b[at], sums[at % 3]);
    }
    sums[0] + sums[1] + sums[2]
}

/// Two matrices that span those with `x₂ᵀ F x₁ = 0` for seven pairs.
///
/// Gram-Schmidt on the seven equations and then on two arbitrary vectors needs no pivoting, and so no branch.
#[inline(always)]
fn null_space<S: Simd>(simd: S, sample: &Sample<S>) -> ([Lanes<S>; 9], [Lanes<S>; 9]) {
    const ARBITRARY: [[f32; 9]; 2] = [
        [0.31, -0.72, 0.55, 0.64, 0.23, -0.81, -0.47, 0.93, 0.12],
        [-0.58, 0.17, 0.86, 0.39, -0.69, 0.44, -0.95, -0.26, 0.51],
    ];
    let one = Lanes::splat(simd, 1.0);
    let mut rows = [[one; 9]; 9];
    for (row, &[x, y, u, v]) in rows.iter_mut().zip(sample) {
        *row = [u * x, u * y, u, v * x, v * y, v, x, y, one];
    }
    for at in 0..18 {
        rows[7 + at / 9][at % 9] = Lanes::splat(simd, ARBITRARY[at / 9][at % 9]);
    }
    for pivot in 0..8 {
        let basis = rows[pivot];
        let scale = -one / dot(&basis, &basis);
        for row in &mut rows[pivot + 1..] {
            let share = dot(row, &basis) * scale;
            for at in 0..9 {
                row[at] = basis[at].mul_add(share, row[at]);
            }
        }
    }
    (rows[7], rows[8])
}

#[inline(always)]
fn cofactors<S: Simd>(m: &[Lanes<S>; 9]) -> [Lanes<S>; 9] {
    let mut minors = *m;
    for (at, minor) in minors.iter_mut().enumerate() {
        let (down, far_down, right, far_right) =
            ((at / 3 + 1) % 3 * 3, (at / 3 + 2) % 3 * 3, (at + 1) % 3, (at + 2) % 3);
        *minor = m[down + right] * m[far_down + far_right] - m[down + far_right] * m[far_down + right];
    }
    minors
}

/// The roots t of `det(base + t · direction) = 0`; NaN for those that are not real.
#[inline(always)]
fn singular_blends<S: Simd>(simd: S, base: &[Lanes<S>; 9], direction: &[Lanes<S>; 9]) -> [Lanes<S>; 3] {
    let (of_base, of_direction) = (cofactors(base), cofactors(direction));
    let scale = Lanes::splat(simd, 3.0) / dot(&of_direction, direction);
    // t³ + a t² + b t + c, which is s³ + p s + q for s = t + a/3.
    let (a, b, c) =
        (dot(&of_direction, base) * scale, dot(&of_base, direction) * scale, dot(&of_base, base) * scale / 3.0);
    let shift = a / 3.0;
    let (p, q) = (b - a * shift, c - shift * (b - shift * shift * 2.0));
    // The root opposite to q in sign is simple, and Newton's method descends on it from beyond.
    // A third of the bits of a float, plus two thirds of those of 1, make its cube root within 6%.
    let cube_root = Lanes::from_bits((q.abs().to_bits().to_float::<Lanes<S>>() / 3.0 + 710_235_477.0).to_int());
    let mut root = -(cube_root + (-p).max(0.0).sqrt()).copysign(q);
    for _ in 0..7 {
        let square = root * root;
        root = (square * root * 2.0 - q) / square.mul_add(3.0, p);
    }
    let half_gap = (root * root * -0.75 - p).sqrt();
    [root - shift, root * -0.5 + half_gap - shift, root * -0.5 - half_gap - shift]
}

/// Whether the sample can lie before both cameras: `(e₂ × x₂) · F x₁` has one sign (Chum, Werner and Matas 2004).
#[inline(always)]
fn is_oriented<S: Simd>(simd: S, model: &[Lanes<S>; 9], sample: &Sample<S>) -> mask32x16<S> {
    // Every column of the cofactors is a multiple of the second epipole.
    let minors = cofactors(model);
    let mut epipole = [minors[0]; 3];
    for row in 0..3 {
        epipole[row] = linear(
            [minors[3 * row], minors[3 * row + 1], minors[3 * row + 2]],
            Lanes::splat(simd, 0.37),
            Lanes::splat(simd, 0.61),
        );
    }
    let (mut positive, mut negative) = (mask32x16::splat(simd, true), mask32x16::splat(simd, true));
    for &[x, y, u, v] in sample {
        let line = [linear([model[0], model[1], model[2]], x, y), linear([model[3], model[4], model[5]], x, y)];
        let side = (epipole[1] - epipole[2] * v) * line[0] + (epipole[2] * u - epipole[0]) * line[1];
        (positive, negative) = (positive & side.simd_gt(0.0), negative & side.simd_lt(0.0));
    }
    positive | negative
}
