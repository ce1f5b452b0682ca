//! Fills pixels that have no data, so that the rim of a hole is no edge and makes no features.
//!
//! This is the pull-push of Gortler et al., "The Lumigraph" (1996), section 3.5: average the known pixels down a
//! pyramid until no hole is left, then fill each level's holes by interpolating the level above it.

/// Replaces each NaN by a smooth blend of the values around it; 0.5 where there is none at all.
pub(super) fn fill(pixels: &mut [f32], width: usize, height: usize) {
    if !pixels.iter().any(|value| value.is_nan()) {
        return;
    }
    if pixels.len() == 1 {
        return pixels.fill(0.5);
    }
    let (coarse_width, coarse_height) = (width.div_ceil(2), height.div_ceil(2));
    let mut coarse = Vec::with_capacity(coarse_width * coarse_height);
    for rows in pixels.chunks(2 * width) {
        let (upper, lower) = (&rows[..width], &rows[rows.len() - width..]);
        coarse.extend(upper.chunks(2).zip(lower.chunks(2)).map(|(upper, lower)| {
            let known = upper.iter().chain(lower).filter(|value| !value.is_nan());
            let (sum, count) = known.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
            sum / count
        }));
    }
    fill(&mut coarse, coarse_width, coarse_height);
    // A fine pixel lies a quarter of a coarse pixel from the nearest coarse one, towards the next.
    let next = |at: usize, size: usize| {
        if at.is_multiple_of(2) { (at / 2).saturating_sub(1) } else { (at / 2 + 1).min(size - 1) }
    };
    let holes: Vec<usize> = (0..pixels.len()).filter(|&index| pixels[index].is_nan()).collect();
    for &index in &holes {
        let (x, y) = (index % width, index / width);
        let across = |row: &[f32]| 0.75 * row[x / 2] + 0.25 * row[next(x, coarse_width)];
        let row = |y: usize| &coarse[y * coarse_width..];
        pixels[index] = 0.75 * across(row(y / 2)) + 0.25 * across(row(next(y, coarse_height)));
    }
    // A few Gauss-Seidel sweeps of Laplace's equation close the step that remains at the rim.
    for &index in (0..SWEEPS).flat_map(|_| &holes) {
        let (x, y) = (index % width, index / width);
        let beside = pixels[index - usize::from(x > 0)] + pixels[index + usize::from(x + 1 < width)];
        let (above, below) = (index - width * usize::from(y > 0), index + width * usize::from(y + 1 < height));
        pixels[index] = 0.25 * (beside + pixels[above] + pixels[below]);
    }
}

const SWEEPS: usize = 3;

#[cfg(test)]
mod tests {
    #[test]
    fn a_hole_in_a_ramp_is_filled_without_a_step() {
        let (width, height) = (101, 75);
        let ramp = |index: usize| (index % width) as f32 / width as f32;
        let in_hole = |index: usize| (30..70).contains(&(index % width)) && (20..50).contains(&(index / width));
        let mut pixels: Vec<_> = (0..width * height).map(|at| if in_hole(at) { f32::NAN } else { ramp(at) }).collect();
        super::fill(&mut pixels, width, height);
        for (index, value) in pixels.iter().enumerate() {
            assert!((value - ramp(index)).abs() <= if in_hole(index) { 0.03 } else { 0.0 }, "{index}: {value}");
        }
    }
}
