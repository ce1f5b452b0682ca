//! Pictures of keypoints and of matches.

use super::{Canvas, Colour};
use crate::{Image, Keypoint, PointPairs, Result};

/// Neighbouring marks take these in turn, so that the eye can follow one.
const COLOURS: [Colour; 6] = [
    [255, 214, 10, 220],
    [64, 224, 120, 220],
    [60, 200, 255, 220],
    [255, 120, 200, 220],
    [255, 150, 50, 220],
    [170, 150, 255, 220],
];
const OUTLINE: Colour = [255, 255, 255, 255];
/// More lines than this hide the images, so an even selection is drawn.
const MOST_LINES: usize = 300;

/// `image` with a circle of radius 2σ around each keypoint, and a spoke in its direction.
pub fn keypoints(image: &Image<'_>, keypoints: &[Keypoint]) -> Result<Image<'static>> {
    let (mut canvas, [placement]) = Canvas::showing([image])?;
    // The strongest come first, and are drawn last to lie on top.
    for (index, keypoint) in keypoints.iter().enumerate().rev() {
        let [x, y] = placement.point([keypoint.x.into(), keypoint.y.into()]);
        let (radius, colour) =
            ((2.0 * keypoint.scale * placement.zoom as f32).max(1.5), COLOURS[index % COLOURS.len()]);
        let (sin, cos) = keypoint.angle.sin_cos();
        canvas.circle([x, y], radius, colour);
        canvas.line(&[[x, y], [x + radius * cos, y + radius * sin]], colour);
    }
    canvas.finish()
}

/// Two images side by side, with a dot at each end of each pair and lines for up to 300 of them.
///
/// With a `homography` from the first image to the second, the outline of the first is drawn on the second.
pub fn matches(
    first: &Image<'_>,
    second: &Image<'_>,
    pairs: &PointPairs,
    homography: Option<&[[f64; 3]; 3]>,
) -> Result<Image<'static>> {
    let (mut canvas, [left, right]) = Canvas::showing([first, second])?;
    let step = pairs.len().div_ceil(MOST_LINES);
    for (index, (&from, &to)) in pairs.first().iter().zip(pairs.second()).enumerate() {
        let (ends, colour) = ([left.point(from), right.point(to)], COLOURS[index / step % COLOURS.len()]);
        ends.iter().for_each(|&end| canvas.dot(end, 1.5 * canvas.line_width, colour));
        if index % step == 0 {
            canvas.line(&ends, [colour[0], colour[1], colour[2], 150]);
        }
    }
    if let Some(homography) = homography {
        canvas.line_width *= 2.5;
        for run in outline(first, second, homography) {
            canvas.line(&run.into_iter().map(|point| right.point(point)).collect::<Vec<_>>(), OUTLINE);
        }
    }
    canvas.finish()
}

/// The runs of the first image's border that land on the second. It is walked in small steps, because a side
/// may cross the horizon and so not map to one segment.
fn outline(first: &Image<'_>, second: &Image<'_>, homography: &[[f64; 3]; 3]) -> Vec<Vec<[f64; 2]>> {
    const STEPS: usize = 500;
    let (right, bottom) = (first.width() as f64 - 1.0, first.height() as f64 - 1.0);
    let corners = [[0.0, 0.0], [right, 0.0], [right, bottom], [0.0, bottom], [0.0, 0.0]];
    let mapped = corners.windows(2).flat_map(|side| {
        (0..=STEPS).map(move |step| {
            let [x, y] =
                [0, 1].map(|axis| side[0][axis] + (side[1][axis] - side[0][axis]) * step as f64 / STEPS as f64);
            let [u, v, w] = homography.map(|row| row[0] * x + row[1] * y + row[2]);
            [u / w, v / w]
        })
    });
    let within = |value: f64, size: usize| (-1.0..=size as f64).contains(&value);
    let points: Vec<_> = mapped.collect();
    let runs = points.split(|&[x, y]| !(within(x, second.width()) && within(y, second.height())));
    runs.filter(|run| run.len() > 1).map(<[_]>::to_vec).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::render;

    fn is_marked(picture: &Image<'_>, x: usize, y: usize) -> bool {
        picture.row::<u8>(y).unwrap()[3 * x..][..3].iter().any(|&value| value > 60)
    }

    #[test]
    fn a_keypoint_shows_its_size_and_direction() {
        let downward = Keypoint::new(50.0, 40.0, 10.0, std::f32::consts::FRAC_PI_2);
        let far = Keypoint::new(1e30, -1e30, 1e30, 0.0);
        let picture = keypoints(&render(100, 80, |_, _| 0.0), &[downward, far]).unwrap();
        assert_eq!((picture.width(), picture.height(), picture.channels()), (100, 80, 3));
        assert!(is_marked(&picture, 70, 40) && is_marked(&picture, 50, 50));
        assert!(!is_marked(&picture, 50, 30) && !is_marked(&picture, 60, 40));
    }

    #[test]
    fn a_match_joins_the_two_images_and_the_outline_follows_the_homography() {
        let black = render(100, 80, |_, _| 0.0);
        let pairs = PointPairs::new(vec![[10.0, 10.0]], vec![[40.0, 10.0]]).unwrap();
        let shift = [[1.0, 0.0, 30.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
        let picture = matches(&black, &black, &pairs, Some(&shift)).unwrap();
        assert!(is_marked(&picture, 90, 10) && !is_marked(&picture, 150, 10));
        assert!(is_marked(&picture, 130, 50) && !is_marked(&picture, 30, 50));
    }
}
