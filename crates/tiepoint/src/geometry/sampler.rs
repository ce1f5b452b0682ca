//! Minimal samples as a pure function of the seed and the trial's number, so that any device draws the same ones.

use super::problem::Problem;

pub(super) struct Sampler {
    /// The best first, if `ranked`.
    pub pairs: Vec<[f32; 4]>,
    pub ranked: bool,
    pub seed: u32,
}

/// The "lowbias32" integer hash (Wellons 2018).
#[inline(always)]
fn mix(mut word: u32) -> u32 {
    word = (word ^ (word >> 16)).wrapping_mul(0x7feb_352d);
    word = (word ^ (word >> 15)).wrapping_mul(0x846c_a68b);
    word ^ (word >> 16)
}

impl Sampler {
    pub fn new(problem: &Problem, quality: Option<&[f32]>, seed: u64) -> Self {
        let narrow = |pair: &[f64; 4]| pair.map(|value| value as f32);
        let pairs = match quality {
            None => problem.pairs.iter().map(narrow).collect(),
            Some(quality) => {
                // Only the pools need to be in order, not the pairs within one.
                let mut rows: Vec<(f32, u32)> = quality.iter().copied().zip(0..).collect();
                for pool in (0..4).map(|halvings| problem.len() >> halvings).filter(|&pool| pool > 0) {
                    rows[..pool].select_nth_unstable_by(pool / 2, |a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
                }
                let best = (problem.len() >> 4).max(32).min(problem.len());
                rows[..best].sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
                rows.iter().map(|&(_, row)| narrow(&problem.pairs[row as usize])).collect()
            }
        };
        Self { pairs, ranked: quality.is_some(), seed: mix(seed as u32 ^ mix((seed >> 32) as u32 ^ 0x9e37_79b9)) }
    }

    /// The rows of the samples of 16 trials from `first_trial` on: `rows[k][lane]` for `k < size`.
    ///
    /// In the spirit of PROSAC, odd trials draw from the best half, quarter, ... 256th of ranked pairs. Even trials
    /// draw from all, so a misleading quality costs a factor of two at most. Floyd's algorithm keeps rows distinct.
    #[inline(always)]
    pub fn rows(&self, first_trial: u32, size: usize) -> [[u32; 16]; 7] {
        let count = self.pairs.len() as u32;
        let (mut pools, mut states) = ([count; 16], [0; 16]);
        for lane in 0..16 {
            let trial = first_trial + lane as u32;
            if self.ranked && trial % 2 == 1 {
                pools[lane] = (count >> (1 + trial / 2 % 8)).max(3 * size as u32 + trial / 64).min(count);
            }
            states[lane] = mix(trial ^ self.seed);
        }
        let mut rows = [[0; 16]; 7];
        for k in 0..size {
            let (mut drawn, mut last) = ([0; 16], [0; 16]);
            for lane in 0..16 {
                last[lane] = pools[lane] - (size - k) as u32;
                let random = mix(states[lane].wrapping_add((k as u32).wrapping_mul(0x9e37_79b9)));
                drawn[lane] = ((u64::from(random) * u64::from(last[lane] + 1)) >> 32) as u32;
            }
            for earlier in &rows[..k] {
                for lane in 0..16 {
                    drawn[lane] = if earlier[lane] == drawn[lane] { last[lane] } else { drawn[lane] };
                }
            }
            rows[k] = drawn;
        }
        rows
    }
}
