//! Whether to believe a model: its support must be beyond chance, and its inliers must determine it.

use std::f64::consts::PI;

use super::parallax::Plane;
use super::problem::{Cells, Problem, scattered};
use super::{Family, Transform};
use crate::matrix::Matrix;
use crate::{Error, Result};

/// A model is believed when random pairs would give fewer than this many models with as much support.
const FALSE_ALARMS: f64 = 0.01;

/// A model with the rows within `threshold` of it.
pub(super) struct Evidence<'a> {
    problem: &'a Problem,
    model: &'a Matrix,
    threshold: f64,
    /// The largest error of an inlier.
    worst: f64,
    inliers: &'a [usize],
    /// The inliers that share a cell with no earlier one, in either image.
    pub independent: Vec<usize>,
}

impl<'a> Evidence<'a> {
    pub fn new(problem: &'a Problem, model: &'a Matrix, squared_errors: &[f64], inliers: &'a [usize]) -> Self {
        let (threshold, worst) =
            (problem.threshold, inliers.iter().map(|&row| squared_errors[row]).fold(1e-18, f64::max).sqrt());
        // Neighbours within two thresholds are right or wrong together.
        let cells_a_unit = 1.0 / (2.0 * threshold).clamp(1e-9, 0.1);
        let mut cells = [Cells::new(inliers.len()), Cells::new(inliers.len())];
        let is_new = |&row: &usize| {
            let [x, y, u, v] = problem.pairs[row].map(|value| value * cells_a_unit);
            let slots = [cells[0].find(x, y), cells[1].find(u, v)];
            let is_new = (0..2).all(|side| *cells[side].count(slots[side]) == 0);
            (0..2).for_each(|side| *cells[side].count(slots[side]) += u32::from(is_new));
            is_new
        };
        Self {
            problem,
            model,
            threshold,
            worst,
            inliers,
            independent: inliers.iter().copied().filter(is_new).collect(),
        }
    }

    /// Gives the reason to refuse, if there is one.
    pub fn check(&self, plane: Option<&Plane>) -> Result<()> {
        let (family, count) = (self.problem.family, self.independent.len());
        let refuse = |reason: String| Err(Error::NoModel(reason));
        let (chance, others) = (self.chance(), self.problem.len() - self.inliers.len());
        let exact = self.problem.len() == family.sample_size() && family.is_planar();
        if count < family.sample_size() || !(exact || beyond_chance(count, others, family.sample_size(), chance)) {
            let (inliers, pairs) = (self.inliers.len(), self.problem.len());
            return refuse(format!(
                "{inliers} of {pairs} pairs agree, {count} of them independently, which could be chance"
            ));
        }
        // What the rest must add to a degenerate set: `needed` pairs to fit the remaining parameters, and a proof.
        let determines = |is_off: &dyn Fn(usize) -> bool, needed: usize| {
            let agreeing = self.independent.iter().filter(|&&row| is_off(row)).count();
            let all = (0..self.problem.len()).filter(|&row| is_off(row)).count();
            let others = all - self.inliers.iter().filter(|&&row| is_off(row)).count();
            agreeing >= needed && (others == 0 && family.is_planar() || beyond_chance(agreeing, others, needed, chance))
        };
        let needed_off_line = match family {
            Family::Planar(Transform::Affine) => 1,
            Family::Planar(Transform::Homography) => 2,
            Family::Planar(_) => 0,
            Family::Fundamental => 4,
        };
        for (side, name) in [(0, "first"), (2, "second")].into_iter().filter(|_| needed_off_line > 0) {
            let point = |row: usize| [self.problem.pairs[row][side], self.problem.pairs[row][side + 1]];
            let sample: Vec<_> = scattered(count).take(64).map(|at| point(self.independent[at])).collect();
            if let Some(band) = Band::around(&sample, self.threshold)
                && !determines(&|row| band.distance(point(row)) > band.half_width, needed_off_line)
            {
                return refuse(format!(
                    "the inliers lie on a line in the {name} image, which leaves {} undetermined",
                    family.name()
                ));
            }
        }
        if plane.is_some_and(|plane| !determines(&|row| plane.is_off[row], 2)) {
            let cause = "the scene is a plane or the camera only turned";
            return refuse(format!(
                "one homography explains the inliers: {cause}, which leaves {} undetermined",
                family.name()
            ));
        }
        Ok(())
    }

