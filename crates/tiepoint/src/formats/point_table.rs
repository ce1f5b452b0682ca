//! Tables of point pairs.
