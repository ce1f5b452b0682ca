//! A picture of an alignment.

use crate::{Alignment, Image, Result};

/// Two images side by side with the inliers joined, and the outline of the first on the second.
pub fn alignment(first: &Image<'_>, second: &Image<'_>, alignment: &Alignment) -> Result<Image<'static>> {
    super::matches(first, second, alignment.inliers(), Some(&alignment.matrix()))
}
