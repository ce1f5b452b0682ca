//! Choosing pairs of images, and aligning them.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::super::cache::Cache;
use super::super::images::Images;
use super::super::link::{Groups, Link};
use super::super::view::MosaicView;
use super::options::{MosaicModel, StitchOptions};
use super::shortlist::{self, PARTNERS};
use crate::align::{AlignOptions, Prepared, Region, Rung, STILL_PIXELS, distance};
use crate::collection::{Progress, Stage};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::features::{Detector, Features, Sift};
use crate::geometry::Transform;
use crate::matrix::{Matrix, project, to_rows};

/// A prepared image takes about this many bytes a pixel, with its reduced levels.
const BYTES_A_PIXEL: usize = 6;
/// Tiles with positions are visited row by row, so this holds all that will be needed again.
const BUDGET_FOR_TILES: usize = 512 << 20;
const PAIRS_A_THREAD: usize = 4;
/// Pairs are chosen by this many of each image's strongest features.
const SHORTLIST_FEATURES: usize = 3000;
/// Groups that features leave apart are searched for a shift, among images that are nearer than this in the list.
const FARTHEST_SEARCHED: usize = 16;
/// An overlap of less than this share of an image, as at the corner of a grid, has too little to compare.
const LEAST_OVERLAP: f64 = 0.025;
/// An image of this many pixels has features enough without being doubled, in a quarter of the time. Among a few
/// photos, whose overlaps are wide, a smaller one has.
const UNDOUBLED_PIXELS: usize = 2_000_000;
const UNDOUBLED_PIXELS_OF_FEW: usize = 300_000;
/// By default a step may be off by this share of a tile's longer side.
const SHIFT_SHARE: f64 = 0.1;
/// An overlap is bent if its blocks stray from one shift by over this many pixels, and from a smooth deformation by
/// under this share of that. Of noise, a deformation takes away less.
const BENT_RESIDUAL: f64 = 0.25;
const BENT_SHARE: f64 = 0.5;

/// `detector` for one of `count` images, unless the caller has set it otherwise than by default.
fn suited(detector: &Detector, [width, height]: [usize; 2], count: usize) -> Detector {
    let is_large = width * height >= if count <= PARTNERS { UNDOUBLED_PIXELS_OF_FEW } else { UNDOUBLED_PIXELS };
    if is_large && *detector == Detector::default() { Sift::default().first_octave(0).into() } else { detector.clone() }
}

/// None if the images do not align.
fn link_of(
    engine: &Engine,
    pair: [usize; 2],
    images: [&Prepared<'_>; 2],
    options: &AlignOptions,
    has_moved: bool,
) -> Result<Option<Link>> {
    let sizes = images.map(|image| image.pixels().size());
    let found = if has_moved { engine.align_moved(images, options) } else { engine.align_prepared(images, options) };
    let found = match found {
        Err(Error::NoModel(_)) => return Ok(None),
        result => result?,
    };
    let is_shift_by_area = options.model == Transform::Translation && found.rung() == Rung::Area;
    if is_shift_by_area && found.residual() > BENT_RESIDUAL {
        let deformed = engine.deform(images, options, &found)?;
        if deformed.residual() < BENT_SHARE * found.residual() {
            return Ok(Some(Link::of_mean_shift(pair, sizes, &deformed)));
        }
    }
    Ok(Some(Link::of_alignment(pair, sizes, &found)))
}

pub(super) struct Linker<'a> {
    engine: &'a Engine,
    images: &'a Images<'a>,
    options: &'a StitchOptions,
    progress: &'a mut dyn FnMut(Progress),
    cache: Cache<Prepared<'static>>,
    /// The pairs that have been aligned, or refused, in all.
    done: usize,
    /// Whether what stands still in two images is taken for the camera's own, such as dust.
    has_moved: bool,
    pub sizes: Vec<[usize; 2]>,
    pub links: Vec<Link>,
    /// The pairs that fit in more than one way, and so have no link.
    pub ambiguous: BTreeSet<[usize; 2]>,
    /// Those of each image, if there is to be a shortlist.
    features: Vec<Features>,
    pub feature_counts: Vec<usize>,
    /// Whether an image shows a pattern that repeats, where that was asked.
    pub repeats: BTreeMap<usize, bool>,
}

