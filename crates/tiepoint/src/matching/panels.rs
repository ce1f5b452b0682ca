//! Descriptors as the CPU's matrix product reads them.

use super::set::Set;
use crate::error::Result;
use crate::features::DescriptorValues;

/// Above any real distance between bytes; two of them and a distance still fit 31 bits.
pub(super) const EXCLUDED: i32 = 1 << 29;
/// Words in a cache line.
const LINE: usize = 16;

/// How bytes go into 32-bit words. Floats take a word each.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub(super) enum Packing {
    /// Two in a word, widened to 16 bits.
    Pairs,
    /// Four in a word, as they are, for rows that meet [`Self::SignedQuads`].
    Quads,
    /// Four in a word, each less 128.
    SignedQuads,
}

/// Descriptors in panels of `lanes` rows, stored word by word so that one load serves many rows.
pub(super) struct Panels {
    words: Vec<i32>,
    /// Where the first panel starts: on a cache line.
    start: usize,
    /// Words in a descriptor.
    depth: usize,
    /// What each row adds to the rank of its distances, and [`EXCLUDED`] for padding and for zero descriptors.
    pub terms: Vec<i32>,
    pub signs: Vec<i32>,
}

impl Panels {
    pub fn new(set: Set, lanes: usize, packing: Packing) -> Result<Self> {
        let squared_norm = |row: &[u8]| row.iter().map(|&value| i32::from(value).pow(2)).sum();
        match (set.descriptors.values()?, packing) {
            (DescriptorValues::F32(values), _) => {
                Self::pack(set, values, lanes, |[value]| value.to_bits() as i32, |_| 0)
            }
            (DescriptorValues::U8(values), Packing::Pairs) => {
                Self::pack(set, values, lanes, |[low, high]| i32::from(low) | i32::from(high) << 16, squared_norm)
            }
            (DescriptorValues::U8(values), Packing::Quads) => {
                // |a|² − 2a·b = Σ a(a − 256) − 2a·(b − 128).
                let term = |row: &[u8]| row.iter().map(|&value| i32::from(value) * (i32::from(value) - 256)).sum();
                Self::pack(set, values, lanes, i32::from_le_bytes, term)
            }
            (DescriptorValues::U8(values), Packing::SignedQuads) => {
                // Flipping the top bit of a byte takes 128 from it, as a signed one.
                let encode = |bytes| (u32::from_le_bytes(bytes) ^ 0x8080_8080) as i32;
                Self::pack(set, values, lanes, encode, squared_norm)
            }
        }
    }

    /// `encode` makes a word of `PER_WORD` values, and `term` the term of a descriptor.
    fn pack<T: Copy + Default + PartialEq, const PER_WORD: usize>(
        set: Set,
        values: &[T],
        lanes: usize,
        encode: impl Fn([T; PER_WORD]) -> i32,
        term: impl Fn(&[T]) -> i32,
    ) -> Result<Self> {
        let length = set.descriptors.dimension();
        let padded = set.len().next_multiple_of(lanes);
        let depth = length.div_ceil(PER_WORD);
        let mut words = vec![0; padded * depth + LINE];
        let start = words.as_ptr().align_offset(LINE * size_of::<i32>()).min(LINE);
        let mut terms = vec![EXCLUDED; padded];
        let mut signs = set.signs()?;
        signs.resize(padded, 0);
        for (index, row) in values.chunks(length).enumerate() {
            if row.iter().all(|&value| value == T::default()) {
                continue;
            }
            terms[index] = term(row);
            let (whole, rest) = row.as_chunks::<PER_WORD>();
            let last = std::array::from_fn(|at| rest.get(at).copied().unwrap_or_default());
            let first_slot = start + index / lanes * lanes * depth + index % lanes;
            let slots = words[first_slot..].iter_mut().step_by(lanes).take(depth);
            for (slot, &values) in slots.zip(whole.iter().chain([&last])) {
                *slot = encode(values);
            }
        }
        Ok(Self { words, start, depth, terms, signs })
    }

    /// The rows, with their padding.
    pub fn len(&self) -> usize {
        self.terms.len()
    }

    #[inline(always)]
    pub fn panel(&self, first_row: usize, lanes: usize) -> &[i32] {
        &self.words[self.start + first_row * self.depth..][..lanes * self.depth]
    }
}
