//! The CPU pipeline for one tile. Call it on the engine's threads.

use fearless_simd::dispatch;

use super::describe::Describer;
use super::hessian::Strips;
use super::integral::Integral;
use super::maxima::Search;
use super::plan::Plan;
use super::{Backend, Found, Tile};
use crate::features::described::Described;
use crate::features::site::Site;
use crate::features::tasks::in_order;
use crate::image::Grey;
use crate::{Engine, Result};

/// Rows of samples in one task.
const BAND: usize = 48;
/// Keypoints in one task.
const CHUNK: usize = 64;

pub(super) struct Cpu<'a>(pub &'a Engine, pub &'a Plan);

impl Backend for Cpu<'_> {
    type Integral = Integral;

    fn largest_area(&self) -> usize {
        self.0.memory_budget() / 8
    }

    fn integrate(&mut self, pixels: &Grey) -> Result<Integral> {
        Ok(self.0.stage("integral", || Integral::new(self.0.simd(), pixels)))
    }

    fn find(&mut self, integral: &Integral, tile: Tile) -> Result<Found> {
        let Self(engine, plan) = *self;
        let search = Search { plan, integral, region: tile.region, core: tile.core };
        let mut bands = Vec::new();
        for octave in plan.octaves.iter().filter(|octave| octave.samples(integral.width).1 >= 3) {
            let end = octave.samples(integral.height).1.saturating_sub(1);
            bands.extend((1..end).step_by(BAND).map(|start| (octave, start..end.min(start + BAND))));
        }
        let work = |strips: &mut Strips, (octave, rows)| dispatch!(engine.simd(), simd => search.band(simd, strips, octave, rows));
        let maxima = engine.stage("hessian", || in_order(engine, bands, || Strips::new(integral.width), work))?;
        let site = |(origin, (keypoint, covariance))| (Site { keypoint, origin, aspect: 0.0 }, covariance);
        Ok((0..).zip(maxima.into_iter().flatten()).map(site).unzip())
    }

    fn describe(&mut self, integral: &Integral, tile: Tile, sites: Vec<Site>, orients: bool) -> Result<Described> {
        let Self(engine, plan) = *self;
        let (describer, length) = (Describer::new(&plan.options, integral, tile.region), plan.length());
        let mut all = Described { words: vec![0; sites.len() * length], sites };
        let descriptors = bytemuck::cast_slice_mut::<_, f32>(&mut all.words).chunks_mut(length.max(1));
        let mut rows: Vec<_> =
            all.sites.iter_mut().zip(descriptors.map(Some).chain(std::iter::repeat_with(|| None))).collect();
        // Going through the image in order keeps its sums in the cache.
        rows.sort_by_cached_key(|(site, _)| (site.keypoint.y as i32 / 128, site.keypoint.x as i32));
        let work = |(): &mut (), rows: &mut [(&mut Site, Option<&mut [f32]>)]| {
            dispatch!(engine.simd(), simd => for (Site { keypoint, .. }, descriptor) in rows {
                if orients {
                    keypoint.angle = describer.orient(simd, keypoint);
                }
                if let Some(descriptor) = descriptor {
                    describer.describe(simd, keypoint, descriptor);
                }
            });
        };
        engine.stage("orient and describe", || in_order(engine, rows.chunks_mut(CHUNK).collect(), || (), work))?;
        Ok(all)
    }
}
