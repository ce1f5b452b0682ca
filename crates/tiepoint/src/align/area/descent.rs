//! Improving a transform by matching blocks around it, from coarse to fine.

use fearless_simd::{Level, dispatch};
use nalgebra::Vector2;
use rayon::prelude::*;

use super::Pair;
use super::blocks::{Block, BlockMatch};
use super::contest::{Belief, Winner};
use super::evidence::{AGREEMENT, Evidence, LAPS};
use super::search::AreaMatch;
use crate::align::elastic;
use crate::align::region::Region;
use crate::align::selection::Fitted;
use crate::align::ties::{self, Equations, Tie, parameter_count, simpler};
use crate::align::view::View;
use crate::error::Result;
use crate::geometry::Transform;
use crate::matrix::{Matrix, area_ratio, inverse, project, scaling};

/// The side of a cell in pixels, and that in an overlap of under [`SMALL_OVERLAP`] pixels a side.
const CELL: usize = 16;
const SMALL_CELL: usize = 8;
const SMALL_OVERLAP: f64 = 80.0;
/// Under this many pixels a side, an overlap shows nothing.
const LEAST_OVERLAP: f64 = 12.0;
/// How far a block may stray from the model in each round of a fit, in pixels.
const TOLERANCES: [f64; 5] = [3.0, 2.0, 1.5, 1.0, 1.0];
/// A match has half its weight at this many tolerances from the model.
const CAUCHY_WIDTH: f64 = 1.5;
/// No view has more pixels a side than this, for an equal area. Its 4,000 cells place a model to 0.01 of its pixels.
const FINEST_EXTENT: f64 = 1024.0;
/// A resolution is worth trying if its pixels are smaller by this factor.
const LEAST_GAIN: f64 = 1.2;
/// At the last resolution, the fit is repeated until it moves by less than this many pixels, but at most this often.
const SETTLED: f64 = 0.03;
const MOST_REPEATS: usize = 3;
/// A scene may not be a plane if under this share of the blocks agree with the model. It is not, if under this share of
/// those that agree with a deformation do.
const PLANE_SHARE: f64 = 0.75;
/// The error to expect of a block's match, in pixels.
const EXPECTED_NOISE: f64 = 0.15;
/// Overlaps of fewer pixels a side than these do not hold a homography, and an affine map, against noise.
const LEAST_FOR_HOMOGRAPHY: f64 = 150.0;
const LEAST_FOR_AFFINE: f64 = 45.0;
/// Between views of one thing, no part is stretched this many times as much as another.
const GREATEST_CHANGE: f64 = 2.0;

/// A transform that was fitted at one resolution.
#[derive(Clone)]
pub(super) struct Estimate {
    pub matrix: Matrix,
    /// The pixels of the second image to one of the views.
    pub step: f64,
    /// The side of a square as large as the overlap, in the views' pixels.
    pub extent: f64,
    pub evidence: Evidence,
    /// The blocks' matches near the transform.
    pub ties: Vec<Tie>,
    /// Those that are their block's best.
    pub inliers: Vec<Tie>,
}

/// The blocks of a view over the second image, matched from the first.
struct Matched {
    simd: Level,
    /// Each is the work of one thread. They do not depend on the number of threads, so no sum does.
    groups: Vec<Vec<Block>>,
    view: View,
    /// From the view to the first image.
    to_first: Matrix,
    step: f64,
}

impl Matched {
    /// The shift that `matrix` gives a block.
    fn expected(&self, block: &Block, matrix: &Matrix) -> Vector2<f64> {
        let mapped = Vector2::from(project(matrix, project(&self.to_first, block.centre)));
        (mapped - Vector2::from(project(&self.view.to_image, block.centre))) / self.step
    }

    fn tie(&self, block: &Block, found: &BlockMatch) -> Tie {
        let second = project(&self.view.to_image, (Vector2::from(block.centre) + found.shift).into());
        Tie { first: project(&self.to_first, block.centre), second, weight: found.weight }
    }

