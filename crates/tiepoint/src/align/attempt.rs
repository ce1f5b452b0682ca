//! One try at a model: the matches between some pairs of views, and the fit to them.

use super::ladder::Found;
use super::prior::Prior;
use super::selection::Fitted;
use super::ties::{Family, Tie, parameter_count};
use super::{AlignOptions, Rung};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::features::{DescriptorKind, Features, Keypoint};
use crate::geometry::{Estimator, Model, Placement, PointPairs, RobustOptions, Transform, marked};
use crate::matching::{Guide, MatchOptions, Matches};
use crate::matrix::{Matrix, adjugate, area_ratio, from_rows, jacobian, project, to_rows};
use crate::quantile::quantile;

/// Two keypoints agree if their directions do within 35° and their scales within a factor of 2, which one wrong match
/// in ten does.
const LEAST_COSINE: f64 = 0.82;
const MOST_SCALE_RATIO: f64 = 2.0;
/// A match of ALIKED counts as agreeing from this score on. Between unrelated images, few have it.
const SURE_SCORE: f32 = 0.5;
/// Their agreement is tested on this many inliers, which tell its share to about 4%.
const AGREEMENT_SAMPLE: usize = 128;
/// A guided match must be about as near as true ones are: up to a tenth beyond the distance of 95% of the inliers.
const DISTANCE_QUANTILE: f64 = 0.95;
const DISTANCE_SLACK: f32 = 1.1;
/// Guided matching looks this many thresholds around, which is as far as a pair adds to a model's support.
const GUIDE_RADIUS: f64 = 2.0;
/// In the pixels of a view, that radius is at least as wide as keypoints are placed, and finite.
const LEAST_RADIUS: f64 = 1.0;
const GREATEST_RADIUS: f64 = 1e6;
/// The least support that is reported is this many matches more than the model fits at will.
const LEAST_SURPLUS: usize = 4;
/// Support from which more matches no longer make the model better: its error is an eighth of the keypoints'.
const AMPLE_SUPPORT: usize = 500;
/// The error to expect of a keypoint along an axis, as a share of the threshold.
const NOISE_SHARE: f64 = 0.25;
/// The errors of a model are judged from at most this many of its inliers.
const MOST_TIES: usize = 1000;
/// Another model is nearly as good with this share of the inliers, among the matches that are this many thresholds off.
const RIVAL_SHARE: f64 = 0.7;
const RIVAL_THRESHOLDS: f64 = 4.0;
/// It is sought with this many samples, which find one that has a third of those matches.
const RIVAL_ITERATIONS: u32 = 500;
/// Under ample support, it is sought in a sample that holds about this many of the model's own inliers.
const RIVAL_SAMPLE: usize = 64;

/// The features of one view of an image.
#[derive(Clone)]
pub(super) struct ViewFeatures {
    pub features: Features,
    /// From the view's pixels to the image's.
    pub to_image: Matrix,
}

/// A view of the first image, a view of the second, and their matches.
#[derive(Clone)]
pub(super) struct MatchedViews {
    pub views: [ViewFeatures; 2],
    pub matches: Matches,
}

impl MatchedViews {
    /// With those matches that `prior` allows.
    pub fn new(engine: &Engine, views: [ViewFeatures; 2], options: &MatchOptions, prior: &Prior) -> Result<Self> {
        let matches = engine.match_features(&views[0].features, &views[1].features, options)?;
        Self { views, matches }.allowed_by(prior)
    }

    pub fn allowed_by(self, prior: &Prior) -> Result<Self> {
        if prior.max_shift.is_none() && !prior.has_moved {
            return Ok(self);
        }
        // Matching only within reach would let in wrong matches that all lie near the guess, and look like support.
        let points = points_of(std::slice::from_ref(&self))?;
        self.select(&Vec::from_iter(points.iter().map(|[x, y, u, v]| prior.allows_pair([x, y], [u, v]))))
    }

