//! A round of hypotheses: sampled, solved and scored on the CPU, or by the twin in `hypotheses.slang`.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Simd, dispatch};

use super::problem::Problem;
use super::sampler::Sampler;
use super::solvers::{Hypothesis, solve};
use super::{Family, Placement, score};
use crate::device::{Buffer, Commands, Gpu, Session, kernel};
use crate::{Engine, Error, Result, RobustOptions};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Criterion {
    /// The merit is the support.
    Support,
    /// The merit is minus the median squared error.
    Median,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Ranked {
    pub model: Hypothesis,
    pub merit: f32,
}

/// Trials times pairs from which a round is faster on a GPU, transfers included: about 0.2 ms of one core.
const GPU_WORK: usize = 4 << 20;
/// Scores are summed as integers, whose sums ignore order. This is 1, and bounds the pairs at 2²⁴.
const VOTE: f32 = 256.0;
const MOST_GPU_PAIRS: usize = 1 << 22;
/// The pairs that one workgroup scores, as in the kernel.
const TILE: usize = 256;

pub(super) struct Hypotheses<'a> {
    engine: &'a Engine,
    sampler: Sampler,
    gpu: Option<Arc<Gpu>>,
    /// The fewest trials that go to the GPU.
    gpu_trials: u32,
    exhaustive: bool,
    /// The sampler's pairs and the scoring blocks, once a round has needed them.
    uploaded: Option<[Buffer; 2]>,
}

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

impl<'a> Hypotheses<'a> {
    pub fn new(
        engine: &'a Engine,
        problem: &Problem,
        quality: Option<&[f32]>,
        options: &RobustOptions,
    ) -> Result<Self> {
        let suits = problem.family == Family::HOMOGRAPHY && problem.len() <= MOST_GPU_PAIRS;
        let gpu = if suits && options.hypotheses != Placement::Cpu { engine.gpu()? } else { None };
        let fits = |gpu: &Arc<Gpu>| size_of_val(&problem.coarse[..]) <= gpu.limits().binding;
        let gpu = gpu.filter(fits);
        let gpu_trials = match options.hypotheses {
            Placement::Gpu if gpu.is_none() => {
                let allowed = format!(
                    "auto or cpu for {} of {} pairs on {}",
                    problem.family.name(),
                    problem.len(),
                    engine.device().device
                );
                return Err(Error::option("hypotheses", Placement::Gpu, allowed));
            }
            Placement::Gpu => 0,
            _ if gpu.is_none() || engine.device().software => u32::MAX,
            _ => (GPU_WORK / problem.len()).clamp(256, 8192) as u32,
        };
        let sampler = Sampler::new(problem, quality, options.seed);
        Ok(Self { engine, sampler, gpu, gpu_trials, exhaustive: options.confidence >= 1.0, uploaded: None })
    }

    /// How many trials it takes to have one drawn evenly from all pairs.
    pub fn caution(&self) -> u32 {
        1 + u32::from(self.sampler.ranked)
    }

    /// The trials for the round after `done` of `needed`. A GPU takes over once a problem has proved hard.
    pub fn round_size(&self, done: u32, needed: u32) -> u32 {
        let is_hard = self.exhaustive || self.gpu_trials == 0 || done >= 256;
        if is_hard && needed - done >= self.gpu_trials {
            1 << 15
        } else {
            done.clamp(64, 8192).min(self.gpu_trials - 1)
        }
    }

    /// The best `count` models of `trials` with a merit above `bar`, the best first; a tie takes the earlier trial.
    pub fn leaders(
        &mut self,
        problem: &Problem,
        trials: Range<u32>,
        criterion: Criterion,
        bar: f32,
        count: usize,
    ) -> Result<Vec<Ranked>> {
        let mut leaders = Leaders { best: Vec::with_capacity(count + 1), count, bar };
        match self.gpu.clone().filter(|_| trials.len() >= self.gpu_trials as usize) {
            Some(gpu) => self.on_gpu(&mut self.engine.session(&gpu)?, problem, trials, criterion, &mut leaders)?,
            None => dispatch!(problem.simd, simd => self.on_cpu(simd, problem, trials, criterion, &mut leaders)),
        }
        Ok(leaders.best)
    }

