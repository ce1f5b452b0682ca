//! The GPU pipeline for one tile: from pixels to sorted descriptors, with no wait for the host in between.

use bytemuck::{Pod, Zeroable};

use super::integral::white;
use super::plan::{Octave, Plan};
use super::{Backend, Found, Orientation, Tile};
use crate::device::{Buffer, Commands, Session, kernel};
use crate::features::described::{Columns, Described};
use crate::features::lists::{Listing, Sites, groups_for, grown, keep_descriptors};
use crate::features::site::{Rect, Site};
use crate::image::{DevicePixels, Grey};
use crate::{Element, Keypoint, Result};

/// Pixels for each site that the list has room for at first.
const AREA_A_SITE: usize = 48;

pub(super) struct Gpu<'a>(pub &'a mut Session, pub &'a Plan);

pub(super) struct Integral {
    pixels: DevicePixels,
    rows: Buffer,
    pub sums: Buffer,
}

/// As in `plan.slang`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Filter {
    wholes: [i32; 4],
    parts: [f32; 4],
    near: super::plan::Span,
    unit: i32,
    ratio: f32,
    gain: f32,
    size: f32,
    unused: [i32; 2],
}

/// As in `hessian.slang`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Responding {
    filters: [Filter; 6],
    grid: [i32; 8],
    outputs: u32,
    cross_weight: f32,
}

/// As in `maxima.slang`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Searching {
    filters: [Filter; 6],
    core: Rect,
    grid: [i32; 8],
    origin: [i32; 2],
    switches: [u32; 2],
    threshold: f32,
    listing: Listing,
}

fn filters(octave: &Octave, white: f32) -> [Filter; 6] {
    std::array::from_fn(|interval| {
        let Some(filter) = octave.filters.get(interval) else { return Filter::zeroed() };
        let [spans @ .., near] = filter.spans;
        let (gain, size) = (filter.gain / white, octave.sizes.0 + interval as f32 * octave.sizes.1);
        let (wholes, parts) = (spans.map(|span| span.whole), spans.map(|span| span.part));
        Filter { wholes, parts, near, unit: filter.unit, ratio: filter.ratio, gain, size, unused: [0; 2] }
    })
}

/// Sorted sites and their covariances, on the device.
pub(super) struct Sorted {
    sites: Sites,
    covariances: Buffer,
    descriptors: Buffer,
    /// How many are wanted of those found.
    count: usize,
    pub is_sorted: bool,
}

