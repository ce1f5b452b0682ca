//! Contact sheets of a scale space.

use super::{Panel, contact_sheet};
use crate::{Image, Keypoint, Layer, Pyramid, Result};

/// Every level of one `layer`, an octave in each row, with each of `keypoints` marked on the level nearest its scale.
pub fn pyramid(pyramid: &Pyramid<'_>, layer: Layer, keypoints: &[Keypoint]) -> Result<Image<'static>> {
    let levels: Vec<_> = keypoints.iter().map(|keypoint| pyramid.level_of(keypoint.scale)).collect();
    let panel = |octave: i32, level: usize| {
        let here = keypoints.iter().zip(&levels).filter(|(_, at)| **at == (octave, level));
        let marks = here.map(|(keypoint, _)| [keypoint.x, keypoint.y].map(|at| at * 2f32.powi(-octave))).collect();
        let image = pyramid.layer(layer, octave, level)?;
        Ok(Panel::new(if layer == Layer::Gaussian { image.with_range(0.0, 1.0)? } else { image }, marks))
    };
    let row = |octave: i32| (0..pyramid.levels(layer)).map(|level| panel(octave, level)).collect();
    contact_sheet(&pyramid.octaves().map(row).collect::<Result<Vec<_>>>()?)
}
