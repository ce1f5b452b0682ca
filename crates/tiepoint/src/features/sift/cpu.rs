//! The CPU pipeline.
//!
//! Each octave goes through the cache in small tiles, and only the source of the next is kept: about 5 bytes for
//! each input pixel in all. Tiles are fixed, so the result does not depend on the number of threads.

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::blur::{Blur, Plane};
use super::describe::{Slots, describe};
use super::plan::{BORDER, Plan};
use super::window::Window;
use super::{extrema, orient, refine};
use crate::device::Mirrored;
use crate::features::Stored;
use crate::features::site::{Rect, Site};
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

/// Maps `jobs` on all threads, with one scratch value for each thread and not for each of rayon's splits.
fn in_order<J: Send, S, T: Send>(
    engine: &Engine,
    jobs: Vec<J>,
    scratch: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, J) -> T + Sync,
) -> Result<Vec<T>> {
    let workers = engine.threads().min(jobs.len());
    let queue = std::sync::Mutex::new(jobs.into_iter().enumerate());
    let worker = |_| {
        let mut scratch = scratch();
        let jobs = std::iter::from_fn(|| crate::device::lock(&queue).next());
        jobs.map(|(index, job)| engine.checkpoint().map(|()| (index, work(&mut scratch, job)))).collect()
    };
    let done: Vec<Vec<_>> = (0..workers).into_par_iter().with_max_len(1).map(worker).collect::<Result<_>>()?;
    let mut done: Vec<_> = done.into_iter().flatten().collect();
    done.sort_unstable_by_key(|result| result.0);
    Ok(done.into_iter().map(|result| result.1).collect())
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

    /// Each site with up to `most` angles.
    pub fn orient(&self, sites: &[Site], most: usize) -> Result<Vec<Site>> {
        let work = |window: &mut Window, sites: &[Site]| {
            let mut oriented = Vec::with_capacity(2 * CHUNK);
            for site in sites {
                dispatch!(self.engine.simd(), simd => orient::orient(simd, window, site, most, &mut oriented));
            }
            oriented
        };
        Ok(in_order(self.engine, sites.chunks(CHUNK).collect(), || self.window(), work)?.concat())
    }

    pub fn describe(&self, sites: &[Site]) -> Result<Stored> {
        Ok(match self.plan.options.element {
            // Adding 2²³ rounds, and leaves the integer in the low bits.
            Element::U8 => {
                Stored::U8(self.describe_as(sites, |value| ((value * 512.0).min(255.0) + 8_388_608.0).to_bits() as u8)?)
            }
            Element::F32 => Stored::F32(self.describe_as(sites, |value| value)?),
        })
    }

    fn describe_as<T: bytemuck::Pod + Send>(
        &self,
        sites: &[Site],
        convert: impl Fn(f32) -> T + Sync,
    ) -> Result<Mirrored<T>> {
        let (dimension, is_gloh) = (self.plan.dimension(), self.plan.kind == DescriptorKind::Gloh);
        let mut values = bytemuck::zeroed_vec::<T>(sites.len() * dimension);
        let work = |(window, slots): &mut (Window, Slots), (sites, values): (&[Site], &mut [T])| {
            let descriptor = &mut [0.0; 272][..dimension];
            for (site, values) in sites.iter().zip(values.chunks_mut(dimension)) {
                if is_gloh {
                    dispatch!(self.engine.simd(), simd => describe::<_, true>(simd, window, slots, site, descriptor));
                } else {
                    dispatch!(self.engine.simd(), simd => describe::<_, false>(simd, window, slots, site, descriptor));
                }
                values.iter_mut().zip(&*descriptor).for_each(|(value, &float)| *value = convert(float));
            }
        };
        let jobs = sites.chunks(CHUNK).zip(values.chunks_mut(CHUNK * dimension)).collect();
        in_order(self.engine, jobs, || (self.window(), Slots::default()), work)?;
        Ok(Mirrored::on_host(values))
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

pub(super) fn detect(engine: &Engine, plan: &Plan, image: &Grey) -> Result<(Vec<Site>, Option<Stored>)> {
    let (bases, mut sites) = engine.stage("scale space", || build(engine, plan, image, true))?;
    if let Some(mask) = &image.mask {
        sites.retain(|site| site.is_allowed(mask, image.width));
    }
    // Each gives one feature at least.
    sites.truncate(plan.quota.strongest_needed());
    let sources = Sources::new(engine, plan, image, &bases);
    if !plan.options.upright {
        sites = engine.stage("orient", || sources.orient(&sites, plan.options.orientations))?;
    }
    let sites = plan.quota.choose(&sites);
    let descriptors = plan.options.descriptors.then(|| engine.stage("describe", || sources.describe(&sites)));
    Ok((sites, descriptors.transpose()?))
}
