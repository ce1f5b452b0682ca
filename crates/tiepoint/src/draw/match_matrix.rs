//! A picture of which photos of a collection match.
#![cfg(feature = "colmap")]

use crate::{ColmapSummary, Image, Result};

const NOT_TRIED: [u8; 3] = [24, 24, 28];
const NO_GEOMETRY: [u8; 3] = [58, 58, 66];
/// From few inliers to the most.
const RAMP: [[f32; 3]; 3] = [[60.0, 80.0, 190.0], [40.0, 190.0, 150.0], [255.0, 230.0, 60.0]];

/// The photos against themselves in the order of their names, from blue for few inliers to yellow for the most.
///
/// A pair without a geometry is grey, and one that was not tried is nearly black. Past 1024 photos, a cell shows the
/// best of its pairs.
pub fn match_matrix(summary: &ColmapSummary) -> Result<Image<'static>> {
    let (cells, side) = (&summary.matrix, summary.matrix.len().isqrt());
    let most = cells.iter().fold(32, |most, &cell| cell.max(most)) as f32;
    let colour = |cell: u32| match cell {
        0 => NOT_TRIED,
        1 => NO_GEOMETRY,
        _ => {
            let level = 2.0 * ((cell as f32 / 15.0).ln() / (most / 15.0).ln()).clamp(0.0, 0.999);
            let (low, high) = (RAMP[level as usize], RAMP[level as usize + 1]);
            [0, 1, 2].map(|channel| (low[channel] + level.fract() * (high[channel] - low[channel])) as u8)
        }
    };
    let zoom = 512usize.div_ceil(side.max(1));
    let width = side * zoom;
    let pixels: Vec<[u8; 3]> =
        (0..width * width).map(|at| colour(cells[at / width / zoom * side + at % width / zoom])).collect();
    Image::new(width, width, 3, pixels.into_flattened())
}
