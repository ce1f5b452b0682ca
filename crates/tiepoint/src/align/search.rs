//! Finding the model by ever costlier means: plain matching, then rectified views, then simulated tilts.
//!
//! The tilts follow ASIFT (Morel and Yu 2009), and stopping as soon as they succeed follows MODS (Mishkin, Matas and
//! Perdoch 2015). Whatever a weak attempt suggests is put to a test: one image is resampled by it onto the other and
//! matched afresh. A true model then gains many matches, and a false one has none.

use std::f64::consts::PI;

use rayon::prelude::*;

use super::AlignOptions;
use super::attempt::{Attempt, Link, Sighting};
use super::overlap::Overlap;
use super::view::View;
use crate::image::{Grey, GreyPixels};
use crate::matrix::Matrix;
use crate::{Device, Engine, Error, Image, Result, RobustOptions, Transform};

/// Support from which a model is beyond doubt.
const FIRM: usize = 15;
/// Support from which more matches no longer make the model better.
const AMPLE: usize = 500;
/// The least support that is reported, once nothing better can be found.
const LEAST: usize = 8;
/// The least support that is worth a test.
const HINT: usize = 5;
/// Above this tilt and below this support, rectified views give a much better fit.
const OBLIQUE: (f64, usize) = (1.5, 200);
/// Each tilt with its number of directions. Features bear a tilt of about 1.8, so these reach to 2, 5 and 12.
const TILTS: [(f64, usize); 3] = [(2.0, 4), (3.6, 8), (6.5, 14)];
/// Images are reduced to this many pixels before they are tilted.
const TILT_PIXELS: f64 = 1e6;
/// The most descriptor distances to compute between two huge images.
const MOST_COMPARISONS: usize = 1 << 32;

pub(super) struct Search<'a> {
    pub engine: &'a Engine,
    pub greys: [&'a Grey<'a>; 2],
    pub options: &'a AlignOptions,
    best: Option<Attempt>,
    reason: Option<String>,
}

impl<'a> Search<'a> {
    pub fn run(engine: &'a Engine, greys: [&'a Grey<'a>; 2], options: &'a AlignOptions) -> Result<Attempt> {
        let mut search = Self { engine, greys, options, best: None, reason: None };
        search.escalate()?;
        let reason = match search.best {
            Some(best) if best.support >= LEAST || !options.robust.refuse => {
                return if options.guided && best.support < AMPLE {
                    best.guided(engine, options, &options.robust)
                } else {
                    Ok(best)
                };
            }
            Some(best) => format!("only {} independent matches agree, and {LEAST} are needed", best.support),
            None => search.reason.unwrap_or_default(),
        };
        Err(Error::NoModel(reason))
    }

    fn is_firm(&self) -> bool {
        self.best.as_ref().is_some_and(|best| best.support >= FIRM)
    }

    fn budget(&self) -> f64 {
        self.options.coarse_above * 1e6
    }

    fn escalate(&mut self) -> Result<()> {
        let may_tilt = self.options.tilts && matches!(self.options.model, Transform::Affine | Transform::Homography);
        let is_huge = self.greys.map(|grey| (grey.width * grey.height) as f64 > self.budget());
        let coarse = [0, 1].map(|side| is_huge[side].then(|| View::reduced(self.greys[side], self.budget() / 4.0)));
        let mut plain = self.sight_both(coarse)?;
        self.best = self.try_views(&plain, self.robust_for(&plain[1]))?;
        if let Some(best) = &self.best {
            let is_oblique = best.tilt() > OBLIQUE.0 && best.support < OBLIQUE.1;
            if is_huge.contains(&true) || may_tilt && (is_oblique || best.support < FIRM) {
                let confirmed = self.rectified(best)?;
                // Windows of a huge image hold fewer matches than all of it, but more precise ones.
                let needed = if is_huge.contains(&true) { FIRM.max(best.support / 8) } else { best.support };
                self.best = confirmed.filter(|confirmed| confirmed.support >= needed).or(self.best.take());
            }
        }
        if !self.is_firm() && is_huge.contains(&true) {
            self.try_full_resolution()?;
        }
        if self.is_firm() || !may_tilt {
            return Ok(());
        }
        let bases = self.greys.map(|grey| View::reduced(grey, TILT_PIXELS.min(self.budget())));
        if bases.iter().any(|base| base.to_image != Matrix::identity()) {
            plain = self.sight_both(bases.map(Some))?;
        }
        self.try_tilts(&bases, &plain)
    }

    /// Detects in a view of an image, or in the image itself.
    fn sight(&self, side: usize, view: Option<&View>) -> Result<Sighting> {
        let grey = self.greys[side];
        let image = view.map_or_else(|| borrow(grey), |view| view.image(self.engine, grey))?;
        let features = self.engine.detect(&image, &self.options.detector)?;
        features.keypoints()?;
        Ok(Sighting { features, to_image: view.map_or_else(Matrix::identity, |view| view.to_image) })
    }

    /// On a GPU, one image is uploaded while the other is worked on. On the CPU that would only double the memory.
    fn sight_both(&self, views: [Option<View>; 2]) -> Result<[Sighting; 2]> {
        let sight = |side: usize| self.sight(side, views[side].as_ref());
        if self.engine.device().device == Device::Cpu {
            return Ok([sight(0)?, sight(1)?]);
        }
        let (first, second) = self.engine.parallel(|| Ok(rayon::join(|| sight(0), || sight(1))))?;
        Ok([first?, second?])
    }

    /// The caller's options, with the threshold widened by as much as the second image was reduced.
    fn robust_for(&self, second: &Sighting) -> RobustOptions {
        let (robust, step) = (self.options.robust.clone(), second.to_image.column(1).norm());
        let threshold = robust.threshold.unwrap_or(3.0) * step;
        robust.threshold(Some(threshold))
    }