impl<'a> Linker<'a> {
    /// Reads every image once.
    pub fn new(
        engine: &'a Engine,
        images: &'a Images<'a>,
        options: &'a StitchOptions,
        has_positions: bool,
        progress: &'a mut dyn FnMut(Progress),
    ) -> Result<Self> {
        let budget = (engine.memory_budget() / 2).min(if has_positions { BUDGET_FOR_TILES } else { usize::MAX });
        let mut linker = Self {
            engine,
            images,
            options,
            progress,
            cache: Cache::new(images.len(), budget),
            done: 0,
            has_moved: false,
            sizes: Vec::new(),
            links: Vec::new(),
            ambiguous: BTreeSet::new(),
            features: Vec::new(),
            feature_counts: Vec::new(),
            repeats: BTreeMap::new(),
        };
        let total = images.len();
        for batch in Vec::from_iter(0..total).chunks(2 * engine.threads()) {
            linker.load(batch.iter().copied())?;
            let prepared = Vec::from_iter(batch.iter().map(|&image| linker.cache.get(image)));
            linker.sizes.extend(prepared.iter().map(|image| image.pixels().size()));
            // Here, where no two pairs would detect in one image at once.
            if !has_positions {
                let detect = |image: &&Prepared<'_>| {
                    let align =
                        AlignOptions::default().detector(suited(&options.detector, image.pixels().size(), total));
                    image.strongest_features(engine, &align, SHORTLIST_FEATURES)
                };
                linker
                    .features
                    .extend(engine.parallel(|| prepared.par_iter().map(detect).collect::<Result<Vec<_>>>())?);
            }
            (linker.progress)(Progress { stage: Stage::Extraction, done: linker.sizes.len(), total });
        }
        Ok(linker)
    }

    fn load(&mut self, wanted: impl IntoIterator<Item = usize>) -> Result<()> {
        self.cache.load(self.engine, wanted, |image| {
            let input = self.images.input(image)?;
            let prepared = Prepared::detached(self.engine, &input, &self.options.detector)?;
            Ok((prepared, BYTES_A_PIXEL * input.width() * input.height()))
        })
    }

    /// Adds the links of those `pairs` that `options_of` aligns.
    pub fn link(&mut self, pairs: &[[usize; 2]], options_of: impl Fn([usize; 2]) -> AlignOptions + Sync) -> Result<()> {
        let total = self.done + pairs.len();
        let largest = self.sizes.iter().map(|[width, height]| BYTES_A_PIXEL * width * height).max().unwrap_or(1);
        let at_once = (self.engine.memory_budget() / (4 * largest)).clamp(1, PAIRS_A_THREAD * self.engine.threads());
        for batch in pairs.chunks(at_once) {
            self.load(batch.iter().flatten().copied())?;
            let Self { engine, cache, options, has_moved, .. } = &*self;
            let align = |&pair: &[usize; 2]| {
                let options = options_of(pair).detector(options.detector.clone());
                link_of(engine, pair, pair.map(|image| cache.get(image)), &options, *has_moved)
            };
            let found = engine.parallel(|| batch.par_iter().map(align).collect::<Result<Vec<_>>>())?;
            self.links.extend(found.into_iter().flatten().filter(|link| !link.ties.is_empty()));
            self.done += batch.len();
            (self.progress)(Progress { stage: Stage::Matching, done: self.done, total });
        }
        Ok(())
    }

    /// Images of one place are joined through their neighbours, and to each other only if nothing else links.
    pub fn link_in_any_order(&mut self) -> Result<()> {
        self.has_moved = true;
        self.link_up_the_ladder()?;
        self.has_moved = false;
        if self.links.is_empty() && self.ambiguous.is_empty() {
            let reach = Some(2.0 * STILL_PIXELS);
            let in_place = AlignOptions::default().model(self.options.model.of_pairs()).max_shift(reach);
            self.link(&self.still_apart(1), |_| in_place.clone())?;
        }
        Ok(())
    }

    /// By features, and then by ever dearer rungs between the groups that are still apart.
    fn link_up_the_ladder(&mut self) -> Result<()> {
        let count = self.sizes.len();
        let by = |model, rungs: &[Rung]| AlignOptions::default().model(model).rungs(rungs.to_vec());
        let model = self.options.model.of_pairs();
        self.link_by_features(&by(model, &[Rung::Features, Rung::Faint]))?;

        // Images that follow each other are the likeliest to overlap.
        for gap in 1..count.min(FARTHEST_SEARCHED) {
            let known = self.links.len();
            self.link(&self.still_apart(gap), |_| by(Transform::Translation, &[Rung::Area]))?;
            self.drop_ambiguous(known, self.max_shift())?;
            // A shift may fit only a part of the overlap, so it is a start for the whole model.
            let shifts = BTreeMap::from_iter(self.links.drain(known..).map(|link| (link.images, link.matrix)));
            let near = by(model, &[Rung::Area]).max_shift(Some(self.max_shift()));
            self.link(&Vec::from_iter(shifts.keys().copied()), |pair| {
                near.clone().initial(Some(to_rows(&shifts[&pair])))
            })?;
            self.drop_ambiguous(known, 0.0)?;
        }
        let known = self.links.len();
        self.link(&self.still_apart(1), |_| by(model, &[Rung::Stars, Rung::Area]))?;
        self.drop_ambiguous(known, 0.0)
    }

    fn link_by_features(&mut self, options: &AlignOptions) -> Result<()> {
        let features = std::mem::take(&mut self.features);
        self.feature_counts = features.iter().map(Features::len).collect();
        let likely = shortlist::candidates(self.engine, &features, self.progress)?;
        let best = shortlist::best_of(self.engine, &features, Vec::from_iter(likely.iter().copied()), self.progress)?;
        self.link(&best, |_| options.clone())?;
        // Features have near rivals under parallax, and either then places the image.
        self.drop_ambiguous(0, self.max_shift())?;

        // Images with a narrow overlap need not look alike, so groups that are still apart are compared in full.
        let mut groups = Groups::new(features.len(), &self.links);
        let is_open =
            |pair: &[usize; 2]| groups.first_of(pair[0]) != groups.first_of(pair[1]) && !likely.contains(pair);
        let open = shortlist::all_pairs(features.len()).filter(is_open).collect();
        let best = shortlist::best_of(self.engine, &features, open, self.progress)?;
        self.link(&best, |_| options.clone())?;
        self.drop_ambiguous(0, self.max_shift())
    }

    /// The pairs that are `gap` apart in the list and in different groups, and not known to be ambiguous.
    fn still_apart(&self, gap: usize) -> Vec<[usize; 2]> {
        let mut groups = Groups::new(self.sizes.len(), &self.links);
        let pairs = (gap..self.sizes.len()).map(|second| [second - gap, second]);
        let untried = pairs.filter(|pair| !self.ambiguous.contains(pair));
        untried.filter(|&[one, other]| groups.first_of(one) != groups.first_of(other)).collect()
    }

    fn max_shift(&self) -> f64 {
        let longest = self.sizes.iter().flatten().max().map_or(0.0, |&side| side as f64);
        self.options.max_shift.unwrap_or(SHIFT_SHARE * longest)
    }

    /// Compares by area the overlaps that flat `views` expect, where there is no link yet.
    ///
    /// Shifts are all measured anew, since features may crowd at one end of an overlap, and distortion then shows.
    pub fn link_as_expected(&mut self, views: &[Option<MosaicView>], model: MosaicModel) -> Result<()> {
        let rough = if model == MosaicModel::Translation { std::mem::take(&mut self.links) } else { Vec::new() };
        let linked = BTreeSet::from_iter(self.links.iter().map(|link| link.images));
        let in_scene = |view: &MosaicView| Region::of_image(view.size).mapped(&view.to_scene).bounds();
        let mut boxes =
            Vec::from_iter(views.iter().enumerate().filter_map(|(image, view)| Some((image, in_scene(&(*view)?)))));
        boxes.sort_by(|one, other| one.1[0][1].total_cmp(&other.1[0][1]));
        let between = |pair: [usize; 2]| match pair.map(|image| views[image]) {
            [Some(first), Some(second)] => second.to_pixels * first.to_scene,
            _ => Matrix::identity(),
        };
        let mut pairs = Vec::new();
        for (place, &(one, [least, greatest])) in boxes.iter().enumerate() {
            let beside = boxes[place + 1..].iter().take_while(|(_, [start, _])| start[1] < greatest[1]);
            for &(other, _) in beside.filter(|(_, [start, end])| start[0] < greatest[0] && least[0] < end[0]) {
                let pair = [one.min(other), one.max(other)];
                let sizes = pair.map(|image| self.sizes[image]);
                let smaller = sizes.map(|size| Region::of_image(size).area()).into_iter().fold(f64::INFINITY, f64::min);
                if !linked.contains(&pair) && Region::overlap(sizes, &between(pair)).area() >= LEAST_OVERLAP * smaller {
                    pairs.push(pair);
                }
            }
        }
        let near =
            AlignOptions::default().model(model.of_pairs()).rungs(vec![Rung::Area]).max_shift(Some(self.max_shift()));
        self.link(&pairs, |pair| near.clone().initial(Some(to_rows(&between(pair)))))?;

        // A link that no loop checks may be false. One that is no shift at all, and that area has not found, is.
        let reach = self.max_shift();
        let is_as_expected = |link: &Link| {
            let expected = between(link.images);
            let is_near = |&[from, to]: &[[f64; 2]; 2]| distance(project(&expected, from), to) <= reach;
            link.images.iter().any(|&image| views[image].is_none()) || link.ties.iter().all(is_near)
        };
        let mut groups = Groups::new(views.len(), &self.links);
        self.links.extend(rough.into_iter().filter(|link| is_as_expected(link) && groups.join(link.images)));
        Ok(())
    }
}
