//! Polishing a transform on the pixels themselves.
//!
//! One image is resampled onto the other. In each small tile, `gain · source + offset ≈ target + ∇target · d` gives a
//! displacement d with its covariance (Lucas and Kanade 1981), and the transform takes the step that agrees best with
//! all of them. Each tile has its own gain and offset and is weighted by how well it fits, so that uneven light,
//! shadows and things that moved do not pull.

use nalgebra::{Matrix2, SMatrix, Vector2};
use rayon::prelude::*;

use super::overlap::Overlap;
use super::view::{Rendered, View};
use crate::geometry::{Family, Square, constrained_step};
use crate::image::Grey;
use crate::matrix::{Entries, Matrix, cofactors, homogeneous, project, scaling};
use crate::{Engine, PointPairs, Result, Transform};

const TILE: usize = 16;
/// More pixels than this add nothing: they already fix the model to a thousandth of a pixel.
const MOST_PIXELS: usize = 1 << 21;
const MOST_STEPS: usize = 12;
/// Steps end when they move no tile by more pixels than this.
const SETTLED: f64 = 0.002;
/// A tile whose two images correlate less than this shows noise, or different things.
const LEAST_CORRELATION: f64 = 0.5;

/// What one tile says.
struct Tile {
    /// In the pixels of the target.
    centre: [f64; 2],
    /// `Σ ∇t ∇tᵀ` and `Σ ∇t · residual`, with what gain and offset explain taken out: `d = structure⁻¹ · pull`.
    structure: Matrix2<f64>,
    pull: Vector2<f64>,
    /// The mean squared residual that is left after that displacement.
    noise: f64,
}

