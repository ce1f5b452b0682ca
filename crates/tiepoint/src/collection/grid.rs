//! Finding the points near a place.

use nalgebra::Vector2;

pub(super) type Point = Vector2<f32>;

/// Points with a value each, sorted into square cells that hold about one of them.
pub(super) struct Grid<T> {
    origin: Point,
    cell: f32,
    size: [usize; 2],
    /// Cell by cell, and where each cell starts.
    items: Vec<(Point, T)>,
    starts: Vec<u32>,
}

impl<T: Copy> Grid<T> {
    pub fn new(items: Vec<(Point, T)>) -> Self {
        let start = items.first().map_or(Point::zeros(), |item| item.0);
        let (origin, end) =
            items.iter().fold((start, start), |(low, high), item| (low.inf(&item.0), high.sup(&item.0)));
        let extent = end - origin;
        let cell = (extent.product() / items.len().max(1) as f32).sqrt().max(extent.max() / 512.0).max(1.0);
        let size = [extent.x, extent.y].map(|length| ((length / cell) as usize).min(512) + 1);
        let mut grid = Self { origin, cell, size, items: items.clone(), starts: vec![0; size[0] * size[1] + 1] };
        let cells: Vec<usize> = items.iter().map(|item| grid.cell_of(item.0)).map(|[x, y]| y * size[0] + x).collect();
        // A counting sort, which fills each cell from its end.
        cells.iter().for_each(|&cell| grid.starts[cell] += 1);
        (1..grid.starts.len()).for_each(|cell| grid.starts[cell] += grid.starts[cell - 1]);
        for (item, cell) in items.into_iter().zip(cells) {
            grid.starts[cell] -= 1;
            grid.items[grid.starts[cell] as usize] = item;
        }
        grid
    }

    /// The side of a cell.
    pub fn cell(&self) -> f32 {
        self.cell
    }

    #[inline]
    fn cell_of(&self, point: Point) -> [usize; 2] {
        [0, 1].map(|axis| (((point[axis] - self.origin[axis]) / self.cell) as u32 as usize).min(self.size[axis] - 1))
    }

    /// The items in the cells that reach within `radius` of `point` on both axes.
    #[inline]
    pub fn near(&self, point: Point, radius: f32) -> impl Iterator<Item = &(Point, T)> {
        let ([left, top], [right, bottom]) =
            (self.cell_of(point.add_scalar(-radius)), self.cell_of(point.add_scalar(radius)));
        let start = move |x: usize, y: usize| self.starts[y * self.size[0] + x] as usize;
        (top..bottom + 1).flat_map(move |y| &self.items[start(left, y)..start(right.max(left) + 1, y)])
    }
}
