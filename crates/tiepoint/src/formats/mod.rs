//! Files of features, matches, points and flow: one file for each format.

mod point_table;

pub use point_table::*;
