//! A picture of an alignment.

use super::features::matches;
use crate::align::Alignment;
use crate::error::Result;
use crate::image::Image;

/// Two images side by side with the inliers joined, and the outline of the first on the second.
pub fn alignment(first: &Image<'_>, second: &Image<'_>, alignment: &Alignment) -> Result<Image<'static>> {
    matches(first, second, alignment.inliers(), Some(&alignment.matrix()))
}
