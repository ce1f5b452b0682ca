//! The order of an area-based search: passes over ever more poses, and in each a contest among the best.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::Pair;
use super::contest::{Belief, Start, Winner};
use super::passes::{COARSE_SIDE, Coverage, FINE_SIDE, Pass};
use super::sweep::{Hit, Scene};
use crate::align::prior::Prior;
use crate::align::region::Region;
use crate::align::selection::Fitted;
use crate::align::ties::Tie;
use crate::engine::Engine;
use crate::error::Result;
use crate::matrix::Matrix;

/// The first passes, which solve most pairs.
const LIKELY_PASSES: usize = 2;
/// The least overlap, as a share of the smaller image: where only shifts are tried, and where turns are too.
const LEAST_SHIFTED_OVERLAP: f64 = 0.02;
const LEAST_TURNED_OVERLAP: f64 = 0.2;
/// The poses of a pass that are fitted, where only shifts are tried and where turns are too.
const SHIFTED_STARTS: usize = 10;
const TURNED_STARTS: usize = 32;
/// They are chosen among this many of the highest peaks.
const MOST_HITS: usize = 1000;
/// Starts within this many pixels of each other lead to the same transform, as that is the blocks' reach.
const SAME_START: f64 = 8.0;
/// Unless a pose is decisive, its margin must be this many times that which chance gives. Among scattered points, many
/// poses bring a few together.
const OVER_CHANCE: f64 = 2.3;

/// Work that is done with the engine that it is given.
pub(in crate::align) type Task<'a> = dyn Fn(&Engine) + Sync + 'a;

/// A transform that the fields bear out.
pub(in crate::align) struct AreaMatch {
    pub fitted: Fitted,
    /// The blocks that agree with it, and how many of them fit side by side.
    pub inliers: Vec<Tie>,
    pub independent_inliers: usize,
    /// A different transform that is nearly as good.
    pub rival: Option<Matrix>,
    /// False for the best of a search in which all could be chance.
    pub is_believed: bool,
}

