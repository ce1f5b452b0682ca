//! The robust loop: rounds of hypotheses, of which the leaders are optimised locally.

use std::ops::Range;

use super::descent::{Loss, sums};
use super::hypotheses::{Criterion, Hypotheses, Ranked};

use super::problem::Problem;
use super::score::{reach, support_of};
use crate::matrix::{Entries, Matrix, from_entries};
use crate::{Engine, Result, RobustOptions};

/// Of each round, this many hypotheses are optimised, if they reach this share of the best hypothesis so far.
/// Noise makes the support of a minimal sample a poor guide to where its optimisation ends.
const LEADERS: usize = 4;
const LEADER_SHARE: f32 = 0.7;
/// This many optimised models go on to the final fit, if they reach this share of the best support.
const FINALISTS: usize = 3;
const FINALIST_SHARE: f32 = 0.85;
/// With this much support, a model is settled enough that more pairs, leaders or finalists add only time.
pub(super) const PLENTY: f32 = 160.0;
/// Fewer trials save microseconds.
const FEWEST_TRIALS: u32 = 128;

/// A model with its support.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub model: Matrix,
    pub support: f32,
}

/// The best distinct models so far, the best first.
#[derive(Default)]
pub(super) struct Finalists(pub Vec<Candidate>);

impl Finalists {
    pub fn best_support(&self) -> f32 {
        self.0.first().map_or(0.0, |best| best.support)
    }

    /// Optimises a hypothesis locally and keeps it if it is among the best.
    pub fn enter(&mut self, problem: &Problem, hypothesis: &Ranked) {
        let start = problem.family.retract(from_entries(&Entries::from(hypothesis.model.map(f64::from))));
        let found = optimise(problem, Candidate { model: start, support: hypothesis.merit });
        // Runs that end at one optimum have nearly the same support.
        match self.0.iter_mut().find(|known| (known.support - found.support).abs() < 0.004 * found.support) {
            Some(known) if known.support < found.support => *known = found,
            Some(_) => {}
            None => self.0.push(found),
        }
        self.0.sort_by(|a, b| b.support.total_cmp(&a.support));
        let least = FINALIST_SHARE * self.best_support();
        self.0.retain(|candidate| candidate.support >= least);
        self.0.truncate(FINALISTS);
    }
}

/// Reweighted least squares with a shrinking radius, which first gathers the inliers that a noisy sample misses.
fn optimise(problem: &Problem, start: Candidate) -> Candidate {
    let (blocks, _) = problem.sample(start.support, PLENTY);
    let mut model = start.model;
    for widening in [3.0, 2.1, 1.5, 1.0, 1.0, 1.0] {
        let loss = Loss::Truncated { radius: reach(problem) * widening };
        let Some(next) = sums(problem, blocks, &model, loss).step(problem.family, &model) else { break };
        model = next;
    }
    let support = support_of(problem, &model);
    if support >= start.support { Candidate { model, support } } else { start }
}

/// The trials after which one sample of inliers has been drawn with probability `confidence`.
pub(super) fn trials_needed(inlier_share: f64, sample_size: usize, confidence: f64) -> u32 {
    if confidence >= 1.0 {
        return u32::MAX;
    }
    ((1.0 - confidence).ln() / (-inlier_share.clamp(1e-9, 1.0).powi(sample_size as i32)).ln_1p()).ceil() as u32
}

/// The next trials: as many as have been drawn, so that easy problems end early and hard ones have few rounds.
fn next_round(done: u32, needed: u32, hypotheses: &Hypotheses) -> Range<u32> {
    done..needed.min(done + hypotheses.round_size(done, needed))
}

/// RANSAC. Returns the finalists and the number of trials.
pub(super) fn most_support(
    engine: &Engine,
    problem: &Problem,
    hypotheses: &mut Hypotheses,
    options: &RobustOptions,
) -> Result<(Finalists, u32)> {
    let (mut finalists, mut record) = (Finalists::default(), 0.0f32);
    let (mut done, mut needed) = (0, options.max_iterations);
    while done < needed {
        engine.checkpoint()?;
        let round = next_round(done, needed, hypotheses);
        done = round.end;

        let leaders = hypotheses.leaders(problem, round, Criterion::Support, LEADER_SHARE * record, LEADERS)?;
        record = leaders.first().map_or(record, |leader| leader.merit.max(record));
        let (count, share) = if record > PLENTY { (2, 0.9) } else { (LEADERS, LEADER_SHARE) };
        for leader in leaders.iter().take(count).filter(|leader| leader.merit >= share * record) {
            finalists.enter(problem, leader);
        }
        // The support is below the count of inliers by about as much as noise spoils samples of inliers.
        let share = f64::from(finalists.best_support()) / problem.total_votes;
        let trials = trials_needed(share, problem.family.sample_size(), options.confidence);
        needed = trials.saturating_mul(hypotheses.caution()).max(FEWEST_TRIALS).min(options.max_iterations);
    }
    Ok((finalists, done))
}

/// LMedS. Returns the model with its median squared error, and the number of trials.
pub(super) fn least_median(
    engine: &Engine,
    problem: &Problem,
    hypotheses: &mut Hypotheses,
    options: &RobustOptions,
) -> Result<(Option<(Matrix, f64)>, u32)> {
    // The method breaks down at half outliers, so it plans for that, and twice over because of noise.
    let planned = trials_needed(0.5, problem.family.sample_size(), options.confidence).saturating_mul(2);
    let needed = planned.saturating_mul(hypotheses.caution()).max(256).min(options.max_iterations);
    let (mut best, mut done) = (None::<Ranked>, 0);
    while done < needed {
        engine.checkpoint()?;
        let round = next_round(done, needed, hypotheses);
        done = round.end;
        let bar = best.map_or(f32::NEG_INFINITY, |best| best.merit);
        best = hypotheses.leaders(problem, round, Criterion::Median, bar, 1)?.pop().or(best);
    }
    let widen = |best: Ranked| {
        (problem.family.retract(from_entries(&Entries::from(best.model.map(f64::from)))), f64::from(-best.merit))
    };
    Ok((best.map(widen), done))
}
