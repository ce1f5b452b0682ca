//! How an image is cut to fit the memory budget.

use super::describe::{LARGEST_SCALE, REACH};
use super::plan::SurfPlan;
use crate::error::Result;
use crate::features::site::Site;
use crate::features::tile::{Rect, Tile};
use crate::image::Grey;

/// A GPU runs a workgroup for each row of the integral image, and an axis has room for 65,535.
const LONGEST_SIDE: usize = 1 << 15;

/// The whole image, with all octaves.
pub(super) fn whole(plan: &SurfPlan) -> Tile {
    let [width, height] = plan.quota.image_size;
    Tile::whole(0..plan.octaves.len(), Rect::of_size(width, height))
}

/// Whether the image is one tile, if an integral image may have `largest_area` entries.
pub(super) fn fits(plan: &SurfPlan, largest_area: usize) -> bool {
    let [width, height] = plan.quota.image_size;
    (width + 1) * (height + 1) <= largest_area && width.max(height) <= LONGEST_SIDE
}

pub(super) fn tiles(plan: &SurfPlan, largest_area: usize, given: Option<&[Site]>) -> Result<Vec<Tile>> {
    if fits(plan, largest_area) {
        return Ok(vec![whole(plan)]);
    }
    let scale = match given {
        Some(sites) => sites.iter().map(|site| site.keypoint.scale).fold(0.0, f32::max),
        None => plan.largest_scale(),
    };
    // Tiles start on multiples of the coarsest step, so that they sample what the whole image would.
    let coarsest = plan.coarsest();
    let step = coarsest.step as usize;
    // A descriptor's place, its filter's size and the reach itself are each rounded.
    let descriptor_reach = (REACH * scale.min(LARGEST_SCALE)) as usize + 3;
    // A maximum is compared with the next sample, and its fit may move it by one more.
    let filter_reach = coarsest.border as usize + step;
    let halo = (descriptor_reach.max(filter_reach) + step).next_multiple_of(step);
    let side = largest_area.isqrt().min(LONGEST_SIDE).saturating_sub(2 * halo + 1) / step * step;
    // With a core of a quarter of its halo, a tile does 81 times the work that counts.
    if side <= halo / 4 {
        return Err(Tile::no_room(halo));
    }
    Ok(whole(plan).cut(side, side, halo))
}

pub(super) fn is_in(plan: &SurfPlan, tile: &Tile, site: &Site) -> bool {
    tile.has_nearest(whole(plan).region, site.keypoint.x, site.keypoint.y)
}

/// The pixels of a tile's region, borrowed if they are all.
pub(super) fn pixels<'a>(image: &'a Grey, tile: &Tile) -> Grey<'a> {
    let Rect { left, top, right, bottom } = tile.region;
    if tile.region == Rect::of_size(image.width, image.height) {
        return image.view();
    }
    image.crop(left as usize..right as usize, top as usize..bottom as usize)
}
