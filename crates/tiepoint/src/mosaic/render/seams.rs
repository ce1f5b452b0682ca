//! Which image each cell of the canvas is taken from.
//!
//! Images are laid down one after the other. The new one and those before it each flood their overlap from their own
//! side, always where they differ the most, so the two fronts meet where they agree (Gracias et al. 2009). What moved
//! is thus taken whole from one side.

use std::collections::{BTreeSet, BinaryHeap};
use std::ops::Range;

use super::super::plane::Plane;
use super::layer::{Layer, Window};
use super::survey::Grid;

/// Of a cell that no image covers.
pub(super) const NOBODY: u32 = u32::MAX;
/// At the edge of an overlap, a seam costs this many typical differences more than in its middle.
const CENTRING: f32 = 4.0;
const NEIGHBOURS: [(isize, isize); 4] = [(-1, 0), (1, 0), (0, -1), (0, 1)];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Neither,
    Old,
    New,
    Open,
}

/// The image that the seams choose for each pixel of a window.
pub(super) struct Chosen {
    /// For each cell in or next to the window, or [`NOBODY`].
    pub images: Vec<u32>,
    /// The place of a pixel's cell among those is the sum of the entries of its column and of its row.
    pub columns: Vec<u32>,
    pub rows: Vec<u32>,
}

impl Chosen {
    /// `owners` has an image for each cell of the grid.
    pub fn new(grid: &Grid, owners: &[u32], window: &Window) -> Self {
        let span = |pixels: &Range<isize>, axis| grid.cell(pixels.start, axis)..grid.cell(pixels.end, axis) + 1;
        let cells = Window { columns: span(&window.columns, 0), rows: span(&window.rows, 1) }.grown(1);
        Self {
            images: cells.cells().map(|(x, y)| owners[grid.place(x, y)]).collect(),
            columns: window.columns.clone().map(|x| cells.place(grid.cell(x, 0), cells.rows.start) as u32).collect(),
            rows: window.rows.clone().map(|y| cells.place(cells.columns.start, grid.cell(y, 1)) as u32).collect(),
        }
    }

    /// Those that may show in the window.
    pub fn shown(&self) -> BTreeSet<usize> {
        let runs = self.images.chunk_by(|one, other| one == other);
        runs.filter(|run| run[0] != NOBODY).map(|run| run[0] as usize).collect()
    }

    /// For each pixel of a row of the window.
    pub fn row(&self, y: usize) -> impl Iterator<Item = usize> {
        self.columns.iter().map(move |column| self.images[(self.rows[y] + column) as usize] as usize)
    }
}

/// For each cell of the grid, the place of a layer. `gains` has a factor for each layer and channel.
pub(super) fn owners(grid: &Grid, layers: &[Layer<f32>], gains: &[Vec<f32>]) -> Vec<u32> {
    let mut owners = vec![NOBODY; grid.size[0] * grid.size[1]];
    for (new, layer) in layers.iter().enumerate() {
        let mut sides = Vec::with_capacity(layer.depths.len());
        let mut differences = Plane::zeros(layer.window.size());
        let mut off_centre = Plane::zeros(layer.window.size());
        for (place, (x, y)) in layer.window.cells().enumerate() {
            let owner = owners[grid.place(x, y)] as usize;
            let old = layers.get(owner).and_then(|old| Some((old, place_in(grid, old, x, y)?)));
            sides.push(match old {
                Some((old, old_place)) if layer.depths[place] > 0.0 => {
                    let pairs = evened(layer, place, &gains[new]).zip(evened(old, old_place, &gains[owner]));
                    differences.values[place] = pairs.map(|(own, theirs)| (own - theirs).abs()).sum();
                    let [own, theirs] = [layer.depths[place], old.depths[old_place]];
                    off_centre.values[place] = (own - theirs).abs() / (own + theirs);
                    Side::Open
                }
                Some(_) => Side::Old,
                None if layer.depths[place] > 0.0 => Side::New,
                None => Side::Neither,
            });
        }
        let open = sides.iter().filter(|&&side| side == Side::Open).count().max(1);
        let typical = differences.values.iter().sum::<f32>() / open as f32 + f32::MIN_POSITIVE;
        // The blur keeps the seam, and the blending along it, clear of what moved.
        let costs = differences.blurred().blurred().combined(&off_centre, |gap, off| gap / typical + CENTRING * off);
        flood(&mut sides, &costs);
        for ((x, y), _) in layer.window.cells().zip(sides).filter(|(_, side)| *side == Side::New) {
            owners[grid.place(x, y)] = new as u32;
        }
    }
    owners
}

/// Of a cell that `layer` covers.
fn place_in(grid: &Grid, layer: &Layer<f32>, x: isize, y: isize) -> Option<usize> {
    let columns = &layer.window.columns;
    let x = grid.period().map_or(x, |period| columns.start + (x - columns.start).rem_euclid(period));
    let place = (columns.contains(&x) && layer.window.rows.contains(&y)).then(|| layer.window.place(x, y))?;
    (layer.depths[place] > 0.0).then_some(place)
}

fn evened<'a>(layer: &'a Layer<f32>, place: usize, gains: &'a [f32]) -> impl Iterator<Item = f32> + 'a {
    layer.samples[place * gains.len()..].iter().zip(gains).map(|(value, gain)| value * gain)
}

/// Gives each open cell to the side that reaches it first. One that neither reaches stays open.
fn flood(sides: &mut [Side], costs: &Plane) {
    let neighbours = |place: usize| {
        NEIGHBOURS.into_iter().filter_map(move |(right, down)| {
            let x = (place % costs.width).checked_add_signed(right).filter(|&x| x < costs.width)?;
            let y = (place / costs.width).checked_add_signed(down).filter(|&y| y < costs.height)?;
            Some(y * costs.width + x)
        })
    };
    // The bits of a positive float are in the order of its value.
    let mut front = BinaryHeap::new();
    for place in (0..sides.len()).filter(|&place| sides[place] == Side::Open) {
        let settled = neighbours(place).map(|near| sides[near]).filter(|side| matches!(side, Side::Old | Side::New));
        front.extend(settled.map(|side| (costs.values[place].to_bits(), place, side)));
    }
    while let Some((_, place, side)) = front.pop() {
        if sides[place] == Side::Open {
            sides[place] = side;
            let open = neighbours(place).filter(|&near| sides[near] == Side::Open);
            front.extend(open.map(|near| (costs.values[near].to_bits(), near, side)));
        }
    }
}
