//! The scale space on a GPU: where its levels lie, and the launches that make them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::plan::{BORDER, Octave, Plan};
use super::refine::{EDGE_SLACK, MOST_MOVES};
use crate::Result;
use crate::device::{Buffer, Commands, Kernel, Session, kernel};
use crate::features::site::Rect;
use crate::image::DevicePixels;

/// `Octave` of `space.slang`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Layout {
    inside: Rect,
    search: Rect,
    core: Rect,
    pub width: u32,
    pub height: u32,
    pub pitch: u32,
    pub levels: u32,
    source_width: u32,
    source_height: u32,
    source: u32,
    pub next: u32,
    left: i32,
    top: i32,
    shift: u32,
    taps: u32,
    pixel_size: f32,
    pub index: u32,
    /// A space's first two octaves each have a list of candidates, and the small ones share a third.
    list: u32,
    pub first_stored: u32,
}

/// The radii that `octave.slang` has room for, and those that `refine.slang` has for the last level.
const DOUBLED_RADII: [i32; 6] = [6, 8, 10, 12, 15, 19];
const FIRST_RADII: [i32; 6] = [6, 7, 10, 12, 15, 18];
const LATER_RADII: [i32; 6] = [0, 5, 7, 10, 13, 18];

/// Whether the fused kernels cover these options.
fn is_fused(plan: &Plan) -> bool {
    let fits = |(index, octave): (usize, &Octave)| {
        let radii = if index > 0 {
            LATER_RADII
        } else if octave.shift() == 1 {
            DOUBLED_RADII
        } else {
            FIRST_RADII
        };
        octave.shift() < 2 && octave.filters.iter().zip(radii).all(|(filter, radius)| filter.radius() <= radius)
    };
    plan.options.levels == 3 && plan.octaves.iter().enumerate().all(fits)
}

/// The levels that are kept in memory.
pub(super) fn stored_levels(plan: &Plan) -> Range<usize> {
    if is_fused(plan) { 1..4 } else { 0..plan.options.levels + 3 }
}

/// A part of the scale space: some octaves, over `region` of the first of them.
#[derive(Clone)]
pub(super) struct Extent {
    pub octaves: Range<usize>,
    pub region: Rect,
    /// The part of `region` whose results count; the rest is halo.
    pub core: Rect,
}

impl Extent {
    /// All octaves from `index` on.
    pub fn rest(plan: &Plan, index: usize) -> Self {
        let bounds = plan.octaves[index].bounds();
        Self { octaves: index..plan.octaves.len(), region: bounds, core: bounds }
    }

    fn sizes(&self) -> impl Iterator<Item = (usize, usize)> {
        let halved = |&(width, height): &(usize, usize)| Some((width.div_ceil(2), height.div_ceil(2)));
        std::iter::successors(Some((self.region.width(), self.region.height())), halved).take(self.octaves.len())
    }

    /// Floats in one level of each octave together.
    pub fn area(&self) -> usize {
        self.sizes().map(|(width, height)| width.next_multiple_of(4) * height).sum()
    }
}

pub(super) struct Space {
    pub extent: Extent,
    pub layouts: Vec<Layout>,
    pub octaves: Buffer,
    pub taps: Buffer,
    /// Floats for each filter: its taps, then zeros.
    pub tap_stride: usize,
    pub pixels: Buffer,
    pub bases: Buffer,
    pub levels: Buffer,
    /// The result of a first pass, where the passes are not fused.
    halfway: Option<Buffer>,
}

/// Where the kernels list candidates.
pub(super) struct Candidates<'a> {
    pub list: &'a Buffer,
    pub counts: &'a Buffer,
    pub capacity: usize,
}

