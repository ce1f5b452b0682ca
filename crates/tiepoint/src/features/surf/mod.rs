//! SURF (Bay, Ess, Tuytelaars and Van Gool 2008), with the continuous filter sizes of ASRL's Speeded Up SURF.
//!
//! The integral image is exact, so a tile with a wide enough halo gives just what the whole image would.

mod cpu;
mod describe;
mod gpu;
mod hessian;
mod integral;
mod maps;
mod maxima;
mod options;
mod plan;
#[cfg(test)]
mod tests;

pub use maps::HessianMaps;
pub use options::{Orientation, Surf};

use super::described::{Columns, Described};
use super::set::gather;
use super::site::{Rect, Site, wrap};
use crate::device::Session;
use crate::image::{DevicePixels, Grey};
use crate::{Angles, DescriptorKind, Descriptors, Element, Engine, Error, Features, Keypoint, Normalization, Result};
use plan::Plan;

/// Sites, and the covariances that their `origin` points to.
type Found = (Vec<Site>, Vec<[f32; 3]>);

/// A part of the image, and the part of that whose results count.
#[derive(Clone, Copy)]
struct Tile {
    region: Rect,
    core: Rect,
}

/// The stages, on the CPU or a GPU.
trait Backend {
    type Integral;
    /// The pixels of the largest tile.
    fn largest_area(&self) -> usize;
    fn integrate(&mut self, pixels: &Grey) -> Result<Self::Integral>;
    fn find(&mut self, integral: &Self::Integral, tile: Tile) -> Result<Found>;
    fn describe(&mut self, integral: &Self::Integral, tile: Tile, sites: Vec<Site>, orients: bool)
    -> Result<Described>;
}

/// A GPU runs a workgroup for each row.
const LONGEST_SIDE: usize = 1 << 15;

fn fits(backend: &impl Backend, width: usize, height: usize) -> bool {
    (width + 1) * (height + 1) <= backend.largest_area() && width.max(height) <= LONGEST_SIDE
}

/// Calls `visit` for tiles that cover the image, with halos for features up to `scale`.
fn walk<B: Backend>(
    backend: &mut B,
    plan: &Plan,
    image: &Grey,
    scale: f32,
    mut visit: impl FnMut(&mut B, &B::Integral, Tile) -> Result<()>,
) -> Result<()> {
    let bounds = Rect::of_size(image.width, image.height);
    if fits(backend, image.width, image.height) {
        let integral = backend.integrate(image)?;
        return visit(backend, &integral, Tile { region: bounds, core: bounds });
    }
    let (step, border) = plan.octaves.last().map_or((1, 0), |last| (last.step as usize, last.border as usize));
    let halo = ((describe::REACH * scale.min(describe::LARGEST_SCALE)) as usize + 3).max(border + step) + step;
    let halo = halo.next_multiple_of(step);
    let side = backend.largest_area().isqrt().min(LONGEST_SIDE).saturating_sub(2 * halo + 1) / step * step;
    if side < halo / 4 + 1 {
        return Err(Error::OutOfMemory(format!(
            "the memory budget has no room for tiles with a margin of {halo} pixels"
        )));
    }
    bounds.tiles(side, side).try_for_each(|core| {
        let region = core.grown(halo as i32).within(&bounds);
        let integral = backend.integrate(
            &image.crop(region.left as usize..region.right as usize, region.top as usize..region.bottom as usize),
        )?;
        visit(backend, &integral, Tile { region, core })
    })
}

fn detect_in_tiles(backend: &mut impl Backend, engine: &Engine, plan: &Plan, image: &Grey) -> Result<Features> {
    let (mut all, mut covariances) = (Described::default(), Vec::new());
    walk(backend, plan, image, plan.largest_scale(), |backend, integral, tile| {
        engine.checkpoint()?;
        let (mut sites, found) = backend.find(integral, tile)?;
        if let Some(mask) = &image.mask {
            sites.retain(|site| site.is_allowed(mask, image.width));
        }
        let sites =
            if tile.core == Rect::of_size(image.width, image.height) { plan.quota } else { plan.quota.for_a_part() }
                .choose(&sites);
        covariances.extend(sites.iter().map(|site| found[site.origin as usize]));
        all.append(backend.describe(integral, tile, sites, !plan.options.upright)?);
        Ok(())
    })?;
    let rows = plan.quota.rows(&all.sites);
    features(plan, all.select(&rows).into_columns(Some(Element::F32))).with_covariances(gather(&covariances, 1, &rows))
}

