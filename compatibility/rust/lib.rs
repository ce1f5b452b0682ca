//! Stands for the programs that were written against a release.
//!
//! Each line of `interface.rs` uses one released item with its exact type. `cargo xtask snapshot` adds lines to that
//! file; none may be changed or removed.

#![allow(dead_code, deprecated, drop_bounds, non_shorthand_field_patterns, clippy::all)]

include!("interface.rs");
