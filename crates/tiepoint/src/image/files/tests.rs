//! Tests of image files.
