//! Block matching: where each block of one view is found in the other, and how sharply.

use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::{Level, dispatch};
use nalgebra::{Matrix2, Vector2};
use rayon::prelude::*;

use super::surfaces::{LANES, REACH, SHIFTS, Surface};

/// A block is this many cells a side, and one starts at every cell.
pub(super) const CELLS_A_BLOCK: usize = 2;
/// Matching so many takes several times as long as handing them to a thread.
const BLOCKS_A_GROUP: usize = 192;
/// This share of its trace makes the curvature of a ridge invertible, and holds its peak near the shift asked for.
const RIDGE: f64 = 0.05;
/// The shifts of a peak's own slopes lie within this many pixels of it.
const PEAK_RADIUS: usize = 2;
/// No two images correlate better than this but by being copies, whose weight must stay finite.
const GREATEST_CORRELATION: f64 = 0.95;

/// The surfaces of the cells of a view, row by row.
pub(in crate::align) struct Cells {
    pub(super) surfaces: Vec<Surface>,
    pub columns: usize,
    /// The side of a cell, in the view's pixels.
    pub side: usize,
}

/// The cells around a corner of the grid.
pub(in crate::align) struct Block {
    surface: Surface,
    /// The column and the row of that corner.
    pub node: [usize; 2],
    /// The centre of its pixels that have data, in the view.
    pub centre: [f64; 2],
    /// The mean and the standard deviation of its correlation over all shifts.
    mean: f32,
    spread: f32,
}

/// A peak of a block's correlation.
pub(in crate::align) struct BlockMatch {
    /// In the view's pixels.
    pub shift: Vector2<f64>,
    /// The inverse of its covariance, up to a factor that all blocks share.
    pub weight: Matrix2<f64>,
}

impl Cells {
    fn rows(&self) -> usize {
        self.surfaces.len() / self.columns
    }

    /// The blocks that have data. Those at the rim lack some cells, so that every cell is in equally many.
    pub fn blocks(&self) -> Vec<Block> {
        let nodes = self.nodes();
        self.blocks_of(0..nodes[0] * nodes[1])
    }

    /// [`Self::blocks`] in groups that threads can take, made on the threads that the caller runs on.
    pub fn groups(&self, simd: Level) -> Vec<Vec<Block>> {
        let count = self.nodes().iter().product();
        let group =
            |first: usize| dispatch!(simd, _ => self.blocks_of(first..usize::min(first + BLOCKS_A_GROUP, count)));
        (0..count).into_par_iter().step_by(BLOCKS_A_GROUP).map(group).collect()
    }

    /// The columns and the rows of corners at which a block ends.
    fn nodes(&self) -> [usize; 2] {
        [self.columns, self.rows()].map(|cells| cells + CELLS_A_BLOCK - 1)
    }

    /// Nodes are counted row by row.
    #[inline(always)]
    fn blocks_of(&self, nodes: Range<usize>) -> Vec<Block> {
        let columns = self.nodes()[0];
        let mut blocks = Vec::with_capacity(nodes.len());
        for node in nodes {
            if let Some(block) = self.block_ending_at([node % columns, node / columns]) {
                blocks.push(block);
            }
        }
        blocks
    }

    #[inline(always)]
    fn block_ending_at(&self, node: [usize; 2]) -> Option<Block> {
        let mut surface = Surface::zeroed();
        let mut moment = Vector2::zeros();
        for row in (node[1] + 1).saturating_sub(CELLS_A_BLOCK)..self.rows().min(node[1] + 1) {
            for column in (node[0] + 1).saturating_sub(CELLS_A_BLOCK)..self.columns.min(node[0] + 1) {
                let cell = &self.surfaces[row * self.columns + column];
                surface.add(cell);
                moment += Vector2::new(column as f64 + 0.5, row as f64 + 0.5) * f64::from(cell.count);
            }
        }
        let centre = (moment * (self.side as f64 / f64::from(surface.count))).add_scalar(-0.5).into();
        let (mean, spread) = mean_and_spread(&surface);
        let has_data = surface.count >= (self.side * self.side / 4) as f32 && spread > 0.0;
        has_data.then_some(Block { surface, node, centre, mean, spread })
    }
}

#[inline(always)]
fn mean_and_spread(surface: &Surface) -> (f32, f32) {
    let mut sums = [0.0; LANES];
    let mut squares = [0.0; LANES];
    for row in &surface.correlation {
        for column in 0..LANES {
            sums[column] += row[column];
            squares[column] += row[column] * row[column];
        }
    }
    let [mean, mean_square] = [sums, squares].map(|sums| sums[..SHIFTS].iter().sum::<f32>() / (SHIFTS * SHIFTS) as f32);
    (mean, (mean_square - mean * mean).max(0.0).sqrt())
}

impl Block {
    /// The number of its pixels that have data in both views.
    pub fn count(&self) -> f64 {
        self.surface.count.into()
    }

    /// What its correlation would be if the fields were equal.
    pub fn energy(&self) -> f64 {
        f64::from(self.surface.energies[0] * self.surface.energies[1]).sqrt()
    }

    pub fn spread(&self) -> f64 {
        self.spread.into()
    }

    /// By how much the correlation at `shift` exceeds its mean; 0 beyond the reach.
    pub fn excess_at(&self, shift: Vector2<f64>) -> f64 {
        let Some(sample) = nearest_inner_sample(shift) else { return 0.0 };
        let Slopes { height, gradient, curvature } = self.slopes(sample);
        let rest = shift - shift_of(sample);
        height + gradient.dot(&rest) - rest.dot(&(curvature * rest)) / 2.0
    }

