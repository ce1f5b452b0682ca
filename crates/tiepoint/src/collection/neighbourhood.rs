//! Judging and finding matches by the matches around them.
//!
//! An epipolar line cannot tell one window of a façade from the next, and lens distortion bends it by pixels. The
//! neighbours of a match know both where along the line it should lie and how far beside it. So an inlier that moves as
//! none of its neighbours does is dropped, and a feature that the ratio test left out is sought where they point.

use nalgebra::{Matrix2, Matrix3};

use super::grid::{Located, Point, PointGrid};
use crate::error::Result;
use crate::features::{DescriptorValues, Features, Keypoint};
use crate::quantile::{SIGMA_PER_MEDIAN, quantile};

/// Two matches agree if their parallaxes differ by less than this many pixels, for the noise of four keypoints,
const PARALLAX_NOISE: f32 = 2.0;
/// plus this share of their distance, for the slant of the surface between them: a limit on the disparity gradient.
const DISPARITY_GRADIENT: f32 = 0.25;
/// Matches within this many pixels are one keypoint in several directions, and say nothing of each other.
const SAME_KEYPOINT: f32 = 1.0;
/// A match with this many neighbours, of which none agrees, is wrong. Fewer may all lie across an edge in depth.
const NEIGHBOURS_TO_REJECT: usize = 4;
/// It takes this many neighbours to seek a new match, since one alone may be wrong.
const NEIGHBOURS_TO_SEEK: usize = 2;
/// Nine cells hold about nine neighbours. This bounds the work where they crowd.
const MOST_NEIGHBOURS: usize = 12;
/// The mean offset of the neighbours is drawn towards zero, as if by this much of one more neighbour.
const PRIOR_WEIGHT: f32 = 0.5;
/// How far beside the local epipolar line an inlier may lie, in standard deviations.
const KEPT_DEVIATION: f32 = 3.0;
/// A new match has passed no ratio test, so it must lie nearer.
const FOUND_DEVIATION: f32 = 2.0;
/// Pixels. Keypoints are not placed better than this, though those of two copies of one image agree exactly.
const LEAST_NOISE: f32 = 0.1;
/// A new match may have 1.3 times the descriptor distance that 95% of the inliers stay under. Beyond, matches are
/// mostly still right, but badly placed.
const DISTANCE_QUANTILE: f64 = 0.95;
const DISTANCE_SLACK: f32 = 1.3;
/// That quantile comes from at most this many inliers, of which a dozen lie beyond it.
const DISTANCE_SAMPLE: usize = 256;

/// `inliers`, which must not be empty, without those that their neighbours contradict and with those that they find.
///
/// `fundamental` is that of a [`TwoViewGeometry`](super::TwoViewGeometry).
pub(super) fn revise(
    features: [&Features; 2],
    inliers: &[[u32; 2]],
    fundamental: Option<Matrix3<f32>>,
) -> Result<Vec<[u32; 2]>> {
    let [Some(first), Some(second)] = features.map(Features::descriptors) else { return Ok(inliers.into()) };
    let descriptors = DescriptorPairs { values: [first.values()?, second.values()?], dimension: first.dimension() };
    let keypoints = [features[0].keypoints()?, features[1].keypoints()?];
    let neighbourhood = Neighbourhood::new(keypoints, inliers, fundamental);

    let deviations: Vec<f32> = inliers.iter().map(|&pair| neighbourhood.deviation(pair)).collect();
    let noise = (SIGMA_PER_MEDIAN as f32 * quantile(&mut deviations.clone(), 0.5)).max(LEAST_NOISE);
    let mut pairs = Vec::with_capacity(inliers.len());
    for (&pair, deviation) in inliers.iter().zip(deviations) {
        if deviation <= KEPT_DEVIATION * noise {
            pairs.push(pair);
        }
    }

    let sample = inliers.iter().step_by(inliers.len() / DISTANCE_SAMPLE + 1);
    let mut distances: Vec<f32> = sample.map(|&pair| descriptors.squared_distance(pair)).collect();
    let farthest = quantile(&mut distances, DISTANCE_QUANTILE) * DISTANCE_SLACK.powi(2);
    let locate = |row: u32| Located { position: position(keypoints[1], row), value: row };
    let targets: Vec<Located<u32>> = unmatched_rows(&pairs, 1, keypoints[1].len()).map(locate).collect();
    let targets = PointGrid::new(&targets);
    let mut found = Vec::new();
    for row in unmatched_rows(&pairs, 0, keypoints[0].len()) {
        if let Some(best) = neighbourhood.seek(row, &targets, FOUND_DEVIATION * noise, &descriptors)
            && best.squared_distance <= farthest
        {
            found.push(best);
        }
    }

    // Of several features that claim one partner, the nearest has it.
    found.sort_unstable_by(|a, b| {
        let by_distance = a.squared_distance.total_cmp(&b.squared_distance);
        a.second.cmp(&b.second).then(by_distance).then(a.first.cmp(&b.first))
    });
    found.dedup_by_key(|new| new.second);
    pairs.extend(found.iter().map(|new| [new.first, new.second]));
    pairs.sort_unstable();
    Ok(pairs)
}

