//! Matching, for the motion that linearising cannot reach. Twin: `search.slang`.
//!
//! Coarse-to-fine estimation loses whatever moves farther than its own size, and smears the edges of motion. So the
//! flow is cut into cells, and a cell takes another vector where that fits the patch around it clearly better.

use fearless_simd::{Level, dispatch, f32x4, f32x8, prelude::*};

use super::pipeline::Frames;
use super::plan::Size;
use super::plane::{Band, MARGIN, Plane};
use crate::Result;

pub(super) const CELL: usize = 4;
/// Where a cell looks for vectors to try, in pixels from its centre.
const NEIGHBOURS: [[isize; 2]; 12] = [
    [4, 0],
    [-4, 0],
    [0, 4],
    [0, -4],
    [10, 10],
    [-10, 10],
    [10, -10],
    [-10, -10],
    [24, 0],
    [-24, 0],
    [0, 24],
    [0, -24],
];
/// Vectors closer than this to the cell's own are left to the solver.
const LEAST_DIFFERENCE: f32 = 0.5;
/// A new vector must cost less than this share of the old one, less a margin for noise. It must also cost less than
/// this share of the patch's contrast, or a hidden patch would take whatever fits least badly.
const IMPROVEMENT: f32 = 0.8;
const NOISE: f32 = 0.0001;
/// A cell whose cost is below this share of its contrast fits well, and keeps its vector.
const GOOD_FIT: f32 = 0.25;
/// The best of hundreds of vectors is often good by chance, so a scan's costs are raised, the more so the farther.
const SCAN_HANDICAP: f32 = 1.3;
const SCAN_COST_A_PIXEL: f32 = 0.0002;
const SHIFT_COST_A_PIXEL: f32 = 0.003;

/// The constant flow of whole pixels, up to `reach` each way, under which the gradients of two tiny frames agree best.
pub(super) fn shift([first, second]: Frames<Plane>, reach: Size) -> Result<Plane> {
    let height = first.height as isize;
    let cost = |[u, v]: [isize; 2]| {
        let (mut difference, mut total) = (0.0, 1e-6);
        for y in 0.max(-v)..height.min(height - v) - 1 {
            let [a, a_below] = [y, y + 1].map(|y| &first.pixels(y, 0)[0.max(-u) as usize..]);
            let [b, b_below] = [y, y + 1].map(|y| &second.pixels(y + v, 0)[0.max(u) as usize..]);
            for x in 0..a.len().min(b.len()) - 1 {
                let (ax, ay, bx, by) = (a[x + 1] - a[x], a_below[x] - a[x], b[x + 1] - b[x], b_below[x] - b[x]);
                difference += (ax - bx).abs() + (ay - by).abs();
                total += (ax.abs() + ay.abs()) + (bx.abs() + by.abs());
            }
        }
        difference / total + SHIFT_COST_A_PIXEL * (u.abs() + v.abs()) as f32
    };
    let [across, down] = reach.map(|reach| reach as isize);
    let shifts = (-down..=down).flat_map(|v| (-across..=across).map(move |u| [u, v])).filter(|_| reach != [0, 0]);
    let best =
        shifts.map(|shift| (cost(shift), shift)).min_by(|a, b| a.0.total_cmp(&b.0)).map_or([0; 2], |best| best.1);
    Plane::build(first.size(), 2, |band| {
        for y in band.rows.clone() {
            band.lines::<2>(y).into_iter().zip(best).for_each(|(line, component)| line.fill(component as f32));
        }
        Ok(())
    })
}

/// Lets each cell that fits badly try every vector of whole pixels within `radius` of its own.
pub(super) fn scan(level: Level, frames: Frames<Plane>, flow: &Plane, radius: usize) -> Result<Plane> {
    Plane::build(flow.size(), 2, |band| {
        dispatch!(level, simd => choose::<_, f32x8<_>, 8>(simd, frames, flow, Some(radius as i32), band));
        Ok(())
    })
}

/// Lets each cell try the vectors of its neighbours, on patches of 4 × 4 or 8 × 8.
pub(super) fn propagate(level: Level, frames: Frames<Plane>, flow: &Plane, patch: usize) -> Result<Plane> {
    Plane::build(flow.size(), 2, |band| {
        dispatch!(level, simd => match patch {
            4 => choose::<_, f32x4<_>, 4>(simd, frames, flow, None, band),
            _ => choose::<_, f32x8<_>, 8>(simd, frames, flow, None, band),
        });
        Ok(())
    })
}