impl Gpu<'_> {
    pub fn allocate(&mut self, pixels: DevicePixels) -> Result<Integral> {
        let entries = (pixels.width + 1) * (pixels.height + 1);
        Ok(Integral { rows: self.0.allocate::<i32>(entries)?, sums: self.0.allocate::<i32>(entries)?, pixels })
    }

    fn list_integral(commands: &mut Commands, Integral { pixels, rows, sums }: &Integral) {
        let size = [pixels.width as u32, pixels.height as u32, pixels.is_bytes.into()];
        commands.stage("integral");
        commands.dispatch(kernel!("surf_sum_rows"), [pixels.height + 1, 1, 1], &[&pixels.buffer, rows], &size);
        commands.dispatch(kernel!("surf_sum_columns"), [pixels.width / 8 + 1, 1, 1], &[rows, sums], &size);
    }

    /// Lists the responses and their maxima, octave by octave. The later octaves run beside the first.
    fn list_maxima(
        &mut self,
        commands: &mut Commands,
        integral: &Integral,
        tile: Tile,
        sites: &Sites,
        covariances: &Buffer,
    ) -> Result<()> {
        let (plan, DevicePixels { width, height, is_bytes, .. }) = (self.1, &integral.pixels);
        let size = |octave: &Octave| octave.samples(*width).1 * octave.samples(*height).1 * octave.filters.len();
        let responses = self.0.allocate::<f32>(plan.octaves.iter().map(size).sum())?;
        let list_octave = |commands: &mut Commands, index: usize| {
            let (octave, start) = (&plan.octaves[index], plan.octaves[..index].iter().map(size).sum::<usize>());
            let ((first, columns), (_, rows), intervals) =
                (octave.samples(*width), octave.samples(*height), octave.filters.len());
            if columns < 3 || rows < 3 {
                return;
            }
            let grid = [
                *width as i32 + 1,
                first,
                octave.step,
                octave.border,
                columns as i32,
                rows as i32,
                intervals as i32,
                start as i32,
            ];
            let span = (16 * octave.border as usize).next_multiple_of(256).min(1024);
            let (filters, outputs) =
                (filters(octave, white(*is_bytes)), (span - 2 * octave.border as usize - 2) / octave.step as usize + 1);
            let responding = Responding { filters, grid, outputs: outputs as u32, cross_weight: plan.cross_weight };
            commands.stage("hessian");
            commands.dispatch(
                kernel!("surf_hessian"),
                [columns.div_ceil(outputs), rows, 1],
                &[&integral.sums, &responses],
                &responding,
            );
            let (origin, switches) =
                ([tile.region.left, tile.region.top], [plan.options.subpixel, plan.options.sign].map(u32::from));
            let searching = Searching {
                filters,
                core: tile.core,
                grid,
                origin,
                switches,
                threshold: plan.threshold(),
                listing: sites.listing,
            };
            let buffers = [&integral.sums, &responses, &sites.counts, &sites.sites, covariances];
            commands.stage("maxima");
            commands.cover(
                kernel!("surf_maxima"),
                [columns - 2, (rows - 2).div_ceil(4), intervals - 2],
                &buffers,
                &searching,
            );
        };
        commands.fork(|commands| (1..plan.octaves.len()).for_each(|index| list_octave(commands, index)));
        list_octave(commands, 0);
        commands.join();
        Ok(())
    }

    fn list_describe(
        &self,
        commands: &mut Commands,
        integral: &Integral,
        tile: Tile,
        [sites, counts, keypoints, descriptors]: [&Buffer; 4],
        limit: usize,
        orients: bool,
    ) {
        let (options, groups) =
            (&self.1.options, groups_for(limit.min(integral.pixels.width * integral.pixels.height / 128)));
        let orientation = if !orients {
            0
        } else if options.orientation == Orientation::Window {
            1
        } else {
            2
        };
        let (pixels, Rect { left, top, .. }) = (&integral.pixels, tile.region);
        let words = [
            limit,
            groups,
            pixels.width,
            pixels.height,
            left as usize,
            top as usize,
            orientation,
            self.1.length(),
            options.weighted.into(),
        ];
        commands.stage("orient and describe");
        commands.dispatch(
            kernel!("surf_describe"),
            [groups, 1, 1],
            &[&integral.sums, sites, counts, keypoints, descriptors],
            &words.map(|word| word as u32),
        );
    }

    /// Finds and sorts. With `finishes`, also makes the integral image first and describes the strongest last.
    pub fn search(&mut self, integral: &Integral, tile: Tile, finishes: bool) -> Result<Sorted> {
        let (plan, mut capacity) = (self.1, tile.region.width() * tile.region.height() / AREA_A_SITE + 256);
        loop {
            let limit = if finishes { capacity.min(plan.quota.count) } else { capacity };
            let sites = Sites::new(self.0, capacity, plan.threshold().max(1e-3), 16, 0)?;
            let (unsorted, covariances) = (self.0.allocate::<[f32; 3]>(capacity)?, self.0.allocate::<[f32; 3]>(limit)?);
            let descriptors = self.0.allocate::<f32>(if finishes { limit * plan.length() } else { 0 })?;
            let mut commands = Commands::default();
            if finishes {
                Self::list_integral(&mut commands, integral);
            }
            commands.clear(&sites.counts);
            self.list_maxima(&mut commands, integral, tile, &sites, &unsorted)?;
            sites.sort(&mut commands);
            let (threads, buffers) =
                ([limit.min(65536), limit.div_ceil(65536), 1], [&sites.sites, &sites.counts, &unsorted, &covariances]);
            commands.cover(kernel!("surf_gather"), threads, &buffers, &[limit as u32, capacity as u32]);
            if finishes {
                let buffers = [&sites.sites, &sites.counts, &sites.keypoints, &descriptors];
                self.list_describe(&mut commands, integral, tile, buffers, limit, !plan.options.upright);
            }
            self.0.run(&commands)?;
            let counts = sites.counts(self.0)?;
            if counts.found as usize <= capacity {
                return Ok(Sorted {
                    sites,
                    covariances,
                    descriptors,
                    count: limit.min(counts.found as usize),
                    is_sorted: counts.crowded == 0,
                });
            }
            capacity = grown(capacity, counts.found);
        }
    }

    /// The result of a search that finished, left on the device but for the covariances.
    pub fn keep(&mut self, sorted: &Sorted) -> Result<(Columns, Vec<[f32; 3]>)> {
        let (count, length) = (sorted.count, self.1.length());
        let keypoints = sorted.sites.keypoints(self.0, count)?;
        let descriptors = (length > 0)
            .then(|| keep_descriptors(self.0, &sorted.descriptors, Element::F32, count * length))
            .transpose()?;
        Ok(((keypoints, descriptors), self.0.read(&sorted.covariances, 0..count)?))
    }
}

