//! The ways to find a transform, tried from the cheapest on until one succeeds.

use std::sync::OnceLock;

use super::area::{AreaMatch, Pair, Polarity, Task};
use super::attempt::Attempt;
use super::overlay::Overlay;
use super::prepared::Prepared;
use super::prior::{Prior, Source};
use super::region::{Region, Sizes};
use super::search::ModelSearch;
use super::selection::Fitted;
use super::ties::{Tie, parameter_count};
use super::{AlignOptions, Rung, stars};
use crate::device::Device;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::geometry::Transform;
use crate::image::Pixels;
use crate::matrix::Matrix;

/// Blocks are asked to improve on fewer matches than this, if their uncertainty is over this share of the threshold.
const FEW_MATCHES: usize = 100;
const UNCERTAIN_SHARE: f64 = 1.0 / 3.0;
/// With an uncertainty of this many thresholds, the model may be beyond their reach, and all poses are searched.
const FAR_THRESHOLDS: f64 = 4.0;
/// A pose of the rung `area` is not believed with an uncertainty over this many thresholds and this share of the
/// overlap's side,
const VAGUE_THRESHOLDS: f64 = 2.0;
const VAGUE_SHARE: f64 = 0.02;
/// unless this many blocks agree, which is more than a homography fits at will.
const FEWEST_BLOCKS: usize = 5;

/// What a rung found.
pub(super) struct Found {
    pub rung: Rung,
    pub fitted: Fitted,
    /// The pairs that support it, with any others that a better transform might bring within `threshold`.
    pub pairs: Vec<Tie>,
    pub threshold: f64,
    pub independent_inliers: usize,
    /// A different transform that is nearly as good.
    pub rival: Option<Matrix>,
    /// Whether it was fitted to blocks of pixels.
    pub is_by_area: bool,
}

impl Found {
    pub fn by_area(found: AreaMatch, rung: Rung) -> Self {
        let AreaMatch { fitted, inliers, independent_inliers, rival, .. } = found;
        Self { rung, fitted, pairs: inliers, threshold: f64::INFINITY, independent_inliers, rival, is_by_area: true }
    }

    pub fn by_stars(fitted: Fitted, threshold: f64) -> Self {
        let pairs = fitted.ties.clone();
        let independent_inliers = pairs.len();
        Self { rung: Rung::Stars, fitted, pairs, threshold, independent_inliers, rival: None, is_by_area: false }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Ladder<'a> {
    pub engine: &'a Engine,
    pub images: [&'a Prepared<'a>; 2],
    pub options: &'a AlignOptions,
    pub prior: Prior,
}

impl<'a> Ladder<'a> {
    pub fn sizes(&self) -> Sizes {
        self.images.map(|image| image.pixels().size())
    }

    pub fn pair(&self) -> Result<Pair<'a>> {
        let Self { engine, images: [first, second], prior, .. } = *self;
        let (first, second) = rayon::join(|| first.scene(engine), || second.scene(engine));
        let images = [first?, second?];
        Ok(Pair { engine, images, family: prior.family, polarity: Polarity::Either, is_final: false })
    }

    /// The best transform, or [`Error::NoModel`].
    pub fn find(&self) -> Result<Found> {
        if self.prior.is_unbounded_guess() {
            // On a pattern that repeats, the caller means the solution nearest to the guess.
            let options = &self.options.clone().robust(self.options.robust.clone().refuse(true));
            let near = Ladder { prior: self.prior.near_guess(self.sizes()), options, ..*self };
            match near.find_in_scene() {
                Err(Error::NoModel(_)) => {}
                result => return near.nearest_to_guess(result?),
            }
        }
        self.nearest_to_guess(self.find_in_scene()?)
    }

