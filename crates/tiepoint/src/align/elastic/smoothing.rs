//! The smoothest field of displacements near some measured ones.
//!
//! It minimises `Σ (u − t)ᵀ W (u − t)` over the nodes, plus the energies of a thin plate and of a membrane, by
//! conjugate gradients. The plate carries slopes across gaps, and the membrane lets them die out far from any data.

use nalgebra::{Matrix2, Vector2};

/// The membrane's stiffness over the plate's. Slopes die out over its inverse root: six nodes.
const MEMBRANE: f64 = 0.03;
/// The iteration ends when it has cut the residual by this factor,
const CONVERGED: f64 = 1e-3;
/// or after this many rounds, in which news travels across the largest grid twice.
const MOST_ROUNDS: usize = 80;

type Vectors = Vec<Vector2<f64>>;

/// What was measured at a node. Its weight is zero if nothing was.
#[derive(Clone, Copy, Default)]
pub(super) struct Target {
    /// `W t`, which adds up over measurements, as W does.
    pub pull: Vector2<f64>,
    pub weight: Matrix2<f64>,
}

pub(super) struct Smoothing<'a> {
    pub targets: &'a [Target],
    pub columns: usize,
    /// The plate's.
    pub stiffness: f64,
}

impl Smoothing<'_> {
    /// The minimum, from a `field` that is near it.
    pub fn solve(&self, mut field: Vectors) -> Vectors {
        // The diagonal of the plate's and the membrane's operator.
        let diagonal = Matrix2::identity() * (self.stiffness * (20.0 + 4.0 * MEMBRANE));
        let invert = |target: &Target| (target.weight + diagonal).try_inverse().unwrap_or_default();
        let inverses = Vec::from_iter(self.targets.iter().map(invert));
        let precondition = |values: &Vectors| Vec::from_iter(inverses.iter().zip(values).map(|(by, value)| by * value));

        let mut residual = self.apply(&field);
        for (value, target) in residual.iter_mut().zip(self.targets) {
            *value = target.pull - *value;
        }
        let mut direction = precondition(&residual);
        let mut size = dot(&residual, &direction);
        let goal = size * CONVERGED * CONVERGED;
        for _ in 0..MOST_ROUNDS {
            if size <= goal {
                break;
            }
            let response = self.apply(&direction);
            let length = size / dot(&direction, &response);
            for node in 0..field.len() {
                field[node] += direction[node] * length;
                residual[node] -= response[node] * length;
            }
            let preconditioned = precondition(&residual);
            let next_size = dot(&residual, &preconditioned);
            for (direction, value) in direction.iter_mut().zip(preconditioned) {
                *direction = value + *direction * (next_size / size);
            }
            size = next_size;
        }
        field
    }

    /// Half the gradient of the energy's quadratic part.
    fn apply(&self, field: &[Vector2<f64>]) -> Vectors {
        let columns = self.columns;
        let rows = field.len() / columns;
        let mut sums = Vec::from_iter(self.targets.iter().zip(field).map(|(target, value)| target.weight * value));
        // The square of a weighted sum of nodes pulls on each by that sum times its weight.
        let mut pull = |terms: &[(usize, f64)], stiffness: f64| {
            let sum: Vector2<f64> = terms.iter().map(|&(node, weight)| field[node] * weight).sum();
            for &(node, weight) in terms {
                sums[node] += sum * (weight * stiffness * self.stiffness);
            }
        };
        for node in 0..field.len() {
            let to_right = columns - 1 - node % columns;
            let to_bottom = rows - 1 - node / columns;
            for (room, step) in [(to_right, 1), (to_bottom, columns)] {
                if room >= 1 {
                    pull(&[(node, 1.0), (node + step, -1.0)], MEMBRANE);
                }
                if room >= 2 {
                    pull(&[(node, 1.0), (node + step, -2.0), (node + 2 * step, 1.0)], 1.0);
                }
            }
            if to_right >= 1 && to_bottom >= 1 {
                pull(&[(node, 1.0), (node + 1, -1.0), (node + columns, -1.0), (node + columns + 1, 1.0)], 2.0);
            }
        }
        sums
    }
}

fn dot(one: &[Vector2<f64>], other: &[Vector2<f64>]) -> f64 {
    one.iter().zip(other).map(|(one, other)| one.dot(other)).sum()
}