    fn link(&self, views: &[Sighting; 2]) -> Result<Link> {
        let matches = self.engine.match_features(&views[0].features, &views[1].features, &self.options.matching)?;
        Ok(Link { views: views.clone(), matches })
    }

    fn try_views(&mut self, views: &[Sighting; 2], robust: RobustOptions) -> Result<Option<Attempt>> {
        let attempt = Attempt::fit(self.engine, vec![self.link(views)?], self.options, &robust)?;
        let empty = views.iter().zip(["first", "second"]).find(|(view, _)| view.features.is_empty());
        let explain = |reason| empty.map_or(reason, |(_, name)| format!("the {name} image has no features"));
        Ok(attempt.map_err(|reason| self.reason.get_or_insert(explain(reason))).ok())
    }

    fn offer(&mut self, attempt: Option<Attempt>) {
        let known = self.best.as_ref().map(|best| best.support);
        self.best = attempt.filter(|attempt| Some(attempt.support) > known).or(self.best.take());
    }

    /// For a small overlap or a small image, which a reduced view does not show: the strongest features of both.
    fn try_full_resolution(&mut self) -> Result<()> {
        let mut views = [self.sight(0, None)?, self.sight(1, None)?];
        let most = MOST_COMPARISONS
            / views.iter().map(|view| view.features.len()).fold(MOST_COMPARISONS.isqrt(), usize::min).max(1);
        for view in views.iter_mut().filter(|view| view.features.len() > most) {
            view.features = view.features.select(&(0..most).collect::<Vec<_>>())?;
        }
        let attempt = self.try_views(&views, self.options.robust.clone())?;
        self.offer(attempt);
        Ok(())
    }

    /// Matches afresh with one image resampled onto the other by `hint`.
    fn rectified(&self, hint: &Attempt) -> Result<Option<Attempt>> {
        if hint.support < HINT {
            return Ok(None);
        }
        let overlap = Overlap::new(self.greys, &hint.matrix(), &hint.inlier_points()?, (self.budget() / 2.0) as usize);
        let link = |window| self.link(&self.sight_both(overlap.views(window).map(Some))?);
        let links = overlap.windows.iter().map(link).collect::<Result<_>>()?;
        Ok(Attempt::fit(self.engine, links, self.options, &self.options.robust)?.ok())
    }

    /// Each step tilts either image against the plain other. The last one tilts both, by the least tilt.
    fn try_tilts(&mut self, bases: &[View; 2], plain: &[Sighting; 2]) -> Result<()> {
        let mut mild = Vec::new();
        for (tilt, directions) in TILTS {
            let sight = |at: usize| {
                let (side, angle) = (at / directions, (at % directions) as f64 * PI / directions as f64);
                self.sight(side, Some(&bases[side].tilted(tilt, angle)))
            };
            let tilted: Vec<Sighting> =
                self.engine.parallel(|| (0..2 * directions).into_par_iter().map(sight).collect())?;
            let (firsts, seconds) = tilted.split_at(directions);
            let pairs =
                firsts.iter().map(|first| [first, &plain[1]]).chain(seconds.iter().map(|second| [&plain[0], second]));
            self.try_pairs(pairs.collect())?;
            if self.is_firm() {
                return Ok(());
            }
            if mild.is_empty() {
                mild = tilted;
            }
        }
        let (firsts, seconds) = mild.split_at(mild.len() / 2);
        self.try_pairs(firsts.iter().flat_map(|first| seconds.iter().map(move |second| [first, second])).collect())
    }

    /// Fits each pair of views alone, since few of them hold the true matches, and tests the best two.
    fn try_pairs(&mut self, pairs: Vec<[&Sighting; 2]>) -> Result<()> {
        let features: Vec<_> = pairs.iter().map(|[first, second]| (&first.features, &second.features)).collect();
        let matches = self.engine.match_many(&features, &self.options.matching)?;
        let fit = |(views, matches): (&[&Sighting; 2], _)| {
            // Errors are stretched along a tilt, and the test that follows is stricter than any refusal.
            let robust =
                self.robust_for(views[1]).refuse(false).max_iterations(self.options.robust.max_iterations.min(20_000));
            let robust = robust.clone().threshold(robust.threshold.map(|threshold| 2.0 * threshold));
            let link = Link { views: views.map(Sighting::clone), matches };
            Ok(Attempt::fit(self.engine, vec![link], self.options, &robust)?.ok())
        };
        let attempts: Vec<_> = self.engine.parallel(|| pairs.par_iter().zip(matches).map(fit).collect())?;
        let mut hints: Vec<Attempt> = attempts.into_iter().flatten().collect();
        hints.sort_by_key(|hint| std::cmp::Reverse(hint.support));
        for hint in hints.iter().take(2) {
            let Some(confirmed) = self.rectified(hint)? else { continue };
            // A hint from a few matches is right only near them, so a second round reaches farther.
            let again = self.rectified(&confirmed)?;
            [Some(confirmed), again]
                .into_iter()
                .for_each(|attempt| self.offer(attempt.filter(|attempt| attempt.support >= FIRM)));
            if self.is_firm() {
                break;
            }
        }
        Ok(())
    }
}

/// The grey image without a copy.
fn borrow<'a>(grey: &'a Grey<'_>) -> Result<Image<'a>> {
    let image = match &grey.pixels {
        GreyPixels::U8(values) => Image::new(grey.width, grey.height, 1, &values[..])?,
        GreyPixels::F32(values) => Image::new(grey.width, grey.height, 1, &values[..])?.with_range(0.0, 1.0)?,
    };
    grey.mask.as_deref().into_iter().try_fold(image, Image::with_mask)
}