pub(super) fn detect(engine: &Engine, image: &Grey, options: &Surf) -> Result<Features> {
    let plan = &Plan::new(options, image.width, image.height)?;
    let Some(gpu) = engine.gpu()? else {
        return engine.parallel(|| detect_in_tiles(&mut cpu::Cpu(engine, plan), engine, plan, image));
    };
    let session = &mut engine.session(&gpu)?;
    if image.mask.is_none()
        && let Some(features) =
            detect_at_once(session, options, (image.width, image.height), |session| image.upload(session))?
    {
        return Ok(features);
    }
    detect_in_tiles(&mut gpu::Gpu(session, plan), engine, plan, image)
}

/// The features, unless the image needs tiles or the host must choose among them.
pub(super) fn detect_at_once(
    session: &mut Session,
    options: &Surf,
    (width, height): (usize, usize),
    pixels: impl FnOnce(&mut Session) -> Result<DevicePixels>,
) -> Result<Option<Features>> {
    let (plan, bounds) = (&Plan::new(options, width, height)?, Rect::of_size(width, height));
    let mut backend = gpu::Gpu(session, plan);
    if !plan.quota.takes_strongest() || !fits(&backend, width, height) {
        return Ok(None);
    }
    let pixels = pixels(backend.0)?;
    let integral = backend.allocate(pixels)?;
    let sorted = backend.search(&integral, Tile { region: bounds, core: bounds }, true)?;
    if !sorted.is_sorted {
        return Ok(None);
    }
    let (columns, covariances) = backend.keep(&sorted)?;
    features(plan, columns).with_covariances(covariances).map(Some)
}

fn describe_in_tiles(
    backend: &mut impl Backend,
    plan: &Plan,
    image: &Grey,
    sites: &[Site],
    orients: bool,
) -> Result<Described> {
    let (mut all, mut places) = (Described::default(), vec![0; sites.len()]);
    let largest = sites.iter().fold(0.0, |largest, site| site.keypoint.scale.max(largest));
    walk(backend, plan, image, largest, |backend, integral, tile| {
        let nearest = |at: f32, side: usize| (at as i32).clamp(0, side as i32 - 1);
        let is_here = |&row: &usize| {
            tile.core
                .contains(nearest(sites[row].keypoint.x, image.width), nearest(sites[row].keypoint.y, image.height))
        };
        let rows: Vec<usize> = (0..sites.len()).filter(is_here).collect();
        rows.iter().zip(all.sites.len()..).for_each(|(&row, place)| places[row] = place);
        all.append(backend.describe(integral, tile, gather(sites, 1, &rows), orients)?);
        Ok(())
    })?;
    Ok(all.select(&places))
}

pub(super) fn describe(
    engine: &Engine,
    image: &Grey,
    keypoints: &[Keypoint],
    angles: Angles,
    options: &Surf,
) -> Result<Features> {
    let (plan, orients) =
        (&Plan::new(options, image.width, image.height)?, angles == Angles::Computed && !options.upright);
    let angle = |keypoint: &Keypoint| if angles == Angles::Given { wrap(keypoint.angle) } else { 0.0 };
    let site =
        |keypoint: &Keypoint| Site { keypoint: Keypoint { angle: angle(keypoint), ..*keypoint }, ..Site::default() };
    let sites: Vec<Site> = keypoints.iter().map(site).collect();
    let described = match engine.gpu()? {
        Some(gpu) => describe_in_tiles(&mut gpu::Gpu(&mut engine.session(&gpu)?, plan), plan, image, &sites, orients)?,
        None => engine.parallel(|| describe_in_tiles(&mut cpu::Cpu(engine, plan), plan, image, &sites, orients))?,
    };
    let signed = keypoints.iter().any(|keypoint| keypoint.sign != 0.0);
    Ok(Features { signed, ..features(plan, described.into_columns(Some(Element::F32))) })
}

fn features(plan: &Plan, (keypoints, descriptors): Columns) -> Features {
    let describe =
        |stored| Descriptors::from_stored(plan.length(), stored).with_kind(DescriptorKind::Surf, Normalization::Plain);
    Features::from_parts(keypoints, descriptors.filter(|_| plan.options.descriptors).map(describe), plan.options.sign)
}
