//! The stages on the CPU.

use fearless_simd::dispatch;

use super::describe::Describer;
use super::hessian::Strips;
use super::integral::Integral;
use super::maxima::Search;
use super::plan::SurfPlan;
use super::tiling;
use crate::engine::Engine;
use crate::error::Result;
use crate::features::budget::Quota;
use crate::features::described::Described;
use crate::features::pipeline::Stages;
use crate::features::set::Keypoint;
use crate::features::site::Site;
use crate::features::tasks::in_order;
use crate::features::tile::Tile;
use crate::image::Grey;

/// Rows of samples in one task. Each task computes two more, which is 4%.
const BAND: usize = 48;
/// Keypoints in one task.
const CHUNK: usize = 64;
/// Keypoints are visited in bands of this many rows, whose sums stay in the cache.
const CACHED_ROWS: i32 = 128;
/// A tile's pixels, as floats, and its sums.
const BYTES_A_PIXEL: usize = 8;

/// It must be used inside [`Engine::parallel`].
pub(super) struct CpuStages<'a> {
    engine: &'a Engine,
    plan: &'a SurfPlan,
    image: &'a Grey<'a>,
    /// Of all sites found so far.
    pub covariances: Vec<[f32; 3]>,
}

impl<'a> CpuStages<'a> {
    pub fn new(engine: &'a Engine, plan: &'a SurfPlan, image: &'a Grey) -> Self {
        Self { engine, plan, image, covariances: Vec::new() }
    }
}

pub(super) struct Space {
    tile: Tile,
    integral: Integral,
}

/// A keypoint, and the room for its descriptor, which may be empty.
struct Row<'a> {
    keypoint: &'a mut Keypoint,
    descriptor: &'a mut [f32],
}

impl Stages for CpuStages<'_> {
    type Space = Space;

    fn tiles(&self, given: Option<&[Site]>) -> Result<Vec<Tile>> {
        tiling::tiles(self.plan, self.engine.memory_budget() / BYTES_A_PIXEL, given)
    }

    fn is_in(&self, tile: &Tile, site: &Site) -> bool {
        tiling::is_in(self.plan, tile, site)
    }

    fn load(&mut self, tile: &Tile) -> Result<Space> {
        let pixels = tiling::pixels(self.image, tile);
        let integral = self.engine.stage("integral", || Integral::new(self.engine.simd(), &pixels));
        Ok(Space { tile: tile.clone(), integral })
    }

    fn find(&mut self, Space { tile, integral }: &mut Space) -> Result<Vec<Site>> {
        let Self { engine, plan, .. } = *self;
        // A maximum has a sample on each side.
        let mut bands = Vec::new();
        for octave in plan.octaves.iter().filter(|octave| octave.samples(integral.width) >= 3) {
            let end = octave.samples(integral.height).saturating_sub(1);
            for start in (1..end).step_by(BAND) {
                bands.push((octave, start..end.min(start + BAND)));
            }
        }
        let search = Search { plan, integral, tile };
        let new_strips = || Strips::new(integral.width);
        let maxima = engine.stage("hessian", || {
            in_order(engine, bands, new_strips, |strips, (octave, rows)| {
                search.band(engine.simd(), strips, octave, rows)
            })
        })?;
        let mut sites = Vec::new();
        for maximum in maxima.into_iter().flatten() {
            sites.push(Site { keypoint: maximum.keypoint, origin: self.covariances.len() as u32, aspect: 0.0 });
            self.covariances.push(maximum.covariance);
        }
        Ok(sites)
    }

    fn finish(&mut self, space: &mut Space, found: Vec<Site>, quota: &Quota) -> Result<Described> {
        self.describe(space, quota.choose(&found), !self.plan.options.upright)
    }

    fn describe(&mut self, space: &mut Space, mut sites: Vec<Site>, orient: bool) -> Result<Described> {
        let Self { engine, plan, .. } = *self;
        let describer = Describer::new(&plan.options, &space.integral, space.tile.region);
        let mut words = vec![0; sites.len() * plan.dimension()];
        let mut descriptors = bytemuck::cast_slice_mut::<u32, f32>(&mut words).chunks_mut(plan.dimension().max(1));
        let mut rows = Vec::with_capacity(sites.len());
        for site in &mut sites {
            rows.push(Row { keypoint: &mut site.keypoint, descriptor: descriptors.next().unwrap_or_default() });
        }
        rows.sort_by_cached_key(|row| (row.keypoint.y as i32 / CACHED_ROWS, row.keypoint.x as i32));
        let work = |(): &mut (), rows: &mut [Row]| {
            dispatch!(engine.simd(), simd => for Row { keypoint, descriptor } in rows {
                if orient {
                    keypoint.angle = describer.orient(simd, keypoint);
                }
                if !descriptor.is_empty() {
                    describer.describe(simd, keypoint, descriptor);
                }
            });
        };
        engine.stage("orient and describe", || in_order(engine, rows.chunks_mut(CHUNK).collect(), || (), work))?;
        Ok(Described { sites, words })
    }
}
