//! Dense optical flow.

mod field;

pub use field::Flow;
pub(crate) use field::is_known;
