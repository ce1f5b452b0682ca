//! The smooth deformation that is left between two images once a matrix has aligned them.
//!
//! From coarse to fine, the first image is rendered through the deformation so far, and a block around each node is
//! matched. Matching and smoothing then take turns, with the matches held ever nearer to the smooth field. Last, the
//! field is polished on brightness.

mod brightness;
mod contrast;
mod deformation;
mod smoothing;
#[cfg(test)]
mod tests;

use nalgebra::Vector2;

pub use self::deformation::Deformation;
use self::deformation::STEEPEST;
use self::smoothing::{Smoothing, Target};
use super::area::{AGREEMENT, Block, Offsets, Pair, view_over};
use super::region::Region;
use super::ties::Tie;
use super::view::View;
use crate::error::Result;
use crate::matrix::{Matrix, inverse, project};

/// The pixels between nodes, at each resolution.
const CELL: usize = 12;
/// The side of the overlap at the coarsest resolution, where blocks reach 7% of it.
const COARSEST_EXTENT: f64 = 100.0;
/// How far a match may stray from the smooth field in each round, in pixels.
const TOLERANCES: [f64; 4] = [3.0, 2.0, 1.4, 1.0];
/// The renderings at each resolution. The second measures what the first could not reach or did not follow.
const RENDERINGS: usize = 2;
/// The weight of bending, against the blocks' log-likelihood.
const STIFFNESS: f64 = 2.0;
/// A steep field is evened out for at most this many rounds, and then scaled down as a whole.
const EVENING_ROUNDS: usize = 50;

/// A deformation, and the matches of the blocks that agree with it.
pub(super) struct Deformed {
    pub deformation: Deformation,
    /// Each weighs as much as it is distinct, however sharp it is.
    pub inliers: Vec<Tie>,
    /// The pixels of the second image to one of the finest view.
    pub step: f64,
}

/// How closely a deformation is sought.
#[derive(Clone, Copy)]
pub(super) struct Fineness {
    /// No view has more pixels a side.
    extent: f64,
    is_polished: bool,
}

/// Enough to tell whether a scene is a plane.
pub(super) const ROUGH: Fineness = Fineness { extent: 400.0, is_polished: false };
/// It gives up to 85 nodes a side.
pub(super) const FINE: Fineness = Fineness { extent: 1024.0, is_polished: true };

/// The deformation after `matrix`.
pub(super) fn find(pair: &Pair<'_>, matrix: &Matrix, fineness: Fineness) -> Result<Deformed> {
    let overlap = Region::overlap(pair.sizes(), matrix);
    let deformation = Deformation { origin: [0.0; 2], spacing: 1.0, columns: 1, nodes: vec![[0.0; 2]] };
    let finest = pair.finest_step(matrix).max(overlap.extent() / fineness.extent);
    let mut deformed = Deformed { deformation, inliers: Vec::new(), step: finest };
    let octaves = (overlap.extent() / finest / COARSEST_EXTENT).log2().max(0.0);
    let levels = octaves.round();
    for level in (0..=levels as i32).rev() {
        let step = finest * (octaves * f64::from(level) / levels.max(1.0)).exp2();
        let view = view_over(&overlap, step, CELL);
        for rendering in 1..=RENDERINGS {
            let is_last = level == 0 && rendering == RENDERINGS;
            deformed = improve(pair, matrix, &view, &deformed.deformation, is_last && fineness.is_polished)?;
        }
    }
    Ok(deformed)
}

/// The next deformation, with a node at each corner of the cells of `view`.
fn improve(
    pair: &Pair<'_>,
    matrix: &Matrix,
    view: &View,
    earlier: &Deformation,
    is_polished: bool,
) -> Result<Deformed> {
    let step = view.to_image.m11;
    let offset_at = |place| Vector2::from(earlier.displacement(project(&view.to_image, place))) / step;
    let offsets = Offsets::new([view.width, view.height], |place| offset_at(place).into());
    let blocks = pair.cells(view, matrix, Some(offsets), CELL)?.blocks();

    let columns = view.width / CELL + 1;
    let count = columns * (view.height / CELL + 1);
    let place_of = |node: usize| [node % columns, node / columns].map(|index| (index * CELL) as f64 - 0.5);
    let node_of = |block: &Block| block.node[1] * columns + block.node[0];
    // A block that is found d farther on needs a displacement that is less by d.
    let rendered = Vec::from_iter((0..count).map(|node| offset_at(place_of(node))));
    let mut field = rendered.clone();
    let mut targets = vec![Target::default(); count];
    for tolerance in TOLERANCES {
        pair.engine.checkpoint()?;
        targets.fill(Target::default());
        for block in &blocks {
            let node = node_of(block);
            if let Some(found) = block.match_near(rendered[node] - field[node], tolerance) {
                targets[node] = Target { pull: found.weight * (rendered[node] - found.shift), weight: found.weight };
            }
        }
        field = Smoothing { targets: &targets, columns, stiffness: STIFFNESS }.solve(field);
    }
    if is_polished {
        field = brightness::polish(pair, matrix, view, &targets, field)?;
    }

    let to_first = inverse(matrix) * view.to_image;
    let mut inliers = Vec::new();
    for block in &blocks {
        let node = node_of(block);
        let Some((found, margin)) = block.best_match() else { continue };
        if (found.shift - (rendered[node] - field[node])).norm() <= AGREEMENT {
            let centre = Vector2::from(block.centre);
            let first = project(&to_first, (centre + offset_at(block.centre)).into());
            let second = project(&view.to_image, (centre + found.shift).into());
            inliers.push(Tie { first, second, weight: found.weight * (margin.min(1.0) / found.weight.trace()) });
        }
    }
    let origin = project(&view.to_image, place_of(0));
    let nodes = field.iter().map(|offset| (offset * step).into()).collect();
    let deformation = unfolded(Deformation { origin, spacing: CELL as f64 * step, columns, nodes });
    Ok(Deformed { deformation, inliers, step })
}

/// Draws neighbours that differ too much toward each other.
fn unfolded(mut deformation: Deformation) -> Deformation {
    // A little under the bound, so that the rounds end.
    let goal = 0.9 * STEEPEST;
    for _ in 0..EVENING_ROUNDS {
        if deformation.steepness() <= STEEPEST {
            return deformation;
        }
        for pair in deformation.neighbours() {
            let [one, other] = pair.map(|node| Vector2::from(deformation.nodes[node]));
            let excess = (1.0 - goal * deformation.spacing / (one - other).norm()).max(0.0);
            deformation.nodes[pair[0]] = one.lerp(&other, excess / 2.0).into();
            deformation.nodes[pair[1]] = other.lerp(&one, excess / 2.0).into();
        }
    }
    let factor = (goal / deformation.steepness()).min(1.0);
    deformation.nodes.as_flattened_mut().iter_mut().for_each(|length| *length *= factor);
    deformation
}
