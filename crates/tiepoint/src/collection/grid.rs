//! Finding the points near a place.

use nalgebra::Vector2;

pub(super) type Point = Vector2<f32>;

/// The most cells along a side, which bounds the memory when the points lie along a line.
const MOST_CELLS: usize = 512;

/// A value at a position.
#[derive(Clone, Copy)]
pub(super) struct Located<T> {
    pub position: Point,
    pub value: T,
}

/// Items sorted into square cells that hold about one of them, and are at least a pixel wide.
pub(super) struct PointGrid<T> {
    origin: Point,
    cell_side: f32,
    /// Columns and rows.
    size: [usize; 2],
    /// Cell by cell.
    items: Vec<Located<T>>,
    /// Where each cell starts among the items, and where the last ends.
    starts: Vec<u32>,
}

impl<T: Copy> PointGrid<T> {
    pub fn new(items: &[Located<T>]) -> Self {
        let mut origin = items.first().map_or(Point::zeros(), |item| item.position);
        let mut end = origin;
        for item in items {
            origin = origin.inf(&item.position);
            end = end.sup(&item.position);
        }
        let extent = end - origin;
        let area_an_item = extent.product() / items.len().max(1) as f32;
        let cell_side = area_an_item.sqrt().max(extent.max() / MOST_CELLS as f32).max(1.0);
        let size = [extent.x, extent.y].map(|length| ((length / cell_side) as usize).min(MOST_CELLS) + 1);
        let mut grid = Self { origin, cell_side, size, items: items.to_vec(), starts: vec![0; size[0] * size[1] + 1] };

        // A counting sort, which fills each cell from its end.
        let cells: Vec<usize> = items.iter().map(|item| grid.index_of(grid.cell_of(item.position))).collect();
        for &cell in &cells {
            grid.starts[cell] += 1;
        }
        for cell in 1..grid.starts.len() {
            grid.starts[cell] += grid.starts[cell - 1];
        }
        for (&item, cell) in items.iter().zip(cells) {
            grid.starts[cell] -= 1;
            grid.items[grid.starts[cell] as usize] = item;
        }
        grid
    }

    pub fn cell_side(&self) -> f32 {
        self.cell_side
    }

    /// The column and the row of the nearest cell.
    #[inline]
    fn cell_of(&self, point: Point) -> [usize; 2] {
        // The cast takes what lies before the origin to 0.
        let along = |axis: usize| ((point[axis] - self.origin[axis]) / self.cell_side) as u32 as usize;
        [along(0).min(self.size[0] - 1), along(1).min(self.size[1] - 1)]
    }

    #[inline]
    fn index_of(&self, [column, row]: [usize; 2]) -> usize {
        row * self.size[0] + column
    }

    /// The items in the cells that reach within `radius` of `point` on both axes.
    #[inline]
    pub fn near(&self, point: Point, radius: f32) -> impl Iterator<Item = &Located<T>> {
        let [left, top] = self.cell_of(point.add_scalar(-radius));
        let [right, bottom] = self.cell_of(point.add_scalar(radius));
        let start_of = move |column: usize, row: usize| self.starts[self.index_of([column, row])] as usize;
        (top..bottom + 1).flat_map(move |row| &self.items[start_of(left, row)..start_of(right.max(left) + 1, row)])
    }
}
