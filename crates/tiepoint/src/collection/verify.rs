//! From two sets of features to the row that COLMAP's mapper reads.

use rayon::prelude::*;

use super::{ColmapOptions, neighbourhood};
use crate::matrix::from_rows;
use crate::{Engine, Error, Features, Matches, Model, PointPairs, Result};

/// COLMAP calls a pair planar or panoramic when a homography explains more than this share of the inliers.
const PLANAR_SHARE: f64 = 0.8;

/// The outcome for one pair. Matrices are in COLMAP's pixels, as the keypoints are.
#[derive(Debug, Default, PartialEq)]
pub(super) struct TwoView {
    pub matches: Vec<[u32; 2]>,
    pub inliers: Vec<[u32; 2]>,
    pub fundamental: Option<[[f64; 3]; 3]>,
    pub homography: Option<[[f64; 3]; 3]>,
}

impl TwoView {
    /// COLMAP's configuration: undefined, degenerate, uncalibrated, or planar or panoramic.
    pub fn configuration(&self) -> i64 {
        match (self.fundamental, self.homography) {
            (_, Some(_)) => 6,
            (Some(_), None) => 3,
            (None, None) => i64::from(!self.matches.is_empty()),
        }
    }
}

pub(super) fn match_and_verify(
    engine: &Engine,
    pairs: &[(&Features, &Features)],
    options: &ColmapOptions,
) -> Result<Vec<TwoView>> {
    let matches = engine.match_many(pairs, &options.matching)?;
    let one = |(&(first, second), matches): (&(&Features, &Features), &Matches)| {
        verify(engine, [first, second], matches, options)
    };
    engine.parallel(|| pairs.par_iter().zip(&matches).with_max_len(1).map(one).collect())
}

fn verify(engine: &Engine, images: [&Features; 2], matches: &Matches, options: &ColmapOptions) -> Result<TwoView> {
    if matches.len() < options.min_inliers {
        return Ok(TwoView::default());
    }
    let (fundamental, homography) = fit(engine, &matches.points(images[0], images[1])?, options)?;
    let mut view = TwoView {
        matches: matches.pairs().to_vec(),
        inliers: Vec::new(),
        fundamental: fundamental.as_ref().map(Model::matrix),
        homography: homography.as_ref().map(Model::matrix),
    };
    let Some(best) = homography.into_iter().chain(fundamental).max_by_key(Model::inlier_count) else { return Ok(view) };
    view.inliers =
        view.matches.iter().zip(best.inliers()).filter(|(_, inlier)| **inlier).map(|(pair, _)| *pair).collect();
    if options.guided {
        let epipolar = view.fundamental.map(|matrix| from_rows(&matrix).cast());
        let revised = engine.stage("guide", || neighbourhood::revise(images, &view.inliers, epipolar))?;
        // A pair that was verified stays so.
        if revised.len() >= options.min_inliers {
            view.inliers = revised;
        }
    }
    Ok(view)
}

/// The fundamental matrix, and the homography if it explains nearly as much. A plane alone gives only the latter.
fn fit(engine: &Engine, points: &PointPairs, options: &ColmapOptions) -> Result<(Option<Model>, Option<Model>)> {
    let believed = |result: Result<Model>| match result {
        Err(Error::NoModel(_)) => Ok(None),
        result => Ok(Some(result?).filter(|model| model.inlier_count() >= options.min_inliers)),
    };
    let fundamental = believed(engine.find_fundamental(points, &options.robust))?;
    if fundamental.as_ref().is_some_and(|model| model.plane_share < PLANAR_SHARE) {
        return Ok((fundamental, None));
    }
    let least = PLANAR_SHARE * fundamental.as_ref().map_or(0, Model::inlier_count) as f64;
    let homography = believed(engine.find_homography(points, &options.robust))?;
    Ok((fundamental, homography.filter(|model| model.inlier_count() as f64 > least)))
}
