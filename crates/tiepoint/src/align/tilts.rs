//! Matching simulated tilts of the images.
//!
//! The tilts follow ASIFT (Morel and Yu 2009), and stopping as soon as they succeed follows MODS (Mishkin, Matas and
//! Perdoch 2015). Of the matches between two tilted views, few are true. But those agree with each other in how their
//! keypoints turn, grow and move, which finds them far sooner than random samples do.

use std::cmp::Reverse;
use std::f64::consts::PI;

use nalgebra::Complex;
use rayon::prelude::*;

use super::attempt::{Attempt, MatchedViews, ViewFeatures};
use super::search::{FIRM_SUPPORT, ModelSearch, SUPPORT_TO_TEST};
use super::view::View;
use crate::device::Device;
use crate::error::Result;
use crate::features::Keypoint;
use crate::geometry::Transform;
use crate::matching::Matches;
use crate::matrix::Matrix;

/// A shortening of an image, in evenly spaced directions.
struct Tilt {
    factor: f64,
    directions: usize,
}

/// Features bear a tilt of about 1.8, so these reach to 3.6, 6.5 and 12.
const TILTS: [Tilt; 3] =
    [Tilt { factor: 2.0, directions: 4 }, Tilt { factor: 3.6, directions: 8 }, Tilt { factor: 6.5, directions: 14 }];
/// Images are reduced to this many pixels before they are tilted, since 52 views are made of them.
const TILT_PIXELS: f64 = 1e6;
/// The ratio test is no stricter than this, since agreement removes the wrong matches that it lets in.
const TILT_RATIO: f32 = 0.88;
/// The most samples among the matches that agree, of which a third or more are true if any are.
const TILT_ITERATIONS: u32 = 300;
/// Errors are stretched along a tilt, so the threshold is widened by the least of them.
const TILT_THRESHOLD_FACTOR: f64 = 2.0;
/// The best attempts of a step that are tested. A true model is seen from either image, so it is among two.
const ATTEMPTS_TESTED: usize = 2;
/// A model from a few matches is right only near them. It is tested again while it gains, but at most this often.
const MOST_RECTIFICATIONS: usize = 4;

/// The most distinctive matches that each gather a group, and the largest groups that are kept.
const SEEDS: usize = 200;
const GROUPS: usize = 2;
/// Two matches agree if their similarities differ by less than this share, and if one puts the other's point within
/// this share of their distance. A tilt of 1.8 that is left between the views moves a point by 0.3 of it.
const FRAME_TOLERANCE: f32 = 0.5;
const PLACE_TOLERANCE: f32 = 0.35;

