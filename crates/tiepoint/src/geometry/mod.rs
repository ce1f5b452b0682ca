//! Models that relate two views, fitted to pairs of points.

mod points;

pub use points::PointPairs;
