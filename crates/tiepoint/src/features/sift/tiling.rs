//! How a scale space is cut to fit a GPU.
//!
//! A large octave goes through alone, in tiles, and leaves the next octave's source on the host. Once the remaining
//! octaves fit, they go through together.

use super::describe::{GLOH_RADIUS, outline};
use super::orient::WINDOW_SIGMA;
use super::plan::SiftPlan;
use super::refine::MOST_MOVES;
use super::search::AREA_A_SITE;
use super::space::{self, is_fused, stored_levels};
use super::window::{LARGEST_SIGMA, Place};
use crate::device::Limits;
use crate::error::Result;
use crate::features::lists::SiteList;
use crate::features::set::Keypoint;
use crate::features::site::Site;
use crate::features::tile::Tile;

/// The passes that are not fused have a workgroup for every four rows, and an axis has room for 65,535.
const LONGEST_SIDE: usize = 1 << 17;
/// Cores and halos are multiples of this, so that tiles start on whole pixels of the source and of the next octave.
const ALIGNMENT: usize = 4;
/// No descriptor, at any angle, reads farther than this many cells: [`GLOH_RADIUS`], rounded up.
const DESCRIPTOR_REACH: f32 = 3.6;
const _: () = assert!(DESCRIPTOR_REACH > GLOH_RADIUS);

/// The largest [`space::area`] within `limits`.
fn largest_area(plan: &SiftPlan, limits: Limits) -> usize {
    // Bytes for each pixel, rounded up. The others are the source, the next source, and a halfway result if not fused.
    let levels = size_of::<f32>() * stored_levels(plan).len();
    let others = if is_fused(plan) { 3 } else { 8 };
    // For each site, there are two extrema, and candidates that take the room of two more.
    let site = 4 * size_of::<Site>() + SiteList::BYTES + size_of::<u32>() * plan.format.words();
    let lists = site.div_ceil(AREA_A_SITE);
    (limits.binding / levels).min(limits.memory / (levels + others + lists))
}

pub(super) fn fits(plan: &SiftPlan, tile: &Tile, limits: Limits) -> bool {
    space::area(tile) <= largest_area(plan, limits) && tile.region.width().max(tile.region.height()) <= LONGEST_SIDE
}

/// How far from its pixel the windows of a site read.
fn reach(plan: &SiftPlan, site: &Site) -> f32 {
    let place = Place::new(plan, site);
    let descriptor = if site.aspect == 0.0 {
        // The site may yet be turned.
        DESCRIPTOR_REACH * plan.options.descriptor_window * place.sigma
    } else {
        let [across, down] = outline(&plan.options, plan.is_gloh(), site, &place).reach();
        across.max(down)
    };
    descriptor.max(plan.options.orientation_window * WINDOW_SIGMA * place.sigma)
}

/// The farthest [`reach`] in one octave, of the `given` sites or else of any that may be found.
fn farthest_reach(plan: &SiftPlan, index: usize, given: Option<&[Site]>) -> f32 {
    if let Some(sites) = given {
        let here = sites.iter().filter(|site| site.octave() == index);
        return here.map(|site| reach(plan, site)).fold(0.0, f32::max);
    }
    // A fit ends less than one level above the last, S.
    let sigma = plan.options.sigma * (1.0 + 1.0 / plan.options.levels as f32).exp2();
    let largest = Keypoint::new(0.0, 0.0, sigma * plan.octaves[index].pixel_size(), 0.0);
    reach(plan, &Site::on_level(largest, index, 0))
}

pub(super) fn tiles(plan: &SiftPlan, limits: Limits, given: Option<&[Site]>) -> Result<Vec<Tile>> {
    let mut tiles = Vec::new();
    for (index, octave) in plan.octaves.iter().enumerate() {
        let rest = plan.rest(index);
        if fits(plan, &rest, limits) {
            tiles.push(rest);
            break;
        }
        // Beyond a window lie the widest filter, a candidate's moves out of the core and back, and their neighbours.
        let widest = octave.filters.last().map_or(0, |filter| filter.radius());
        let windows = farthest_reach(plan, index, given).min(LARGEST_SIGMA) as usize;
        let halo = (windows + (widest + 2 * MOST_MOVES) as usize + ALIGNMENT).next_multiple_of(ALIGNMENT);

        // Tiles are square, or as tall as the octave's width leaves room for.
        let area = largest_area(plan, limits);
        let height = area.isqrt().max(area / (octave.width + ALIGNMENT)).min(octave.height).min(LONGEST_SIDE / 2);
        let width = (area / height.max(1)).saturating_sub(ALIGNMENT).min(LONGEST_SIDE / 2);
        let core = |side: usize, whole: usize| {
            if side >= whole {
                whole.next_multiple_of(ALIGNMENT)
            } else {
                side.saturating_sub(2 * halo + ALIGNMENT) / ALIGNMENT * ALIGNMENT
            }
        };
        let core_width = core(width, octave.width);
        let core_height = core(height, octave.height);
        // With a core of a quarter of its halo, a tile does 81 times the work that counts.
        if core_width.min(core_height) < halo.min(octave.width).min(octave.height).div_ceil(4) {
            return Err(Tile::no_room(halo));
        }
        tiles.extend(Tile::whole(index..index + 1, octave.bounds()).cut(core_width, core_height, halo));
    }
    Ok(tiles)
}
