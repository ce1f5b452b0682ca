//! Polishing a field on brightness, where two images share more of that than of their edges.
//!
//! Neighbouring sections of a tissue have the same holes and masses, but with other outlines, and noise or blur leaves
//! little of any edge. Under another sensor it is the other way round: edges stay, and brightness misleads.
//!
//! With the contrasts a and b, the sum of a · b over a block grows with its displacement by `Σ (b ∇a − a ∇b) / 2`, and
//! has a curvature of about `ρ Σ (∇a ∇aᵀ + ∇b ∇bᵀ) / 2` at the correlation ρ. Newton steps on that join the matches of
//! the blocks, under the same smoothing.

use std::ops::AddAssign;

use nalgebra::{Matrix2, Vector2};
use rayon::prelude::*;

use super::contrast::Contrast;
use super::smoothing::{Smoothing, Target};
use super::{CELL, Deformation, STIFFNESS};
use crate::align::area::Pair;
use crate::align::view::View;
use crate::error::Result;
use crate::matrix::{Matrix, inverse};

/// Each moves a block by up to about a pixel. Twice as many gain nothing.
const STEPS: usize = 6;
/// Brightness counts once it correlates this many times as well as the directions of edges, and in full from the second
/// number on. Between sharp copies the ratio is 1, and under another sensor mostly less.
const LEAST_LEAD: f64 = 1.25;
const FULL_LEAD: f64 = 1.5;
/// The curvature is taken at this correlation or more, so that a block which hardly correlates takes no leap.
const LEAST_CORRELATION: f64 = 0.25;

/// Over the pixels of an area that have data in both images.
#[derive(Clone, Copy, Default)]
struct Sums {
    /// `a · b`.
    product: f64,
    /// `a²` and `b²`.
    squares: Vector2<f64>,
    /// `b ∇a − a ∇b`.
    slope: Vector2<f64>,
    /// `∇a ∇aᵀ + ∇b ∇bᵀ`.
    structure: Matrix2<f64>,
    /// `|∇a| |∇b|`.
    edges: f64,
    /// The same times the cosine of twice the angle between them.
    parallel_edges: f64,
}

impl AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        self.product += other.product;
        self.squares += other.squares;
        self.slope += other.slope;
        self.structure += other.structure;
        self.edges += other.edges;
        self.parallel_edges += other.parallel_edges;
    }
}

impl Sums {
    fn of_pixel([first, second]: [&Contrast; 2], x: usize, y: usize) -> Option<Self> {
        let (a, a_gradient) = first.at(x, y);
        let (b, b_gradient) = second.at(x, y);
        let dot = a_gradient.dot(&b_gradient);
        if (a + b + dot).is_nan() {
            return None;
        }
        let cross = a_gradient.perp(&b_gradient);
        let edges = (dot * dot + cross * cross).sqrt().max(f32::MIN_POSITIVE);
        Some(Self {
            product: (a * b).into(),
            squares: Vector2::new(a * a, b * b).cast(),
            slope: (a_gradient * b - b_gradient * a).cast(),
            structure: (a_gradient * a_gradient.transpose() + b_gradient * b_gradient.transpose()).cast(),
            edges: edges.into(),
            parallel_edges: ((dot * dot - cross * cross) / edges).into(),
        })
    }

    /// NaN without data.
    fn correlation(&self) -> f64 {
        self.product / self.squares.product().sqrt()
    }
}

/// `field` has a node at each corner of the cells of `view`, and `matches` are what the blocks found there.
pub(super) fn polish(
    pair: &Pair<'_>,
    matrix: &Matrix,
    view: &View,
    matches: &[Target],
    mut field: Vec<Vector2<f64>>,
) -> Result<Vec<Vector2<f64>>> {
    let engine = pair.engine;
    let contrast_of = |side: usize, view: View| -> Result<Contrast> {
        let rendered = view.render(engine, &pair.images[side].pixels)?;
        Ok(Contrast::new(&rendered.on_host(engine)?))
    };
    let (first, second) = rayon::join(|| contrast_of(0, view.through(&inverse(matrix))), || contrast_of(1, *view));
    let first = first?;
    let second = second?;
    let columns = view.width / CELL + 1;
    let measure = |field: &[Vector2<f64>]| {
        let nodes = field.iter().map(|&offset| offset.into()).collect();
        let deformation = Deformation { origin: [-0.5; 2], spacing: CELL as f64, columns, nodes };
        engine.parallel(|| Ok(block_sums([&first.moved_by(&deformation), &second])))
    };

    let mut blocks = measure(&field)?;
    let Some(trust) = trust_in(&blocks) else { return Ok(field) };
    for step in 0..STEPS {
        engine.checkpoint()?;
        if step > 0 {
            blocks = measure(&field)?;
        }
        let target = |node: usize| joined(&matches[node], &blocks[node], field[node], trust);
        let targets = Vec::from_iter((0..field.len()).map(target));
        field = Smoothing { targets: &targets, columns, stiffness: STIFFNESS }.solve(field);
    }
    Ok(field)
}

/// The weight of brightness, up to 1, and negative if one image is a negative. None if it does not lead.
fn trust_in(blocks: &[Sums]) -> Option<f64> {
    let mut all = Sums::default();
    for &block in blocks {
        all += block;
    }
    let of_edges = (all.parallel_edges / all.edges).max(0.0);
    let lead = all.correlation().abs() / of_edges;
    let share = (lead - LEAST_LEAD) / (FULL_LEAD - LEAST_LEAD);
    (share > 0.0).then(|| share.min(1.0).copysign(all.product))
}

/// What a block's match and its brightness ask of a node that is now at `offset`.
fn joined(matched: &Target, block: &Sums, offset: Vector2<f64>, trust: f64) -> Target {
    let correlation = block.correlation() * trust.signum();
    if correlation.is_nan() || correlation <= 0.0 {
        return *matched;
    }
    // A match weighs ρ / (1 − ρ²), as under white noise. What brightness leaves is smooth, and does not average out so.
    let factor = trust * correlation;
    let weight = block.structure * (factor.abs() * correlation.max(LEAST_CORRELATION));
    Target { pull: matched.pull + weight * offset + block.slope * factor, weight: matched.weight + weight }
}

/// For each node, over the four cells around it.
fn block_sums(images: [&Contrast; 2]) -> Vec<Sums> {
    let Contrast { width, height, .. } = *images[0];
    let cells_of_row = |row: usize| {
        let mut cells = vec![Sums::default(); width / CELL];
        for y in (row * CELL).max(1)..((row + 1) * CELL).min(height - 1) {
            for x in 1..width - 1 {
                if let Some(sums) = Sums::of_pixel(images, x, y) {
                    cells[x / CELL] += sums;
                }
            }
        }
        cells
    };
    let rows: Vec<Vec<Sums>> = (0..height / CELL).into_par_iter().map(cells_of_row).collect();

    let columns = width / CELL + 1;
    let mut blocks = vec![Sums::default(); columns * (rows.len() + 1)];
    for (row, cells) in rows.iter().enumerate() {
        for (column, &cell) in cells.iter().enumerate() {
            let corner = row * columns + column;
            for node in [corner, corner + 1, corner + columns, corner + columns + 1] {
                blocks[node] += cell;
            }
        }
    }
    blocks
}
