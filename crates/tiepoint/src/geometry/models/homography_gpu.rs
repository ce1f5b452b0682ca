//! Launching the kernels that make and score the hypotheses of a homography.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::Pair;
use super::transfer::Transfer;
use crate::device::{Buffer, Commands, Session, kernel};
use crate::error::Result;
use crate::geometry::robust::{Criterion, GpuScorer, Problem, Sampler};

/// Supports are summed as integers, whose sums ignore order. This many make a support of 1, as in the kernel.
const SUPPORT_UNIT: f32 = 256.0;
/// The pairs that one workgroup scores, as in the kernel.
const TILE: usize = 256;
/// With this many pairs, the sums still fit 32 bits and the tiles one axis of a launch, four times over.
pub(super) const MOST_PAIRS: usize = 1 << 22;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Params {
    pairs: u32,
    first_trial: u32,
    trials: u32,
    seed: u32,
    ranked: u32,
    rank: u32,
    falloff: f32,
}

/// The pairs on the device, in the sampler's order and in the scoring blocks.
struct Uploaded {
    pairs: Buffer,
    blocks: Buffer,
}

#[derive(Default)]
pub(super) struct HomographyScorer {
    /// From the first round on.
    uploaded: Option<Uploaded>,
}

impl GpuScorer<Transfer> for HomographyScorer {
    fn scores(
        &mut self,
        session: &mut Session,
        problem: &Problem<Transfer>,
        sampler: &Sampler<Pair>,
        trials: Range<u32>,
        criterion: Criterion,
    ) -> Result<Vec<f32>> {
        let Uploaded { pairs, blocks } = match &mut self.uploaded {
            Some(uploaded) => uploaded,
            empty => empty.insert(Uploaded {
                pairs: session.upload(&sampler.data)?,
                blocks: session.upload(problem.scoring_blocks().values())?,
            }),
        };
        let count = trials.len();
        let models = session.allocate::<[f32; 9]>(count)?;
        let scores = session.allocate::<u32>(count)?;
        let params = Params {
            pairs: problem.len() as u32,
            first_trial: trials.start,
            trials: count as u32,
            seed: sampler.seed,
            ranked: sampler.is_ranked.into(),
            rank: problem.median_rank() as u32,
            falloff: -problem.cutoff().powi(-2) as f32,
        };
        let mut commands = Commands::default();
        commands.stage("hypotheses");
        commands.cover(kernel!("homography_solve"), [count, 1, 1], &[pairs, &models, &scores], &params);
        let buffers = [&*blocks, &models, &scores];
        match criterion {
            Criterion::Support => {
                let tiles = problem.len().div_ceil(TILE);
                commands.cover(kernel!("homography_support"), [count, tiles, 1], &buffers, &params);
            }
            Criterion::Median => commands.dispatch(kernel!("homography_median"), [count, 1, 1], &buffers, &params),
        }
        session.run(&commands)?;
        let decode = |word: u32| match criterion {
            Criterion::Support => word as f32 / SUPPORT_UNIT,
            Criterion::Median => -f32::from_bits(word),
        };
        Ok(session.read::<u32>(&scores, 0..count)?.into_iter().map(decode).collect())
    }
}
