//! Exact nearest neighbours between sets of descriptors.

mod matches;

pub use matches::{MatchOptions, Matches};
