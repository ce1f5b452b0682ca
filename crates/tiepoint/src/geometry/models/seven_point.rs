//! The seven-point solver (Hartley and Zisserman, section 11.1.2), with one sample in each vector lane.
//!
//! Seven equations `x₂ᵀ F x₁ = 0` leave a pencil of matrices, whose singular members are the roots of a cubic.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, f64x2, mask32x16};

use super::Pair;
use super::matrix_model::apply;
use crate::geometry::robust::Samples;
use crate::matrix::{Entries, Matrix, from_entries};

/// Two vectors in no special relation to any data. What the seven equations leave of them spans the pencil.
const ARBITRARY_VECTORS: [[f32; 9]; 2] = [
    [0.31, -0.72, 0.55, 0.64, 0.23, -0.81, -0.47, 0.93, 0.12],
    [-0.58, 0.17, 0.86, 0.39, -0.69, 0.44, -0.95, -0.26, 0.51],
];
/// Likewise for a blend of three columns, any one of which may vanish.
const ARBITRARY_BLEND: [f32; 2] = [0.37, 0.61];
/// From within a factor of two of a simple root, this many of Newton's steps reach the precision of `f64`.
const NEWTON_STEPS: usize = 7;
/// Two thirds of the bits of 1. Added to a third of the bits of a float, they make its cube root within 6%.
const CUBE_ROOT_BIAS: f32 = 710_235_477.0;
/// An equation of which the others leave less than this squared length depends on them. Rounding leaves about 10⁻³⁰.
const LEAST_INDEPENDENCE: f64 = 1e-20;

/// Vectors of `f32` or of `f64`.
trait Lanes<S: Simd>: SimdFloat<S, Element: From<f32>> {
    #[inline(always)]
    fn constant(simd: S, value: f32) -> Self {
        Self::splat(simd, value.into())
    }
}

impl<S: Simd> Lanes<S> for f32x16<S> {}
impl<S: Simd> Lanes<S> for f64x2<S> {}

/// Appends the solutions of each sample under which its points can lie before both cameras.
#[inline(always)]
pub(super) fn oriented_solutions<S: Simd>(simd: S, samples: &Samples<Pair>, hypotheses: &mut Vec<[f32; 9]>) {
    let mut pairs = [[f32x16::splat(simd, 0.0); 4]; 7];
    for (k, pair) in pairs.iter_mut().enumerate() {
        *pair = samples.datum(simd, k);
    }
    let pencil = Pencil::of(&orthogonal_basis(simd, &pairs));
    let cubic = pencil.determinant(simd);
    let bits = cubic.q.abs().to_bits().to_float::<f32x16<S>>();
    let cube_root = f32x16::from_bits((bits / 3.0 + CUBE_ROOT_BIAS).to_int());
    for root in cubic.roots(simd, cube_root) {
        let models = pencil.at(root);
        samples.keep(&models, is_oriented(simd, &models, &pairs), hypotheses);
    }
}

/// Every real solution for seven conditioned pairs, in `f64`. None if their equations are not independent.
pub(crate) fn all_solutions(pairs: &[Pair; 7]) -> Vec<Matrix> {
    // One sample needs no wide vectors, and so every CPU of an architecture gives the same bytes.
    dispatch!(Level::baseline(), simd => {
        let pairs = pairs.map(|pair| pair.map(|value| f64x2::splat(simd, value)));
        let basis = orthogonal_basis(simd, &pairs);
        let mut solutions = Vec::new();
        if basis.iter().all(|vector| dot(vector, vector)[0] > LEAST_INDEPENDENCE) {
            let pencil = Pencil::of(&basis);
            let cubic = pencil.determinant(simd);
            for root in cubic.roots(simd, f64x2::splat(simd, cubic.q[0].abs().cbrt())) {
                if root[0].is_finite() {
                    solutions.push(from_entries(&Entries::from(pencil.at(root).map(|lanes| lanes[0]))));
                }
            }
        }
        solutions
    })
}

#[inline(always)]
fn dot<S: Simd, V: Lanes<S>>(a: &[V; 9], b: &[V; 9]) -> V {
    // Three sums, so that each product need not wait for the one before.
    let mut sums = [a[0] * b[0], a[1] * b[1], a[2] * b[2]];
    for index in 3..9 {
        sums[index % 3] = a[index].mul_add(b[index], sums[index % 3]);
    }
    sums[0] + sums[1] + sums[2]
}

/// Gram-Schmidt on the seven equations and then on two arbitrary vectors. It needs no pivoting, and so no branch.
#[inline(always)]
fn orthogonal_basis<S: Simd, V: Lanes<S>>(simd: S, pairs: &[[V; 4]; 7]) -> [[V; 9]; 9] {
    let one = V::constant(simd, 1.0);
    let mut rows = [[one; 9]; 9];
    for (row, &[x, y, u, v]) in rows.iter_mut().zip(pairs) {
        *row = [u * x, u * y, u, v * x, v * y, v, x, y, one];
    }
    for (row, vector) in rows[7..].iter_mut().zip(&ARBITRARY_VECTORS) {
        for (lanes, &value) in row.iter_mut().zip(vector) {
            *lanes = V::constant(simd, value);
        }
    }
    for done in 0..8 {
        let pivot = rows[done];
        let scale = -one / dot(&pivot, &pivot);
        for row in &mut rows[done + 1..] {
            let share = dot(row, &pivot) * scale;
            for index in 0..9 {
                row[index] = pivot[index].mul_add(share, row[index]);
            }
        }
    }
    rows
}