    /// Whether the keypoints are ALIKED's, which have no size and no direction of their own.
    fn is_learned(&self) -> bool {
        self.views[0].features.descriptors().is_some_and(|descriptors| descriptors.kind() == DescriptorKind::Aliked)
    }

    /// With the matches that are marked.
    pub fn select(self, marks: &[bool]) -> Result<Self> {
        let all = &self.matches;
        let matches =
            Matches::new(marked(all.pairs(), marks), marked(all.distances(), marks), marked(all.ratios(), marks));
        Ok(Self { matches: matches?, ..self })
    }

    /// From the first view to the second, under a model of the images.
    fn between_views(&self, model: &Matrix) -> Matrix {
        let [first, second] = &self.views;
        (adjugate(&second.to_image) * model * first.to_image).normalize()
    }

    /// The two keypoints of each match.
    pub fn keypoints(&self) -> Result<impl Iterator<Item = [&Keypoint; 2]>> {
        let first = self.views[0].features.keypoints()?;
        let second = self.views[1].features.keypoints()?;
        Ok(self.matches.pairs().iter().map(move |&[a, b]| [&first[a as usize], &second[b as usize]]))
    }
}

fn position(keypoint: &Keypoint) -> [f64; 2] {
    [keypoint.x.into(), keypoint.y.into()]
}

/// All matches, in the pixels of the images.
fn points_of(view_pairs: &[MatchedViews]) -> Result<PointPairs> {
    let mut first = Vec::new();
    let mut second = Vec::new();
    let mut quality = Vec::new();
    for matched in view_pairs {
        for [a, b] in matched.keypoints()? {
            first.push(project(&matched.views[0].to_image, position(a)));
            second.push(project(&matched.views[1].to_image, position(b)));
        }
        quality.extend(matched.matches.ratios().iter().map(|ratio| 1.0 - ratio));
    }
    PointPairs::new(first, second)?.with_quality(quality)
}

/// Whether the size and direction of the second keypoint are those of the first under `mapping`.
fn frames_agree(mapping: &Matrix, [first, second]: [&Keypoint; 2]) -> bool {
    let [[a, b], [c, d]] = jacobian(mapping, position(first));
    // A mirror image has no root here, and so does not agree.
    let scale_ratio = f64::from(second.scale / first.scale) / (a * d - b * c).sqrt();
    if !(1.0 / MOST_SCALE_RATIO..=MOST_SCALE_RATIO).contains(&scale_ratio) {
        return false;
    }
    if first.angle == 0.0 && second.angle == 0.0 {
        // Upright features have no direction.
        return true;
    }
    // A gradient maps by the inverse transpose.
    let (sin, cos) = f64::from(first.angle).sin_cos();
    let x = d * cos - c * sin;
    let y = a * sin - b * cos;
    let (second_sin, second_cos) = f64::from(second.angle).sin_cos();
    x * second_cos + y * second_sin >= LEAST_COSINE * x.hypot(y)
}

/// The independent inliers, times the share of inliers whose frames agree.
fn support_of(model: &Model, view_pairs: &[MatchedViews]) -> Result<usize> {
    let matrix = from_rows(&model.matrix());
    let step = model.inlier_count() / AGREEMENT_SAMPLE + 1;
    let mut tested = 0;
    let mut agreeing = 0;
    let mut first_match = 0;
    for matched in view_pairs {
        let mapping = matched.between_views(&matrix);
        let marks = &model.inliers()[first_match..];
        first_match += matched.matches.len();
        let scored = matched.keypoints()?.zip(matched.matches.scores());
        for ((keypoints, score), _) in scored.zip(marks).filter(|(_, is_inlier)| **is_inlier).step_by(step) {
            let agrees = if matched.is_learned() { score >= SURE_SCORE } else { frames_agree(&mapping, keypoints) };
            tested += 1;
            agreeing += usize::from(agrees);
        }
    }
    Ok(model.independent_inliers() * agreeing / tested.max(1))
}