#[inline(always)]
fn choose<S: Simd, V: SimdFloat<S, Element = f32>, const N: usize>(
    simd: S,
    frames: Frames<Plane>,
    flow: &Plane,
    scan_radius: Option<i32>,
    band: &mut Band<'_>,
) {
    let [last_column, last_row] = flow.size().map(|side| side as isize - 1);
    for y in band.rows.clone() {
        (0..2).for_each(|channel| band.line(y, channel).copy_from_slice(flow.line(y as isize, channel)));
    }
    for top in band.rows.clone().step_by(CELL) {
        let row =
            |offset: isize| [0, 1].map(|channel| flow.pixels((top as isize + 2 + offset).clamp(0, last_row), channel));
        let (own_row, other_rows) = (row(0), NEIGHBOURS.map(|[_, offset]| row(offset)));
        for left in (0..flow.width).step_by(CELL) {
            let vector = |[us, vs]: [&[f32]; 2], offset: isize| {
                let x = (left as isize + 2 + offset).clamp(0, last_column) as usize;
                [us[x], vs[x]]
            };
            let own = vector(own_row, 0);
            let is_new = |[u, v]: [f32; 2]| (u - own[0]).abs() + (v - own[1]).abs() >= LEAST_DIFFERENCE;
            let (mut others, mut count) = ([own; NEIGHBOURS.len()], 0);
            for (&rows, [offset, _]) in other_rows.iter().zip(NEIGHBOURS) {
                others[count] = vector(rows, offset);
                count += usize::from(is_new(others[count]));
            }
            if count == 0 && scan_radius.is_none() {
                continue;
            }
            let patch = Patch::<V, N>::new(simd, frames[0], left, top);
            let Some(own_cost) = patch.cost(simd, frames[1], own) else { continue };
            let contrast = spread(patch.rows);
            if own_cost <= GOOD_FIT * contrast {
                continue;
            }
            let mut best = ((own_cost * IMPROVEMENT - NOISE).min(contrast * IMPROVEMENT), own);
            match scan_radius {
                None => {
                    for &other in &others[..count] {
                        if let Some(cost) = patch.cost(simd, frames[1], other)
                            && cost < best.0
                        {
                            best = (cost, other);
                        }
                    }
                }
                Some(radius) => {
                    for down in -radius..=radius {
                        for across in -radius..=radius {
                            let other = [(own[0] + 0.5).floor() + across as f32, (own[1] + 0.5).floor() + down as f32];
                            let toll = SCAN_COST_A_PIXEL * (across.abs() + down.abs()) as f32;
                            if toll < best.0
                                && is_new(other)
                                && let Some(cost) = patch.cost(simd, frames[1], other)
                                && cost * SCAN_HANDICAP + toll < best.0
                            {
                                best = (cost * SCAN_HANDICAP + toll, other);
                            }
                        }
                    }
                }
            }
            for y in (top..band.rows.end.min(top + CELL)).filter(|_| best.1 != own) {
                (0..2).for_each(|channel| band.line(y, channel)[MARGIN + left..][..CELL].fill(best.1[channel]));
            }
        }
    }
}

/// The N × N pixels of the first frame around a cell.
struct Patch<V, const N: usize> {
    corner: [f32; 2],
    rows: [V; N],
}

impl<V: Copy, const N: usize> Patch<V, N> {
    #[inline(always)]
    fn new<S: Simd>(simd: S, first: &Plane, left: usize, top: usize) -> Self
    where
        V: SimdFloat<S, Element = f32>,
    {
        let [left, top] = [left, top].map(|at| (at + CELL / 2) as isize - N as isize / 2);
        let mut rows = [V::splat(simd, 0.0); N];
        for (y, row) in (top..).zip(&mut rows) {
            *row = V::from_slice(simd, &first.line(y, 0)[MARGIN.wrapping_add_signed(left)..][..N]);
        }
        Self { corner: [left as f32, top as f32], rows }
    }

    /// The spread of the differences to the second frame under a vector; none if the patch's centre leaves the view.
    #[inline(always)]
    fn cost<S: Simd>(&self, simd: S, second: &Plane, [u, v]: [f32; 2]) -> Option<f32>
    where
        V: SimdFloat<S, Element = f32>,
    {
        let (x, y, half) = (self.corner[0] + u, self.corner[1] + v, N as f32 / 2.0);
        if !(x >= -half && y >= -half && x <= second.width as f32 - half && y <= second.height as f32 - half) {
            return None;
        }
        let (left, top) = (x.floor(), y.floor());
        let (mut differences, mut above) = (self.rows, self.rows[0]);
        let (start, first_row) = (MARGIN.wrapping_add_signed(left as isize), top as isize);
        for row in 0..N + 1 {
            let pixels = &second.line(first_row + row as isize, 0)[start..][..N + 1];
            let (near, far) = (V::from_slice(simd, &pixels[..N]), V::from_slice(simd, &pixels[1..]));
            let below = (far - near).mul_add(x - left, near);
            if row > 0 {
                differences[row - 1] = (below - above).mul_add(y - top, above) - self.rows[row - 1];
            }
            above = below;
        }
        Some(spread(differences))
    }
}

/// The mean distance of the values from their mean, which an offset in brightness does not change.
#[inline(always)]
fn spread<S: Simd, V: SimdFloat<S, Element = f32>, const N: usize>(rows: [V; N]) -> f32 {
    let mut sum = rows[0];
    for &row in &rows[1..] {
        sum += row;
    }
    let mean = sum.reduce_sum() / (N * N) as f32;
    let mut distance = (rows[0] - mean).abs();
    for &row in &rows[1..] {
        distance += (row - mean).abs();
    }
    distance.reduce_sum() / (N * N) as f32
}
