//! Which sample values stand for black and white.

/// The distances from black to white that files commonly use: floats, and 8, 12 and 16 bits.
const USUAL_SPANS: [f64; 4] = [1.0, 255.0, 4095.0, 65535.0];
/// Percentiles are taken from about this many pixels, which leaves some 65 of them in each tail.
const SAMPLE_SIZE: usize = 1 << 16;
/// The shares of the pixels that are darker than the two percentiles. The tails may be dead or hot pixels.
const PERCENTILES: [f64; 2] = [0.001, 0.999];

/// The sample has every this many pixels of each row.
pub(super) fn sample_step(width: usize, height: usize) -> usize {
    (width * height / SAMPLE_SIZE).max(1)
}

/// Each row starts at another column, by Knuth's multiplicative hash, so that the sample cannot fall in step with a
/// pattern. Twin: `foreign_sample` in `foreign.cu`.
pub(super) fn first_column(y: usize, step: usize) -> usize {
    (y.wrapping_mul(0x9e37_79b9) >> 8) % step
}

/// The darkest and brightest values that count.
#[derive(Clone, Copy)]
pub(super) struct Extremes {
    low: f64,
    high: f64,
}

impl Extremes {
    /// Those of no values at all.
    pub const NONE: Self = Self { low: f64::MAX, high: f64::MIN };

    /// The percentiles of finite values, which are reordered. If they are equal, the whole image must decide.
    pub fn of_sample(sample: &mut [f64]) -> Option<Self> {
        let last = sample.len().checked_sub(1)?;
        let [low, high] = PERCENTILES.map(|share| {
            let rank = (share * last as f64).round() as usize;
            let (_, value, _) = sample.select_nth_unstable_by(rank, f64::total_cmp);
            *value
        });
        (low < high).then_some(Self { low, high })
    }

    pub fn include(&mut self, value: f64) {
        self.low = self.low.min(value);
        self.high = self.high.max(value);
    }

    /// Black and white. Values that span about as much as a usual range keep its contrast; others are stretched.
    pub fn range(self) -> (f64, f64) {
        let Self { low, high } = self;
        if low > high {
            return (0.0, 1.0);
        }
        let span = high - low;
        let usual_span = USUAL_SPANS.into_iter().find(|usual| (0.5 * usual..=1.5 * usual).contains(&span));
        match usual_span {
            Some(usual) if low >= -0.25 * usual && high <= 1.5 * usual => (0.0, usual),
            Some(usual) => (low, low + usual),
            None if span > 0.0 => (low, high),
            None => (low, low + low.abs().max(1.0)),
        }
    }
}
