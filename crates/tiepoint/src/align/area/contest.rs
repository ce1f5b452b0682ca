//! The contest among the best poses of a pass, in which fewer are fitted at each finer resolution.

use rayon::prelude::*;

use super::Pair;
use super::descent::Estimate;
use super::evidence::{RIVAL_SHARE, count_leaders};
use super::passes::{Coverage, UPRIGHT};
use crate::align::prior::Prior;
use crate::align::region::Region;
use crate::error::Result;
use crate::matrix::{Matrix, area_ratio, inverse, jacobian, project};

/// The best that are fitted again, and of those the best that are tried at twice the resolution.
const SEMIFINALISTS: usize = 8;
const FINALISTS: usize = 4;
/// Transforms that differ by less than this share of the overlap's side are the same, unless both are sharp.
const SAME_SHARE: f64 = 0.08;
const SHARP_PIXELS: f64 = 3.0;
/// A pose with this share of the margin that is needed may have all of it at a finer resolution.
const PROMISING: f64 = 0.4;
/// Poses are far apart if they differ by this share of the overlap's side somewhere.
const FAR_SHARE: f64 = 0.3;
/// Being upright counts from this many pixels a side on. A smaller image has fewer turns that differ.
const LEAST_FAVOURED_EXTENT: f64 = 72.0;
/// A lead counts with this share of the smaller image in the overlap, since a sliver can be anything.
const LEAST_LEADING_OVERLAP: f64 = 0.7;
/// A leading pose ends the search if its fields correlate this well.
const DECISIVE_CORRELATION: f64 = 0.6;

/// How far a pose is believed, from the least on.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Belief {
    /// It could be chance.
    None,
    /// It stands out among the poses.
    Leading,
    /// Its blocks agree.
    Agreeing,
    /// No other pose need be looked for.
    Decisive,
}

/// The winner of a contest.
pub(super) struct Winner {
    pub estimate: Estimate,
    pub rival: Option<Matrix>,
    pub belief: Belief,
    /// The margin that chance gives in these images.
    pub chance: f64,
}

impl Winner {
    /// Takes the place of `best` if it is better, and says whether it did. Either way, the greater chance stays.
    pub(super) fn challenge(mut self, best: &mut Option<Self>) -> bool {
        let rank = |winner: &Self| (winner.belief, winner.estimate.evidence.strength());
        if let Some(holder) = best {
            self.chance = self.chance.max(holder.chance);
            holder.chance = self.chance;
            if rank(holder) >= rank(&self) {
                return false;
            }
        }
        *best = Some(self);
        true
    }
}

/// A transform to fit from, and the pixels of the second image to one of the views that it is fitted on.
pub(super) struct Start {
    pub matrix: Matrix,
    pub step: f64,
}

