//! Judging and finding matches by the matches around them.
//!
//! An epipolar line cannot tell one window of a façade from the next, and lens distortion bends it by pixels. The
//! neighbours of a match know both where along the line it should lie and how far beside it. So an inlier that moves as
//! none of its neighbours does is dropped, and a feature that the ratio test left out is sought where they point.

use nalgebra::{Matrix2, Matrix3, Vector2};

use super::grid::{Grid, Point};

use crate::{DescriptorValues, Features, Keypoint, Result};

/// Two matches agree if their parallaxes differ by less than this many pixels, plus this share of their distance.
const SLACK: (f32, f32) = (2.0, 0.25);
/// A match with this many neighbours, of which none agrees, is wrong.
const QUORUM: usize = 4;
/// No more neighbours than this are asked.
const ENOUGH: usize = 12;
/// How far beside the local epipolar line an inlier may lie, and a new match, in standard deviations.
const KEPT_DEVIATION: f32 = 3.0;
const FOUND_DEVIATION: f32 = 2.0;
/// A new match may have this many times the descriptor distance that 95% of the inliers stay under. Beyond, matches
/// are mostly still right, but badly placed.
const FARTHER: f32 = 1.3;

/// An inlier, in the first image.
#[derive(Clone, Copy, Default)]
struct Witness {
    /// What the affine map that fits all inliers best leaves of the position in the second image.
    parallax: Point,
    /// The signed Sampson distance.
    offset: f32,
}

struct Neighbourhood<'a> {
    keypoints: [&'a [Keypoint]; 2],
    fundamental: Option<Matrix3<f32>>,
    linear: Matrix2<f32>,
    witnesses: Grid<Witness>,
}

/// `inliers`, which must not be empty, without those that their neighbours contradict and with those that they find.
pub(super) fn revise(
    images: [&Features; 2],
    inliers: &[[u32; 2]],
    fundamental: Option<Matrix3<f32>>,
) -> Result<Vec<[u32; 2]>> {
    let (Some(first), Some(second)) = (images[0].descriptors(), images[1].descriptors()) else {
        return Ok(inliers.into());
    };
    let (values, length) = ([first.values()?, second.values()?], first.dimension());
    let distance = |pair: [u32; 2]| squared_distance(values, length, pair);
    let keypoints = [images[0].keypoints()?, images[1].keypoints()?];
    let around = Neighbourhood::new(keypoints, inliers, fundamental);
    let deviations: Vec<f32> = inliers.iter().map(|&pair| around.deviation(pair)).collect();
    // 1.4826 times the median is the standard deviation of normal noise.
    let noise = (1.4826 * quantile(deviations.clone(), 0.5)).max(0.1);
    let is_kept = |(_, deviation): &(&[u32; 2], f32)| *deviation <= KEPT_DEVIATION * noise;
    let mut pairs: Vec<[u32; 2]> = inliers.iter().zip(deviations).filter(is_kept).map(|(pair, _)| *pair).collect();
    let farthest =
        quantile(inliers.iter().step_by(inliers.len() / 256 + 1).map(|&pair| distance(pair)).collect(), 0.95)
            * FARTHER.powi(2);
    let mut taken = keypoints.map(|side| vec![false; side.len()]);
    pairs.iter().for_each(|&[a, b]| (taken[0][a as usize], taken[1][b as usize]) = (true, true));
    let free =
        |side: usize| (0..keypoints[side].len() as u32).filter(|&row| !taken[side][row as usize]).collect::<Vec<_>>();
    let targets = Grid::new(free(1).into_iter().map(|row| (around.position(1, row), row)).collect());
    let seek = |row: u32| around.seek(row, &targets, FOUND_DEVIATION * noise, distance);
    let mut found: Vec<(f32, [u32; 2])> =
        free(0).into_iter().filter_map(seek).filter(|found| found.0 <= farthest).collect();
    // Of several features that claim one partner, the nearest has it.
    found.sort_unstable_by(|a, b| a.1[1].cmp(&b.1[1]).then(a.0.total_cmp(&b.0)).then(a.1[0].cmp(&b.1[0])));
    found.dedup_by_key(|found| found.1[1]);
    pairs.extend(found.into_iter().map(|found| found.1));
    pairs.sort_unstable();
    Ok(pairs)
}

