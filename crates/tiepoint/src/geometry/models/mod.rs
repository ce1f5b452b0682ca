//! The models, one to a file, and what they share.
//!
//! | files | hold |
//! |---|---|
//! | `translation`, `rigid`, `similarity`, `affine`, `homography` | the transforms, whose error is in `transfer` |
//! | `fundamental` | the fundamental matrix, with `sampson`, `seven_point` and `dominant_plane` |
//! | `matrix_model`, `collinear` | steps and degeneracy, for any model that is a 3 × 3 matrix |

#[cfg(test)]
mod absolute_pose;
mod affine;
mod collinear;
mod dominant_plane;
mod fundamental;
mod homography;
mod homography_gpu;
mod matrix_model;
mod rigid;
mod sampson;
pub(super) mod seven_point;
mod similarity;
#[cfg(test)]
mod tests;
mod transfer;
mod translation;

crate::device::kernels!("geometry_models");

pub(super) use fundamental::Fundamental;
#[cfg(test)]
pub(super) use sampson::Sampson;
pub(crate) use transfer::Transfer;

use super::Transform;
use super::robust::ModelKind;

/// `[x, y, u, v]`: the point `(x, y)` of the first image and its partner `(u, v)` in the second.
pub(crate) type Pair = [f64; 4];

impl Transform {
    /// The model for the robust loop.
    pub(crate) fn kind(self) -> &'static dyn ModelKind<Transfer> {
        match self {
            Self::Translation => &translation::Translation,
            Self::Rigid => &rigid::Rigid,
            Self::Similarity => &similarity::Similarity,
            Self::Affine => &affine::Affine,
            Self::Homography => &homography::Homography,
        }
    }
}