    /// The highest correlation, after `|d − expected|² / (2 tolerance²)` spreads are taken from it at each shift d.
    ///
    /// Lowering the tolerance step by step couples the blocks to a model (Steinbrücker, Pock and Cremers 2009).
    #[inline(always)]
    pub fn match_near(&self, expected: Vector2<f64>, tolerance: f64) -> Option<BlockMatch> {
        let stiffness = self.spread / (2.0 * tolerance * tolerance) as f32;
        let penalties = |expected: f64| -> [f32; SHIFTS] {
            std::array::from_fn(|index| stiffness * (index as f32 - REACH as f32 - expected as f32).powi(2))
        };
        self.peak_at(self.highest(penalties(expected.x), penalties(expected.y)))
    }

    /// The highest correlation, and by how many spreads it tops all that is not on its slopes. On a ridge that is 0.
    #[inline(always)]
    pub fn best_match(&self) -> Option<(BlockMatch, f64)> {
        let [column, row] = self.highest([0.0; SHIFTS], [0.0; SHIFTS]);
        // The highest of each column, among the rows that are far from the peak and among those that are near.
        let mut far = [f32::MIN; LANES];
        let mut near = [f32::MIN; LANES];
        for (other_row, values) in self.surface.correlation.iter().enumerate() {
            if other_row.abs_diff(row) > PEAK_RADIUS { raise(&mut far, values) } else { raise(&mut near, values) }
        }
        near[column.saturating_sub(PEAK_RADIUS)..LANES.min(column + PEAK_RADIUS + 1)].fill(f32::MIN);
        raise(&mut far, &near);
        let next_highest = far[..SHIFTS].iter().copied().fold(f32::MIN, f32::max);
        let margin = (self.surface.correlation[row][column] - next_highest) / self.spread;
        Some((self.peak_at([column, row])?, margin.into()))
    }

    /// The column and the row at which the correlation less the two penalties is highest.
    #[inline(always)]
    fn highest(&self, across: [f32; SHIFTS], down: [f32; SHIFTS]) -> [usize; 2] {
        let correlation = &self.surface.correlation;
        let mut heights = [f32::MIN; LANES];
        for (values, penalty) in correlation.iter().zip(down) {
            raise(&mut heights, &values.map(|value| value - penalty));
        }
        let mut column = REACH;
        let mut highest = f32::MIN;
        for other in 0..SHIFTS {
            let height = heights[other] - across[other];
            column = if height >= highest { other } else { column };
            highest = if height >= highest { height } else { highest };
        }
        let row = (0..SHIFTS).position(|row| correlation[row][column] - down[row] == heights[column]);
        [column, row.unwrap_or(0)]
    }

    /// The top of the quadratic through the samples around one, unless that is on the rim or in a hollow.
    fn peak_at(&self, sample: [usize; 2]) -> Option<BlockMatch> {
        nearest_inner_sample(shift_of(sample))?;
        let Slopes { height, gradient, curvature } = self.slopes(sample);
        // Raising both eigenvalues until the lesser is zero makes a saddle a ridge.
        let half_gap = (((curvature.m11 - curvature.m22) / 2.0).powi(2) + curvature.m12.powi(2)).sqrt();
        let curvature = curvature + Matrix2::identity() * (half_gap - curvature.trace() / 2.0).max(0.0);
        if height <= 0.0 || curvature.trace() <= 0.0 {
            return None;
        }
        let invertible = curvature + Matrix2::identity() * (RIDGE * curvature.trace());
        let offset = (invertible.try_inverse()? * gradient).map(|offset| offset.clamp(-1.0, 1.0));
        // For normal noise and the correlation ρ, the log-likelihood changes by ρ / (1 − ρ²) times as much as the sum.
        let correlation = (height / self.energy()).min(GREATEST_CORRELATION);
        let weight = curvature * (correlation / (1.0 - correlation * correlation));
        Some(BlockMatch { shift: shift_of(sample) + offset, weight })
    }

    fn slopes(&self, [column, row]: [usize; 2]) -> Slopes {
        let line = |row: usize| [column - 1, column, column + 1].map(|at| f64::from(self.surface.correlation[row][at]));
        let [above, level, below] = [line(row - 1), line(row), line(row + 1)];
        let twist = (above[2] + below[0] - above[0] - below[2]) / 4.0;
        let across = 2.0 * level[1] - level[0] - level[2];
        let down = 2.0 * level[1] - above[1] - below[1];
        Slopes {
            height: level[1] - f64::from(self.mean),
            gradient: Vector2::new(level[2] - level[0], below[1] - above[1]) / 2.0,
            curvature: Matrix2::new(across, twist, twist, down),
        }
    }
}

/// Keeps the greater in each lane.
#[inline(always)]
fn raise(heights: &mut [f32; LANES], values: &[f32; LANES]) {
    for lane in 0..LANES {
        heights[lane] = if values[lane] > heights[lane] { values[lane] } else { heights[lane] };
    }
}

/// The correlation around a sample.
struct Slopes {
    /// Above the mean.
    height: f64,
    gradient: Vector2<f64>,
    /// The negated Hessian.
    curvature: Matrix2<f64>,
}

fn shift_of(sample: [usize; 2]) -> Vector2<f64> {
    Vector2::from(sample.map(|index| index as f64 - REACH as f64))
}

/// The column and the row nearest to `shift`, if samples lie all around them.
fn nearest_inner_sample(shift: Vector2<f64>) -> Option<[usize; 2]> {
    let is_inner = shift.iter().all(|length| length.abs() < REACH as f64 - 0.5);
    is_inner.then(|| [shift.x, shift.y].map(|length| (length + REACH as f64 + 0.5) as usize))
}
