//! One try at a model: the matches between some pairs of views, and the fit to them.

use super::AlignOptions;
use crate::matrix::{Matrix, cofactors, from_rows, jacobian, project, to_rows};
use crate::{Engine, Error, Features, Guide, Keypoint, Matches, Model, PointPairs, Result, RobustOptions};

/// The features of one view of an image.
#[derive(Clone)]
pub(super) struct Sighting {
    pub features: Features,
    /// From the view's pixels to the image's.
    pub to_image: Matrix,
}

/// A view of the first image, a view of the second, and their matches.
pub(super) struct Link {
    pub views: [Sighting; 2],
    pub matches: Matches,
}

pub(super) struct Attempt {
    links: Vec<Link>,
    /// All matches, in the pixels of the images.
    pub points: PointPairs,
    pub model: Model,
    /// The independent inliers whose keypoints also turn and grow as the model says.
    pub support: usize,
}

/// A gradient's direction agrees within 35° and a scale within a factor of 2, which one wrong match in ten does.
const LEAST_COSINE: f64 = 0.82;
const MOST_SCALE_RATIO: f64 = 2.0;
/// Guided matching takes a pair up to a tenth beyond the distance that this share of the first inliers have.
const DISTANCE_QUANTILE: f64 = 0.95;

impl Link {
    /// From the first view to the second, under a model of the images.
    fn between_views(&self, model: &Matrix) -> Matrix {
        (cofactors(&self.views[1].to_image).transpose() * model * self.views[0].to_image).normalize()
    }

    fn keypoints(&self) -> Result<impl Iterator<Item = [&Keypoint; 2]>> {
        let sides = [self.views[0].features.keypoints()?, self.views[1].features.keypoints()?];
        Ok(self.matches.pairs().iter().map(move |pair| [0, 1].map(|side| &sides[side][pair[side] as usize])))
    }
}

fn position(keypoint: &Keypoint) -> [f64; 2] {
    [keypoint.x.into(), keypoint.y.into()]
}

fn points(links: &[Link]) -> Result<PointPairs> {
    let (mut sides, mut quality) = ([Vec::new(), Vec::new()], Vec::new());
    for link in links {
        for pair in link.keypoints()? {
            (0..2).for_each(|side| sides[side].push(project(&link.views[side].to_image, position(pair[side]))));
        }
        quality.extend(link.matches.ratios().iter().map(|ratio| 1.0 - ratio));
    }
    let [first, second] = sides;
    PointPairs::new(first, second)?.with_quality(quality)
}

/// Whether the size and direction of the second keypoint are those of the first under `mapping`.
fn frames_agree(mapping: &Matrix, [first, second]: [&Keypoint; 2]) -> bool {
    let [[a, b], [c, d]] = jacobian(mapping, position(first));
    let ((sin, cos), (to_sin, to_cos)) = (f64::from(first.angle).sin_cos(), f64::from(second.angle).sin_cos());
    // A gradient maps by the inverse transpose. A mirror image has no root here, and so does not agree.
    let (x, y) = (d * cos - c * sin, a * sin - b * cos);
    let growth = f64::from(second.scale / first.scale) / (a * d - b * c).sqrt();
    let is_upright = first.angle == 0.0 && second.angle == 0.0;
    (is_upright || x * to_cos + y * to_sin >= LEAST_COSINE * x.hypot(y))
        && (1.0 / MOST_SCALE_RATIO..=MOST_SCALE_RATIO).contains(&growth)
}

impl Attempt {
    /// Fits a model to the matches of all `links`. The inner error is the reason why there is none.
    pub fn fit(
        engine: &Engine,
        links: Vec<Link>,
        options: &AlignOptions,
        robust: &RobustOptions,
    ) -> Result<Result<Self, String>> {
        let points = points(&links)?;
        match engine.find_transform(&points, options.model, robust) {
            Err(Error::NoModel(reason)) => Ok(Err(reason)),
            model => Ok(Ok(Self::new(links, points, model?)?)),
        }
    }

