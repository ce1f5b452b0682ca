//! The CPU pipeline.
//!
//! Each octave goes through the cache in small tiles, and only the source of the next is kept: about 5 bytes for
//! each input pixel in all. Tiles are fixed, so the result does not depend on the number of threads.

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::blur::{Blur, Plane};
use super::describe::{Slots, describe, outline};
use super::plan::{BORDER, Plan};
use super::window::{Place, Window};
use super::{extrema, orient, refine};
use crate::features::described::Described;
use crate::features::site::{Rect, Site};
use crate::features::tasks::in_order;
use crate::image::{Grey, GreyPixels};
use crate::{DescriptorKind, Element, Engine, Result};

/// With its margin a tile is 128 pixels wide, and its five planes fit the second-level cache.
const TILE: usize = 124;
/// Keypoints in one task.
const CHUNK: usize = 32;

pub(super) fn plane(width: usize, height: usize, values: Vec<f32>) -> Grey<'static> {
    Grey { width, height, pixels: GreyPixels::F32(values.into()), range: (0.0, 1.0), mask: None }
}

/// The sources of the octaves after the first, and if `search` is set, the keypoints without their angles.
pub(super) fn build(
    engine: &Engine,
    plan: &Plan,
    image: &Grey,
    search: bool,
) -> Result<(Vec<Grey<'static>>, Vec<Site>)> {
    let (mut bases, mut sites) = (Vec::<Grey>::new(), Vec::new());
    for (index, octave) in plan.octaves.iter().enumerate() {
        let (width, height) = (octave.width.div_ceil(2), octave.height.div_ceil(2));
        let mut next = vec![0.0; width * height];
        let mut tiles: Vec<_> =
            octave.bounds().tiles(TILE, TILE).map(|tile| (tile, Vec::with_capacity(TILE / 2))).collect();
        for (band, tiles) in next.chunks_mut(width * TILE / 2).zip(tiles.chunks_mut(octave.width.div_ceil(TILE))) {
            for row in band.chunks_mut(width) {
                tiles.iter_mut().zip(row.chunks_mut(TILE / 2)).for_each(|(tile, part)| tile.1.push(part));
            }
        }
        let job = Tiles { plan, index, source: bases.last().unwrap_or(image), search: search && index >= plan.first };
        let found = in_order(
            engine,
            tiles,
            || Scratch::new(engine, plan),
            |scratch, (tile, next)| job.run(engine, scratch, tile, next),
        )?;
        sites.extend(found.into_iter().flatten());
        bases.push(plane(width, height, next));
    }
    sites.par_sort_unstable_by(Site::order);
    sites.dedup_by(|a, b| a.order(b).is_eq());
    Ok((bases, sites))
}

struct Scratch {
    blur: Blur,
    /// Levels 0 to S + 1 of the tile.
    gaussians: Vec<Plane>,
    /// A few pixels of a level that the tile lacks.
    spot: [Plane; 1],
    candidates: Vec<[i32; 2]>,
}

impl Scratch {
    fn new(engine: &Engine, plan: &Plan) -> Self {
        let gaussians = (0..plan.options.levels + 2).map(|_| Plane::default()).collect();
        Self { blur: Blur::new(engine.simd()), gaussians, spot: Default::default(), candidates: Vec::new() }
    }
}

struct Tiles<'a> {
    plan: &'a Plan,
    index: usize,
    source: &'a Grey<'a>,
    search: bool,
}

impl Tiles<'_> {
    /// Searches `tile`, and fills the rows of the next octave's source that lie in it.
    fn run(&self, engine: &Engine, scratch: &mut Scratch, tile: Rect, next: Vec<&mut [f32]>) -> Vec<Site> {
        let Scratch { blur, gaussians, spot, candidates } = scratch;
        let (octave, levels) = (&self.plan.octaves[self.index], self.plan.options.levels);
        let wanted = if self.search { 0..levels + 2 } else { levels..levels + 1 };
        blur.run(self.source, &octave.filters[wanted.clone()], tile.grown(2), &mut gaussians[wanted]);
        dispatch!(engine.simd(), _ => {
            for (row, y) in next.into_iter().zip(tile.rows().step_by(2)) {
                let pairs = gaussians[levels].values()[gaussians[levels].index(tile.left, y)..].as_chunks::<2>().0;
                row.iter_mut().zip(pairs).for_each(|(value, pair)| *value = pair[0]);
            }
        });
        let (region, mut sites) = (tile.within(&octave.bounds().grown(-BORDER)), Vec::new());
        for level in (1..=levels).filter(|_| self.search && !region.is_empty()) {
            candidates.clear();
            let planes = &gaussians[level - 1..(level + 3).min(levels + 2)];
            dispatch!(engine.simd(), simd => extrema::find(simd, planes, region, self.plan.candidate_threshold(), candidates));
            let mut gaussian = |x: i32, y: i32, level: usize| match gaussians.get(level) {
                Some(plane) if plane.region.grown(-1).contains(x, y) => plane.around(x, y),
                _ => {
                    blur.run(self.source, &octave.filters[level..=level], Rect::at(x, y).grown(1), spot);
                    spot[0].around(x, y)
                }
            };
            sites.extend(
                candidates
                    .iter()
                    .filter_map(|&[x, y]| refine::refine(self.plan, self.index, [x, y, level as i32], &mut gaussian)),
            );
        }
        sites
    }
}

/// The scale space, as the source of each octave. Use it on the engine's threads.
pub(super) struct Sources<'a> {
    engine: &'a Engine,
    plan: &'a Plan,
    planes: Vec<&'a Grey<'a>>,
}

