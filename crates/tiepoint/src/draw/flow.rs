//! The picture of a flow.

use std::f32::consts::PI;

use crate::flow::is_known;
use crate::{Error, Flow, Image, Result};

/// The corners of the Middlebury colour wheel, each with the number of hues from it to the next.
const WHEEL: [([f32; 3], f32); 7] = [
    ([1.0, 0.0, 0.0], 15.0),
    ([1.0, 1.0, 0.0], 6.0),
    ([0.0, 1.0, 0.0], 4.0),
    ([0.0, 1.0, 1.0], 11.0),
    ([0.0, 0.0, 1.0], 13.0),
    ([1.0, 0.0, 1.0], 6.0),
    ([1.0, 0.0, 0.0], 0.0),
];

/// A pixel for each vector in the Middlebury colours: rightward motion is red, rest is white and unknown is black.
///
/// Colours are full at `max_motion` pixels and darker beyond. By default that is the length that 99% of the vectors
/// stay within, so that a few outliers do not bleach the picture.
pub fn flow(flow: &Flow, max_motion: Option<f32>) -> Result<Image<'static>> {
    if let Some(length) = max_motion.filter(|length| !(length.is_finite() && *length > 0.0)) {
        return Err(Error::option("max_motion", length, "above 0"));
    }
    let vectors = flow.vectors()?;
    let full = max_motion.unwrap_or_else(|| {
        let mut lengths: Vec<f32> =
            vectors.iter().filter(|vector| is_known(vector)).map(|[u, v]| u.hypot(*v)).collect();
        lengths.push(1e-3);
        let rank = lengths.len() - 1 - lengths.len() / 100;
        lengths.select_nth_unstable_by(rank, f32::total_cmp).1.max(1e-3)
    });
    let pixels: Vec<_> =
        vectors.iter().map(|vector| if is_known(vector) { colour(*vector, full) } else { [0; 3] }).collect();
    Image::new(flow.width(), flow.height(), 3, pixels.into_flattened())
}

fn colour([u, v]: [f32; 2], full: f32) -> [u8; 3] {
    let (mut hue, mut corner) = (27.0 * ((-v).atan2(-u) / PI + 1.0), 0);
    while hue > WHEEL[corner].1 {
        hue -= WHEEL[corner].1;
        corner += 1;
    }
    let (length, (from, hues), (to, _)) = (u.hypot(v) / full, WHEEL[corner], WHEEL[corner + 1]);
    [0, 1, 2].map(|channel| {
        let pure = from[channel] + (to[channel] - from[channel]) * hue / hues;
        (255.0 * if length <= 1.0 { 1.0 - length * (1.0 - pure) } else { 0.75 * pure }) as u8
    })
}

#[cfg(test)]
mod tests {
    use crate::Flow;

    #[test]
    fn directions_and_lengths_take_the_middlebury_colours() {
        let vectors = vec![[2.0, 0.0], [0.0; 2], [1.0, 0.0], [4.0, 0.0], [0.0, 2.0], [-2.0, 0.0], [f32::NAN; 2]];
        let picture = super::flow(&Flow::new(7, 1, vectors).unwrap(), Some(2.0)).unwrap();
        let expected = [[255, 0, 0], [255; 3], [255, 127, 127], [191, 0, 0], [255, 229, 0], [0, 208, 255], [0; 3]];
        assert_eq!(picture.row::<u8>(0).unwrap(), expected.as_flattened());
    }
}
