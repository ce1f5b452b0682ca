//! Fills pixels that have no data, so that the rim of a hole is no edge and makes no features.
//!
//! This is the pull-push of Gortler et al., "The Lumigraph" (1996), section 3.5: average the known pixels down a
//! pyramid until no hole is left, then fill each level's holes by interpolating the level above it.

/// Gauss-Seidel sweeps at each level. Each smooths one pixel further from the rim.
const SWEEPS: usize = 3;

/// Replaces each NaN by a smooth blend of the values around it; 0.5 where there is none at all.
pub(super) fn fill(pixels: &mut [f32], width: usize, height: usize) {
    if !pixels.iter().any(|value| value.is_nan()) {
        return;
    }
    if pixels.len() == 1 {
        pixels[0] = 0.5;
        return;
    }
    let coarse_width = width.div_ceil(2);
    let coarse_height = height.div_ceil(2);
    let mut coarse = halve(pixels, width);
    fill(&mut coarse, coarse_width, coarse_height);

    let holes: Vec<usize> = (0..pixels.len()).filter(|&index| pixels[index].is_nan()).collect();
    // A fine pixel lies a quarter of a coarse pixel from the nearest coarse one, towards the next.
    let next = |at: usize, size: usize| {
        if at.is_multiple_of(2) { (at / 2).saturating_sub(1) } else { (at / 2 + 1).min(size - 1) }
    };
    for &index in &holes {
        let x = index % width;
        let y = index / width;
        let across = |row: usize| {
            let row = &coarse[row * coarse_width..];
            0.75 * row[x / 2] + 0.25 * row[next(x, coarse_width)]
        };
        pixels[index] = 0.75 * across(y / 2) + 0.25 * across(next(y, coarse_height));
    }

    // Relaxing Laplace's equation closes the step that remains at the rim.
    for _ in 0..SWEEPS {
        for &index in &holes {
            let x = index % width;
            let y = index / width;
            let left = pixels[if x > 0 { index - 1 } else { index }];
            let right = pixels[if x + 1 < width { index + 1 } else { index }];
            let above = pixels[if y > 0 { index - width } else { index }];
            let below = pixels[if y + 1 < height { index + width } else { index }];
            pixels[index] = 0.25 * (left + right + above + below);
        }
    }
}

/// The mean of the known pixels in each block of 2 × 2, which is NaN where none is known.
fn halve(pixels: &[f32], width: usize) -> Vec<f32> {
    let mut means = Vec::with_capacity(width.div_ceil(2) * pixels.len().div_ceil(2 * width));
    for rows in pixels.chunks(2 * width) {
        let upper = &rows[..width];
        let lower = &rows[rows.len() - width..];
        for (upper, lower) in upper.chunks(2).zip(lower.chunks(2)) {
            let mut sum = 0.0;
            let mut count = 0.0;
            for value in upper.iter().chain(lower).filter(|value| !value.is_nan()) {
                sum += value;
                count += 1.0;
            }
            means.push(sum / count);
        }
    }
    means
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_hole_in_a_ramp_is_filled_without_a_step() {
        let width = 101;
        let height = 75;
        let ramp = |index: usize| (index % width) as f32 / width as f32;
        let in_hole = |index: usize| (30..70).contains(&(index % width)) && (20..50).contains(&(index / width));
        let mut pixels: Vec<_> = (0..width * height).map(|at| if in_hole(at) { f32::NAN } else { ramp(at) }).collect();
        super::fill(&mut pixels, width, height);
        for (index, value) in pixels.iter().enumerate() {
            assert!((value - ramp(index)).abs() <= if in_hole(index) { 0.03 } else { 0.0 }, "{index}: {value}");
        }
    }
}
