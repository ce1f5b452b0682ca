//! Which sample values stand for black and white.

/// The distances from black to white that files commonly use.
const USUAL_SPANS: [f64; 4] = [1.0, 255.0, 4095.0, 65535.0];

/// Black and white for a sample of finite grey values, which is reordered. `extremes` are those of the whole image.
pub(super) fn estimate(sample: &mut [f64], extremes: impl FnOnce() -> (f64, f64)) -> (f64, f64) {
    let mut percentile = |share: f64| {
        let rank = (share * sample.len().checked_sub(1)? as f64).round() as usize;
        Some(*sample.select_nth_unstable_by(rank, f64::total_cmp).1)
    };
    let (low, high) =
        percentile(0.001).zip(percentile(0.999)).filter(|(low, high)| low < high).unwrap_or_else(extremes);
    if low > high {
        return (0.0, 1.0);
    }
    let span = high - low;
    match USUAL_SPANS.into_iter().find(|usual| (0.5 * usual..=1.5 * usual).contains(&span)) {
        Some(usual) if low >= -0.25 * usual && high <= 1.5 * usual => (0.0, usual),
        Some(usual) => (low, low + usual),
        None if span > 0.0 => (low, high),
        None => (low, low + low.abs().max(1.0)),
    }
}