    #[inline(always)]
    fn on_cpu<S: Simd>(
        &self,
        simd: S,
        problem: &Problem,
        trials: Range<u32>,
        criterion: Criterion,
        leaders: &mut Leaders,
    ) {
        let (mut models, mut scratch, reach) = (Vec::with_capacity(48), Vec::new(), score::reach(problem) as f32);
        for first in trials.clone().step_by(16) {
            models.clear();
            solve(simd, problem.family, &self.sampler, first, trials.end - first, &mut models);
            for model in &models {
                let merit = match criterion {
                    Criterion::Support => score::support(simd, problem, reach, model, leaders.bar),
                    Criterion::Median => -score::median(simd, problem, model, -leaders.bar, &mut scratch),
                };
                leaders.offer(*model, merit);
            }
        }
    }

    fn on_gpu(
        &mut self,
        session: &mut Session,
        problem: &Problem,
        trials: Range<u32>,
        criterion: Criterion,
        leaders: &mut Leaders,
    ) -> Result<()> {
        let [pairs, blocks] = match self.uploaded.take() {
            Some(buffers) => buffers,
            None => [session.upload(&self.sampler.pairs)?, session.upload(&problem.coarse)?],
        };
        let count = trials.len();
        let (models, scores) = (session.allocate::<Hypothesis>(count)?, session.allocate::<u32>(count)?);
        let params = Params {
            pairs: problem.len() as u32,
            first_trial: trials.start,
            trials: count as u32,
            seed: self.sampler.seed,
            ranked: self.sampler.ranked.into(),
            rank: score::median_rank(problem) as u32,
            falloff: -score::reach(problem).powi(-2) as f32,
        };
        let mut commands = Commands::default();
        commands.stage("hypotheses");
        commands.cover(kernel!("homography_solve"), [count, 1, 1], &[&pairs, &models, &scores], &params);
        let buffers = [&blocks, &models, &scores];
        match criterion {
            Criterion::Support => {
                commands.cover(
                    kernel!("homography_support"),
                    [count, problem.len().div_ceil(TILE), 1],
                    &buffers,
                    &params,
                );
            }
            Criterion::Median => commands.dispatch(kernel!("homography_median"), [count, 1, 1], &buffers, &params),
        }
        session.run(&commands)?;
        let mut merits: Vec<(f32, u32)> = (session.read::<u32>(&scores, 0..count)?.into_iter().zip(trials))
            .map(|(score, trial)| match criterion {
                Criterion::Support => (score as f32 / VOTE, trial),
                Criterion::Median => (-f32::from_bits(score), trial),
            })
            .filter(|&(merit, _)| merit > leaders.bar)
            .collect();
        let order = |a: &(f32, u32), b: &(f32, u32)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
        if merits.len() > leaders.count {
            merits.select_nth_unstable_by(leaders.count, order);
            merits.truncate(leaders.count);
        }
        merits.sort_unstable_by(order);
        // Solving the few leaders again costs less than downloading every model.
        for (merit, trial) in merits {
            let mut solved = Vec::new();
            dispatch!(problem.simd, simd => solve(simd, Family::HOMOGRAPHY, &self.sampler, trial, 1, &mut solved));
            solved.into_iter().for_each(|model| leaders.offer(model, merit));
        }
        self.uploaded = Some([pairs, blocks]);
        Ok(())
    }
}

struct Leaders {
    best: Vec<Ranked>,
    count: usize,
    bar: f32,
}

impl Leaders {
    #[inline]
    fn offer(&mut self, model: Hypothesis, merit: f32) {
        if merit > self.bar {
            self.best.insert(self.best.partition_point(|known| known.merit >= merit), Ranked { model, merit });
            self.best.truncate(self.count);
            self.bar = self.best.get(self.count - 1).map_or(self.bar, |last| last.merit);
        }
    }
}
