//! The iteration that solves one warp's equations. Twin: `solve.slang`.
//!
//! A pass moves down a band of rows as a wavefront: it makes the equations of row y, then takes row y − 1 through the
//! first step, row y − 2 through the second, and so on. Its rows live in rings that fit the cache, so memory is read
//! and written once for many steps. Bands overlap by a row for each step, which makes the result independent of them.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};

use super::equations;
use super::plan::Energy;
use super::plane::{Band, LANES, MARGIN, Plane, Row, mirror, mirror_margins, store};
use super::schedule::Step;
use crate::{Engine, Result};

/// What the rings of a pass should stay within, so as to fit a second-level cache.
const RING_BYTES: usize = 768 << 10;

struct Pass<'a> {
    /// The first frame, the warped second, and the flow at which the equations are made.
    inputs: [&'a Plane; 3],
    energy: Energy,
    steps: &'a [Step],
    /// The last iterate and the one before it, as the previous pass left them.
    state: Option<&'a Plane>,
    is_last: bool,
}

/// The flow after `steps`. `inputs` are the first frame, the second under the flow so far, and that flow.
pub(super) fn solve(engine: &Engine, inputs: [&Plane; 3], energy: Energy, steps: &[Step]) -> Result<Plane> {
    let size @ [width, height] = inputs[0].size();
    let rows_in_cache = RING_BYTES / (size_of::<f32>() * Plane::stride(width) * (4 + terms(energy)));
    let most_steps = rows_in_cache.min(height / engine.threads()).clamp(8, 32);
    let mut passes = steps.chunks(steps.len().div_ceil(steps.len().div_ceil(most_steps))).peekable();
    let mut state = None;
    loop {
        engine.checkpoint()?;
        let steps = passes.next().unwrap_or_default();
        let pass = Pass { inputs, energy, steps, state: state.as_ref(), is_last: passes.peek().is_none() };
        let result = Plane::build_in(1, size, if pass.is_last { 2 } else { 4 }, |band| pass.run(engine.simd(), band))?;
        if pass.is_last {
            return Ok(result);
        }
        state = Some(result);
    }
}

/// Numbers in the equations of a pixel.
fn terms(energy: Energy) -> usize {
    if matches!(energy, Energy::Quadratic { .. }) { 4 } else { 8 }
}

impl Pass<'_> {
    fn run(&self, level: Level, band: &mut Band<'_>) -> Result<()> {
        let ([first, warped, flow], count) = (self.inputs, self.steps.len());
        let ([width, height], slots) = (first.size(), count + 2);
        let mut system = Plane::new([width, slots], terms(self.energy))?;
        // Each step overwrites the iterate before the last, so the two change roles.
        let mut iterates = [Plane::new([width, slots], 2)?, Plane::new([width, slots], 2)?];
        let mut carried = vec![0.0; Plane::stride(width)];
        let (top, bottom) = (band.rows.start, band.rows.end);
        dispatch!(level, simd => for front in top.saturating_sub(count)..bottom + count {
            if front < height {
                match self.energy {
                    Energy::Quadratic { alpha } => {
                        equations::quadratic(simd, first, warped, front, alpha, system.band().lines(front % slots));
                    }
                    Energy::Robust(energy) => {
                        let mut rows = system.band();
                        equations::robust(simd, self.inputs, front, energy, &mut carried, rows.lines(front % slots));
                    }
                }
                self.start_row(front, front % slots, &mut iterates);
            }
            for (done, step) in self.steps.iter().enumerate() {
                let Some(y) = front.checked_sub(done + 1) else { break };
                if y >= height || y + (count - 1 - done) < top {
                    continue;
                }
                let [even, odd] = &mut iterates;
                let (last, next) = if done % 2 == 0 { (even, odd) } else { (odd, even) };
                let around = [-1, 0, 1].map(|offset| (mirror(y as isize + offset, height) % slots) as isize);
                match self.energy {
                    Energy::Quadratic { .. } => step_row::<_, false>(simd, &system, last, next, around, step),
                    Energy::Robust(_) => step_row::<_, true>(simd, &system, last, next, around, step),
                }
            }
            let Some(y) = front.checked_sub(count).filter(|&y| y >= top) else { continue };
            for channel in 0..if self.is_last { 2 } else { 4 } {
                let result = iterates[(count + channel / 2) % 2].line((y % slots) as isize, channel % 2);
                let out = band.line(y, channel);
                out.copy_from_slice(result);
                if self.is_last && matches!(self.energy, Energy::Quadratic { .. }) {
                    out.iter_mut().zip(flow.line(y as isize, channel)).for_each(|(increment, start)| *increment += start);
                }
            }
        });
        Ok(())
    }

    /// Horn-Schunck iterates on an increment from zero, and the robust energy on the flow itself.
    #[inline(always)]
    fn start_row(&self, y: usize, slot: usize, iterates: &mut [Plane; 2]) {
        for (age, iterate) in iterates.iter_mut().enumerate() {
            for (channel, line) in iterate.band().lines::<2>(slot).into_iter().enumerate() {
                match (self.state, self.energy) {
                    (Some(state), _) => line.copy_from_slice(state.line(y as isize, 2 * age + channel)),
                    (None, Energy::Quadratic { .. }) => line.fill(0.0),
                    (None, Energy::Robust(_)) => line.copy_from_slice(self.inputs[2].line(y as isize, channel)),
                }
            }
        }
    }
}

