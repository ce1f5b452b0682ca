//! The linear equations of one warp, a row at a time. Twin: `equations.slang`.
//!
//! Let A be the first frame and W the second under the present flow w₀. Spatial derivatives are those of (A + W) / 2,
//! and It = W − A.

use fearless_simd::{f32x16, prelude::*};

use super::plan::Robust;
use super::plane::{LANES, MARGIN, Plane, Row, columns, store};

/// Brightness counts this much beside the gradient, which a change of lighting disturbs less.
const BRIGHTNESS_WEIGHT: f32 = 0.15;
/// Errors are divided by the local slope, which turns them into pixels (Zimmer, Bruhn and Weickert 2011). These are
/// the squared slopes of brightness and of its gradient below which noise takes over.
const FLAT_BRIGHTNESS: f32 = 0.015 * 0.015;
const FLAT_GRADIENT: f32 = 0.006 * 0.006;
/// The squared error, in pixels, at which the data penalties turn from quadratic to linear.
const DATA_SOFTNESS: f32 = 0.1 * 0.1;
/// A step in brightness of 1 over this halves the smoothness across it.
const EDGE_SENSITIVITY: f32 = 10.0;
/// The share of smoothness that crosses even the strongest edge.
const EDGE_LEAK: f32 = 0.05;
/// A weak pull towards w₀ keeps the equations solvable where there is neither texture nor a neighbour.
const LEAST_DAMPING: f32 = 1e-4;

/// Five rows of A and of W.
struct Window<'a, S>([Row<'a, S>; 5], [Row<'a, S>; 5]);

impl<S: Simd> Window<'_, S> {
    /// A + W.
    #[inline(always)]
    fn sum(&self, x: usize, dx: isize, dy: isize) -> f32x16<S> {
        self.1[(2 + dy) as usize].at(x, dx) + self.0[(2 + dy) as usize].at(x, dx)
    }

    /// W − A.
    #[inline(always)]
    fn change(&self, x: usize, dx: isize, dy: isize) -> f32x16<S> {
        self.1[(2 + dy) as usize].at(x, dx) - self.0[(2 + dy) as usize].at(x, dx)
    }

    /// The derivative along a unit step, by the stencil (1, −8, 0, 8, −1) / 12.
    #[inline(always)]
    fn slope(&self, x: usize, dx: isize, dy: isize) -> f32x16<S> {
        let (near, far) =
            (self.sum(x, dx, dy) - self.sum(x, -dx, -dy), self.sum(x, 2 * dx, 2 * dy) - self.sum(x, -2 * dx, -2 * dy));
        near.mul_sub(8.0, far) * (0.5 / 12.0)
    }
}

/// Horn-Schunck's terms for row `y`: Ix, Iy, It and 1 / (Ix² + Iy² + α).
#[inline(always)]
pub(super) fn quadratic<S: Simd>(simd: S, first: &Plane, warped: &Plane, y: usize, alpha: f32, out: [&mut [f32]; 4]) {
    let window = Window(first.rows(simd, y, 0), warped.rows(simd, y, 0));
    for x in (0..first.width).step_by(LANES) {
        let (ix, iy) = (window.slope(x, 1, 0), window.slope(x, 0, 1));
        store(out[0], x, ix);
        store(out[1], x, iy);
        store(out[2], x, window.change(x, 0, 0));
        store(out[3], x, 1.0 / ix.mul_add(ix, iy.mul_add(iy, alpha)));
    }
}

