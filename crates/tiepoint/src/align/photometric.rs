//! Polishing a transform on the pixels themselves.
//!
//! One image is resampled onto the other. Each small tile then gives a displacement with its covariance, and the
//! transform takes the step that agrees best with all of them. Each tile has its own gain and offset and is weighted
//! by how well it fits, so that uneven light, shadows and things that moved do not pull.

use nalgebra::{Matrix2, Vector2};
use rayon::prelude::*;

use super::displacements::{Displacement, Rendered, measure_tiles};
use super::overlap::Overlap;
use super::selection::Fitted;
use super::ties::{self, Equations, Family, Tie, mean, parameter_count};
use crate::engine::Engine;
use crate::error::Result;
use crate::geometry::PointPairs;
use crate::image::Pixels;
use crate::matrix::{Matrix, inverse, jacobian, project};
use crate::quantile::quantile;

/// More pixels than this add nothing: they already fix the model to a thousandth of a pixel.
const MOST_PIXELS: usize = 1 << 21;
/// From a fit to keypoints a few renderings do. This bounds the work where they do not converge.
const MOST_RENDERINGS: usize = 12;
/// They end when they move no tile by more pixels than this. What is then left is a small part of it.
const CONVERGED: f64 = 0.02;
/// Where the scene is no plane, they end at this share of the tiles' median distance from the model.
const CONVERGED_SHARE: f64 = 0.1;
/// The rounds of reweighting for each rendering. More move the result by a five-hundredth of a pixel.
const REWEIGHTINGS: usize = 2;
/// So many tiles tell a median to a few percent.
const SAMPLE: usize = 1024;
/// Two steps go one way if the angle between them has this cosine.
const LEAST_COSINE: f64 = 0.9;
/// Steps that shrink by less may be the wandering of noise.
const GREATEST_RATIO: f64 = 0.85;
/// A thread weighs this many tiles at a time.
const TILES_A_TASK: usize = 512;
/// The Cauchy loss halves the weight of a tile at this many times the median squared misfit: twice the median misfit.
const CAUCHY_SCALE: f64 = 4.0;
/// Keeps a divisor positive when the images agree exactly. The rounding of 16-bit values alone is 20 times more.
const LEAST_VARIANCE: f64 = 1e-12;
/// The error to expect of a tile's displacement, in pixels.
const EXPECTED_NOISE: f64 = 0.05;

