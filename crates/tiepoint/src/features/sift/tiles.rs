//! Scale spaces that do not fit the GPU in one piece.
//!
//! A large octave goes through in tiles, each with a halo as wide as anything in its core reads, and leaves the
//! next octave's source on the host. Once the remaining octaves fit, they go through together. A keypoint belongs to
//! the tile in whose core its fit ends, so there is no seam and no duplicate.

use super::describe::outline;
use super::gpu;
use super::orient::VOTE_SIGMA;
use super::plan::Plan;
use super::refine::MOST_MOVES;
use super::space::{Extent, Space};
use super::window::Place;
use crate::device::Session;
use crate::features::described::Described;
use crate::features::set::gather;
use crate::features::site::{Rect, Site};
use crate::image::Grey;
use crate::{DescriptorKind, Engine, Error, Keypoint, Result};

/// How far from its pixel the windows of a site read.
fn reach(plan: &Plan, site: &Site) -> f32 {
    let place = Place::new(plan, site);
    let [across, down] = outline(&plan.options, plan.kind == DescriptorKind::Gloh, site, &place).reach();
    // The site may yet be turned.
    let descriptor =
        if site.aspect == 0.0 { 3.6 * plan.options.descriptor_window * place.sigma } else { across.max(down) };
    descriptor.max(plan.options.orientation_window * VOTE_SIGMA * place.sigma)
}

/// Calls `visit` with spaces that together cover the plan's. It must build each.
fn walk(
    engine: &Engine,
    session: &mut Session,
    (plan, image): (&Plan, &Grey),
    reach_in_octave: impl Fn(usize) -> f32,
    mut visit: impl FnMut(&mut Session, &Space) -> Result<()>,
) -> Result<()> {
    let mut base: Option<Grey> = None;
    for (index, octave) in plan.octaves.iter().enumerate() {
        let (source, rest) = (base.as_ref().unwrap_or(image), Extent::rest(plan, index));
        if gpu::fits(plan, &rest, session.limits()) {
            let pixels = source.upload(session)?;
            let space = Space::new(session, plan, rest, pixels)?;
            return visit(session, &space);
        }
        let widest = octave.filters.last().map_or(0, |filter| filter.radius());
        // Cores and halos are multiples of 4, so that tiles start on whole pixels of the source and of the next octave.
        let halo =
            (reach_in_octave(index).min(1e6) as usize + (widest + 2 * MOST_MOVES + 4) as usize).next_multiple_of(4);
        let area = gpu::largest_area(plan, session.limits());
        let height = area.isqrt().max(area / (octave.width + 4)).min(octave.height).min(1 << 16);
        let width = (area / height.max(1)).saturating_sub(4).min(1 << 16);
        let core = |side: usize, whole: usize| {
            if side >= whole { whole.next_multiple_of(4) } else { side.saturating_sub(2 * halo + 4) & !3 }
        };
        let (core_width, core_height) = (core(width, octave.width), core(height, octave.height));
        if core_width.min(core_height) < halo.min(octave.width).min(octave.height).div_ceil(4) {
            return Err(Error::OutOfMemory(format!(
                "the memory budget has no room for tiles with a margin of {halo} pixels"
            )));
        }
        let (next_width, next_height) = (octave.width.div_ceil(2), octave.height.div_ceil(2));
        let mut next = vec![0.0; next_width * next_height];
        for core in octave.bounds().tiles(core_width, core_height) {
            engine.checkpoint()?;
            let (region, shift) = (core.grown(halo as i32).within(&octave.bounds()), octave.shift());
            let [columns, rows] = [region.columns(), region.rows()]
                .map(|range| (range.start >> shift) as usize..((range.end - 1) >> shift) as usize + 1);
            let pixels = source.crop(columns, rows).upload(session)?;
            let space = Space::new(session, plan, Extent { octaves: index..index + 1, region, core }, pixels)?;
            visit(session, &space)?;
            let pitch = region.width().div_ceil(2);
            let halved = session.read::<f32>(&space.bases, 0..pitch * region.height().div_ceil(2))?;
            for y in core.rows().step_by(2) {
                let row = &halved[(y - region.top) as usize / 2 * pitch + (core.left - region.left) as usize / 2..]
                    [..core.width().div_ceil(2)];
                next[y as usize / 2 * next_width + core.left as usize / 2..][..row.len()].copy_from_slice(row);
            }
        }
        base = Some(super::cpu::plane(next_width, next_height, next));
    }
    Ok(())
}

/// The features of an image of any size.
pub(super) fn detect(engine: &Engine, session: &mut Session, plan: &Plan, image: &Grey) -> Result<Described> {
    let mut all = Described::default();
    let largest = |index: usize| {
        let scale =
            plan.options.sigma * (1.0 + 1.0 / plan.options.levels as f32).exp2() * plan.octaves[index].pixel_size();
        reach(plan, &Site { keypoint: Keypoint::new(0.0, 0.0, scale, 0.0), origin: (index as u32) << 8, aspect: 0.0 })
    };
    walk(engine, session, (plan, image), largest, |session, space| {
        let mut found = gpu::search(session, plan, space, false)?.download(session)?;
        if let Some(mask) = &image.mask {
            found.retain(|site| site.is_allowed(mask, image.width));
        }
        let is_whole =
            space.extent.octaves.len() == plan.octaves.len() && space.extent.core == plan.octaves[0].bounds();
        found = if is_whole { plan.quota } else { plan.quota.for_a_part() }.choose(&found);
        all.append(gpu::describe(session, plan, space, found, false)?);
        Ok(())
    })?;
    Ok(all.within(&plan.quota))
}

/// [`gpu::describe`] for an image of any size.
pub(super) fn describe(
    engine: &Engine,
    session: &mut Session,
    plan: &Plan,
    image: &Grey,
    sites: &[Site],
    orient: bool,
) -> Result<Described> {
    let (mut all, mut places) = (Described::default(), vec![0; sites.len()]);
    let mut reaches = vec![0.0f32; plan.octaves.len()];
    sites.iter().for_each(|site| reaches[site.octave()] = reaches[site.octave()].max(reach(plan, site)));
    walk(
        engine,
        session,
        (plan, image),
        |index| reaches[index],
        |session, space| {
            let is_here = |site: &Site| {
                let (place, Rect { right, bottom, .. }) =
                    (Place::new(plan, site), plan.octaves[site.octave()].bounds());
                let is_in_core = space
                    .extent
                    .core
                    .contains((place.x as i32).clamp(0, right - 1), (place.y as i32).clamp(0, bottom - 1));
                space.extent.octaves.contains(&site.octave()) && is_in_core
            };
            let rows: Vec<usize> = (0..sites.len()).filter(|&row| is_here(&sites[row])).collect();
            rows.iter().zip(all.sites.len()..).for_each(|(&row, place)| places[row] = place);
            space.build(session, plan)?;
            all.append(gpu::describe(session, plan, space, gather(sites, 1, &rows), orient)?);
            Ok(())
        },
    )?;
    Ok(all.select(&places))
}
