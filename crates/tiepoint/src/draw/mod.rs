//! The draw module.