/// The rows of the `count` features of one `side` that are in none of `pairs`.
fn unmatched_rows(pairs: &[[u32; 2]], side: usize, count: usize) -> impl Iterator<Item = u32> + use<> {
    let mut is_matched = vec![false; count];
    for pair in pairs {
        is_matched[pair[side] as usize] = true;
    }
    (0..count as u32).filter(move |&row| !is_matched[row as usize])
}

/// From the corner of the photo, as the fundamental matrix has it.
#[inline]
fn position(keypoints: &[Keypoint], row: u32) -> Point {
    let keypoint = &keypoints[row as usize];
    Point::new(keypoint.x + 0.5, keypoint.y + 0.5)
}

struct NewMatch {
    first: u32,
    second: u32,
    squared_distance: f32,
}

/// How a match departs from the models of the whole pair.
#[derive(Clone, Copy)]
struct Motion {
    /// What the affine map that fits all inliers best leaves of the position in the second image.
    parallax: Point,
    /// The signed Sampson distance; 0 without a fundamental matrix.
    offset: f32,
}

/// The models of the whole pair.
struct GlobalModels {
    fundamental: Option<Matrix3<f32>>,
    /// The linear part of the affine map.
    linear: Matrix2<f32>,
}

impl GlobalModels {
    fn fit(pairs: &[[Point; 2]], fundamental: Option<Matrix3<f32>>) -> Self {
        let means = [0, 1].map(|side| pairs.iter().map(|pair| pair[side]).sum::<Point>() / pairs.len() as f32);
        let covariance_with_first = |side: usize| -> Matrix2<f32> {
            pairs.iter().map(|pair| (pair[side] - means[side]) * (pair[0] - means[0]).transpose()).sum()
        };
        let linear = match covariance_with_first(0).try_inverse() {
            Some(inverse) => covariance_with_first(1) * inverse,
            None => Matrix2::identity(),
        };
        Self { fundamental, linear }
    }

    #[inline]
    fn motion(&self, first: Point, second: Point) -> Motion {
        let offset = self.fundamental.map_or(0.0, |matrix| {
            let line_in_second = matrix * first.push(1.0);
            let line_in_first = matrix.tr_mul(&second.push(1.0));
            let squared_gradient = line_in_second.xy().norm_squared() + line_in_first.xy().norm_squared();
            line_in_second.dot(&second.push(1.0)) / squared_gradient.sqrt()
        });
        Motion { parallax: second - self.linear * first, offset }
    }
}

/// How far the parallaxes of two true matches may differ when they lie `distance` apart.
#[inline]
fn parallax_tolerance(distance: f32) -> f32 {
    PARALLAX_NOISE + DISPARITY_GRADIENT * distance
}

struct Neighbourhood<'a> {
    keypoints: [&'a [Keypoint]; 2],
    models: GlobalModels,
    /// At their positions in the first image.
    inliers: PointGrid<Motion>,
}

