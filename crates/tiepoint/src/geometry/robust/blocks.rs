//! Data laid out for vector lanes.
//!
//! A block holds `LANES` data: one row for each of a datum's numbers, and then a row of weights. Padding has weight 0.
//! The data are shuffled, so that any leading blocks are a fair sample.

use std::marker::PhantomData;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::numbers::Numbers;

/// Consecutive blocks of data of the type `D`, with numbers of the type `T`.
#[derive(Clone, Copy)]
pub(crate) struct DataBlocks<'a, D, T, const LANES: usize> {
    rows: &'a [[T; LANES]],
    datum: PhantomData<D>,
}

/// One of [`DataBlocks`].
#[derive(Clone, Copy)]
pub(crate) struct DataBlock<'a, D, T, const LANES: usize>(DataBlocks<'a, D, T, LANES>);

impl<'a, D: Numbers<f64>, T: Copy, const LANES: usize> DataBlocks<'a, D, T, LANES> {
    const ROWS_A_BLOCK: usize = D::LEN + 1;

    #[inline(always)]
    fn new(rows: &'a [[T; LANES]]) -> Self {
        Self { rows, datum: PhantomData }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.rows.len() / Self::ROWS_A_BLOCK
    }

    #[inline(always)]
    pub fn slice(&self, blocks: Range<usize>) -> Self {
        Self::new(&self.rows[blocks.start * Self::ROWS_A_BLOCK..blocks.end * Self::ROWS_A_BLOCK])
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = DataBlock<'a, D, T, LANES>> + use<'a, D, T, LANES> {
        self.rows.chunks_exact(Self::ROWS_A_BLOCK).map(|rows| DataBlock(Self::new(rows)))
    }

    /// All numbers, as a kernel reads them.
    pub fn values(&self) -> &'a [T] {
        self.rows.as_flattened()
    }
}

impl<D: Numbers<f64>, T: Copy, const LANES: usize> DataBlock<'_, D, T, LANES> {
    #[inline(always)]
    pub fn data<S: Simd, V: SimdFloat<S, Element = T>>(&self, simd: S) -> D::Of<V> {
        let mut data = D::filled(self.weights(simd));
        for (lanes, row) in data.as_mut().iter_mut().zip(self.0.rows) {
            *lanes = V::from_slice(simd, row);
        }
        data
    }

    #[inline(always)]
    pub fn weights<S: Simd, V: SimdFloat<S, Element = T>>(&self, simd: S) -> V {
        V::from_slice(simd, &self.0.rows[D::LEN])
    }
}

/// The same data in the same order twice: in `f32` to score hypotheses, and in `f64` to refine models.
pub(super) struct BlockedData<D> {
    single: Vec<[f32; 16]>,
    double: Vec<[f64; 8]>,
    datum: PhantomData<D>,
}

impl<D: Numbers<f64>> BlockedData<D> {
    pub fn new(data: &[D], weights: &[f32]) -> Self {
        let rows_a_block = D::LEN + 1;
        let mut single = vec![[0.0; 16]; data.len().div_ceil(16) * rows_a_block];
        let mut double = vec![[0.0; 8]; data.len().div_ceil(8) * rows_a_block];
        for (place, index) in scattered(data.len()).enumerate() {
            let single_block = &mut single[place / 16 * rows_a_block..][..rows_a_block];
            let double_block = &mut double[place / 8 * rows_a_block..][..rows_a_block];
            for (row, &value) in data[index].as_ref().iter().enumerate() {
                single_block[row][place % 16] = value as f32;
                double_block[row][place % 8] = value;
            }
            single_block[D::LEN][place % 16] = weights[index];
            double_block[D::LEN][place % 8] = weights[index].into();
        }
        Self { single, double, datum: PhantomData }
    }

    pub fn single(&self) -> DataBlocks<'_, D, f32, 16> {
        DataBlocks::new(&self.single)
    }

    pub fn double(&self) -> DataBlocks<'_, D, f64, 8> {
        DataBlocks::new(&self.double)
    }
}

/// 1/φ. Steps of the golden section spread every leading part of a sequence evenly.
const GOLDEN_SECTION: f64 = 0.618;

/// Each of `0..count` once, in an order of which every leading part is a fair sample.
pub(crate) fn scattered(count: usize) -> impl Iterator<Item = usize> {
    let mut step = (count as f64 * GOLDEN_SECTION) as usize;
    while greatest_common_divisor(step, count) != 1 {
        step += 1;
    }
    let next = move |index: &usize| Some(if index + step >= count { index + step - count } else { index + step });
    std::iter::successors(Some(0), next).take(count)
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
