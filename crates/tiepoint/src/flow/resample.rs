//! Pyramids and warping. Twin: `resample.slang`.

use fearless_simd::{Level, dispatch, f32x16, i32x16, prelude::*};

use super::pipeline::Frames;
use super::plan::Size;
use super::plane::{LANES, MARGIN, Plane, Row, columns, mirror, mirror_margins, store};
use crate::Result;
use crate::image::Grey;

/// Keys's cubic with this slope at distance 1 blurs less than Catmull-Rom, and gives a truer flow.
const CUBIC_SLOPE: f32 = -0.75;

/// The frame from 0 for black to 1 for white, filtered with `[smoothing, 1 − 2 smoothing, smoothing]` on both axes.
pub(super) fn load(level: Level, frame: &Grey, smoothing: f32) -> Result<Plane> {
    let (width, middle) = (frame.width, 1.0 - 2.0 * smoothing);
    Plane::build([width, frame.height], 1, |band| {
        let mut scratch = Plane::new([width, 1], 4)?;
        let mut scratch = scratch.band();
        let [mut above, mut centre, mut below, mixed] = scratch.lines(0);
        dispatch!(level, simd => for y in band.rows.start as isize - 2..band.rows.end as isize {
            (above, centre, below) = (centre, below, above);
            frame.read_row(0, mirror(y + 1, frame.height), &mut below[MARGIN..MARGIN + width]);
            if y < band.rows.start as isize {
                continue;
            }
            let rows = [Row { simd, values: above }, Row { simd, values: centre }, Row { simd, values: below }];
            for x in (0..width).step_by(LANES) {
                store(mixed, x, (rows[0].at(x, 0) + rows[2].at(x, 0)).mul_add(smoothing, rows[1].at(x, 0) * middle));
            }
            mirror_margins(mixed, width, 1);
            let (row, out) = (Row { simd, values: mixed }, band.line(y as usize, 0));
            for x in (0..width).step_by(LANES) {
                store(out, x, (row.at(x, -1) + row.at(x, 1)).mul_add(smoothing, row.at(x, 0) * middle));
            }
        });
        Ok(())
    })
}

/// Half the size, filtered with `[outer_tap, ½ − outer_tap, ½ − outer_tap, outer_tap]` on both axes.
pub(super) fn reduce(level: Level, plane: &Plane, size: Size, outer_tap: f32) -> Result<Plane> {
    #[inline(always)]
    fn across<S: Simd>(row: Row<'_, S>, x: usize, outer_tap: f32) -> f32x16<S> {
        let (first, second) = row.at(2 * x, -1).deinterleave(row.at(2 * x, 15));
        let (third, fourth) = row.at(2 * x, 1).deinterleave(row.at(2 * x, 17));
        (first + fourth).mul_add(outer_tap, (second + third) * (0.5 - outer_tap))
    }
    Plane::build(size, 1, |band| {
        let mut scratch = Plane::new([plane.width + LANES, 1], 1)?;
        let mut scratch = scratch.band();
        let [mixed] = scratch.lines(0);
        dispatch!(level, simd => for y in band.rows.clone() {
            let [first, second, third, fourth] = [-1, 0, 1, 2].map(|row| plane.line(2 * y as isize + row, 0));
            for (out, (((a, b), c), d)) in mixed.iter_mut().zip(first.iter().zip(second).zip(third).zip(fourth)) {
                *out = (a + d) * outer_tap + (b + c) * (0.5 - outer_tap);
            }
            let out = band.line(y, 0);
            for x in (0..size[0]).step_by(LANES) {
                store(out, x, across(Row { simd, values: mixed }, x, outer_tap));
            }
        });
        Ok(())
    })
}

