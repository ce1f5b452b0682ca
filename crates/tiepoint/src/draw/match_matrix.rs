//! The picture of which images match which.