#[inline(always)]
fn cofactors<S: Simd, V: Lanes<S>>(m: &[V; 9]) -> [V; 9] {
    let mut cofactors = *m;
    for (index, cofactor) in cofactors.iter_mut().enumerate() {
        // The two other rows and columns, in cyclic order, which gives each minor its sign.
        let rows = [(index / 3 + 1) % 3 * 3, (index / 3 + 2) % 3 * 3];
        let columns = [(index + 1) % 3, (index + 2) % 3];
        let falling = m[rows[0] + columns[0]] * m[rows[1] + columns[1]];
        let rising = m[rows[0] + columns[1]] * m[rows[1] + columns[0]];
        *cofactor = falling - rising;
    }
    cofactors
}

/// The matrices `base + t · direction`.
struct Pencil<V> {
    base: [V; 9],
    direction: [V; 9],
}

impl<V: Copy> Pencil<V> {
    /// Those that meet the seven equations of an [`orthogonal_basis`].
    #[inline(always)]
    fn of(basis: &[[V; 9]; 9]) -> Self {
        Self { base: basis[7], direction: basis[8] }
    }

    #[inline(always)]
    fn at<S: Simd>(&self, t: V) -> [V; 9]
    where
        V: Lanes<S>,
    {
        let mut matrix = self.base;
        for (entry, direction) in matrix.iter_mut().zip(self.direction) {
            *entry = direction.mul_add(t, *entry);
        }
        matrix
    }

    /// The determinant over that of the direction, which is `t³ + a t² + b t + c`.
    #[inline(always)]
    fn determinant<S: Simd>(&self, simd: S) -> DepressedCubic<V>
    where
        V: Lanes<S>,
    {
        let two = V::constant(simd, 2.0);
        let three = V::constant(simd, 3.0);
        let of_base = cofactors(&self.base);
        let of_direction = cofactors(&self.direction);
        // A matrix times its own cofactors, entry by entry, sums to three determinants.
        let scale = three / dot(&of_direction, &self.direction);
        let a = dot(&of_direction, &self.base) * scale;
        let b = dot(&of_base, &self.direction) * scale;
        let c = dot(&of_base, &self.base) * scale / three;
        let shift = a / three;
        DepressedCubic { p: b - a * shift, q: c - shift * (b - shift * shift * two), shift }
    }
}

/// `s³ + p s + q`, for `s = t + shift`.
struct DepressedCubic<V> {
    p: V,
    q: V,
    shift: V,
}

impl<V> DepressedCubic<V> {
    /// The roots in t, with NaN for those that are not real. `cube_root` is near that of |q|.
    #[inline(always)]
    fn roots<S: Simd>(&self, simd: S, cube_root: V) -> [V; 3]
    where
        V: Lanes<S>,
    {
        let Self { p, q, shift } = *self;
        // The root opposite to q in sign is simple, and Newton's method descends on it from this bound beyond it.
        let mut root = -(cube_root + (-p).max(V::constant(simd, 0.0)).sqrt()).copysign(q);
        for _ in 0..NEWTON_STEPS {
            let square = root * root;
            root = (square * root * V::constant(simd, 2.0) - q) / square.mul_add(V::constant(simd, 3.0), p);
        }
        // The three roots sum to zero, and the quadratic that is left gives the gap between the other two.
        let middle = root * V::constant(simd, -0.5);
        let half_gap = (root * root * V::constant(simd, -0.75) - p).sqrt();
        [root - shift, middle + half_gap - shift, middle - half_gap - shift]
    }
}

/// Whether the sample can lie before both cameras: `(e₂ × x₂) · F x₁` has one sign (Chum, Werner and Matas 2004).
#[inline(always)]
fn is_oriented<S: Simd>(simd: S, model: &[f32x16<S>; 9], pairs: &[[f32x16<S>; 4]; 7]) -> mask32x16<S> {
    // Every column of the cofactors is a multiple of the second epipole.
    let columns = cofactors(model);
    let blend = [f32x16::splat(simd, ARBITRARY_BLEND[0]), f32x16::splat(simd, ARBITRARY_BLEND[1])];
    let epipole = apply(&columns, blend[0], blend[1]);
    let mut all_positive = mask32x16::splat(simd, true);
    let mut all_negative = mask32x16::splat(simd, true);
    for &[x, y, u, v] in pairs {
        // Both lines are the same up to a factor, whose sign their normals show.
        let [a, b, _] = apply(model, x, y);
        let side = (epipole[1] - epipole[2] * v) * a + (epipole[2] * u - epipole[0]) * b;
        all_positive &= side.simd_gt(0.0);
        all_negative &= side.simd_lt(0.0);
    }
    all_positive | all_negative
}
