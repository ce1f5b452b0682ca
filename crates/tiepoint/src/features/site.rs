//! Keypoints on their way to being described. Twin: `site.slang`.

use std::cmp::Ordering;
use std::f32::consts::TAU;

use bytemuck::{Pod, Zeroable};

use super::detector::Angles;
use super::set::Keypoint;
use crate::error::{Error, Result};

/// Given positions are held within this many pixels, so that they and their windows fit an `i32`.
pub(super) const FARTHEST_POSITION: f32 = 1e8;

/// A keypoint with where in the scale space it was found.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Site {
    pub keypoint: Keypoint,
    /// For SIFT, 256 × the index of the octave + the level. For SURF, the row of its covariance.
    pub origin: u32,
    /// For an upright rectangle, its width over its height; otherwise 0.
    pub aspect: f32,
}

impl Site {
    /// Falling response, then y, x, scale and angle.
    pub fn order(&self, other: &Self) -> Ordering {
        // None of these is negative in a found keypoint, so their bits are in the order of their values.
        let rest = |at: &Keypoint| [at.y, at.x, at.scale, at.angle].map(f32::to_bits);
        let by_response = other.keypoint.response.total_cmp(&self.keypoint.response);
        by_response.then_with(|| rest(&self.keypoint).cmp(&rest(&other.keypoint)))
    }

    /// Whether `mask`, which is `width` wide, allows the nearest pixel.
    pub fn is_allowed(&self, mask: &[u8], width: usize) -> bool {
        let height = mask.len() / width;
        let x = ((self.keypoint.x + 0.5) as usize).min(width - 1);
        let y = ((self.keypoint.y + 0.5) as usize).min(height - 1);
        mask[y * width + x] != 0
    }
}

/// The same angle from 0 up to, and without, 2π.
pub(super) fn wrap(angle: f32) -> f32 {
    // The remainder can be −0, and rounds up to 2π for a tiny negative angle.
    let wrapped = angle.rem_euclid(TAU).abs();
    if wrapped < TAU { wrapped } else { 0.0 }
}

/// Whether a given keypoint can be described.
pub(super) fn is_usable(keypoint: &Keypoint) -> bool {
    let Keypoint { x, y, scale, angle, response, .. } = *keypoint;
    [x, y, scale, angle, response].iter().all(|value| value.is_finite()) && scale > 0.0
}

/// Given keypoints with the angles that describing starts from. Refuses, by row, one that cannot be described.
pub(super) fn given(keypoints: &[Keypoint], angles: Angles) -> Result<Vec<Keypoint>> {
    if let Some(row) = keypoints.iter().position(|keypoint| !is_usable(keypoint)) {
        return Err(Error::InvalidInput(format!("keypoint {row} must be finite, with a scale above 0")));
    }
    let with_angle = |keypoint: &Keypoint| match angles {
        Angles::Given => Keypoint { angle: wrap(keypoint.angle), ..*keypoint },
        Angles::Computed => Keypoint { angle: 0.0, ..*keypoint },
    };
    Ok(keypoints.iter().map(with_angle).collect())
}
