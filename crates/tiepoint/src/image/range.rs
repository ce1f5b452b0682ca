//! Which sample values stand for black and white.

/// The distances from black to white that files commonly use.
const USUAL_SPANS: [f64; 4] = [1.0, 255.0, 4095.0, 65535.0];

/// Black and white for a sample of finite grey values, which is reordered. `extremes` are those of the whole image.
pub(super) fn estimate(sample: &mut [f64], extremes: impl FnOnce() -> (f64, f64)) -> (f64, f64) {
    let Some(last) = sample.len().checked_sub(1) else { return (0.0, 1.0) };
    let mut percentile =
        |share: f64| *sample.select_nth_unstable_by((share * last as f64).round() as usize, f64::total_cmp).1;
    let (low, high) =
        Some((percentile(0.001), percentile(0.999))).filter(|(low, high)| low < high).unwrap_or_else(extremes);
    let span = high - low;
    match USUAL_SPANS.into_iter().find(|usual| (0.5 * usual..=1.5 * usual).contains(&span)) {
        Some(usual) if low >= -0.25 * usual && high <= 1.5 * usual => (0.0, usual),
        Some(usual) => (low, low + usual),
        None if span > 0.0 => (low, high),
        None => (low, low + low.abs().max(1.0)),
    }
}