impl Pair<'_> {
    /// The transform near `start`, if the blocks leave no doubt of one.
    pub fn confirm(&self, start: &Matrix, prior: &Prior) -> Result<Option<AreaMatch>> {
        let extent = Region::overlap(self.sizes(), start).extent();
        let step = (extent / COARSE_SIDE as f64).max(self.finest_step(start));
        match self.contest(vec![Start { matrix: *start, step }], prior, Coverage::Whole)? {
            Some(winner) if winner.belief == Belief::Decisive => self.finish(winner),
            _ => Ok(None),
        }
    }

    /// The first transform that is decisive, or else the best. None if there is nothing to compare.
    pub fn search(&self, prior: &Prior) -> Result<Option<AreaMatch>> {
        self.search_beside(prior, &|_| {})
    }

    /// [`Self::search`]. On a GPU, `next` may run beside the unlikely passes, and is interrupted if they succeed.
    pub fn search_beside(&self, prior: &Prior, next: &Task<'_>) -> Result<Option<AreaMatch>> {
        let Some(scene) = Scene::new(self, prior) else { return Ok(None) };
        let mut best = None;
        let mut best_pair = *self;
        let passes = self.passes(&scene, prior);
        for (pass, winner) in passes.iter().zip(self.winners(&passes, &scene, prior, next)?) {
            if winner.is_some_and(|winner| winner.challenge(&mut best)) {
                best_pair.polarity = pass.polarity;
            }
        }
        let Some(mut best) = best else { return Ok(None) };
        if best.belief == Belief::Agreeing && best.estimate.evidence.margin < OVER_CHANCE * best.chance {
            best.belief = Belief::None;
        }
        self.engine.stage("blocks", || best_pair.finish(best))
    }

    /// That of each pass, up to the first that is decisive.
    ///
    /// One pass leaves a GPU and most threads idle. So there the unlikely ones run side by side, and a decisive one
    /// stops those after it. The result is the same.
    fn winners(&self, passes: &[Pass], scene: &Scene, prior: &Prior, next: &Task<'_>) -> Result<Vec<Option<Winner>>> {
        // How many passes are wanted. `next` counts as one more.
        let wanted = Arc::new(AtomicUsize::new(passes.len() + 1));
        let engine_of = |index: usize| {
            let outer = self.engine.clone();
            let wanted = wanted.clone();
            self.engine.interruptible(move || index >= wanted.load(Relaxed) || outer.checkpoint().is_err())
        };
        let run = |index: usize| {
            let engine = &engine_of(index);
            engine.checkpoint()?;
            let pair = Pair { engine, polarity: passes[index].polarity, ..*self };
            let winner = pair.pass(&passes[index], scene, prior)?;
            match winner.as_ref().map_or(Belief::None, |winner| winner.belief) {
                Belief::None => {}
                Belief::Leading | Belief::Agreeing => _ = wanted.fetch_min(passes.len(), Relaxed),
                Belief::Decisive => _ = wanted.fetch_min(index + 1, Relaxed),
            }
            Ok(winner)
        };

        let in_turn = if self.is_on_device() { LIKELY_PASSES.min(passes.len()) } else { passes.len() };
        let mut winners = Vec::from_iter((0..in_turn).map(run));
        if in_turn < passes.len().min(wanted.load(Relaxed)) {
            let unlikely = (in_turn..passes.len()).into_par_iter().map(run);
            rayon::join(|| winners.par_extend(unlikely), || next(&engine_of(passes.len())));
        }
        winners.truncate(wanted.load(Relaxed));
        winners.into_iter().collect()
    }

    /// The winner among the poses of one pass.
    fn pass(&self, pass: &Pass, scene: &Scene, prior: &Prior) -> Result<Option<Winner>> {
        let sweep = |sweep| self.engine.stage("sweep", || self.sweep(scene, sweep));
        let hits: Result<Vec<Vec<Hit>>> = if self.is_on_device() {
            pass.sweeps.par_iter().map(sweep).collect()
        } else {
            pass.sweeps.iter().map(sweep).collect()
        };
        let is_turned = pass.sweeps.iter().any(|sweep| sweep.turn_reach > 0.0);
        let mut starts = self.starts(&hits?.concat(), prior, is_turned);
        starts.extend(self.start_at_guess(scene, prior).filter(|_| !is_turned));
        self.engine.stage("blocks", || self.contest(starts, prior, pass.coverage))
    }

    /// The guess itself, at a resolution at which the blocks reach as far as is allowed.
    fn start_at_guess(&self, scene: &Scene, prior: &Prior) -> Option<Start> {
        let extent = Region::overlap(self.sizes(), &scene.guess).extent();
        let step = (2.0 * prior.max_shift? / SAME_START).clamp(extent / FINE_SIDE as f64, extent / COARSE_SIDE as f64);
        Some(Start { matrix: scene.guess, step: step.max(self.finest_step(&scene.guess)) })
    }

    /// The highest peaks that are allowed and that differ.
    fn starts(&self, hits: &[Hit], prior: &Prior, is_turned: bool) -> Vec<Start> {
        let sizes = self.sizes();
        let count = if is_turned { TURNED_STARTS } else { SHIFTED_STARTS };
        let least_share = if is_turned { LEAST_TURNED_OVERLAP } else { LEAST_SHIFTED_OVERLAP };
        let mut ranked = Vec::from_iter(hits.iter().map(|hit| (hit.height, hit)));
        ranked.sort_by(|one, other| other.0.total_cmp(&one.0));
        let mut starts: Vec<Start> = Vec::new();
        for (_, hit) in ranked.iter().take(MOST_HITS) {
            for matrix in hit.matrices() {
                if self.share_of_smaller(&matrix) < least_share || !prior.allows(sizes, &matrix, hit.step) {
                    continue;
                }
                let in_first = Region::overlap_in_first(sizes, &matrix);
                if !starts.iter().any(|start| in_first.is_gap_under(&start.matrix, &matrix, SAME_START * hit.step)) {
                    starts.push(Start { matrix, step: hit.step });
                }
            }
            if starts.len() >= count {
                break;
            }
        }
        starts
    }
}