    fn new(links: Vec<Link>, points: PointPairs, model: Model) -> Result<Self> {
        const SAMPLE: usize = 128;
        let (matrix, step) = (from_rows(&model.matrix()), model.inlier_count() / SAMPLE + 1);
        let (mut inliers, mut tested, mut agreeing) = (model.inliers(), 0, 0);
        for link in &links {
            let (mapping, own) =
                (link.between_views(&matrix), inliers.split_off(..link.matches.len()).unwrap_or_default());
            for (pair, _) in link.keypoints()?.zip(own).filter(|(_, inlier)| **inlier).step_by(step) {
                (tested, agreeing) = (tested + 1, agreeing + usize::from(frames_agree(&mapping, pair)));
            }
        }
        let support = model.independent_inliers() * agreeing / tested.max(1);
        Ok(Self { links, points, model, support })
    }

    pub fn matrix(&self) -> Matrix {
        from_rows(&self.model.matrix())
    }

    pub fn inlier_points(&self) -> Result<PointPairs> {
        select(&self.points, self.model.inliers())
    }

    /// The ratio of the model's two stretches, amid its inliers: 1 for a view from straight on.
    pub fn tilt(&self) -> f64 {
        let inliers = self.points.first().iter().zip(self.model.inliers()).filter(|(_, inlier)| **inlier);
        let count = self.model.inlier_count().max(1) as f64;
        let centre = inliers.fold([0.0; 2], |sum, (point, _)| [sum[0] + point[0] / count, sum[1] + point[1] / count]);
        let [[a, b], [c, d]] = jacobian(&self.matrix(), centre);
        let (conformal, rest) = ((a + d).hypot(c - b), (a - d).hypot(c + b));
        (conformal + rest) / (conformal - rest).abs()
    }

    /// Matches again among only the keypoints that the model brings together, and refits.
    ///
    /// Within so small a gate the ratio test says little, so a match must be as near as true ones are.
    pub fn guided(self, engine: &Engine, options: &AlignOptions, robust: &RobustOptions) -> Result<Self> {
        let distances = self.links.iter().flat_map(|link| link.matches.distances()).zip(self.model.inliers());
        let mut distances: Vec<f32> = distances.filter(|(_, inlier)| **inlier).map(|(&distance, _)| distance).collect();
        if distances.is_empty() || !self.model.threshold().is_finite() {
            return Ok(self);
        }
        let rank = (DISTANCE_QUANTILE * distances.len() as f64) as usize;
        let farthest = *distances.select_nth_unstable_by(rank, f32::total_cmp).1 * 1.1;
        let matching = options
            .matching
            .clone()
            .max_distance(Some(farthest.min(options.matching.max_distance.unwrap_or(f32::MAX))));
        let (matrix, threshold) = (self.matrix(), self.model.threshold());
        let rematch = |link: &Link| {
            let [[a, b], [c, d]] = jacobian(&link.views[1].to_image, [0.0; 2]);
            let radius = (2.0 * threshold / (a * d - b * c).abs().sqrt()).clamp(1.0, 1e6);
            let guide = Guide::homography(to_rows(&link.between_views(&matrix)), radius);
            let matches = engine.match_guided(&link.views[0].features, &link.views[1].features, &guide, &matching)?;
            Ok(Link { views: link.views.clone(), matches })
        };
        let links = self.links.iter().map(rematch).collect::<Result<Vec<_>>>()?;
        let points = points(&links)?;
        if points.len() < distances.len() {
            return Ok(self);
        }
        let model = engine.stage("fit", || {
            engine.refit(&points, options.model, &matrix, &robust.clone().threshold(Some(threshold)))
        })?;
        // What the model itself gathered is no further evidence for it.
        Ok(if model.inlier_count() > distances.len() {
            Self { links, points, model, support: self.support }
        } else {
            self
        })
    }
}

/// The pairs that are marked.
pub(super) fn select(points: &PointPairs, marks: &[bool]) -> Result<PointPairs> {
    let side = |points: &[[f64; 2]]| {
        points.iter().zip(marks).filter(|(_, marked)| **marked).map(|(point, _)| *point).collect()
    };
    PointPairs::new(side(points.first()), side(points.second()))
}
