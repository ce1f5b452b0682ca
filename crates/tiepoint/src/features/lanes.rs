//! Vector arithmetic that the CPU paths share.

use fearless_simd::prelude::*;

/// Lanes in the widest vector. Scratch arrays have this many spare entries, so that loops need no tail.
pub(super) const WIDEST: usize = 16;

#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[at..at + S::f32s::LEN])
}

#[inline(always)]
pub(super) fn store<S: Simd, V: SimdBase<S>>(vector: V, values: &mut [V::Element], at: usize) {
    vector.store_slice(&mut values[at..at + V::LEN]);
}

/// 0, 1, 2, …
#[inline(always)]
pub(super) fn lane_numbers<S: Simd>(simd: S) -> S::f32s {
    load(simd, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 11.0, 12.0, 13.0, 14.0, 15.0], 0)
}

/// atan2(y, x) in turns, from −½ to ½, within 2·10⁻⁵. The odd polynomial is a minimax fit of atan on 0..1.
#[inline(always)]
pub(super) fn turns<S: Simd>(simd: S, y: S::f32s, x: S::f32s) -> S::f32s {
    let across = x.abs();
    let down = y.abs();
    // The angle within the first octant; the floor gives 0 for the zero vector.
    let slope = across.min(down) / across.max(down).max(1e-30);
    let square = slope * slope;
    let turn =
        slope * square.mul_add(-0.006_204_9, 0.023_278_7).mul_add(square, -0.051_116_6).mul_add(square, 0.159_029_8);
    // Mirror it at the diagonal, at the y axis and at the x axis.
    let turn = down.simd_gt(across).select(S::f32s::splat(simd, 0.25) - turn, turn);
    let turn = x.simd_lt(0.0).select(S::f32s::splat(simd, 0.5) - turn, turn);
    turn.copysign(y)
}

/// exp(−t) for t up to 4.5, within 7·10⁻⁴, as the eighth power of a Taylor polynomial.
#[inline(always)]
pub(super) fn decay<S: Simd>(t: S::f32s) -> S::f32s {
    // exp(−t/8) ≈ 1 − t/8 + t²/128 − t³/3072.
    let eighth = t.mul_add(-1.0 / 3072.0, 1.0 / 128.0).mul_add(t, -0.125).mul_add(t, 1.0);
    let quarter = eighth * eighth;
    let half = quarter * quarter;
    half * half
}

/// Floats that start on a cache line. Growing keeps old content, which is always finite.
#[derive(Default)]
pub(super) struct Aligned(Vec<Line>);

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([f32; WIDEST]);

impl Aligned {
    pub fn at_least(&mut self, len: usize) -> &mut [f32] {
        if self.0.len() * WIDEST < len {
            self.0.resize(len.div_ceil(WIDEST), Line([0.0; WIDEST]));
        }
        bytemuck::cast_slice_mut(&mut self.0)
    }

    pub fn values(&self) -> &[f32] {
        bytemuck::cast_slice(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn approximations_keep_their_stated_errors() {
        for step in 0..1000 {
            let turn = step as f32 / 1000.0 - 0.4995;
            let t = step as f32 * 0.0045;
            let (y, x) = (turn * std::f32::consts::TAU).sin_cos();
            let found = dispatch!(Level::new(), simd => approximate(simd, y, x, t));
            assert!((found.0 - turn).abs() < 2e-5 && (found.1 - (-t).exp()).abs() < 7e-4, "{turn}, {t}: {found:?}");
        }
    }

    fn approximate<S: Simd>(simd: S, y: f32, x: f32, t: f32) -> (f32, f32) {
        let [y, x, t] = [y, x, t].map(|value| S::f32s::splat(simd, value));
        (turns(simd, y, x)[0], decay::<S>(t)[0])
    }
}
