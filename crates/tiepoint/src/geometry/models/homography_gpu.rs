//! Launching the kernels of `homography.slang`, which make and score hypotheses.

use std::ops::Range;

use super::Pair;
use super::kernels::{self, HomographyMedian, HomographySolve, HomographySupport, Params};
use super::transfer::Transfer;
use crate::device::{Buffer, Commands, Session};
use crate::error::Result;
use crate::geometry::robust::{Criterion, GpuScorer, Problem, Sampler};

/// With this many pairs, the sums still fit 32 bits and the tiles one axis of a launch, four times over.
pub(super) const MOST_PAIRS: usize = 1 << 22;

/// The pairs on the device, in the sampler's order and in the scoring blocks.
struct Uploaded {
    pairs: Buffer<[f32; 4]>,
    blocks: Buffer<f32>,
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
                pairs: session.upload(&sampler.data)?.cast(),
                blocks: session.upload(problem.scoring_blocks().values())?.cast(),
            }),
        };
        let count = trials.len();
        let models = &session.allocate(9 * count)?;
        let scores = &session.allocate(count)?;
        let parameters = Params {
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
        commands.cover(
            &kernels::HOMOGRAPHY_SOLVE,
            [count, 1, 1],
            HomographySolve { pairs, models, scores, parameters },
        );
        match criterion {
            Criterion::Support => {
                let tiles = problem.len().div_ceil(kernels::TILE as usize);
                let arguments = HomographySupport { blocks, models, scores, parameters };
                commands.cover(&kernels::HOMOGRAPHY_SUPPORT, [count, tiles, 1], arguments);
            }
            Criterion::Median => {
                let arguments = HomographyMedian { blocks, models, scores, parameters };
                commands.dispatch(&kernels::HOMOGRAPHY_MEDIAN, [count, 1, 1], arguments);
            }
        }
        session.run(commands)?;
        let decode = |word: u32| match criterion {
            Criterion::Support => word as f32 / kernels::SUPPORT_UNIT as f32,
            Criterion::Median => -f32::from_bits(word),
        };
        Ok(session.read(scores)?.into_iter().map(decode).collect())
    }
}