pub(super) struct Attempt {
    view_pairs: Vec<MatchedViews>,
    /// All matches, in the pixels of the images.
    pub points: PointPairs,
    pub transform: Transform,
    pub model: Model,
    /// The independent inliers whose keypoints also turn and grow as the model says.
    pub support: usize,
}

impl Attempt {
    /// Fits a model to the matches of all `view_pairs`, or gives [`Error::NoModel`].
    pub fn fit(
        engine: &Engine,
        view_pairs: Vec<MatchedViews>,
        transform: Transform,
        robust: &RobustOptions,
    ) -> Result<Self> {
        let points = points_of(&view_pairs)?;
        let model = engine.find_transform(&points, transform, robust)?;
        let support = support_of(&model, &view_pairs)?;
        Ok(Self { view_pairs, points, transform, model, support })
    }

    /// As [`Self::fit`], where the reason for no model does not matter.
    pub fn try_fit(
        engine: &Engine,
        view_pairs: Vec<MatchedViews>,
        transform: Transform,
        robust: &RobustOptions,
    ) -> Result<Option<Self>> {
        match Self::fit(engine, view_pairs, transform, robust) {
            Err(Error::NoModel(_)) => Ok(None),
            result => result.map(Some),
        }
    }

    pub fn matrix(&self) -> Matrix {
        from_rows(&self.model.matrix())
    }

    pub fn inlier_points(&self) -> PointPairs {
        self.points.select(self.model.inliers())
    }

    /// The ratio of the model's two stretches, amid its inliers: 1 for a view from straight on.
    pub fn tilt(&self) -> f64 {
        let inliers = marked(self.points.first(), self.model.inliers());
        let mut centre = [0.0; 2];
        for [x, y] in &inliers {
            centre[0] += x / inliers.len() as f64;
            centre[1] += y / inliers.len() as f64;
        }
        // A 2 × 2 matrix is a scaled turn plus a scaled reflection. Its singular values are the sum and the difference
        // of their scales.
        let [[a, b], [c, d]] = jacobian(&self.matrix(), centre);
        let turn = (a + d).hypot(c - b);
        let reflection = (a - d).hypot(c + b);
        (turn + reflection) / (turn - reflection).abs()
    }

    /// Its inliers, and the member of `family` that they give.
    pub fn fitted(&self, family: Family) -> Option<Fitted> {
        let mut ties = Tie::all_of(&self.inlier_points());
        let is_member = self.transform == family.model && family.base == Matrix::identity();
        let matrix = if is_member { self.matrix() } else { family.fit(&ties, &self.matrix())? };
        ties = Vec::from_iter(ties.iter().copied().step_by(ties.len() / MOST_TIES + 1));
        let threshold = self.model.threshold();
        // Least squares has no threshold.
        let expected_noise = if threshold.is_finite() { NOISE_SHARE * threshold } else { self.model.residual() };
        Some(Fitted { family, matrix, ties, expected_noise, redundancy: 1.0 })
    }

    /// The result, if the support is enough to report.
    pub fn finish(self, engine: &Engine, options: &AlignOptions, family: Family, rung: Rung) -> Result<Found> {
        let needed = parameter_count(self.transform).div_ceil(2) + LEAST_SURPLUS;
        if options.robust.refuse && self.support < needed {
            let reason = format!("only {} independent matches agree, and {needed} are needed", self.support);
            return Err(Error::NoModel(reason));
        }
        let seek_rival = || engine.stage("rival", || self.rival(engine, options));
        let conclude = || {
            let is_guided = self.support < AMPLE_SUPPORT && options.guided;
            let guided = if is_guided { self.guided(engine, options)? } else { None };
            guided.as_ref().unwrap_or(&self).found(family, rung)
        };
        let (rival, found) = engine.parallel(|| Ok(rayon::join(seek_rival, conclude)))?;
        Ok(Found { rival: rival?, ..found? })
    }

