//! Rounds of hypotheses: sampled, solved and scored on the CPU, or on a GPU where the model has kernels.

use std::ops::Range;
use std::sync::Arc;

use super::model::{Hypothesis, Residual};
use super::problem::Problem;
use super::ranking::{Ranking, Scored};
use super::sampler::{LANES, MinimalSamples, Sampler};
use super::score::{rank_by_median, rank_by_support};
use crate::device::{Gpu, Session};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::geometry::{Placement, RobustOptions};

/// Trials times data from which a round is faster on a GPU, transfers included: about 0.2 ms of one core.
const GPU_BREAK_EVEN: usize = 4 << 20;
/// Easy problems end within this many trials, sooner than a GPU could answer. It takes over only after them.
const EASY_TRIALS: u32 = 256;
/// The fewest trials of a round on the CPU: four vectors of samples, so that its best are worth optimising.
const SMALLEST_ROUND: u32 = 64;
/// The most, which bounds how far the search overshoots and how long it takes to stop when asked.
const LARGEST_ROUND: u32 = 8192;
/// The trials of a round on a GPU. The median takes a workgroup for each, and a launch has at most 65,535.
const GPU_ROUND: u32 = 1 << 15;

/// What hypotheses are scored by.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Criterion {
    Support,
    /// Minus the median squared error.
    Median,
}

/// The twins on a GPU of the sampler, a model's solver and the scores. One serves one problem.
pub(crate) trait GpuScorer<R: Residual> {
    /// The score of each of `trials`.
    fn scores(
        &mut self,
        session: &mut Session,
        problem: &Problem<R>,
        sampler: &Sampler<R::Datum>,
        trials: Range<u32>,
        criterion: Criterion,
    ) -> Result<Vec<f32>>;
}

/// A GPU that takes the large rounds.
struct Offload<R: Residual> {
    gpu: Arc<Gpu>,
    scorer: Box<dyn GpuScorer<R>>,
    /// The fewest trials that go to it.
    fewest_trials: u32,
}

impl<R: Residual> Offload<R> {
    fn choose(engine: &Engine, problem: &Problem<R>, placement: Placement) -> Result<Option<Self>> {
        let fewest_trials = match placement {
            Placement::Cpu => return Ok(None),
            Placement::Auto if engine.device().software => return Ok(None),
            Placement::Auto => (GPU_BREAK_EVEN / problem.len()).clamp(EASY_TRIALS as usize, LARGEST_ROUND as usize),
            Placement::Gpu => 0,
        };
        if let Some(scorer) = problem.kind.gpu_scorer(problem.len())
            && let Some(gpu) = engine.gpu()?
            && size_of_val(problem.scoring_blocks().values()) <= gpu.limits().binding
        {
            return Ok(Some(Self { gpu, scorer, fewest_trials: fewest_trials as u32 }));
        }
        if placement == Placement::Gpu {
            let model = problem.kind.name();
            let allowed = format!("auto or cpu for {model} of {} pairs on {}", problem.len(), engine.device().device);
            return Err(Error::option("hypotheses", placement, allowed));
        }
        Ok(None)
    }
}

/// Makes and ranks the hypotheses of one problem.
pub(crate) struct HypothesisSource<'a, R: Residual> {
    engine: &'a Engine,
    problem: &'a Problem<R>,
    sampler: Sampler<R::Datum>,
    offload: Option<Offload<R>>,
    /// Whether every trial will be run, however good a model turns up.
    is_exhaustive: bool,
}

impl<'a, R: Residual> HypothesisSource<'a, R> {
    pub fn new(
        engine: &'a Engine,
        problem: &'a Problem<R>,
        quality: Option<&[f32]>,
        options: &RobustOptions,
    ) -> Result<Self> {
        let offload = Offload::choose(engine, problem, options.hypotheses)?;
        let sampler = Sampler::new(problem.data(), problem.kind.sample_size(), quality, options.seed);
        Ok(Self { engine, problem, sampler, offload, is_exhaustive: options.confidence >= 1.0 })
    }

    /// How many trials it takes to have one that is drawn uniformly from all data.
    pub(super) fn trials_per_uniform_sample(&self) -> u32 {
        if self.sampler.is_ranked { 2 } else { 1 }
    }

    /// The trials that follow `done` of `needed`.
    ///
    /// On the CPU they are as many as have been drawn, so that easy problems end early and hard ones have few rounds.
    pub(super) fn next_round(&self, done: u32, needed: u32) -> Range<u32> {
        let mut size = done.clamp(SMALLEST_ROUND, LARGEST_ROUND);
        if let Some(offload) = &self.offload {
            let is_hard = self.is_exhaustive || offload.fewest_trials == 0 || done >= EASY_TRIALS;
            if is_hard && needed - done >= offload.fewest_trials {
                size = GPU_ROUND;
            } else {
                size = size.min(offload.fewest_trials - 1);
            }
        }
        done..needed.min(done + size)
    }

    /// Offers the hypotheses of `trials` to `ranking`.
    pub fn rank(
        &mut self,
        trials: Range<u32>,
        criterion: Criterion,
        ranking: &mut Ranking<Hypothesis<R>>,
    ) -> Result<()> {
        self.engine.checkpoint()?;
        match &mut self.offload {
            Some(offload) if trials.len() >= offload.fewest_trials as usize => {
                let mut session = self.engine.session(&offload.gpu)?;
                let scores =
                    offload.scorer.scores(&mut session, self.problem, &self.sampler, trials.clone(), criterion)?;
                self.rank_scored(trials, &scores, ranking);
            }
            _ => self.rank_on_cpu(trials, criterion, ranking),
        }
        Ok(())
    }

    fn rank_on_cpu(&self, trials: Range<u32>, criterion: Criterion, ranking: &mut Ranking<Hypothesis<R>>) {
        let problem = self.problem;
        let mut samples = MinimalSamples::empty();
        let mut hypotheses = Vec::with_capacity(LANES);
        let mut errors = Vec::new();
        for first in trials.clone().step_by(LANES) {
            self.sampler.draw(problem.simd, first..trials.end, &mut samples);
            hypotheses.clear();
            problem.kind.solve(problem.simd, &samples, &mut hypotheses);
            match criterion {
                Criterion::Support => rank_by_support(problem, &hypotheses, ranking),
                Criterion::Median => rank_by_median(problem, &hypotheses, ranking, &mut errors),
            }
        }
    }

    /// Solves the best few trials again, which costs less than downloading every model.
    fn rank_scored(&self, trials: Range<u32>, scores: &[f32], ranking: &mut Ranking<Hypothesis<R>>) {
        let mut best_trials = Ranking::new(ranking.capacity(), ranking.to_beat());
        for (trial, &score) in trials.zip(scores) {
            best_trials.offer(trial, score);
        }
        let mut samples = MinimalSamples::empty();
        let mut hypotheses = Vec::new();
        for &Scored { model: trial, score } in best_trials.best() {
            self.sampler.draw(self.problem.simd, trial..trial + 1, &mut samples);
            self.problem.kind.solve(self.problem.simd, &samples, &mut hypotheses);
            for hypothesis in hypotheses.drain(..) {
                ranking.offer(hypothesis, score);
            }
        }
    }
}
