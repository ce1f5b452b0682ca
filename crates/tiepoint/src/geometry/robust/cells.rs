//! Counting points in the cells of an endless grid.

/// Adding 1.5 · 2⁵² to a double leaves the nearest integer in its low bits.
const ROUNDING_OFFSET: f64 = 6_755_399_441_055_744.0;
/// Odd multipliers with well mixed bits; the first is 2⁶⁴/φ, as in Fibonacci hashing.
const MULTIPLIERS: [u64; 2] = [0x9e37_79b9_7f4a_7c15, 0xd1b5_4a32_d192_ed03];
/// Slots for each occupied cell, at the least. Linear probing is quick in a table that is two thirds empty.
const SLOTS_A_CELL: usize = 3;

#[derive(Clone, Copy, Default)]
struct Slot {
    /// Tells apart the cells that hash to one place.
    tag: u32,
    /// Zero if the slot is free.
    count: u32,
}

/// A hash table with linear probing.
pub(crate) struct CellCounts {
    slots: Vec<Slot>,
}

impl CellCounts {
    /// Room for `count` occupied cells.
    pub fn new(count: usize) -> Self {
        Self { slots: vec![Slot::default(); (SLOTS_A_CELL * count + 2).next_power_of_two()] }
    }

    /// The slot of the cell that holds a point, given in cells. It stays that cell's once something is added to it.
    #[inline]
    pub fn slot(&mut self, x: f64, y: f64) -> usize {
        let column = (x + ROUNDING_OFFSET).to_bits();
        let row = (y + ROUNDING_OFFSET).to_bits();
        let hash = (column.wrapping_mul(MULTIPLIERS[0]) ^ row).wrapping_mul(MULTIPLIERS[1]);
        // The high bits of a product are the best mixed, so they choose the place, and the middle ones are the tag.
        let mask = self.slots.len() - 1;
        let mut slot = hash.rotate_left(24) as usize & mask;
        let tag = (hash >> 16) as u32;
        while self.slots[slot].count > 0 && self.slots[slot].tag != tag {
            slot = (slot + 1) & mask;
        }
        self.slots[slot].tag = tag;
        slot
    }

    #[inline]
    pub fn count(&self, slot: usize) -> u32 {
        self.slots[slot].count
    }

    #[inline]
    pub fn add(&mut self, slot: usize, count: u32) {
        self.slots[slot].count += count;
    }
}