impl ModelSearch<'_> {
    /// The first firm model that tilts give.
    ///
    /// Each step tilts either image against the plain other. The last ones tilt both, by the two least tilts.
    pub fn find_tilted(&self) -> Result<Option<Attempt>> {
        let pixels = TILT_PIXELS.min(self.options.pixel_budget());
        let bases = self.images.map(|image| View::reduced(image.pixels().size(), pixels));
        let is_reduced = bases.iter().any(|base| base.to_image != Matrix::identity());
        let plain = if is_reduced { self.detect_both(bases.map(Some))? } else { self.plain_features()? };
        let fit_either = |[firsts, seconds]: &[Vec<ViewFeatures>; 2]| {
            self.fit_tilted_pairs(&[all_pairs(firsts, &plain[1..]), all_pairs(&plain[..1], seconds)].concat())
        };
        let [lesser @ .., greatest] = &TILTS;
        let mut tilted = Vec::new();
        for tilt in lesser {
            let views = self.detect_tilted(&bases, tilt)?;
            if let Some(attempt) = self.confirmed(fit_either(&views)?)? {
                return Ok(Some(attempt));
            }
            tilted.push(views);
        }

        let both = |first: usize, second: usize| all_pairs(&tilted[first][0], &tilted[second][1]);
        let either_most = || fit_either(&self.detect_tilted(&bases, greatest)?);
        let both_least = || self.fit_tilted_pairs(&both(0, 0));
        let both_more = || self.fit_tilted_pairs(&[both(0, 1), both(1, 0), both(1, 1)].concat());
        let last_steps: [&(dyn Fn() -> Result<Vec<Attempt>> + Sync); 3] = [&either_most, &both_least, &both_more];
        // A GPU has room for all of them at once.
        let at_once = if self.engine.device().device == Device::Cpu { 1 } else { last_steps.len() };
        for steps in last_steps.chunks(at_once) {
            let fitted: Vec<Vec<Attempt>> = self.engine.parallel(|| steps.par_iter().map(|step| step()).collect())?;
            for attempts in fitted {
                if let Some(attempt) = self.confirmed(attempts)? {
                    return Ok(Some(attempt));
                }
            }
        }
        Ok(None)
    }

    /// For each image, its features under `tilt` in each direction.
    fn detect_tilted(&self, bases: &[View; 2], tilt: &Tilt) -> Result<[Vec<ViewFeatures>; 2]> {
        let detect = |index: usize| {
            let side = index / tilt.directions;
            let angle = (index % tilt.directions) as f64 * PI / tilt.directions as f64;
            self.images[side].detect(self.engine, &self.options.detector, Some(&bases[side].tilted(tilt.factor, angle)))
        };
        let mut firsts: Vec<ViewFeatures> =
            self.engine.parallel(|| (0..2 * tilt.directions).into_par_iter().map(detect).collect())?;
        let seconds = firsts.split_off(tilt.directions);
        Ok([firsts, seconds])
    }

    /// Fits each pair of views alone, since few of them hold the true matches.
    fn fit_tilted_pairs(&self, pairs: &[[&ViewFeatures; 2]]) -> Result<Vec<Attempt>> {
        let features: Vec<_> = pairs.iter().map(|[first, second]| (&first.features, &second.features)).collect();
        let matching = self.options.matching.clone().ratio(self.options.matching.ratio.max(TILT_RATIO));
        let matches = self.engine.match_many(&features, &matching)?;
        let fit = |(&views, matches)| self.fit_tilted(views, matches);
        let attempts: Vec<_> = self.engine.parallel(|| pairs.par_iter().zip(matches).map(fit).collect())?;
        Ok(attempts.into_iter().flatten().collect())
    }

    /// Tests the best of `attempts`, and gives the first that rectified views make firm.
    fn confirmed(&self, mut attempts: Vec<Attempt>) -> Result<Option<Attempt>> {
        attempts.sort_by_key(|attempt| Reverse(attempt.support));
        for mut attempt in attempts.into_iter().take(ATTEMPTS_TESTED) {
            let mut is_confirmed = false;
            for _ in 0..MOST_RECTIFICATIONS {
                let Some(next) = self.rectified(&attempt)? else { break };
                // Another round is worth it while the matches grow by a quarter.
                let has_grown = !is_confirmed || 4 * next.support > 5 * attempt.support;
                if !is_confirmed || next.support > attempt.support {
                    attempt = next;
                }
                is_confirmed = true;
                if !has_grown {
                    break;
                }
            }
            if is_confirmed && attempt.support >= FIRM_SUPPORT {
                return Ok(Some(attempt));
            }
        }
        Ok(None)
    }

    fn fit_tilted(&self, views: [&ViewFeatures; 2], matches: Matches) -> Result<Option<Attempt>> {
        let matched = MatchedViews { views: views.map(ViewFeatures::clone), matches };
        let marks = agreeing(&Vec::from_iter(matched.keypoints()?.map(Frame::new)), matched.matches.ratios());
        let matched = matched.select(&marks)?;
        if matched.matches.len() < SUPPORT_TO_TEST {
            return Ok(None);
        }
        let mut robust = self.robust_options_for(views[1]);
        robust.threshold = Some(TILT_THRESHOLD_FACTOR * robust.transfer_threshold());
        robust.max_iterations = robust.max_iterations.min(TILT_ITERATIONS);
        // The test that follows is stricter than any refusal.
        robust.refuse = false;
        // A few matches hold an affine map better than a homography, which then comes from the rectified views.
        let model = if matched.matches.len() < FIRM_SUPPORT { Transform::Affine } else { self.options.model };
        Attempt::try_fit(self.engine, vec![matched], model, &robust)
    }
}

fn all_pairs<'a>(firsts: &'a [ViewFeatures], seconds: &'a [ViewFeatures]) -> Vec<[&'a ViewFeatures; 2]> {
    firsts.iter().flat_map(|first| seconds.iter().map(move |second| [first, second])).collect()
}

/// The similarity that one match implies: `q − to = factor · (p − from)`.
struct Frame {
    from: Complex<f32>,
    to: Complex<f32>,
    factor: Complex<f32>,
}

impl Frame {
    fn new([first, second]: [&Keypoint; 2]) -> Self {
        let (sin, cos) = (second.angle - first.angle).sin_cos();
        let factor = Complex::new(cos, sin) * (second.scale / first.scale);
        Self { from: Complex::new(first.x, first.y), to: Complex::new(second.x, second.y), factor }
    }

    fn agrees_with(&self, other: &Self) -> bool {
        let expected = self.factor * (other.from - self.from);
        (other.factor - self.factor).norm_sqr() <= FRAME_TOLERANCE.powi(2) * self.factor.norm_sqr()
            && (other.to - self.to - expected).norm_sqr() <= PLACE_TOLERANCE.powi(2) * expected.norm_sqr()
    }
}

/// Marks the largest groups of matches that agree with one of them.
fn agreeing(frames: &[Frame], ratios: &[f32]) -> Vec<bool> {
    let mut seeds = Vec::from_iter(0..frames.len());
    seeds.sort_by(|&one, &other| ratios[one].total_cmp(&ratios[other]));
    seeds.truncate(SEEDS);
    seeds.sort_by_cached_key(|&seed| Reverse(frames.iter().filter(|other| frames[seed].agrees_with(other)).count()));
    seeds.truncate(GROUPS);
    frames.iter().map(|frame| seeds.iter().any(|&seed| frames[seed].agrees_with(frame))).collect()
}