    /// Each block's match near `matrix`, under a Cauchy loss.
    fn ties_near(&self, matrix: &Matrix, tolerance: f64) -> Vec<Tie> {
        let of_group = |blocks: &Vec<Block>| {
            let mut ties = Vec::with_capacity(blocks.len());
            dispatch!(self.simd, _ => for block in blocks {
                let expected = self.expected(block, matrix);
                let Some(mut found) = block.match_near(expected, tolerance) else { continue };
                found.weight /= 1.0 + (found.shift - expected).norm_squared() / (CAUCHY_WIDTH * tolerance).powi(2);
                ties.push(self.tie(block, &found));
            });
            ties
        };
        self.groups.par_iter().map(of_group).collect::<Vec<_>>().concat()
    }

    /// What the blocks say for `matrix`, and the best matches that agree with it.
    fn evidence(&self, matrix: &Matrix) -> (Evidence, Vec<Tie>) {
        let of_group = |blocks: &Vec<Block>| {
            let mut evidence = Evidence::default();
            let mut inliers = Vec::new();
            dispatch!(self.simd, _ => for block in blocks {
                let agreeing = evidence.add(block, self.expected(block, matrix));
                inliers.extend(agreeing.map(|found| self.tie(block, &found)));
            });
            (evidence, inliers)
        };
        let (parts, inliers): (Vec<Evidence>, Vec<Vec<Tie>>) = self.groups.par_iter().map(of_group).unzip();
        let mut evidence = Evidence::default();
        for part in &parts {
            evidence.include(part);
        }
        (evidence, inliers.concat())
    }
}

/// A view of whole cells over `region` of the second image, with `step` of its pixels to one.
pub(in crate::align) fn view_over(region: &Region, step: f64, cell: usize) -> View {
    let [least, greatest] = region.bounds();
    let centre = region.centre();
    let size =
        [0, 1].map(|axis| (((greatest[axis] - least[axis]) / step / cell as f64).round() as usize).max(1) * cell);
    // On whole pixels, so that at full resolution the second image is not blurred.
    let corner = [0, 1].map(|axis| (centre[axis] - step * (size[axis] as f64 - 1.0) / 2.0).round());
    View { to_image: scaling(step, corner), width: size[0], height: size[1] }
}

