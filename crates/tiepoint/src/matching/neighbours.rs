//! What a search keeps of each row and column.
//!
//! Distances are compared as *ranks*: the squared distance itself for bytes, and its bits for floats, which order
//! the same way because it is never negative.

use bytemuck::{Pod, Zeroable};

use crate::Element;

/// A descriptor of the other set.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Neighbour {
    /// Its row.
    pub index: u32,
    /// The L2 distance to it.
    pub distance: f32,
}

/// The rank of no neighbour, above every real one.
pub(super) const FAR: u32 = 0x7f80_0000;

/// The two nearest of a row, as `neighbours.slang` lays them out.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Nearest {
    /// The top bit of the first says that this row is also its column's nearest.
    index: [u32; 2],
    pub rank: [u32; 2],
}

const MUTUAL: u32 = 1 << 31;

impl Nearest {
    pub const NONE: Self = Self { index: [0; 2], rank: [FAR; 2] };

    /// Columns are offered in rising order, so that a tie keeps the lower.
    #[inline(always)]
    pub fn offer(&mut self, index: u32, rank: u32) {
        if rank < self.rank[0] {
            *self = Self { index: [index, self.index[0]], rank: [rank, self.rank[0]] };
        } else if rank < self.rank[1] {
            (self.index[1], self.rank[1]) = (index, rank);
        }
    }

    pub fn is_mutual(&self) -> bool {
        self.index[0] & MUTUAL != 0
    }

    pub fn neighbours(&self, element: Element) -> [Option<Neighbour>; 2] {
        let squared = |rank: u32| if element == Element::U8 { rank as f32 } else { f32::from_bits(rank) };
        let neighbour =
            |at: usize| Neighbour { index: self.index[at] & !MUTUAL, distance: squared(self.rank[at]).sqrt() };
        [0, 1].map(|at| (self.rank[at] < FAR).then(|| neighbour(at)))
    }
}

/// The nearest row of each column.
pub(super) struct Columns {
    pub rank: Vec<i32>,
    pub row: Vec<i32>,
}

impl Columns {
    pub fn new(count: usize) -> Self {
        Self { rank: vec![FAR as i32; count], row: vec![0; count] }
    }

    /// Takes in the result for later rows.
    pub fn merge(mut self, later: Self) -> Self {
        let own = self.rank.iter_mut().zip(&mut self.row);
        for ((rank, row), (&other_rank, &other_row)) in own.zip(later.rank.iter().zip(&later.row)) {
            (*rank, *row) = if other_rank < *rank { (other_rank, other_row) } else { (*rank, *row) };
        }
        self
    }

    pub fn mark_mutual(&self, rows: &mut [Nearest]) {
        for (row, nearest) in rows.iter_mut().enumerate().filter(|(_, nearest)| nearest.rank[0] < FAR) {
            if self.row[nearest.index[0] as usize] as usize == row {
                nearest.index[0] |= MUTUAL;
            }
        }
    }
}