impl Backend for Gpu<'_> {
    type Integral = Integral;

    fn largest_area(&self) -> usize {
        let (options, limits) = (&self.1.options, self.0.limits());
        let responses = (16 * options.intervals).div_ceil(3 * options.initial_step.pow(2)).max(5);
        let descriptors = (4 * self.1.length()).div_ceil(AREA_A_SITE);
        (limits.binding / responses.max(descriptors)).min(limits.memory / (responses + descriptors + 15))
    }

    fn integrate(&mut self, pixels: &Grey) -> Result<Integral> {
        let (pixels, mut commands) = (pixels.upload(self.0)?, Commands::default());
        let integral = self.allocate(pixels)?;
        Self::list_integral(&mut commands, &integral);
        self.0.run(&commands).map(|()| integral)
    }

    fn find(&mut self, integral: &Integral, tile: Tile) -> Result<Found> {
        let Sorted { sites, covariances, count, .. } = self.search(integral, tile, false)?;
        let sites = (0..)
            .zip(self.0.read::<Site>(&sites.sites, 0..count)?)
            .map(|(origin, site)| Site { origin, ..site })
            .collect();
        Ok((sites, self.0.read(&covariances, 0..count)?))
    }

    fn describe(&mut self, integral: &Integral, tile: Tile, mut sites: Vec<Site>, orients: bool) -> Result<Described> {
        let (length, mut words) = (self.1.length(), Vec::new());
        for sites in sites.chunks_mut((self.0.limits().binding / 512).min(1 << 18)) {
            let (count, mut commands) = (sites.len(), Commands::default());
            let (given, counts) = (self.0.upload(sites)?, self.0.upload(&[count as u32])?);
            let (keypoints, descriptors) =
                (self.0.allocate::<Keypoint>(count)?, self.0.allocate::<f32>(count * length)?);
            self.list_describe(
                &mut commands,
                integral,
                tile,
                [&given, &counts, &keypoints, &descriptors],
                count,
                orients,
            );
            self.0.run(&commands)?;
            words.extend(self.0.read::<u32>(&descriptors, 0..count * length)?);
            sites
                .iter_mut()
                .zip(self.0.read::<Keypoint>(&keypoints, 0..count)?)
                .for_each(|(site, found)| site.keypoint.angle = found.angle);
        }
        Ok(Described { sites, words })
    }
}