impl Space {
    /// `source` is that of the extent's region.
    pub fn new(session: &mut Session, plan: &Plan, extent: Extent, source: DevicePixels) -> Result<Self> {
        let (stored, octaves) = (stored_levels(plan), &plan.octaves[extent.octaves.clone()]);
        let filters = || octaves.iter().take(2).flat_map(|octave| octave.filters.iter());
        let tap_stride = filters().map(|filter| filter.taps.len()).fold(25, usize::max);
        let mut taps = Vec::new();
        for filter in filters() {
            taps.extend(&filter.taps);
            taps.resize(taps.len().next_multiple_of(tap_stride), 0.0);
        }
        let (mut layouts, mut levels, mut bases) = (Vec::<Layout>::new(), 0, 0);
        for ((index, octave), (width, height)) in extent.octaves.clone().zip(octaves).zip(extent.sizes()) {
            let (region, core) =
                if layouts.is_empty() { (extent.region, extent.core) } else { (octave.bounds(), octave.bounds()) };
            let [inside, core] =
                [octave.bounds().grown(-BORDER), core].map(|rect| rect.moved(-region.left, -region.top));
            let first_source = (if source.is_bytes { u32::MAX } else { u32::MAX - 1 }, source.width, source.height);
            let (source, source_width, source_height) =
                layouts.last().map_or(first_source, |last| (last.next, width, height));
            let list = layouts.len().min(2) as u32;
            layouts.push(Layout {
                inside,
                search: if index < plan.first { Rect::default() } else { core.grown(MOST_MOVES).within(&inside) },
                core,
                width: width as u32,
                height: height as u32,
                pitch: width.next_multiple_of(4) as u32,
                levels: levels as u32,
                source_width: source_width as u32,
                source_height: source_height as u32,
                source,
                next: bases as u32,
                left: region.left,
                top: region.top,
                shift: octave.shift(),
                taps: list.min(1) * (octave.filters.len() * tap_stride) as u32,
                pixel_size: octave.pixel_size(),
                index: index as u32,
                list,
                first_stored: stored.start as u32,
            });
            levels += stored.len() * width.next_multiple_of(4) * height;
            bases += width.div_ceil(2) * height.div_ceil(2);
        }
        let halfway =
            layouts.iter().map(|layout| layout.source_width as usize * layout.height as usize).max().unwrap_or(0);
        Ok(Self {
            octaves: session.upload(&layouts)?,
            taps: session.upload(&taps)?,
            bases: session.allocate::<f32>(bases)?,
            levels: session.allocate::<f32>(levels)?,
            halfway: (!is_fused(plan)).then(|| session.allocate::<f32>(halfway)).transpose()?,
            pixels: source.buffer,
            extent,
            layouts,
            tap_stride,
        })
    }

    /// Makes every level, and lists no candidates.
    pub fn build(&self, session: &mut Session, plan: &Plan) -> Result<()> {
        let (list, counts) = (session.allocate::<u64>(1)?, session.allocate::<u32>(16)?);
        let mut commands = Commands::default();
        commands.stage("scale space");
        for layout in &self.layouts {
            let layout = Layout { search: Rect::default(), ..*layout };
            self.build_octave(&mut commands, plan, &layout, &Candidates { list: &list, counts: &counts, capacity: 0 });
        }
        session.run(&commands)
    }

    pub fn build_octave(&self, commands: &mut Commands, plan: &Plan, layout: &Layout, candidates: &Candidates) {
        let filters = &plan.octaves[layout.index as usize].filters;
        let (width, height) = (layout.width as usize, layout.height as usize);
        let (threshold, capacity) = (plan.candidate_threshold(), candidates.capacity as u32);
        let Some(halfway) = &self.halfway else {
            let taps = std::array::from_fn(|level| filters[level].padded());
            let settings =
                Settings { taps, layout: *layout, threshold, edge_bound: plan.edge_bound(EDGE_SLACK), capacity };
            let buffers = [&self.pixels, &self.bases, &self.levels, candidates.list, candidates.counts];
            return commands.dispatch(
                fused_kernel(layout),
                [width.div_ceil(60), height.div_ceil(46), 1],
                &buffers,
                &settings,
            );
        };
        let halved_level = plan.options.levels as u32;
        let mut pass = Pass { layout: *layout, level: 0, halved_level, radius: 0, taps: 0, threshold, capacity };
        for (level, filter) in (0..).zip(filters.iter()) {
            pass = Pass { level, radius: filter.radius(), taps: layout.taps + level * self.tap_stride as u32, ..pass };
            let columns = [layout.source_width as usize, height, 1];
            commands.cover(
                kernel!("sift_blur_down"),
                columns,
                &[&self.pixels, &self.bases, &self.taps, halfway],
                &pass,
            );
            commands.cover(
                kernel!("sift_blur_across"),
                [width, height, 1],
                &[halfway, &self.taps, &self.levels, &self.bases],
                &pass,
            );
        }
        commands.cover(
            kernel!("sift_extrema"),
            [width, height, plan.options.levels],
            &[&self.levels, candidates.list, candidates.counts],
            &pass,
        );
    }
}

fn fused_kernel(layout: &Layout) -> &'static Kernel {
    match (layout.list, layout.shift) {
        (0, 1) => kernel!("sift_octave_doubled"),
        (0, _) => kernel!("sift_octave_first"),
        _ => kernel!("sift_octave_later"),
    }
}

/// As in `octave.slang`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Settings {
    taps: [[f32; 16]; 5],
    layout: Layout,
    threshold: f32,
    edge_bound: f32,
    capacity: u32,
}

/// As in `blur.slang`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Pass {
    layout: Layout,
    level: u32,
    halved_level: u32,
    radius: i32,
    taps: u32,
    threshold: f32,
    capacity: u32,
}
