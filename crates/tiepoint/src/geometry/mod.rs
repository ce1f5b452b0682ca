//! Models that relate two views, fitted to pairs of points.
//!
//! One loop (`search`) serves every `family` of models: `sampler` and `solvers` make hypotheses, `score` ranks them,
//! and `descent` improves the leaders. `polish` makes the final fit, and `refusal` decides whether to believe it.

mod descent;
mod family;
mod fit;
mod hypotheses;
mod model;
mod options;
mod parallax;
mod points;
mod polish;
mod problem;
mod refusal;
mod sampler;
mod score;
mod search;
mod solvers;
#[cfg(test)]
mod tests;

pub(crate) use descent::constrained_step;
pub(crate) use family::{Family, Square};
pub use model::Model;
pub use options::{Estimator, Placement, RobustOptions, Transform};
pub use points::PointPairs;