impl<'a> Neighbourhood<'a> {
    fn new(keypoints: [&'a [Keypoint]; 2], inliers: &[[u32; 2]], fundamental: Option<Matrix3<f32>>) -> Self {
        let positions = |&[first, second]: &[u32; 2]| [position(keypoints[0], first), position(keypoints[1], second)];
        let pairs: Vec<[Point; 2]> = inliers.iter().map(positions).collect();
        let models = GlobalModels::fit(&pairs, fundamental);
        let locate = |&[first, second]: &[Point; 2]| Located { position: first, value: models.motion(first, second) };
        let inliers = PointGrid::new(&Vec::from_iter(pairs.iter().map(locate)));
        Self { keypoints, models, inliers }
    }

    #[inline]
    fn neighbours(&self, position: Point) -> impl Iterator<Item = &Located<Motion>> {
        self.inliers.near(position, self.inliers.cell_side()).take(MOST_NEIGHBOURS)
    }

    /// How far an inlier lies beside the epipolar line as its neighbours have it; infinite if they contradict it.
    fn deviation(&self, pair: [u32; 2]) -> f32 {
        let first = position(self.keypoints[0], pair[0]);
        let own = self.models.motion(first, position(self.keypoints[1], pair[1]));
        let mut asked = 0;
        let mut agreeing = 0;
        let mut offsets = 0.0;
        for neighbour in self.neighbours(first) {
            // Without branches, which would be hard to predict.
            let distance = (neighbour.position - first).norm();
            let is_other = distance > SAME_KEYPOINT;
            let squared_difference = (neighbour.value.parallax - own.parallax).norm_squared();
            let agrees = is_other && squared_difference < parallax_tolerance(distance).powi(2);
            asked += usize::from(is_other);
            agreeing += usize::from(agrees);
            offsets += if agrees { neighbour.value.offset } else { 0.0 };
        }
        if agreeing == 0 && asked >= NEIGHBOURS_TO_REJECT {
            return f32::INFINITY;
        }
        (own.offset - offsets / (agreeing as f32 + PRIOR_WEIGHT)).abs()
    }

    /// The best partner of a feature among the `targets` that lie where its nearest neighbour points.
    ///
    /// `tolerance` is how far beside the local epipolar line they may lie.
    fn seek(
        &self,
        row: u32,
        targets: &PointGrid<u32>,
        tolerance: f32,
        descriptors: &DescriptorPairs,
    ) -> Option<NewMatch> {
        let first = position(self.keypoints[0], row);
        let mut nearest_squared_distance = f32::INFINITY;
        let mut nearest_parallax = Point::zeros();
        let mut count = 0;
        let mut offsets = 0.0;
        for neighbour in self.neighbours(first) {
            let squared_distance = (neighbour.position - first).norm_squared();
            if squared_distance < nearest_squared_distance {
                nearest_squared_distance = squared_distance;
                nearest_parallax = neighbour.value.parallax;
            }
            count += 1;
            offsets += neighbour.value.offset;
        }
        if count < NEIGHBOURS_TO_SEEK {
            return None;
        }
        let expected_position = self.models.linear * first + nearest_parallax;
        let expected_offset = offsets / (count as f32 + PRIOR_WEIGHT);
        let radius = parallax_tolerance(nearest_squared_distance.sqrt());
        let fits = |target: &&Located<u32>| {
            (target.position - expected_position).norm_squared() < radius * radius
                && (self.models.motion(first, target.position).offset - expected_offset).abs() <= tolerance
        };
        let compare = |target: &Located<u32>| {
            let squared_distance = descriptors.squared_distance([row, target.value]);
            NewMatch { first: row, second: target.value, squared_distance }
        };
        let candidates = targets.near(expected_position, radius).filter(fits).map(compare);
        candidates.min_by(|a, b| a.squared_distance.total_cmp(&b.squared_distance))
    }
}

/// The descriptors of two images.
struct DescriptorPairs<'a> {
    values: [DescriptorValues<'a>; 2],
    dimension: usize,
}

impl DescriptorPairs<'_> {
    fn squared_distance(&self, pair: [u32; 2]) -> f32 {
        let [first, second] = pair.map(|row| row as usize * self.dimension..(row as usize + 1) * self.dimension);
        match self.values {
            [DescriptorValues::U8(a), DescriptorValues::U8(b)] => {
                let square = |(&a, &b): (&u8, &u8)| i32::from(i16::from(a) - i16::from(b)).pow(2);
                a[first].iter().zip(&b[second]).map(square).sum::<i32>() as f32
            }
            [DescriptorValues::F32(a), DescriptorValues::F32(b)] => {
                a[first].iter().zip(&b[second]).map(|(a, b)| (a - b) * (a - b)).sum()
            }
            // The matcher has refused such a pair already.
            _ => f32::INFINITY,
        }
    }
}
