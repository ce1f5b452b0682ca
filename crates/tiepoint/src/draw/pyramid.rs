//! Contact sheets of a scale space.

use std::collections::HashMap;

use super::contact_sheet::{Panel, contact_sheet};
use crate::error::Result;
use crate::features::{Keypoint, Layer, Pyramid};
use crate::image::Image;

/// Every level of one `layer`, an octave in each row, with each of `keypoints` marked on the level nearest its scale.
pub fn pyramid(pyramid: &Pyramid<'_>, layer: Layer, keypoints: &[Keypoint]) -> Result<Image<'static>> {
    // By octave and level, in the pixels of that octave.
    let mut marks: HashMap<(i32, usize), Vec<[f32; 2]>> = HashMap::new();
    for keypoint in keypoints {
        let (octave, level) = pyramid.level_of(keypoint.scale);
        let zoom = 2f32.powi(-octave);
        marks.entry((octave, level)).or_default().push([keypoint.x * zoom, keypoint.y * zoom]);
    }
    let mut rows = Vec::new();
    for octave in pyramid.octaves() {
        let mut row = Vec::new();
        for level in 0..pyramid.levels(layer) {
            let mut image = pyramid.layer(layer, octave, level)?;
            // The other layers are each stretched to their own range.
            if layer == Layer::Gaussian {
                image = image.with_range(0.0, 1.0)?;
            }
            row.push(Panel::new(image, marks.remove(&(octave, level)).unwrap_or_default()));
        }
        rows.push(row);
    }
    contact_sheet(&rows)
}
