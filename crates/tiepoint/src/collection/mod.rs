//! The collection module.
