//! All distances on the CPU, as a blocked matrix product with the selection fused in.
//!
//! For bytes, |a − b|² = |a|² + |b|² − 2a·b is exact in 32 bits. Floats sum their squared differences instead,
//! because that form does not cancel.

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::Set;
use super::neighbours::{Columns, FAR, Nearest};
use crate::{DescriptorValues, Engine, Result};

/// How two 32-bit words of descriptors combine.
trait Product<S: Simd>: Copy + Sync {
    /// Whether sums are the bits of float distances, and not integer dot products.
    const FLOAT: bool = false;
    fn add(self, simd: S, sum: S::i32s, row: S::i32s, columns: S::i32s) -> S::i32s;
}

/// One float in a word.
#[derive(Clone, Copy)]
struct Floats;

impl<S: Simd> Product<S> for Floats {
    const FLOAT: bool = true;

    #[inline(always)]
    fn add(self, _: S, sum: S::i32s, row: S::i32s, columns: S::i32s) -> S::i32s {
        let difference = row.bitcast::<S::f32s>() - columns.bitcast::<S::f32s>();
        difference.mul_add(difference, sum.bitcast::<S::f32s>()).bitcast()
    }
}

/// Two bytes in a word, widened to 16 bits.
#[derive(Clone, Copy)]
struct Pairs;

impl<S: Simd> Product<S> for Pairs {
    #[inline(always)]
    fn add(self, _: S, sum: S::i32s, row: S::i32s, columns: S::i32s) -> S::i32s {
        sum + row.bitcast::<S::i16s>().pairwise_dot_product(columns.bitcast::<S::i16s>())
    }
}

/// Four bytes in a word. VNNI wants one side signed, so columns hold b − 128, and a·b = a·(b − 128) + 128·Σa.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
struct Quads;

#[cfg(target_arch = "x86_64")]
impl Product<fearless_simd::Avx512> for Quads {
    #[inline(always)]
    fn add(self, simd: fearless_simd::Avx512, sum: Lanes512, row: Lanes512, columns: Lanes512) -> Lanes512 {
        use std::arch::x86_64::{__m512i, _mm512_dpbusd_epi32};
        fearless_simd::kernel!(
            #[inline(always)]
            fn dot(simd: Avx512, sum: __m512i, row: __m512i, columns: __m512i) -> __m512i {
                _mm512_dpbusd_epi32(sum, row, columns)
            }
        );
        dot(simd, sum.into(), row.into(), columns.into()).simd_into(simd)
    }
}

#[cfg(target_arch = "x86_64")]
type Lanes512 = fearless_simd::i32x16<fearless_simd::Avx512>;

/// Descriptors in panels of `lanes` rows, stored word by word so that one load serves many rows.
struct Panels {
    words: Vec<i32>,
    /// Where the first panel starts: on a cache line.
    start: usize,
    /// Words in a descriptor.
    depth: usize,
    /// What each row adds to the rank of its distances, and `EXCLUDED` for padding and for zero descriptors.
    terms: Vec<i32>,
    signs: Vec<i32>,
}

/// Above any real distance between bytes; two of them and a distance still fit 31 bits.
const EXCLUDED: i32 = 1 << 29;

impl Panels {
    /// `encode` makes a word of `PER_WORD` values, and `term` the term of a descriptor.
    fn new<T: Copy + Default + PartialEq, const PER_WORD: usize>(
        set: Set,
        values: &[T],
        lanes: usize,
        encode: impl Fn([T; PER_WORD]) -> i32,
        term: impl Fn(&[T]) -> i32,
    ) -> Result<Self> {
        let (length, padded) = (set.descriptors.dimension(), set.len().next_multiple_of(lanes));
        let depth = length.div_ceil(PER_WORD);
        let (mut words, mut terms, mut signs) = (vec![0; padded * depth + 16], vec![EXCLUDED; padded], set.signs()?);
        let start = words.as_ptr().align_offset(64).min(16);
        signs.resize(padded, 0);
        for (index, row) in values.chunks(length).enumerate() {
            if row.iter().all(|&value| value == T::default()) {
                continue;
            }
            terms[index] = term(row);
            let (whole, rest) = row.as_chunks::<PER_WORD>();
            let last = std::array::from_fn(|at| rest.get(at).copied().unwrap_or_default());
            let slots = words[start + index / lanes * lanes * depth + index % lanes..].iter_mut().step_by(lanes);
            slots.take(depth).zip(whole.iter().chain([&last])).for_each(|(slot, &values)| *slot = encode(values));
        }
        Ok(Self { words, start, depth, terms, signs })
    }