    /// The probability that a wrong pair is an inlier: by area, or, where points crowd and that is more, by pairing
    /// first points with the second points of other pairs.
    fn chance(&self) -> f64 {
        let Problem { family, pairs, votes, .. } = self.problem;
        // Pairs that agree far more closely than was asked are that much less likely to do so by chance.

        let tolerance = self.threshold.min(10.0 * self.worst);
        let extent = if family.is_planar() { PI * tolerance * tolerance } else { 2.0 * tolerance };
        let by_area = (extent * self.problem.chance_density()).min(1.0);
        if self.independent.len() > 200 && self.independent.len() > pairs.len() / 16 {
            return by_area;
        }
        let mut random = fastrand::Rng::with_seed(0);
        let tries = (pairs.len() * pairs.len()).min(2048);
        let (mut hits, mut total) = (-1.0, 0.0);
        for _ in 0..tries {
            let rows = [(); 2].map(|()| random.u32(..pairs.len() as u32) as usize);
            let ([x, y, own_u, own_v], [_, _, u, v]) = (pairs[rows[0]], pairs[rows[1]]);
            let is_other = (u - own_u).abs().max((v - own_v).abs()) > 2.0 * self.threshold;
            let is_hit = is_other && family.squared_error(self.model, [x, y, u, v]) <= tolerance * tolerance;
            let vote = f64::from(votes[rows[0]] * votes[rows[1]]);
            (hits, total) = (hits + if is_hit { vote } else { 0.0 }, total + vote);
        }
        by_area.max(hits / total)
    }
}

/// Whether `agreeing` pairs beside `others` are more than chance, when `free` of them can be fitted at will.
///
/// With n pairs, k agreeing and s free, there are C(n, s) models, and each has such support with a probability
/// below C(n − s, k − s) · chanceᵏ⁻ˢ (Moisan and Stival 2004).
fn beyond_chance(agreeing: usize, others: usize, free: usize, chance: f64) -> bool {
    let ln_factorial = |n: usize| {
        let n = n as f64;
        if n < 2.0 { 0.0 } else { n * n.ln() - n + 0.5 * (2.0 * PI * n).ln() + 1.0 / (12.0 * n) }
    };
    let Some(extra) = agreeing.checked_sub(free).filter(|&extra| extra > 0) else { return false };
    let ways = ln_factorial(agreeing + others) - ln_factorial(free) - ln_factorial(extra) - ln_factorial(others);
    ways + extra as f64 * chance.ln() < FALSE_ALARMS.ln()
}

/// The surroundings of a line.
struct Band {
    line: [f64; 3],
    half_width: f64,
}

impl Band {
    /// The band around the line of least median distance, if half the points lie within `threshold` of that.
    fn around(points: &[[f64; 2]], threshold: f64) -> Option<Self> {
        let count = points.len();
        let through = |trial: usize| {
            let (p, q) = (points[trial % count], points[(trial + 1 + trial / count) % count]);
            let length = (q[0] - p[0]).hypot(q[1] - p[1]).max(1e-300);
            let line = [p[1] - q[1], q[0] - p[0], p[0] * q[1] - p[1] * q[0]].map(|value| value / length);
            let band = Self { line, half_width: 0.0 };
            let near = points.iter().filter(|&&point| band.distance(point) <= threshold).count();
            (near > count / 2 && length > 1e-300).then(|| {
                let mut distances: Vec<f64> = points.iter().map(|&point| band.distance(point)).collect();
                // Six medians are four standard deviations.
                Self { line, half_width: 6.0 * *distances.select_nth_unstable_by(count / 2, f64::total_cmp).1 }
            })
        };
        let best = (0..32).filter_map(through).min_by(|a, b| a.half_width.total_cmp(&b.half_width))?;
        Some(Self { half_width: best.half_width.max(2.0 * threshold), ..best })
    }

    fn distance(&self, [x, y]: [f64; 2]) -> f64 {
        (self.line[0] * x + self.line[1] * y + self.line[2]).abs()
    }
}
