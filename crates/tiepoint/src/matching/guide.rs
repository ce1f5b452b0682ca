//! Geometry that says which keypoints may match.

use super::Stereo;
use crate::{Error, Keypoint, Options, Result};

/// Limits [`Engine::match_guided`](crate::Engine::match_guided) to pairs of keypoints that fit some geometry.
#[derive(Clone, Debug, PartialEq)]
pub struct Guide(Rule);

#[derive(Clone, Debug, PartialEq)]
enum Rule {
    Homography([[f64; 3]; 3], f64),
    Fundamental([[f64; 3]; 3], f64),
    Stereo(Stereo),
}

impl Guide {
    /// The first point, mapped by `matrix`, lies within `threshold` pixels of the second.
    pub fn homography(matrix: [[f64; 3]; 3], threshold: f64) -> Self {
        Self(Rule::Homography(matrix, threshold))
    }

    /// The Sampson distance under `matrix`, with x₂ᵀ F x₁ = 0, is at most `threshold` pixels.
    pub fn fundamental(matrix: [[f64; 3]; 3], threshold: f64) -> Self {
        Self(Rule::Fundamental(matrix, threshold))
    }

    /// Row, disparity and scale are within `bounds`.
    pub fn stereo(bounds: Stereo) -> Self {
        Self(Rule::Stereo(bounds))
    }

    pub(super) fn gate(&self, first: &[Keypoint], second: &[Keypoint]) -> Result<Gate> {
        let probes = |keypoints: &[Keypoint], probe: &dyn Fn(&Keypoint) -> [f64; 4]| {
            keypoints
                .iter()
                .map(|keypoint| probe(keypoint).map(|value| if value.abs() < 1e15 { value as f32 } else { 1e15 }))
                .collect()
        };
        let place = |at: &Keypoint| [at.x.into(), at.y.into(), at.scale.into(), 0.0];
        let apply = |matrix: &[[f64; 3]; 3], at: &Keypoint| {
            matrix.map(|row| row[0] * f64::from(at.x) + row[1] * f64::from(at.y) + row[2])
        };
        Ok(match &self.0 {
            Rule::Homography(matrix, threshold) => {
                let (matrix, bounds) = check(matrix, *threshold)?;
                let mapped = |at: &Keypoint| {
                    let [x, y, w] = apply(&matrix, at);
                    [x / w, y / w, 0.0, 0.0]
                };
                Gate { test: Test::Distance, bounds, probes: [probes(first, &mapped), probes(second, &place)] }
            }
            Rule::Fundamental(matrix, threshold) => {
                let (matrix, bounds) = check(matrix, *threshold)?;
                let transposed = [0, 1, 2].map(|column| matrix.map(|row| row[column]));
                let line = |at: &Keypoint| {
                    let [a, b, c] = apply(&matrix, at);
                    [a, b, c, a * a + b * b]
                };
                let point = |at: &Keypoint| {
                    let [a, b, _] = apply(&transposed, at);
                    [at.x.into(), at.y.into(), 1.0, a * a + b * b]
                };
                Gate { test: Test::Sampson, bounds, probes: [probes(first, &line), probes(second, &point)] }
            }
            Rule::Stereo(stereo) => {
                stereo.check()?;
                if stereo.max_disparity < stereo.min_disparity {
                    return Err(Error::option("max_disparity", stereo.max_disparity, "at least min_disparity"));
                }
                let bounds =
                    [stereo.max_row_difference, stereo.min_disparity, stereo.max_disparity, stereo.min_scale_ratio];
                Gate { test: Test::Stereo, bounds, probes: [probes(first, &place), probes(second, &place)] }
            }
        })
    }
}

/// The matrix with 1 as its largest entry, and the squared threshold.
fn check(matrix: &[[f64; 3]; 3], threshold: f64) -> Result<([[f64; 3]; 3], [f32; 4])> {
    let largest = matrix.as_flattened().iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
    if largest == 0.0 || !matrix.as_flattened().iter().all(|value| value.is_finite()) {
        return Err(Error::InvalidInput("the guiding matrix must be finite and not zero".into()));
    }
    if !(threshold > 0.0 && threshold <= 1e9) {
        return Err(Error::option("threshold", threshold, "above 0 and at most 1e9"));
    }
    Ok((matrix.map(|row| row.map(|value| value / largest)), [threshold.powi(2) as f32, 0.0, 0.0, 0.0]))
}

/// The numbers are those of `guided.slang`.
#[derive(Clone, Copy)]
pub(super) enum Test {
    /// Probes hold positions in the second image.
    Distance = 0,
    /// The first holds the line Fx₁, the second the point; the last entries add up to Sampson's denominator.
    Sampson = 1,
    /// Probes hold x, y and scale.
    Stereo = 2,
}

/// A guide reduced to four numbers for each keypoint, so that the test of a pair is a few operations.
pub(super) struct Gate {
    pub test: Test,
    pub bounds: [f32; 4],
    pub probes: [Vec<[f32; 4]>; 2],
}
