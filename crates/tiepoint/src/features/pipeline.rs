//! Finding and describing, tile by tile, written once for every method and back end.
//!
//! Each tile has a halo as wide as anything in its core reads. A keypoint belongs to the tile in whose core it lies,
//! so there is no seam and no duplicate. An image that fits the memory budget is one tile.

use super::budget::Quota;
use super::described::Described;
use super::set::gather;
use super::site::Site;
use super::tile::Tile;
use crate::engine::Engine;
use crate::error::Result;
use crate::image::Grey;

/// The stages of one method on one back end, for one image.
pub(super) trait Stages {
    /// The scale space over one tile.
    type Space;

    /// The tiles in the order of work, with halos for the `given` sites, or else for any that may be found.
    fn tiles(&self, given: Option<&[Site]>) -> Result<Vec<Tile>>;
    /// Whether a given site is described in `tile`. Each is in exactly one, even if it lies off the image.
    fn is_in(&self, tile: &Tile, site: &Site) -> bool;
    fn load(&mut self, tile: &Tile) -> Result<Self::Space>;
    /// The sites in the tile's core, in any order.
    fn find(&mut self, space: &mut Self::Space) -> Result<Vec<Site>>;
    /// Makes features of found sites. They include all that `quota` would keep.
    fn finish(&mut self, space: &mut Self::Space, found: Vec<Site>, quota: &Quota) -> Result<Described>;
    /// One feature for each site, in order. With `orient`, each first gets its strongest direction.
    fn describe(&mut self, space: &mut Self::Space, sites: Vec<Site>, orient: bool) -> Result<Described>;
    /// Keeps what later tiles need of this one.
    fn unload(&mut self, _space: Self::Space) -> Result<()> {
        Ok(())
    }
}

fn walk<S: Stages>(
    engine: &Engine,
    stages: &mut S,
    tiles: &[Tile],
    mut visit: impl FnMut(&mut S, &Tile, &mut S::Space) -> Result<Described>,
) -> Result<Described> {
    let mut all = Described::default();
    for tile in tiles {
        engine.checkpoint()?;
        let mut space = stages.load(tile)?;
        all.append(visit(stages, tile, &mut space)?);
        stages.unload(space)?;
    }
    Ok(all)
}

/// The features that the mask of `image` and `quota` allow, in the order of results.
pub(super) fn detect(engine: &Engine, stages: &mut impl Stages, image: &Grey, quota: &Quota) -> Result<Described> {
    let tiles = stages.tiles(None)?;
    let tile_quota = if tiles.len() == 1 { *quota } else { quota.for_a_tile() };
    let all = walk(engine, stages, &tiles, |stages, _, space| {
        let mut found = stages.find(space)?;
        if let Some(mask) = &image.mask {
            found.retain(|site| site.is_allowed(mask, image.width));
        }
        stages.finish(space, found, &tile_quota)
    })?;
    Ok(all.within(quota))
}

/// [`Stages::describe`] for an image of any size.
pub(super) fn describe(engine: &Engine, stages: &mut impl Stages, sites: &[Site], orient: bool) -> Result<Described> {
    let tiles = stages.tiles(Some(sites))?;
    let mut rows_in_turn = Vec::with_capacity(sites.len());
    let all = walk(engine, stages, &tiles, |stages, tile, space| {
        let rows: Vec<usize> = (0..sites.len()).filter(|&row| stages.is_in(tile, &sites[row])).collect();
        rows_in_turn.extend_from_slice(&rows);
        stages.describe(space, gather(sites, 1, &rows), orient)
    })?;
    let mut turn_of_row = vec![0; sites.len()];
    for (turn, row) in rows_in_turn.into_iter().enumerate() {
        turn_of_row[row] = turn;
    }
    Ok(all.select(&turn_of_row))
}
