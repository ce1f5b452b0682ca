//! From two sets of features to their matches, and the geometry that the right ones share.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{ColmapOptions, neighbourhood};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::features::Features;
use crate::geometry::{Model, PointPairs, marked};
use crate::matching::Matches;
use crate::matrix::from_rows;

/// COLMAP calls a pair planar or panoramic when a homography explains more than this share of the inliers.
const PLANAR_SHARE: f64 = 0.8;

/// The outcome for one pair.
///
/// Its matrices measure positions from the corner of a photo, as structure from motion does, so the centre of the first
/// pixel is at (0.5, 0.5).
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TwoViewGeometry {
    /// None if there were too few to try.
    pub matches: Vec<[u32; 2]>,
    /// None unless the pair is verified.
    pub inliers: Vec<[u32; 2]>,
    pub fundamental: Option<[[f64; 3]; 3]>,
    /// Only if it explains nearly all inliers.
    pub homography: Option<[[f64; 3]; 3]>,
}

pub(super) fn match_and_verify(
    engine: &Engine,
    pairs: &[(&Features, &Features)],
    options: &ColmapOptions,
) -> Result<Vec<TwoViewGeometry>> {
    let matches = engine.match_many(pairs, &options.matching)?;
    let verify_pair = |index: usize| {
        let (first, second) = pairs[index];
        verify(engine, [first, second], &matches[index], options)
    };
    // Pairs differ a hundredfold in their cost, so threads take them one by one.
    engine.parallel(|| (0..pairs.len()).into_par_iter().with_max_len(1).map(verify_pair).collect())
}

fn verify(
    engine: &Engine,
    features: [&Features; 2],
    matches: &Matches,
    options: &ColmapOptions,
) -> Result<TwoViewGeometry> {
    if matches.len() < options.min_inliers {
        return Ok(TwoViewGeometry::default());
    }
    let points = matches.points(features[0], features[1])?.shifted(0.5);
    let fundamental = believed(engine.find_fundamental(&points, &options.robust), options)?;
    let homography = dominant_homography(engine, &points, fundamental.as_ref(), options)?;
    let mut geometry = TwoViewGeometry {
        matches: matches.pairs().to_vec(),
        inliers: Vec::new(),
        fundamental: fundamental.as_ref().map(Model::matrix),
        homography: homography.as_ref().map(Model::matrix),
    };
    // Of equals, this takes the last: the fundamental matrix.
    let best = [homography, fundamental].into_iter().flatten().max_by_key(Model::inlier_count);
    let Some(best) = best else { return Ok(geometry) };
    geometry.inliers = marked(&geometry.matches, best.inliers());
    if options.guided {
        let fundamental = geometry.fundamental.map(|matrix| from_rows(&matrix).cast());
        let revised = engine.stage("guide", || neighbourhood::revise(features, &geometry.inliers, fundamental))?;
        // A pair that was verified stays so.
        if revised.len() >= options.min_inliers {
            geometry.inliers = revised;
        }
    }
    Ok(geometry)
}

/// The homography, if it explains nearly as much as the fundamental matrix. A plane alone has only a homography.
fn dominant_homography(
    engine: &Engine,
    points: &PointPairs,
    fundamental: Option<&Model>,
    options: &ColmapOptions,
) -> Result<Option<Model>> {
    if fundamental.is_some_and(|model| model.plane_share < PLANAR_SHARE) {
        return Ok(None);
    }
    let to_beat = PLANAR_SHARE * fundamental.map_or(0, Model::inlier_count) as f64;
    let homography = believed(engine.find_homography(points, &options.robust), options)?;
    Ok(homography.filter(|model| model.inlier_count() as f64 > to_beat))
}

/// The model, if there is one and it has enough inliers.
fn believed(result: Result<Model>, options: &ColmapOptions) -> Result<Option<Model>> {
    match result {
        Ok(model) if model.inlier_count() >= options.min_inliers => Ok(Some(model)),
        Ok(_) | Err(Error::NoModel(_)) => Ok(None),
        Err(error) => Err(error),
    }
}