/// The robust energy's equations for row `y`, with the weights of its penalties frozen at w₀.
///
/// With J and g the sums of k ∇f ∇fᵀ and k ft ∇f over brightness and its two derivatives f, and cⱼ the weights of the
/// four neighbours, a pixel's flow is P Σ cⱼ wⱼ + b, where P = (J + Σ cⱼ + damping)⁻¹ and b = w₀ − P (w₀ Σ cⱼ + g).
/// `out` takes P₁₁, P₁₂, P₂₂, b₁, b₂, and c to the right, below and above. `carried` brings the weights below the
/// previous row, and takes this row's.
#[inline(always)]
pub(super) fn robust<S: Simd>(
    simd: S,
    [first, warped, flow]: [&Plane; 3],
    y: usize,
    Robust { alpha, softness, damping }: Robust,
    carried: &mut [f32],
    out: [&mut [f32]; 8],
) {
    let window = Window(first.rows(simd, y, 0), warped.rows(simd, y, 0));
    let ([_, us, us_below], [_, vs, vs_below]) = (flow.rows(simd, y, 0), flow.rows(simd, y, 1));
    let (last_column, last_row, zero) = (first.width as f32 - 1.0, first.height as f32 - 1.0, f32x16::splat(simd, 0.0));
    let alpha_below = if y + 1 < first.height { alpha } else { 0.0 };
    let mut previous_right = zero;
    out[5][MARGIN - 1] = 0.0;
    for x in (0..first.width).step_by(LANES) {
        let (u, v, grey, column) = (us.at(x, 0), vs.at(x, 0), window.0[2].at(x, 0), columns(simd, x));
        let right = tie([us.at(x, 1) - u, vs.at(x, 1) - v, window.0[2].at(x, 1) - grey], softness) * alpha;
        let right = column.simd_lt(last_column).select(right, zero);
        let below =
            tie([us_below.at(x, 0) - u, vs_below.at(x, 0) - v, window.0[3].at(x, 0) - grey], softness) * alpha_below;
        let above = Row { simd, values: carried }.at(x, 0);
        let ties = (previous_right.slide::<15>(right) + right) + (above + below);
        previous_right = right;

        let (ix, iy, it, centre) =
            (window.slope(x, 1, 0), window.slope(x, 0, 1), window.change(x, 0, 0), window.sum(x, 0, 0));
        let ixx = (window.sum(x, 1, 0) + window.sum(x, -1, 0)).mul_sub(0.5, centre);
        let iyy = (window.sum(x, 0, 1) + window.sum(x, 0, -1)).mul_sub(0.5, centre);
        let ixy =
            ((window.sum(x, 1, 1) - window.sum(x, -1, 1)) - (window.sum(x, 1, -1) - window.sum(x, -1, -1))) * 0.125;
        let ixt = (window.change(x, 1, 0) - window.change(x, -1, 0)) * 0.5;
        let iyt = (window.change(x, 0, 1) - window.change(x, 0, -1)) * 0.5;

        let (to_x, to_y) = (column + u, v + y as f32);
        let outside = (-to_x).max(to_x - last_column).max((-to_y).max(to_y - last_row));
        // On the edge of either frame the stencils see mirror images, which move the wrong way. The data fade out
        // towards it, because a sharp end would let rounding decide.
        let inside = (-outside - 0.5).min(column.min(last_column - column)).min((y as f32).min(last_row - y as f32));
        let in_view = inside.max(0.0).min(1.0);
        let n = 1.0 / ix.mul_add(ix, iy.mul_add(iy, FLAT_BRIGHTNESS));
        let nx = 1.0 / ixx.mul_add(ixx, ixy.mul_add(ixy, FLAT_GRADIENT));
        let ny = 1.0 / iyy.mul_add(iyy, ixy.mul_add(ixy, FLAT_GRADIENT));
        let k = in_view * n * BRIGHTNESS_WEIGHT / (n * it).mul_add(it, DATA_SOFTNESS).sqrt();
        let error = (nx * ixt).mul_add(ixt, ny * iyt * iyt);
        let (gradient_weight, doubt) = (in_view / (error + DATA_SOFTNESS).sqrt(), in_view * error / (error + 1.0));
        let diagonal = (doubt * doubt).mul_add(damping, ties + LEAST_DAMPING);
        let (kx, ky) = (gradient_weight * nx, gradient_weight * ny);

        let (along_u, along_v) = ([k * ix, kx * ixx, ky * ixy], [k * iy, kx * ixy, ky * iyy]);
        let j11 = dot(along_u, [ix, ixx, ixy], diagonal);
        let j12 = dot(along_u, [iy, ixy, iyy], zero);
        let j22 = dot(along_v, [iy, ixy, iyy], diagonal);
        let (g1, g2) = (dot(along_u, [it, ixt, iyt], ties * u), dot(along_v, [it, ixt, iyt], ties * v));
        let inverse = 1.0 / j11.mul_sub(j22, j12 * j12);
        let (p11, p12, p22) = (j22 * inverse, -j12 * inverse, j11 * inverse);
        let terms = [p11, p12, p22, u - p11.mul_add(g1, p12 * g2), v - p12.mul_add(g1, p22 * g2), right, below, above];
        for channel in 0..8 {
            store(out[channel], x, terms[channel]);
        }
        store(carried, x, below);
    }
}

/// How strongly two neighbours are tied, from their differences in u, v and brightness.
#[inline(always)]
fn tie<S: Simd>([du, dv, step]: [f32x16<S>; 3], softness: f32) -> f32x16<S> {
    let edge = (step * step).mul_add(EDGE_SENSITIVITY * EDGE_SENSITIVITY, 1.0);
    edge.mul_add(EDGE_LEAK, 1.0) / (edge * du.mul_add(du, dv.mul_add(dv, softness * softness)).sqrt())
}

#[inline(always)]
fn dot<S: Simd>(a: [f32x16<S>; 3], b: [f32x16<S>; 3], start: f32x16<S>) -> f32x16<S> {
    a[0].mul_add(b[0], a[1].mul_add(b[1], a[2].mul_add(b[2], start)))
}