    #[inline(always)]
    fn panel(&self, first_row: usize, lanes: usize) -> &[i32] {
        &self.words[self.start + first_row * self.depth..][..lanes * self.depth]
    }
}

/// The two nearest of each row of the first set. Call it on the engine's threads.
pub(super) fn search(engine: &Engine, sets: [Set; 2]) -> Result<Vec<Nearest>> {
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = engine.simd().as_avx512() {
        let (DescriptorValues::U8(first), DescriptorValues::U8(second)) = values(sets)? else {
            return search_widened::<_, 6, 4>(simd, engine, sets);
        };
        let shifted = |row: &[u8]| row.iter().map(|&value| i32::from(value) * (i32::from(value) - 256)).sum();
        let (rows, columns) = rayon::join(
            || Panels::new(sets[0], first, 6, i32::from_le_bytes, shifted),
            || {
                Panels::new(
                    sets[1],
                    second,
                    64,
                    |bytes| i32::from_le_bytes(bytes) ^ 0x8080_8080_u32 as i32,
                    squared_norm,
                )
            },
        );
        return search_panels::<_, _, 6, 4>(simd, Quads, engine, sets, &rows?, &columns?);
    }
    dispatch!(engine.simd(), simd => search_widened::<_, 5, 2>(simd, engine, sets))
}

pub(super) fn values(sets: [Set<'_>; 2]) -> Result<(DescriptorValues<'_>, DescriptorValues<'_>)> {
    Ok((sets[0].descriptors.values()?, sets[1].descriptors.values()?))
}

fn squared_norm(row: &[u8]) -> i32 {
    row.iter().map(|&value| i32::from(value).pow(2)).sum()
}

fn search_widened<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    engine: &Engine,
    sets: [Set; 2],
) -> Result<Vec<Nearest>> {
    let pack = |set: Set, lanes| match set.descriptors.values()? {
        DescriptorValues::U8(values) => {
            Panels::new(set, values, lanes, |[low, high]| i32::from(low) | i32::from(high) << 16, squared_norm)
        }
        DescriptorValues::F32(values) => Panels::new(set, values, lanes, |[value]| value.to_bits() as i32, |_| 0),
    };
    let (rows, columns) = rayon::join(|| pack(sets[0], ROWS), || pack(sets[1], VECTORS * S::i32s::LEN));
    match sets[0].descriptors.element() {
        crate::Element::U8 => search_panels::<S, _, ROWS, VECTORS>(simd, Pairs, engine, sets, &rows?, &columns?),
        crate::Element::F32 => search_panels::<S, _, ROWS, VECTORS>(simd, Floats, engine, sets, &rows?, &columns?),
    }
}

fn search_panels<S: Simd, P: Product<S>, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    product: P,
    engine: &Engine,
    sets: [Set; 2],
    rows: &Panels,
    columns: &Panels,
) -> Result<Vec<Nearest>> {
    // A band's rows stay in the second-level cache while each panel of columns passes over them.
    let band = ROWS * (rows.terms.len() / (4 * ROWS * engine.threads())).clamp(8, 64);
    let signed = sets.iter().all(|set| set.signed.is_some());
    let mut nearest = vec![Nearest::NONE; rows.terms.len()];
    let fresh = || Columns::new(columns.terms.len());
    let bands = nearest.par_chunks_mut(band).enumerate().try_fold(fresh, |mut best, (index, nearest)| {
        engine.checkpoint()?;
        let band = Band { rows, columns, first_row: index * band, signed };
        simd.vectorize(
            #[inline(always)]
            || band.scan::<S, P, ROWS, VECTORS>(simd, product, nearest, &mut best),
        );
        Ok(best)
    });
    let best = bands.try_reduce_with(|earlier, later| Ok(earlier.merge(later))).transpose()?;
    nearest.truncate(sets[0].len());
    best.inspect(|best| best.mark_mutual(&mut nearest));
    Ok(nearest)
}