impl<'a> Neighbourhood<'a> {
    fn new(keypoints: [&'a [Keypoint]; 2], inliers: &[[u32; 2]], fundamental: Option<Matrix3<f32>>) -> Self {
        let mut around = Self { keypoints, fundamental, linear: Matrix2::identity(), witnesses: Grid::new(Vec::new()) };
        let pairs: Vec<[Point; 2]> =
            inliers.iter().map(|pair| [0, 1].map(|side| around.position(side, pair[side]))).collect();
        let mean = [0, 1].map(|side| pairs.iter().map(|pair| pair[side]).sum::<Point>() / pairs.len() as f32);
        let moment = |side: usize| {
            pairs.iter().map(|pair| (pair[side] - mean[side]) * (pair[0] - mean[0]).transpose()).sum::<Matrix2<f32>>()
        };
        around.linear = moment(0).try_inverse().map_or(around.linear, |inverse| moment(1) * inverse);
        around.witnesses =
            Grid::new(pairs.iter().map(|&[first, second]| (first, around.witness(first, second))).collect());
        around
    }

    fn position(&self, side: usize, row: u32) -> Point {
        let keypoint = &self.keypoints[side][row as usize];
        Vector2::new(keypoint.x, keypoint.y)
    }

    #[inline]
    fn witness(&self, first: Point, second: Point) -> Witness {
        let offset = self.fundamental.map_or(0.0, |matrix| {
            let (line, back) = (matrix * first.push(1.0), matrix.tr_mul(&second.push(1.0)));
            line.dot(&second.push(1.0)) / (line.xy().norm_squared() + back.xy().norm_squared()).sqrt()
        });
        Witness { parallax: second - self.linear * first, offset }
    }

    /// How far an inlier lies beside the epipolar line as its neighbours have it; infinite if they contradict it.
    fn deviation(&self, [a, b]: [u32; 2]) -> f32 {
        let first = self.position(0, a);
        let (own, mut asked, mut agreeing, mut offsets) = (self.witness(first, self.position(1, b)), 0, 0, 0.0);
        for (position, other) in self.witnesses.near(first, self.witnesses.cell()).take(ENOUGH) {
            // Other directions of the same keypoint are no witnesses.
            let distance = (position - first).norm();
            let agrees = distance > 1.0
                && (other.parallax - own.parallax).norm_squared() < (SLACK.0 + SLACK.1 * distance).powi(2);
            (asked, agreeing) = (asked + usize::from(distance > 1.0), agreeing + usize::from(agrees));
            offsets += if agrees { other.offset } else { 0.0 };
        }
        if agreeing == 0 && asked >= QUORUM {
            f32::INFINITY
        } else {
            (own.offset - offsets / (agreeing as f32 + 0.5)).abs()
        }
    }

    /// The best partner of a feature among the `targets` that lie where its nearest witness points, with its distance.
    fn seek(
        &self,
        row: u32,
        targets: &Grid<u32>,
        tolerance: f32,
        distance: impl Fn([u32; 2]) -> f32,
    ) -> Option<(f32, [u32; 2])> {
        let first = self.position(0, row);
        let (mut nearest, mut count, mut offsets) = ((f32::INFINITY, Point::zeros()), 0, 0.0);
        for (position, witness) in self.witnesses.near(first, self.witnesses.cell()).take(ENOUGH) {
            let squared = (position - first).norm_squared();
            nearest = if squared < nearest.0 { (squared, witness.parallax) } else { nearest };
            (count, offsets) = (count + 1, offsets + witness.offset);
        }
        if count < 2 {
            return None;
        }
        let (expected, radius, offset) =
            (self.linear * first + nearest.1, SLACK.0 + SLACK.1 * nearest.0.sqrt(), offsets / (count as f32 + 0.5));
        let fits = |(second, _): &&(Point, u32)| {
            (second - expected).norm_squared() < radius * radius
                && (self.witness(first, *second).offset - offset).abs() <= tolerance
        };
        let rated =
            targets.near(expected, radius).filter(fits).map(|&(_, other)| (distance([row, other]), [row, other]));
        rated.min_by(|a, b| a.0.total_cmp(&b.0))
    }
}

fn quantile(mut values: Vec<f32>, share: f64) -> f32 {
    let rank = (values.len() as f64 * share) as usize;
    *values.select_nth_unstable_by(rank, f32::total_cmp).1
}

fn squared_distance(values: [DescriptorValues; 2], length: usize, pair: [u32; 2]) -> f32 {
    let [first, second] = pair.map(|row| row as usize * length..(row as usize + 1) * length);
    match values {
        [DescriptorValues::U8(a), DescriptorValues::U8(b)] => {
            a[first].iter().zip(&b[second]).map(|(&a, &b)| i32::from(i16::from(a) - i16::from(b)).pow(2)).sum::<i32>()
                as f32
        }
        [DescriptorValues::F32(a), DescriptorValues::F32(b)] => {
            a[first].iter().zip(&b[second]).map(|(a, b)| (a - b) * (a - b)).sum()
        }
        _ => f32::INFINITY,
    }
}