    /// As if it had no rival.
    fn found(&self, family: Family, rung: Rung) -> Result<Found> {
        let Some(fitted) = self.fitted(family) else {
            return Err(Error::NoModel("the matches that agree determine no transform".into()));
        };
        let pairs = Tie::all_of(&self.points);
        let threshold = self.model.threshold();
        Ok(Found { rung, fitted, pairs, threshold, independent_inliers: self.support, rival: None, is_by_area: false })
    }

    /// A model of the matches that are far from this one, if it has nearly as many inliers.
    fn rival(&self, engine: &Engine, options: &AlignOptions) -> Result<Option<Matrix>> {
        let matrix = self.matrix();
        let threshold = self.model.threshold();
        let is_far = |tie: &Tie| tie.residual(&matrix).norm() > RIVAL_THRESHOLDS * threshold;
        // A rival of many matches shows in a sample of them.
        let is_sampled = self.support >= AMPLE_SUPPORT;
        let step = if is_sampled { self.model.inlier_count() / RIVAL_SAMPLE } else { 1 };
        // Those of a sample lie far apart, and so all seem independent.
        let count_of = |model: &Model| if is_sampled { model.inlier_count() } else { model.independent_inliers() };
        let is_other = |(row, [x, y, u, v]): (usize, [f64; 4])| row % step == 0 && is_far(&Tie::new([x, y], [u, v]));
        let others = self.points.select(&Vec::from_iter(self.points.iter().enumerate().map(is_other)));
        let needed = RIVAL_SHARE * count_of(&self.model) as f64 / step as f64;
        if (others.len() as f64) < needed || options.robust.method != Estimator::Ransac {
            return Ok(None);
        }
        let robust = options.robust.clone().threshold(Some(threshold)).refuse(true);
        let robust = robust.max_iterations(RIVAL_ITERATIONS).hypotheses(Placement::Cpu);
        match engine.find_transform(&others, self.transform, &robust) {
            Ok(rival) => Ok((count_of(&rival) as f64 >= needed).then(|| from_rows(&rival.matrix()))),
            Err(Error::NoModel(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Matches again among only the keypoints that the model brings together, and refits. None if that gains nothing.
    ///
    /// Within so small a gate the ratio test says little, so a match must be as near as true ones are.
    fn guided(&self, engine: &Engine, options: &AlignOptions) -> Result<Option<Self>> {
        let inlier_count = self.model.inlier_count();
        let threshold = self.model.threshold();
        // LightGlue has weighed each keypoint against all others already.
        if inlier_count == 0 || !threshold.is_finite() || self.view_pairs.iter().any(MatchedViews::is_learned) {
            return Ok(None);
        }
        let distances: Vec<f32> = self.view_pairs.iter().flat_map(|pair| pair.matches.distances()).copied().collect();
        let farthest = quantile(&mut marked(&distances, self.model.inliers()), DISTANCE_QUANTILE) * DISTANCE_SLACK;
        let farthest = farthest.min(options.matching.max_distance.unwrap_or(f32::MAX));
        let matching = options.matching.clone().max_distance(Some(farthest));

        let matrix = self.matrix();
        let mut view_pairs = Vec::new();
        for matched in &self.view_pairs {
            let [first, second] = &matched.views;
            let view_pixel = area_ratio(&second.to_image, [0.0; 2]).sqrt();
            let radius = (GUIDE_RADIUS * threshold / view_pixel).clamp(LEAST_RADIUS, GREATEST_RADIUS);
            let guide = Guide::homography(to_rows(&matched.between_views(&matrix)), radius);
            let matches = engine.match_guided(&first.features, &second.features, &guide, &matching)?;
            view_pairs.push(MatchedViews { views: matched.views.clone(), matches });
        }
        let points = points_of(&view_pairs)?;
        if points.len() < inlier_count {
            return Ok(None);
        }
        let robust = options.robust.clone().threshold(Some(threshold));
        let model = engine.stage("fit", || engine.refit(&points, self.transform, &matrix, &robust))?;
        if model.inlier_count() <= inlier_count {
            return Ok(None);
        }
        // What the model itself gathered is no further evidence for it.
        Ok(Some(Self { view_pairs, points, model, ..*self }))
    }
}
