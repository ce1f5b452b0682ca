//! Geometry that says which keypoints may match.

use super::options::Stereo;
use crate::error::{Error, Result};
use crate::features::Keypoint;
use crate::options::Options;

/// Probes are held to this, so that their squares stay finite as floats. NaN becomes it too.
const LARGEST_PROBE: f64 = 1e15;
/// In pixels. The message below repeats it.
const LARGEST_THRESHOLD: f64 = 1e9;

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
        let place = |at: &Keypoint| [at.x.into(), at.y.into(), at.scale.into(), 0.0];
        match &self.0 {
            Rule::Homography(matrix, threshold) => {
                let matrix = normalized(matrix)?;
                let mapped = |at: &Keypoint| {
                    let [x, y, w] = times_point(&matrix, at);
                    [x / w, y / w, 0.0, 0.0]
                };
                Gate::within(Test::Distance, *threshold, [probes(first, &mapped), probes(second, &place)])
            }
            Rule::Fundamental(matrix, threshold) => {
                let matrix = normalized(matrix)?;
                let transposed = [0, 1, 2].map(|column| matrix.map(|row| row[column]));
                let line = |at: &Keypoint| {
                    let [a, b, c] = times_point(&matrix, at);
                    [a, b, c, a * a + b * b]
                };
                let point = |at: &Keypoint| {
                    let [a, b, _] = times_point(&transposed, at);
                    [at.x.into(), at.y.into(), 1.0, a * a + b * b]
                };
                Gate::within(Test::Sampson, *threshold, [probes(first, &line), probes(second, &point)])
            }
            Rule::Stereo(stereo) => {
                stereo.check()?;
                if stereo.max_disparity < stereo.min_disparity {
                    return Err(Error::option("max_disparity", stereo.max_disparity, "at least min_disparity"));
                }
                let probes = [probes(first, &place), probes(second, &place)];
                Ok(Gate { test: Test::Stereo, squared_threshold: 0.0, stereo: stereo.clone(), probes })
            }
        }
    }
}

fn probes(keypoints: &[Keypoint], probe: &dyn Fn(&Keypoint) -> [f64; 4]) -> Vec<[f32; 4]> {
    let narrow = |value: f64| if value.abs() < LARGEST_PROBE { value as f32 } else { LARGEST_PROBE as f32 };
    keypoints.iter().map(|keypoint| probe(keypoint).map(narrow)).collect()
}

fn times_point(matrix: &[[f64; 3]; 3], at: &Keypoint) -> [f64; 3] {
    matrix.map(|row| row[0] * f64::from(at.x) + row[1] * f64::from(at.y) + row[2])
}

/// The matrix with 1 as its largest entry.
fn normalized(matrix: &[[f64; 3]; 3]) -> Result<[[f64; 3]; 3]> {
    let entries = matrix.as_flattened();
    let largest = entries.iter().map(|value| value.abs()).fold(0.0, f64::max);
    if largest == 0.0 || !entries.iter().all(|value| value.is_finite()) {
        return Err(Error::InvalidInput("the guiding matrix must be finite and not zero".into()));
    }
    Ok(matrix.map(|row| row.map(|value| value / largest)))
}

#[derive(Clone, Copy)]
pub(super) enum Test {
    /// Probes hold positions in the second image.
    Distance,
    /// The first holds the line Fx₁, the second the point; the last entries add up to Sampson's denominator.
    Sampson,
    /// Probes hold x, y and scale.
    Stereo,
}

/// A guide reduced to a *probe* of four numbers for each keypoint, so that the test of a pair is a few operations.
pub(super) struct Gate {
    pub test: Test,
    /// The bound of the first two tests.
    pub squared_threshold: f32,
    /// The bounds of the third.
    pub stereo: Stereo,
    /// For the first image and for the second.
    pub probes: [Vec<[f32; 4]>; 2],
}

impl Gate {
    fn within(test: Test, threshold: f64, probes: [Vec<[f32; 4]>; 2]) -> Result<Self> {
        if !(threshold > 0.0 && threshold <= LARGEST_THRESHOLD) {
            return Err(Error::option("threshold", threshold, "above 0 and at most 1e9"));
        }
        Ok(Self { test, squared_threshold: threshold.powi(2) as f32, stereo: Stereo::default(), probes })
    }
}