impl<'a> Sources<'a> {
    pub fn new(engine: &'a Engine, plan: &'a Plan, image: &'a Grey, bases: &'a [Grey]) -> Self {
        Self { engine, plan, planes: [image].into_iter().chain(bases).collect() }
    }

    /// Gives each site up to `most` angles, or keeps its own if that is 0, and with `describes` their descriptors.
    pub fn finish(&self, sites: &[Site], most: usize, describes: bool) -> Result<Described> {
        let (plan, simd) = (self.plan, self.engine.simd());
        let (length, is_gloh) =
            (if describes { plan.descriptor_words() } else { 0 }, plan.kind == DescriptorKind::Gloh);
        let work = |(window, slots): &mut (Window, Slots), rows: &[usize]| {
            let (mut done, mut owners) = (Described::default(), Vec::new());
            let descriptor = &mut [0.0; 272][..plan.dimension()];
            for &row in rows {
                let site = &sites[row];
                if most > 0 && describes {
                    // One blur then serves the vote and the descriptor of every angle.
                    window.fetch(site, outline(&plan.options, true, site, &Place::new(plan, site)));
                }
                match most {
                    0 => done.sites.push(*site),
                    _ => dispatch!(simd, simd => orient::orient(simd, window, site, most, &mut done.sites)),
                }
                for site in done.sites[owners.len()..].iter().filter(|_| describes) {
                    match is_gloh {
                        true => dispatch!(simd, simd => describe::<_, true>(simd, window, slots, site, descriptor)),
                        false => dispatch!(simd, simd => describe::<_, false>(simd, window, slots, site, descriptor)),
                    }
                    dispatch!(simd, _ => append_words(descriptor, plan.options.element, &mut done.words));
                }
                owners.resize(done.sites.len(), row);
            }
            (done, owners)
        };
        // Going through the image in order keeps its pixels in the cache.
        let place = |site: &Site| {
            let Place { x, y, .. } = Place::new(plan, site);
            (site.octave(), y as i32 / 128, x as i32)
        };
        let mut rows: Vec<usize> = (0..sites.len()).collect();
        rows.sort_by_cached_key(|&row| place(&sites[row]));
        let chunks = in_order(self.engine, rows.chunks(CHUNK).collect(), || (self.window(), Slots::default()), work)?;
        let mut results = vec![None; sites.len()];
        for (done, owners) in &chunks {
            let mut start = 0;
            for same in owners.chunk_by(|a, b| a == b) {
                results[same[0]] = Some((done, start..start + same.len()));
                start += same.len();
            }
        }
        let mut all = Described {
            sites: Vec::new(),
            words: Vec::with_capacity(chunks.iter().map(|chunk| chunk.0.words.len()).sum()),
        };
        for (done, range) in results.into_iter().flatten() {
            all.words.extend_from_slice(&done.words[range.start * length..range.end * length]);
            all.sites.extend_from_slice(&done.sites[range]);
        }
        Ok(all)
    }

    /// A whole Gaussian level.
    pub fn level(&self, index: usize, level: usize) -> Result<Vec<f32>> {
        let octave = &self.plan.octaves[index];
        let mut values = vec![0.0; octave.width * octave.height];
        let work = |(blur, plane): &mut (Blur, [Plane; 1]), (band, values): (Rect, &mut [f32])| {
            blur.run(self.planes[index], &octave.filters[level..=level], band, plane);
            for (row, y) in values.chunks_mut(octave.width).zip(band.rows()) {
                row.copy_from_slice(&plane[0].values()[plane[0].index(0, y)..][..octave.width]);
            }
        };
        let jobs = octave.bounds().tiles(octave.width, TILE).zip(values.chunks_mut(octave.width * TILE)).collect();
        in_order(self.engine, jobs, || (Blur::new(self.engine.simd()), Default::default()), work)?;
        Ok(values)
    }

    fn window(&self) -> Window<'_> {
        Window::new(self.engine.simd(), self.plan, &self.planes)
    }
}

#[inline(always)]
fn append_words(descriptor: &[f32], element: Element, words: &mut Vec<u32>) {
    // Adding 2²³ rounds, and leaves the integer in the low bits.
    let byte = |value: f32| ((value * 512.0).min(255.0) + 8_388_608.0).to_bits() as u8;
    match element {
        Element::U8 => {
            words.extend(descriptor.as_chunks::<4>().0.iter().map(|four| u32::from_ne_bytes(four.map(byte))))
        }
        Element::F32 => words.extend(descriptor.iter().map(|value| value.to_bits())),
    }
}

pub(super) fn detect(engine: &Engine, plan: &Plan, image: &Grey) -> Result<Described> {
    let (bases, mut sites) = engine.stage("scale space", || build(engine, plan, image, true))?;
    if let Some(mask) = &image.mask {
        sites.retain(|site| site.is_allowed(mask, image.width));
    }
    // Each gives one feature at least.
    sites.truncate(plan.quota.strongest_needed());
    let (sources, options) = (Sources::new(engine, plan, image, &bases), &plan.options);
    let most = if options.upright { 0 } else { options.orientations };
    engine.stage("orient and describe", || {
        if sites.len() > plan.quota.count {
            let chosen = plan.quota.choose(&sources.finish(&sites, most, false)?.sites);
            return sources.finish(&chosen, 0, options.descriptors);
        }
        Ok(sources.finish(&sites, most, options.descriptors)?.within(&plan.quota))
    })
}