/// The polished transform, or none where the pixels do not determine one.
pub(super) fn refine(
    engine: &Engine,
    greys: [&Grey<'_>; 2],
    transform: Transform,
    start: &Matrix,
    inliers: &PointPairs,
) -> Result<Option<Matrix>> {
    let overlap = Overlap::new(greys, start, inliers, MOST_PIXELS);
    let (target, source) = (greys[overlap.target], greys[1 - overlap.target]);
    let smoothed = |view: &View, grey| Ok(smooth(view.render(engine, grey)?, view.width));
    let fixed = overlap.windows.iter().map(|window| smoothed(window, target)).collect::<Result<Vec<_>>>()?;
    // The same scale on both sides keeps a rigid transform rigid.
    let unit = target.width.max(target.height) as f64 / 2.0;
    let frame = |grey: &Grey<'_>| scaling(unit, [grey.width as f64 / 2.0, grey.height as f64 / 2.0]);
    let [target_frame, source_frame] = [target, source].map(frame);
    let family = Family::Planar(transform);
    let inverse = |matrix: &Matrix| cofactors(matrix).transpose() / matrix.determinant();
    let mut model = inverse(&target_frame) * inverse(&overlap.to_source) * source_frame;
    model = family.retract(if transform == Transform::Homography { model } else { model / model[(2, 2)] });
    for _ in 0..MOST_STEPS {
        let to_source = source_frame * inverse(&model) * inverse(&target_frame);
        let mut tiles = Vec::new();
        for (window, fixed) in overlap.windows.iter().zip(&fixed) {
            let moving = smoothed(&window.through(&to_source), source)?;
            let columns = window.width / TILE;
            let measure = |at: usize| measure(window, fixed, &moving, [at % columns * TILE, at / columns * TILE]);
            let count = columns * (window.height / TILE);
            tiles.extend(engine.parallel(|| Ok((0..count).into_par_iter().filter_map(measure).collect::<Vec<_>>()))?);
        }
        let to_model = inverse(&model) * inverse(&target_frame);
        let origins: Vec<[f64; 2]> = tiles.iter().map(|tile| project(&to_model, tile.centre)).collect();
        let Some(next) = step(family, &model, &tiles, &origins, unit) else { return Ok(None) };
        let moved = |origin: &[f64; 2]| {
            (Vector2::from(project(&next, *origin)) - Vector2::from(project(&model, *origin))).norm()
        };
        let settled = origins.iter().all(|origin| unit * moved(origin) < SETTLED);
        model = next;
        if settled {
            break;
        }
    }
    let to_target = target_frame * model * inverse(&source_frame);
    Ok(Some(if overlap.target == 1 { to_target } else { inverse(&to_target) }))
}

/// A binomial blur of σ = 1, which leaves little of the frequencies that interpolation shifts. The border becomes invalid.
fn smooth(Rendered { pixels, mut valid }: Rendered, width: usize) -> Rendered {
    let pass = |values: &[f32], step: usize| {
        let mut blurred = values.to_vec();
        let length = values.len().saturating_sub(4 * step);
        let taps = [0, 1, 2, 3, 4].map(|tap| &values[(tap * step).min(values.len())..][..length]);
        for (at, out) in blurred.iter_mut().skip(2 * step).take(length).enumerate() {
            *out = (taps[0][at] + taps[4][at] + 4.0 * (taps[1][at] + taps[3][at]) + 6.0 * taps[2][at]) / 16.0;
        }
        blurred
    };
    let height = valid.len() / width;
    for (y, row) in valid.chunks_mut(width).enumerate() {
        let border = if y < 3 || y + 3 >= height { width } else { width.min(3) };
        row[..border].fill(0);
        row[width - border..].fill(0);
    }
    Rendered { pixels: pass(&pass(&pixels, 1), width), valid }
}

fn measure(window: &View, target: &Rendered, source: &Rendered, [left, top]: [usize; 2]) -> Option<Tile> {
    let (width, t) = (window.width, &target.pixels);
    // Moments of 1, the source, the target and the two components of its gradient.
    let mut moments = SMatrix::<f64, 5, 5>::zeros();
    for at in (top..top + TILE).flat_map(|y| y * width + left..y * width + left + TILE) {
        if target.valid[at] != 0 && source.valid[at] != 0 {
            let values =
                [1.0, source.pixels[at], t[at], (t[at + 1] - t[at - 1]) / 2.0, (t[at + width] - t[at - width]) / 2.0];
            let values = nalgebra::Vector5::from(values.map(f64::from));
            moments += values * values.transpose();
        }
    }
    let count = moments[(0, 0)];
    let without =
        |moments: SMatrix<f64, 5, 5>, at: usize| moments - moments.column(at) * moments.row(at) / moments[(at, at)];
    let centred = without(moments, 0);
    let correlation = centred[(1, 2)] / (centred[(1, 1)] * centred[(2, 2)]).sqrt();
    if !(count >= (TILE * TILE / 2) as f64 && correlation >= LEAST_CORRELATION && centred[(2, 2)] > 1e-9) {
        return None;
    }
    let rest = without(centred, 1);
    let (structure, pull): (Matrix2<f64>, Vector2<f64>) =
        (rest.fixed_view::<2, 2>(3, 3).into(), -rest.fixed_view::<2, 1>(3, 2));
    let explained = pull.dot(&((structure + Matrix2::identity() * (1e-3 * structure.trace())).try_inverse()? * pull));
    let centre = project(&window.to_image, [left, top].map(|start| start as f64 + (TILE as f64 - 1.0) / 2.0));
    Some(Tile { centre, structure, pull, noise: (rest[(2, 2)] - explained).max(0.0) / count })
}

/// Fits the model to the tiles' displacements under a Cauchy loss. `origins` are the points that it maps to the tiles.
fn step(family: Family, model: &Matrix, tiles: &[Tile], origins: &[[f64; 2]], unit: f64) -> Option<Matrix> {
    if tiles.len() < 2 * family.sample_size() {
        return None;
    }
    let median = |mut values: Vec<f64>| *values.select_nth_unstable_by(tiles.len() / 2, f64::total_cmp).1;
    let typical_noise = median(tiles.iter().map(|tile| tile.noise).collect()) + 1e-12;
    let mut next = *model;
    for _ in 0..4 {
        let left_over = |(tile, &origin): (&Tile, &[f64; 2])| {
            let moved = (Vector2::from(project(&next, origin)) - Vector2::from(project(model, origin))) * unit;
            let pull = tile.pull - tile.structure * moved;
            (pull, pull.norm_squared() / (tile.structure.trace() * (tile.noise + typical_noise)))
        };
        let misfits: Vec<_> = tiles.iter().zip(origins).map(left_over).collect();
        let scale = 4.0 * median(misfits.iter().map(|misfit| misfit.1).collect()) + 1e-12;
        let (mut hessian, mut gradient) = (Square::zeros(), Entries::zeros());
        for ((tile, &origin), (pull, misfit)) in tiles.iter().zip(origins).zip(misfits) {
            let weight = 1.0 / ((tile.noise + typical_noise) * (1.0 + misfit / scale));
            let ([u, v], point) =
                (project(&next, origin), homogeneous(origin) * (unit / (next * homogeneous(origin)).z));
            let slopes =
                SMatrix::<f64, 2, 9>::from_fn(|row, at| [[1.0, 0.0, -u], [0.0, 1.0, -v]][row][at / 3] * point[at % 3]);
            hessian += slopes.transpose() * (tile.structure * weight) * slopes;
            gradient -= slopes.transpose() * (pull * weight);
        }
        next = constrained_step(family, &next, &hessian, &gradient)?;
    }
    Some(next)
}