    /// Where `found` has a rival, the pattern may repeat several times within `max_shift`. The repeat that is meant
    /// lies within half a period of the guess.
    fn nearest_to_guess(&self, found: Found) -> Result<Found> {
        let Some(rival) = found.rival.filter(|_| self.prior.max_shift.is_some()) else { return Ok(found) };
        let matrix = found.fitted.matrix;
        let in_first = Region::overlap_in_first(self.sizes(), &matrix);
        let prior = Prior { max_shift: Some(in_first.largest_gap(&matrix, &rival) / 2.0), ..self.prior };
        if prior.allows(self.sizes(), &matrix, 0.0) {
            return Ok(found);
        }
        let options = &self.options.clone().robust(self.options.robust.clone().refuse(true));
        match (Ladder { prior, options, ..*self }).find_in_scene() {
            Ok(nearer) => Ok(Found { rival: Some(matrix), ..nearer }),
            Err(Error::NoModel(_)) => Ok(found),
            Err(error) => Err(error),
        }
    }

    /// Looks behind any caption or frame that the images share.
    fn find_in_scene(&self) -> Result<Found> {
        let mut search = ModelSearch::new(self);
        if self.options.has(Rung::Features)
            && let Some(overlay) = search.try_plain()?
        {
            match self.behind(&overlay) {
                Ok(scene) if overlay.is_in_margin => return Ok(scene),
                Ok(scene) if overlay.is_outweighed_by(&scene.fitted.ties, self.sizes()[0]) => return Ok(scene),
                Err(Error::NoModel(reason))
                    if overlay.is_in_margin && overlay.has_scene && self.options.robust.refuse =>
                {
                    let finding = "the images share a caption or a frame that stands still in their margin";
                    return Err(Error::NoModel(format!("{finding}; in the rest, {reason}")));
                }
                Ok(_) | Err(Error::NoModel(_)) => {}
                Err(error) => return Err(error),
            }
        }
        self.climb(search)
    }

    /// The whole search again, with the overlay masked.
    fn behind(&self, overlay: &Overlay) -> Result<Found> {
        let on_host = [self.images[0].pixels().on_host(self.engine)?, self.images[1].pixels().on_host(self.engine)?];
        let hide = |side: usize| Prepared::of_pixels(self.engine, Pixels::Host(overlay.hide(side, &on_host[side])));
        let images = [hide(0)?, hide(1)?];
        let mut options = self.options.clone();
        if !overlay.is_in_margin {
            // The later rungs are costly, and what stands still in the interior is most often the scene.
            options.rungs = vec![Rung::Features];
        }
        let ladder = Ladder { images: images.each_ref(), options: &options, ..*self };
        let mut search = ModelSearch::new(&ladder);
        search.try_plain()?;
        ladder.climb(search)
    }

    /// Goes on from the plain attempt for as long as there is no firm model.
    fn climb(&self, mut search: ModelSearch<'_>) -> Result<Found> {
        let options = self.options;
        if options.has(Rung::Features) {
            search.strengthen()?;
        }
        if !search.is_firm() && options.has(Rung::Faint) {
            search.try_faint()?;
        }
        if !search.is_firm() && options.has(Rung::Stars) {
            let threshold = options.robust.transfer_threshold();
            let [first, second] = &search.faint_features()?;
            let find = || stars::find(self.engine, [first, second], self.sizes(), &self.prior, threshold);
            if let Some(fitted) = self.engine.stage("stars", find)? {
                return self.improved(Found::by_stars(fitted, threshold), false);
            }
        }
        // NVIDIA's GPUs have room for the tilts beside the rung before them. An integrated one would only be slowed.
        let tilted = OnceLock::new();
        let tilts_ahead = search.may_tilt() && matches!(self.engine.device().device, Device::Cuda(_));
        let tilt = |engine: &Engine| {
            if tilts_ahead && let Ok(attempt) = ModelSearch::new(&Ladder { engine, ..*self }).find_tilted() {
                tilted.get_or_init(|| attempt);
            }
        };
        let mut unproven = None;
        if !search.is_firm() && options.has(Rung::Area) {
            match self.by_area(search.best(), &tilt)? {
                Some(found) if found.is_believed && !self.is_vague(&found) => {
                    return Ok(Found::by_area(found, Rung::Area));
                }
                found => unproven = found,
            }
        }
        if !search.is_firm()
            && search.may_tilt()
            && let Some(attempt) = tilted.into_inner().map_or_else(|| search.find_tilted(), Ok)?
        {
            search.offer(attempt, Rung::Tilts);
        }

        let seen = search.describe()?;
        match (search.finish(), unproven) {
            (Ok(found), unproven) => self.improved(found, unproven.is_some()),
            (Err(Error::NoModel(_)), Some(unproven)) if !options.robust.refuse => {
                Ok(Found::by_area(unproven, Rung::Area))
            }
            (Err(Error::NoModel(reason)), unproven) => Err(self.refusal([reason, seen], unproven.as_ref())),
            (Err(error), _) => Err(error),
        }
    }

