//! Matches that stay on the device. Kernel: `select.slang`.

use std::sync::Arc;

use super::batch::Batch;
use super::gpu::start_search;
use super::kernels::{self, MatchSelect, Selecting};
use super::options::MatchOptions;
use super::set::Set;
use crate::device::{Buffer, Commands, Gpu};
use crate::engine::Engine;
use crate::error::Result;
use crate::features::{Element, Features};
use crate::options::Options;

/// The first `len` elements of each buffer are matches.
pub(crate) struct DeviceMatches {
    pub len: usize,
    pub pairs: Buffer<[i64; 2]>,
    pub distances: Buffer<f32>,
    pub ratios: Buffer<f32>,
}

impl Engine {
    /// [`Self::match_features`], with the tests applied on `gpu` and the result left there.
    pub(crate) fn match_on_device(
        &self,
        gpu: &Arc<Gpu>,
        first: &Features,
        second: &Features,
        options: &MatchOptions,
    ) -> Result<DeviceMatches> {
        options.check()?;
        let sets = [Set::of(first)?, Set::of(second)?];
        sets[0].check_compatible(&sets[1])?;
        let batch = Batch::new(gpu, &[sets])?;
        let mut session = self.session(gpu)?;
        let nearest = start_search(&mut session, &batch, None)?;

        let pairs = session.allocate(first.len())?;
        let distances = session.allocate(first.len())?;
        let ratios = session.allocate(first.len())?;
        let count = session.allocate(1)?;
        let arguments = MatchSelect {
            rows: &nearest.cast(),
            pairs: &pairs.cast(),
            distances: &distances,
            ratios: &ratios,
            count: &count,
            parameters: Selecting {
                rows: first.len() as u32,
                is_float: (batch.element == Element::F32).into(),
                mutual: options.mutual.into(),
                ratio: options.ratio,
                max_distance: options.max_distance.unwrap_or(f32::MAX),
            },
        };
        let mut commands = Commands::default();
        commands.stage("select");
        commands.dispatch(&kernels::MATCH_SELECT, [1; 3], arguments);
        session.run(commands)?;
        Ok(DeviceMatches { len: session.read(&count)?[0] as usize, pairs, distances, ratios })
    }
}