/// A flow on a grid with `ratio` times the pixels along each axis, in those pixels, interpolated bilinearly.
pub(super) fn enlarge(level: Level, flow: &Plane, size: Size, ratio: [f32; 2]) -> Result<Plane> {
    // Positions count from one pixel before the first, so that they are never negative.
    let source = |at: usize, axis: usize| {
        let position = (at as f32 + 0.5) / ratio[axis] + 0.5;
        (position as usize, position.fract())
    };
    let taps: Vec<_> = (0..size[0]).take_while(|_| ratio[0] != 2.0).map(|x| source(x, 0)).collect();
    Plane::build(size, 2, |band| {
        let mut scratch = Plane::new([flow.width, 1], 1)?;
        let mut scratch = scratch.band();
        let [mixed] = scratch.lines(0);
        dispatch!(level, simd => for y in band.rows.clone() {
            let (lower, down) = source(y, 1);
            for (channel, scale) in ratio.into_iter().enumerate() {
                let rows = flow.line(lower as isize - 1, channel).iter().zip(flow.line(lower as isize, channel));
                for (out, (above, below)) in mixed.iter_mut().zip(rows) {
                    *out = (above + down * (below - above)) * scale;
                }
                let (row, out) = (Row { simd, values: mixed }, band.line(y, channel));
                for (out, &(right, across)) in out[MARGIN..].iter_mut().zip(&taps) {
                    let (left, right) = (mixed[MARGIN + right - 1], mixed[MARGIN + right]);
                    *out = left + across * (right - left);
                }
                for x in (taps.len()..size[0]).step_by(2 * LANES) {
                    let centre = row.at(x / 2, 0);
                    let even = (row.at(x / 2, -1) - centre).mul_add(0.25, centre);
                    let (left, right) = even.interleave((row.at(x / 2, 1) - centre).mul_add(0.25, centre));
                    store(out, x, left);
                    store(out, x + LANES, right);
                }
            }
        });
        Ok(())
    })
}

/// `image(x + u, y + v)`. Cubic sampling stops at the edge; linear sampling sees the image mirrored beyond it.
pub(super) fn warp<const CUBIC: bool>(level: Level, image: &Plane, flow: &Plane) -> Result<Plane> {
    Plane::build(image.size(), 1, |band| {
        dispatch!(level, simd => for y in band.rows.clone() {
            let (u, v, out) = (flow.row(simd, y as isize, 0), flow.row(simd, y as isize, 1), band.line(y, 0));
            for x in (0..image.width).step_by(LANES) {
                store(out, x, sample::<_, CUBIC>(simd, (image, 0), x, y, [u.at(x, 0), v.at(x, 0)]));
            }
        });
        Ok(())
    })
}

/// The second frame under `guess`. Where that leaves the view it is the first frame, so the guess stands there.
pub(super) fn prewarp(level: Level, [first, second]: Frames<Plane>, guess: &Plane) -> Result<Plane> {
    let [last_column, last_row] = first.size().map(|side| side as f32 - 1.0);
    Plane::build(first.size(), 1, |band| {
        dispatch!(level, simd => for y in band.rows.clone() {
            let ([us], [vs], [own]) = (guess.rows(simd, y, 0), guess.rows(simd, y, 1), first.rows(simd, y, 0));
            for x in (0..first.width).step_by(LANES) {
                let vector @ [u, v] = [us.at(x, 0), vs.at(x, 0)];
                let (to_x, to_y) = (columns(simd, x) + u, v + y as f32);
                let outside = (-to_x).max(to_x - last_column).max((-to_y).max(to_y - last_row));
                let seen = sample::<_, true>(simd, (second, 0), x, y, vector);
                store(band.line(y, 0), x, outside.simd_gt(0.5).select(own.at(x, 0), seen));
            }
        });
        Ok(())
    })
}

/// `rest(x) + guess(x + rest(x))`: the flow to the second frame, given that to its [`prewarp`].
pub(super) fn compose(level: Level, rest: &Plane, guess: &Plane) -> Result<Plane> {
    Plane::build(rest.size(), 2, |band| {
        dispatch!(level, simd => for y in band.rows.clone() {
            let ([us], [vs], out) = (rest.rows(simd, y, 0), rest.rows(simd, y, 1), band.lines::<2>(y));
            for x in (0..rest.width).step_by(LANES) {
                let vector = [us.at(x, 0), vs.at(x, 0)];
                store(out[0], x, vector[0] + sample::<_, false>(simd, (guess, 0), x, y, vector));
                store(out[1], x, vector[1] + sample::<_, false>(simd, (guess, 1), x, y, vector));
            }
        });
        Ok(())
    })
}

