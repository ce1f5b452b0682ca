//! Dense optical flow.
//!
//! One coarse-to-fine [`pipeline`] runs every preset, as a [`plan`] says. Each of its stages is one file of CPU code
//! with its kernels beside it; [`cpu`] and [`gpu`] hand them to the pipeline.

mod cpu;
mod equations;
mod field;
mod gpu;
mod median;
mod options;
mod pipeline;
mod plan;
mod plane;
mod resample;
mod schedule;
mod search;
mod sequence;
mod solve;
#[cfg(test)]
mod tests;

pub use field::Flow;
#[cfg(any(feature = "formats", feature = "draw"))]
pub(crate) use field::is_known;
pub use options::{FlowOptions, Preset};
pub use sequence::FlowSequence;