    /// A pose may lead all others by one long edge, as in an oblique view. Its few blocks then hardly place it.
    fn is_vague(&self, found: &AreaMatch) -> bool {
        let threshold = self.options.robust.transfer_threshold();
        let extent = Region::overlap(self.sizes(), &found.fitted.matrix).extent();
        let bound = f64::max(VAGUE_THRESHOLDS * threshold, VAGUE_SHARE * extent);
        found.independent_inliers < FEWEST_BLOCKS && found.fitted.select(self.sizes(), threshold).uncertainty > bound
    }

    /// Near what a few matches or the maps suggest, and then everywhere, which `next` may run beside.
    fn by_area(&self, weak: Option<&Attempt>, next: &Task<'_>) -> Result<Option<AreaMatch>> {
        let pair = self.pair()?;
        if let Some(weak) = weak.and_then(|weak| weak.fitted(self.prior.family))
            && let Some(found) = pair.confirm(&weak.select(self.sizes(), weak.expected_noise).matrix, &self.prior)?
        {
            return Ok(Some(found));
        }
        if self.prior.source == Source::Georeferencing
            && self.prior.max_shift.is_none()
            && let Some(found) = pair.search(&self.prior.near_guess(self.sizes()))?.filter(|found| found.is_believed)
        {
            return Ok(Some(found));
        }
        pair.search_beside(&self.prior, next)
    }

    /// A few matches may crowd in one part of the overlap. Blocks cover all of it.
    ///
    /// `is_searched` says that the area rung has had its turn.
    fn improved(&self, found: Found, is_searched: bool) -> Result<Found> {
        if !self.options.has(Rung::Area) || found.independent_inliers >= FEW_MATCHES {
            return Ok(found);
        }
        let uncertainty = found.fitted.uncertainty(self.sizes());
        let threshold = self.options.robust.transfer_threshold();
        if uncertainty <= UNCERTAIN_SHARE * threshold {
            return Ok(found);
        }
        let start = found.fitted.select(self.sizes(), threshold).matrix;
        let mut by_area = self.pair()?.confirm(&start, &self.prior)?;
        if by_area.is_none() && !is_searched && uncertainty > FAR_THRESHOLDS * threshold {
            by_area = self.pair()?.search(&self.prior)?.filter(|by_area| by_area.is_believed);
        }
        Ok(match by_area {
            Some(better) if better.fitted.uncertainty(self.sizes()) < uncertainty => {
                Found { rival: found.rival, ..Found::by_area(better, found.rung) }
            }
            _ => found,
        })
    }

    /// What was seen, and what to try.
    fn refusal(&self, of_features: [String; 2], unproven: Option<&AreaMatch>) -> Error {
        let options = self.options;
        let mut findings = Vec::from_iter(of_features.into_iter().filter(|finding| !finding.is_empty()));
        match unproven {
            Some(best) => {
                let count = best.independent_inliers;
                findings.push(format!("by area, no pose stands out, and the best has {count} blocks that agree"));
            }
            None if options.has(Rung::Area) => findings.push("by area, there is nothing to compare".into()),
            None => {}
        }
        let mut advice = Vec::new();
        if self.prior.max_shift.is_some() {
            advice.push("a larger max_shift");
        } else if self.prior.source != Source::Caller {
            advice.push("a rough transform as initial");
        }
        if parameter_count(options.model) < parameter_count(Transform::Affine) {
            advice.push("a more general model");
        }
        if !Rung::ALL.iter().all(|&rung| options.has(rung)) {
            advice.push("all rungs");
        }
        advice.push("masks over what differs");
        let findings = if findings.is_empty() { "no rung found anything".into() } else { findings.join("; ") };
        Error::NoModel(format!("{findings}. If the images show the same thing, try {}", advice.join(", or ")))
    }
}
