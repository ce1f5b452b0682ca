//! Order statistics.

use std::cmp::Ordering;

/// 1 / Φ⁻¹(¾): the standard deviation of normal noise over the median of its size.
pub(crate) const SIGMA_PER_MEDIAN: f64 = 1.4826;

/// A float in its total order, in which NaN lies beyond infinity.
pub(crate) trait Float: Copy {
    fn order(&self, other: &Self) -> Ordering;
}

impl Float for f32 {
    fn order(&self, other: &Self) -> Ordering {
        self.total_cmp(other)
    }
}

impl Float for f64 {
    fn order(&self, other: &Self) -> Ordering {
        self.total_cmp(other)
    }
}

/// The value that `rank` others are below. It reorders `values`.
pub(crate) fn at_rank<T: Float>(values: &mut [T], rank: usize) -> T {
    *values.select_nth_unstable_by(rank, T::order).1
}

/// The value that a `share` under 1 of the others are below. It reorders `values`, which must not be empty.
pub(crate) fn quantile<T: Float>(values: &mut [T], share: f64) -> T {
    at_rank(values, (share * values.len() as f64) as usize)
}