/// One step on one row. `around` are the slots of the row above, of the row, and of the row below.
#[inline(always)]
fn step_row<S: Simd, const ROBUST: bool>(
    simd: S,
    system: &Plane,
    last: &Plane,
    next: &mut Plane,
    around @ [_, slot, _]: [isize; 3],
    step: &Step,
) {
    let (width, mut next) = (system.width, next.band());
    let (out @ [_, _], vectors) = (next.lines::<2>(slot as usize), width.div_ceil(LANES));
    let mut terms = [aligned(system.line(slot, 0), 0, vectors); 8];
    for (channel, term) in terms.iter_mut().enumerate().take(if ROBUST { 8 } else { 4 }) {
        *term = aligned(system.line(slot, channel), 0, vectors);
    }
    let left_ties = aligned(system.line(slot, if ROBUST { 5 } else { 0 }), -1, vectors);
    let (us, vs) = (neighbours(last, around, 0, vectors), neighbours(last, around, 1, vectors));
    let [out_u, out_v] = out;
    for index in 0..vectors {
        macro_rules! at {
            ($vectors:expr) => {
                f32x16::from_slice(simd, &$vectors[index])
            };
        }
        macro_rules! sum {
            ($rows:ident) => {
                if ROBUST {
                    let across = at!($rows[0]).mul_add(at!(left_ties), at!($rows[1]) * at!(terms[5]));
                    at!($rows[2]).mul_add(at!(terms[7]), at!($rows[3]).mul_add(at!(terms[6]), across)) * step.neighbours
                } else {
                    ((at!($rows[0]) + at!($rows[1])) + (at!($rows[2]) + at!($rows[3]))) * (0.25 * step.neighbours)
                }
            };
        }
        let (sum_u, sum_v, x) = (sum!(us), sum!(vs), index * LANES);
        let u = Row { simd, values: out_u }.at(x, 0) * step.previous;
        let v = Row { simd, values: out_v }.at(x, 0) * step.previous;
        if ROBUST {
            let (u, v) = (at!(terms[3]).mul_add(step.constant, u), at!(terms[4]).mul_add(step.constant, v));
            store(out_u, x, at!(terms[0]).mul_add(sum_u, at!(terms[1]).mul_add(sum_v, u)));
            store(out_v, x, at!(terms[1]).mul_add(sum_u, at!(terms[2]).mul_add(sum_v, v)));
        } else {
            let (ix, iy) = (at!(terms[0]), at!(terms[1]));
            let excess = -ix.mul_add(sum_u, iy.mul_add(sum_v, at!(terms[2]) * step.constant)) * at!(terms[3]);
            store(out_u, x, ix.mul_add(excess, sum_u + u));
            store(out_v, x, iy.mul_add(excess, sum_v + v));
        }
    }
    mirror_margins(out_u, width, 1);
    mirror_margins(out_v, width, 1);
}

/// The pixels of a line from column `offset` on, as exactly `vectors` vectors, which spares the loop its bounds checks.
#[inline(always)]
fn aligned(line: &[f32], offset: isize, vectors: usize) -> &[[f32; LANES]] {
    &line[MARGIN.wrapping_add_signed(offset)..].as_chunks().0[..vectors]
}

/// The pixels to the left, to the right, above and below.
#[inline(always)]
fn neighbours(plane: &Plane, [above, row, below]: [isize; 3], channel: usize, vectors: usize) -> [&[[f32; LANES]]; 4] {
    let (above, row, below) = (plane.line(above, channel), plane.line(row, channel), plane.line(below, channel));
    [aligned(row, -1, vectors), aligned(row, 1, vectors), aligned(above, 0, vectors), aligned(below, 0, vectors)]
}