/// The polished transform with the tiles that it was fitted to, or none where the pixels do not determine one.
pub(super) fn refine(
    engine: &Engine,
    greys: [&Pixels<'_>; 2],
    family: Family,
    start: &Matrix,
    inliers: &PointPairs,
) -> Result<Option<Fitted>> {
    let overlap = Overlap::new(greys.map(Pixels::size), start, inliers, MOST_PIXELS);
    let target = greys[overlap.target];
    let source = greys[1 - overlap.target];
    let mut fixed_windows = Vec::new();
    for window in &overlap.windows {
        fixed_windows.push(Rendered::new(engine, window, target)?);
    }

    let centre = mean(inliers.first().iter().copied());
    let mut matrix = family.nearest(start, centre);
    let mut ties = Vec::new();
    // Where the model has been since it last leapt.
    let mut path = Vec::new();
    for _ in 0..MOST_RENDERINGS {
        if let [.., before, last] = path[..]
            && let Some(limit) = limit_of([before, last, matrix], &ties)
        {
            matrix = family.nearest(&limit, centre);
            path.clear();
        }
        path.push(matrix);
        let to_source = if overlap.target == 0 { matrix } else { inverse(&matrix) };
        let mut tiles = Vec::new();
        for (window, fixed) in overlap.windows.iter().zip(&fixed_windows) {
            let tile = |displacement| Tile::new(&displacement, &to_source, overlap.target);
            tiles.append(&mut measure_tiles(engine, window, fixed, source, &to_source, tile)?);
        }
        let earlier = matrix;
        let Some(fitted) = engine.parallel(|| Ok(fit_to_tiles(family, &matrix, &tiles)))? else { return Ok(None) };
        (matrix, ties) = fitted;
        let mut distances = Vec::from_iter(sample_of(&ties).map(|tie| tie.residual(&matrix).norm()));
        let least_move = CONVERGED.max(CONVERGED_SHARE * quantile(&mut distances, 0.5));
        if sample_of(&ties).all(|tie| (tie.residual(&matrix) - tie.residual(&earlier)).norm() < least_move) {
            break;
        }
    }
    Ok(Some(Fitted { family, matrix, ties, expected_noise: EXPECTED_NOISE, redundancy: 1.0 }))
}

/// Where three successive models lead, if they creep in one direction, as where the scene is no plane.
///
/// Steps that shrink by the ratio r add up to r / (1 − r) times the last (Aitken 1926).
fn limit_of(models: [Matrix; 3], ties: &[Tie]) -> Option<Matrix> {
    let mut products = Matrix2::zeros();
    for tie in sample_of(ties) {
        let [first, second, third] = models.map(|model| tie.residual(&model));
        let steps = Matrix2::from_columns(&[second - first, third - second]);
        products += steps.transpose() * steps;
    }
    let cosine = products.m12 / (products.m11 * products.m22).sqrt();
    let ratio = products.m12 / products.m11;
    (cosine >= LEAST_COSINE && ratio <= GREATEST_RATIO)
        .then(|| models[2] + (models[2] - models[1]) * (ratio / (1.0 - ratio)))
}

/// What a tile says. The weight of its tie is its structure tensor.
#[derive(Clone, Copy)]
struct Tile {
    tie: Tie,
    /// The mean squared residual of its grey values.
    noise: f64,
}

impl Tile {
    /// `to_source` maps the image `target`, on which the displacement was measured, to the other.
    fn new(displacement: &Displacement, to_source: &Matrix, target: usize) -> Self {
        let Displacement { centre, shift, structure, noise } = *displacement;
        let in_source = project(to_source, centre);
        let in_target = (Vector2::from(centre) + shift).into();
        if target == 1 {
            return Self { tie: Tie { first: in_source, second: in_target, weight: structure }, noise };
        }
        let [[a, b], [c, d]] = jacobian(to_source, centre);
        let back = Matrix2::new(d, -b, -c, a) / (a * d - b * c);
        Self { tie: Tie { first: in_target, second: in_source, weight: back.transpose() * structure * back }, noise }
    }
}

/// Fits the model to the tiles with a Cauchy loss, and gives their ties with the weights that this leaves them.
fn fit_to_tiles(family: Family, start: &Matrix, tiles: &[Tile]) -> Option<(Matrix, Vec<Tie>)> {
    // With fewer, the median misfit would be that of a tile which the model fits at will.
    if tiles.len() < parameter_count(family.model) {
        return None;
    }
    let sample = Vec::from_iter(sample_of(tiles).copied());
    // A tile's own estimate of its noise may be low by luck, so each also gets the typical one.
    let typical_noise = quantile(&mut Vec::from_iter(sample.iter().map(|tile| tile.noise)), 0.5) + LEAST_VARIANCE;
    let empty = Equations::around(&Vec::from_iter(sample.iter().map(|tile| tile.tie)));
    let mut matrix = *start;
    let mut ties: Vec<Vec<Tie>> = Vec::new();
    for _ in 0..REWEIGHTINGS {
        let misfit = |Tile { tie, noise }: &Tile| {
            (tie.weight * tie.residual(&matrix)).norm_squared() / (tie.weight.trace() * (noise + typical_noise))
        };
        let scale = CAUCHY_SCALE * quantile(&mut Vec::from_iter(sample.iter().map(misfit)), 0.5) + LEAST_VARIANCE;
        let weighted = |tile: &Tile| Tie {
            weight: tile.tie.weight / ((tile.noise + typical_noise) * (1.0 + misfit(tile) / scale)),
            ..tile.tie
        };
        let sum_up = |tiles: &[Tile]| {
            let ties = Vec::from_iter(tiles.iter().map(weighted));
            (empty.with(&ties, &matrix), ties)
        };
        let parts: Vec<Equations>;
        (parts, ties) = tiles.par_chunks(TILES_A_TASK).map(sum_up).unzip();
        matrix = ties::step_by(&empty.with_parts(&parts), family.model, &matrix)?;
    }
    Some((matrix, ties.concat()))
}

/// At most [`SAMPLE`] that are evenly spaced.
fn sample_of<T>(all: &[T]) -> impl Iterator<Item = &T> {
    all.iter().step_by(all.len() / SAMPLE + 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::scaling;

    #[test]
    fn shrinking_steps_lead_to_the_sum_of_their_series_and_others_nowhere() {
        let ties = [[0.0, 0.0], [90.0, 10.0], [20.0, 70.0]].map(|point| Tie::new(point, point));
        let limit = |shifts: [[f64; 2]; 3]| limit_of(shifts.map(|shift| scaling(1.0, shift)), &ties);
        // 1 + 3/4 + 9/16 + … = 4.
        assert!((limit([[0.0, 0.0], [1.0, 2.0], [1.75, 3.5]]).unwrap() - scaling(1.0, [4.0, 8.0])).amax() < 1e-12);
        for last in [[2.0, 0.0], [1.0, 0.5], [0.5, 0.0], [1.0, 0.0]] {
            assert_eq!(limit([[0.0, 0.0], [1.0, 0.0], last]), None);
        }
    }
}