impl Pair<'_> {
    /// The least step at which neither image is enlarged under `matrix`.
    pub(in crate::align) fn finest_step(&self, matrix: &Matrix) -> f64 {
        let centre = project(&inverse(matrix), Region::overlap(self.sizes(), matrix).centre());
        area_ratio(matrix, centre).sqrt().max(1.0)
    }

    /// The transform near `start` under which the fields correlate best, or none if the images hardly overlap.
    ///
    /// It runs on the threads that the caller runs on.
    pub(super) fn improve(&self, start: &Matrix, step: f64) -> Result<Option<Estimate>> {
        let overlap = Region::overlap(self.sizes(), start);
        let extent = overlap.extent() / step;
        if extent.is_nan() || extent < LEAST_OVERLAP {
            return Ok(None);
        }
        let cell = if extent < SMALL_OVERLAP { SMALL_CELL } else { CELL };
        let view = view_over(&overlap, step, cell);
        let simd = self.engine.simd();
        let groups = self.cells(&view, start, None, cell)?.groups(simd);
        let to_first = inverse(start) * view.to_image;
        let matched = Matched { simd, groups, view, to_first, step };

        let model = simpler(self.family.model, richest_model(extent));
        let mut matrix = *start;
        let mut ties = Vec::new();
        for tolerance in TOLERANCES {
            ties = matched.ties_near(&matrix, tolerance);
            let equations = Equations::in_parallel(&ties, &matrix);
            let Some(next) = ties::step_by(&equations, model, &matrix) else { return Ok(None) };
            matrix = next;
        }
        if !is_mild(&(matrix * inverse(start)), &overlap) {
            return Ok(None);
        }
        let (evidence, inliers) = matched.evidence(&matrix);
        Ok(Some(Estimate { matrix, step, extent, evidence, ties, inliers }))
    }

    /// The step of the next resolution, if there is one.
    pub(super) fn finer_step(&self, estimate: &Estimate) -> Option<f64> {
        let finest = self.finest_step(&estimate.matrix).max(estimate.extent * estimate.step / FINEST_EXTENT);
        let step = finest.max(estimate.step / 2.0);
        (step * LEAST_GAIN < estimate.step).then_some(step)
    }

    /// Follows a winner to finer resolutions, for as long as they place it better.
    pub(super) fn finish(&self, winner: Winner) -> Result<Option<AreaMatch>> {
        let Winner { mut estimate, rival, belief, .. } = winner;
        let is_believed = belief > Belief::None;
        let uncertainty =
            |each: &Estimate| self.fitted(each).map_or(f64::INFINITY, |fit| fit.uncertainty(self.sizes()));
        while is_believed && let Some(step) = self.finer_step(&estimate) {
            match self.improve(&estimate.matrix, step)? {
                Some(finer) if finer.evidence.do_blocks_agree() && uncertainty(&finer) < uncertainty(&estimate) => {
                    estimate = finer;
                }
                _ => break,
            }
        }
        let evidence = estimate.evidence;
        let may_be_deformed = evidence.do_blocks_agree() && evidence.agreeing < PLANE_SHARE * evidence.blocks;
        if may_be_deformed && let Some(fitted) = self.compromise(&estimate)? {
            let inliers = fitted.ties.clone();
            let independent_inliers = evidence.agreeing.ceil() as usize;
            return Ok(Some(AreaMatch { fitted, inliers, independent_inliers, rival, is_believed }));
        }
        let last = Self { is_final: true, ..*self };
        // The quadratic through a peak falls short of its top, by less the nearer the model is already.
        for _ in 0..if is_believed { MOST_REPEATS } else { 0 } {
            let Some(next) = last.improve(&estimate.matrix, estimate.step)? else { break };
            let in_first = Region::overlap_in_first(self.sizes(), &next.matrix);
            let moved = in_first.largest_gap(&estimate.matrix, &next.matrix);
            estimate = next;
            if moved < f64::max(SETTLED * estimate.step, uncertainty(&estimate) / 2.0) {
                break;
            }
        }
        let Some(fitted) = self.fitted(&estimate) else { return Ok(None) };
        let independent_inliers = estimate.evidence.agreeing.ceil() as usize;
        Ok(Some(AreaMatch { fitted, inliers: estimate.inliers, independent_inliers, rival, is_believed }))
    }

    /// The richest transform that is allowed, fitted to the ties of `estimate`.
    fn fitted(&self, estimate: &Estimate) -> Option<Fitted> {
        self.fitted_to(estimate.ties.clone(), &estimate.matrix, estimate.step)
    }

    fn fitted_to(&self, ties: Vec<Tie>, start: &Matrix, step: f64) -> Option<Fitted> {
        let matrix = self.family.fit(&ties, start)?;
        Some(Fitted { family: self.family, matrix, ties, expected_noise: EXPECTED_NOISE * step, redundancy: LAPS })
    }

    /// For a scene that is no plane, the transform that is nearest to all of it, in place of one that fits a part.
    fn compromise(&self, estimate: &Estimate) -> Result<Option<Fitted>> {
        if parameter_count(self.family.model) < parameter_count(Transform::Affine) {
            return Ok(None);
        }
        let deformed = elastic::find(self, &estimate.matrix, elastic::ROUGH)?;
        let ties = deformed.inliers;
        let is_on_plane = |tie: &&Tie| tie.residual(&estimate.matrix).norm() <= AGREEMENT * deformed.step;
        let on_plane: f64 = ties.iter().filter(is_on_plane).map(|tie| tie.weight.trace()).sum();
        let total: f64 = ties.iter().map(|tie| tie.weight.trace()).sum();
        if on_plane >= PLANE_SHARE * total {
            return Ok(None);
        }
        let overlap = Region::overlap(self.sizes(), &estimate.matrix);
        let fitted = self.fitted_to(ties, &estimate.matrix, deformed.step);
        Ok(fitted.filter(|fitted| is_mild(&(fitted.matrix * inverse(&estimate.matrix)), &overlap)))
    }
}

fn richest_model(extent: f64) -> Transform {
    if extent >= LEAST_FOR_HOMOGRAPHY {
        Transform::Homography
    } else if extent >= LEAST_FOR_AFFINE {
        Transform::Affine
    } else {
        Transform::Similarity
    }
}

/// Whether a correction changes no area of `region` beyond [`GREATEST_CHANGE`].
fn is_mild(correction: &Matrix, region: &Region) -> bool {
    let is_mild_at = |&corner| (1.0 / GREATEST_CHANGE..=GREATEST_CHANGE).contains(&area_ratio(correction, corner));
    region.corners.iter().all(is_mild_at)
}