struct Band<'a> {
    rows: &'a Panels,
    columns: &'a Panels,
    first_row: usize,
    signed: bool,
}

impl Band<'_> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "the loops unroll into registers")]
    fn scan<S: Simd, P: Product<S>, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        product: P,
        nearest: &mut [Nearest],
        best: &mut Columns,
    ) {
        let (lanes, zero, far) = (S::i32s::LEN, S::i32s::splat(simd, 0), S::i32s::splat(simd, FAR as i32));
        let width = VECTORS * lanes;
        for first_column in (0..self.columns.terms.len()).step_by(width) {
            let panel = self.columns.panel(first_column, width);
            let (terms, signs) =
                (&self.columns.terms[first_column..][..width], &self.columns.signs[first_column..][..width]);
            let (best_rank, best_row) =
                (&mut best.rank[first_column..][..width], &mut best.row[first_column..][..width]);
            let needs_mask = P::FLOAT || self.signed || terms.contains(&EXCLUDED);
            for (group, nearest) in nearest.as_chunks_mut::<ROWS>().0.iter_mut().enumerate() {
                let first_row = self.first_row + group * ROWS;
                let mut sums = [[zero; VECTORS]; ROWS];
                for (row_words, column_words) in
                    self.rows.panel(first_row, ROWS).chunks_exact(ROWS).zip(panel.chunks_exact(width))
                {
                    for row in 0..ROWS {
                        let word = S::i32s::splat(simd, row_words[row]);
                        for vector in 0..VECTORS {
                            let words = S::i32s::from_slice(simd, &column_words[vector * lanes..][..lanes]);
                            sums[row][vector] = product.add(simd, sums[row][vector], word, words);
                        }
                    }
                }
                let (mut known_ranks, mut known_rows) = ([zero; VECTORS], [zero; VECTORS]);
                for vector in 0..VECTORS {
                    known_ranks[vector] = S::i32s::from_slice(simd, &best_rank[vector * lanes..][..lanes]);
                    known_rows[vector] = S::i32s::from_slice(simd, &best_row[vector * lanes..][..lanes]);
                }
                for (row, (sums, nearest)) in (first_row..).zip(sums.iter().zip(nearest)) {
                    let (row_term, row_sign) = (self.rows.terms[row], self.rows.signs[row]);
                    if row_term == EXCLUDED {
                        continue;
                    }
                    let (mut ranks, mut least) = (*sums, far);
                    for (vector, rank) in ranks.iter_mut().enumerate() {
                        let at = vector * lanes..(vector + 1) * lanes;
                        let term = S::i32s::from_slice(simd, &terms[at.clone()]);
                        if !P::FLOAT {
                            *rank = term + row_term - *rank - *rank;
                        }
                        if needs_mask {
                            let opposed = (S::i32s::from_slice(simd, &signs[at]) * row_sign).simd_lt(zero);
                            *rank = (opposed | term.simd_eq(S::i32s::splat(simd, EXCLUDED))).select(far, *rank);
                        }
                        known_rows[vector] = rank
                            .simd_lt(known_ranks[vector])
                            .select(S::i32s::splat(simd, row as i32), known_rows[vector]);
                        known_ranks[vector] = rank.min(known_ranks[vector]);
                        least = least.min(*rank);
                    }
                    // A row's second best improves about 2·ln n times, so this branch is rarely taken.
                    let bound = S::i32s::splat(simd, nearest.rank[1] as i32);
                    if least.simd_lt(bound).any_true() {
                        let mut closer = 0;
                        for vector in 0..VECTORS {
                            closer |= ranks[vector].simd_lt(bound).to_bitmask() << (vector * lanes);
                        }
                        while closer != 0 {
                            let at = closer.trailing_zeros() as usize;
                            nearest.offer((first_column + at) as u32, ranks[at / lanes][at % lanes] as u32);
                            closer &= closer - 1;
                        }
                    }
                }
                for vector in 0..VECTORS {
                    known_ranks[vector].store_slice(&mut best_rank[vector * lanes..][..lanes]);
                    known_rows[vector].store_slice(&mut best_row[vector * lanes..][..lanes]);
                }
            }
        }
    }
}
