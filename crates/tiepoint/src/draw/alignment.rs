//! Pictures of an alignment.