impl Pair<'_> {
    /// Fits from each start. The results that are allowed and that differ, the best first.
    fn round(&self, starts: &[Start], prior: &Prior) -> Result<Vec<Estimate>> {
        let fit = |start: &Start| self.improve(&start.matrix, start.step);
        let found: Vec<Option<Estimate>> = self.engine.parallel(|| starts.par_iter().map(fit).collect())?;
        let mut found = Vec::from_iter(found.into_iter().flatten());
        found.retain(|each| each.evidence.score() > 0.0 && prior.allows(self.sizes(), &each.matrix, 0.0));
        found.sort_by(|one, other| other.evidence.score().total_cmp(&one.evidence.score()));

        let mut distinct: Vec<Estimate> = Vec::new();
        for estimate in found {
            let in_first = Region::overlap_in_first(self.sizes(), &estimate.matrix);
            let is_same = |better: &Estimate| {
                let is_sharp = better.evidence.agreeing > better.evidence.blocks / 2.0;
                let pixels = if is_sharp { SHARP_PIXELS } else { SHARP_PIXELS.max(SAME_SHARE * better.extent) };
                in_first.is_gap_under(&better.matrix, &estimate.matrix, pixels * better.step)
            };
            if !distinct.iter().any(is_same) {
                distinct.push(estimate);
            }
        }
        Ok(distinct)
    }

    /// Fits from all `starts`, and then the best few again and at finer resolutions, until one is decisive.
    pub(super) fn contest(&self, starts: Vec<Start>, prior: &Prior, coverage: Coverage) -> Result<Option<Winner>> {
        let mut field = self.round(&starts, prior)?;
        let rest = field.split_off(SEMIFINALISTS.min(field.len()));
        if !field.first().is_some_and(|best| best.evidence.is_decisive(coverage != Coverage::Part)) {
            let again = |estimate: &Estimate| Start { matrix: estimate.matrix, step: estimate.step };
            field = self.round(&Vec::from_iter(field.iter().map(again)), prior)?;
        }
        let mut best = self.outstanding(field.iter().chain(&rest).collect(), prior, coverage);

        let rival = by_blocks(&field, coverage, 0.0).and_then(|winner| winner.rival);
        field.truncate(if coverage == Coverage::Part { 1 } else { FINALISTS });
        for level in 0.. {
            let Some(mut winner) = by_blocks(&field, coverage, self.chance(&field)) else { break };
            if level == 0 && winner.belief > Belief::None {
                winner.rival = rival;
            }
            winner.challenge(&mut best);
            if best.as_ref().is_some_and(|best| best.belief == Belief::Decisive) {
                break;
            }
            let is_first_try = level == 0 && coverage != Coverage::Part;
            let is_worth_it = |each: &&Estimate| is_first_try || each.evidence.strength() >= PROMISING;
            let finer = |each: &Estimate| Some(Start { matrix: each.matrix, step: self.finer_step(each)? });
            field = self.round(&Vec::from_iter(field.iter().filter(is_worth_it).filter_map(finer)), prior)?;
        }
        Ok(best)
    }

    /// The second highest margin among the poses that are far from the best. Near ones may fit a part of the scene.
    fn chance(&self, field: &[Estimate]) -> f64 {
        let Some(best) = field.iter().max_by(|a, b| a.evidence.margin.total_cmp(&b.evidence.margin)) else {
            return 0.0;
        };
        let in_first = Region::overlap_in_first(self.sizes(), &best.matrix);
        let is_far =
            |each: &&Estimate| in_first.largest_gap(&best.matrix, &each.matrix) > FAR_SHARE * best.extent * best.step;
        let mut margins = Vec::from_iter(field.iter().filter(is_far).map(|each| each.evidence.margin));
        margins.sort_by(|one, other| other.total_cmp(one));
        margins.get(1).copied().unwrap_or(0.0)
    }

    /// The pose that leads the others by far, if one does and has most of the smaller image in its overlap.
    fn outstanding(&self, mut field: Vec<&Estimate>, prior: &Prior, coverage: Coverage) -> Option<Winner> {
        field.sort_by(|one, other| other.evidence.significance().total_cmp(&one.evidence.significance()));
        let best = *field.first()?;
        let centre = Region::overlap(self.sizes(), &best.matrix).centre();
        let from_guess = best.matrix * inverse(&prior.guess);
        let place = project(&inverse(&from_guess), centre);
        let [[a, b], [c, d]] = jacobian(&from_guess, place);
        let is_upright = (c - b).atan2(a + d).abs() < UPRIGHT && area_ratio(&from_guess, place).log2().abs() < 0.5;
        let is_favoured = is_upright && best.extent >= LEAST_FAVOURED_EXTENT;

        let leaders = count_leaders(
            &Vec::from_iter(field.iter().map(|each| each.evidence)),
            coverage == Coverage::AnyTurn,
            is_favoured,
        );
        if leaders == 0 || self.share_of_smaller(&best.matrix) < LEAST_LEADING_OVERLAP {
            return None;
        }
        let belief =
            if best.evidence.correlation() >= DECISIVE_CORRELATION { Belief::Decisive } else { Belief::Leading };
        Some(Winner { estimate: best.clone(), rival: (leaders > 1).then(|| field[1].matrix), belief, chance: 0.0 })
    }

    /// How much of the smaller image is in the overlap.
    pub(super) fn share_of_smaller(&self, matrix: &Matrix) -> f64 {
        let sizes = self.sizes();
        let overlap = Region::overlap(sizes, matrix);
        f64::max(overlap.mapped(&inverse(matrix)).area() / area_of(sizes[0]), overlap.area() / area_of(sizes[1]))
    }
}

/// The best whose blocks agree, or else the one that comes nearest to that.
fn by_blocks(field: &[Estimate], coverage: Coverage, chance: f64) -> Option<Winner> {
    let mut believed = field.iter().filter(|each| each.evidence.do_blocks_agree());
    let Some(best) = believed.next() else {
        let nearest = field.iter().max_by(|a, b| a.evidence.strength().total_cmp(&b.evidence.strength()))?;
        return Some(Winner { estimate: nearest.clone(), rival: None, belief: Belief::None, chance });
    };
    let rival = believed.find(|each| each.evidence.score() >= RIVAL_SHARE * best.evidence.score());
    let belief =
        if best.evidence.is_decisive(coverage != Coverage::Part) { Belief::Decisive } else { Belief::Agreeing };
    Some(Winner { estimate: best.clone(), rival: rival.map(|rival| rival.matrix), belief, chance })
}

fn area_of([width, height]: [usize; 2]) -> f64 {
    (width * height) as f64
}