/// Flow is smooth, so most lanes move by the same whole pixels and can load their taps as one vector. That is done
/// once for each different move, which is far cheaper than gathering.
#[inline(always)]
fn sample<S: Simd, const CUBIC: bool>(
    simd: S,
    (image, channel): (&Plane, usize),
    x: usize,
    y: usize,
    [u, v]: [f32x16<S>; 2],
) -> f32x16<S> {
    let own = columns(simd, x);
    let (column, row) = (inside::<_, CUBIC>(own + u, image.width), inside::<_, CUBIC>(v + y as f32, image.height));
    let (left, top) = (column.floor(), row.floor());
    let (across, down) = (weights::<_, CUBIC>(column - left), weights::<_, CUBIC>(row - top));
    let (shifts, tops): (i32x16<S>, i32x16<S>) = ((left - own).to_int(), top.to_int());
    let (mut waiting, mut result) = (own.simd_lt(image.width as f32).to_bitmask(), f32x16::splat(simd, 0.0));
    let taps = if CUBIC { 0..4 } else { 1..3 };
    while waiting != 0 {
        let lane = waiting.trailing_zeros() as usize;
        let (shift, top) = (shifts[lane], tops[lane]);
        let mut sum = f32x16::splat(simd, 0.0);
        for j in taps.clone() {
            let (row, mut line) = (image.row(simd, top as isize + j as isize - 1, channel), f32x16::splat(simd, 0.0));
            for i in taps.clone() {
                line = row.at(x, shift as isize + i as isize - 1).mul_add(across[i], line);
            }
            sum = line.mul_add(down[j], sum);
        }
        let served = shifts.simd_eq(shift) & tops.simd_eq(top);
        result = served.select(sum, result);
        waiting &= !served.to_bitmask();
    }
    result
}

#[inline(always)]
fn inside<S: Simd, const CUBIC: bool>(mut position: f32x16<S>, length: usize) -> f32x16<S> {
    let length = length as f32;
    if !CUBIC {
        position -= ((position + 0.5) * (0.5 / length) + 0.5).floor() * (2.0 * length);
        position = position.max(-1.0 - position);
    }
    position.max_precise(0.0).min(length - 1.0)
}

/// The weights of the pixels at −1, 0, 1 and 2 for a position `t` from 0 to 1.
#[inline(always)]
fn weights<S: Simd, const CUBIC: bool>(t: f32x16<S>) -> [f32x16<S>; 4] {
    let rest = 1.0 - t;
    if !CUBIC {
        return [t, rest, t, t];
    }
    let (first, last) = (t * rest * rest * CUBIC_SLOPE, rest * t * t * CUBIC_SLOPE);
    let second = (t.mul_add(CUBIC_SLOPE + 2.0, -CUBIC_SLOPE - 3.0) * t).mul_add(t, 1.0);
    [first, second, 1.0 - first - second - last, last]
}

/// The flow whose pixel `(x, y)` is `vector(x, y)`.
pub(super) fn import(size: Size, vector: impl Fn(usize, usize) -> [f32; 2] + Sync) -> Result<Plane> {
    Plane::build(size, 2, |band| {
        for y in band.rows.clone() {
            let [u, v] = band.lines(y);
            (0..size[0]).for_each(|x| [u[MARGIN + x], v[MARGIN + x]] = vector(x, y));
        }
        Ok(())
    })
}

/// The vectors of a flow, row by row.
pub(super) fn export(flow: &Plane) -> Vec<[f32; 2]> {
    let mut vectors = Vec::with_capacity(flow.width * flow.height);
    for y in 0..flow.height as isize {
        vectors.extend(flow.pixels(y, 0).iter().zip(flow.pixels(y, 1)).map(|(&u, &v)| [u, v]));
    }
    vectors
}
