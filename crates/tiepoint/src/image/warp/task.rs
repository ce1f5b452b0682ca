//! One warp, as the CPU and a GPU are given it.

use super::{FromF64, Interpolation, WarpOptions, shrink};
use crate::error::{Error, Result};
use crate::image::Image;
use crate::image::kernels::Patch;
use crate::image::patch::patches;
use crate::matrix::{Matrix, project};

/// Bytes. A size beyond this is a mistake, such as map coordinates taken for pixels.
const LARGEST_RESULT: u64 = 1 << 35;

/// Where the pixels of the result come from.
pub(super) enum Mapping<'a> {
    /// From the result's pixels to the image's.
    Matrix(Matrix),
    /// A displacement for each pixel of the result, and a matrix that it stays near, if there is one.
    Flow { vectors: &'a [[f32; 2]], near: Option<Matrix> },
}

/// `T` is the type of the image's samples.
pub(super) struct Task<'a, T> {
    pub image: &'a Image<'a>,
    pub values: &'a [T],
    pub mapping: &'a Mapping<'a>,
    /// Of the result.
    pub width: usize,
    pub height: usize,
    pub interpolation: Interpolation,
    /// If some pixels are to be filtered, the matrix to the image that says how far it shrinks at each.
    pub shrinking: Option<Matrix>,
    /// For the samples of a pixel that the image does not cover, and of one that would draw on one without data.
    pub fill: T,
    pub no_data: T,
}

pub(super) struct Warped<T> {
    pub samples: Vec<T>,
    /// If the task [is marked](Task::is_marked).
    pub validity: Option<Vec<u8>>,
}

impl<'a, T: FromF64> Task<'a, T> {
    pub fn new(
        image: &'a Image<'a>,
        values: &'a [T],
        mapping: &'a Mapping<'a>,
        (width, height): (usize, usize),
        options: &WarpOptions,
    ) -> Result<Self> {
        let fill = T::nearest_to(options.fill);
        if T::IS_INTEGER && fill.into() != options.fill {
            return Err(Error::option("fill", options.fill, format!("a value of {}", std::any::type_name::<T>())));
        }
        let channels = image.channels();
        let count = width.saturating_mul(height).saturating_mul(channels);
        if count.saturating_mul(size_of::<T>()) as u64 > LARGEST_RESULT {
            return Err(Error::OutOfMemory(format!("a warped image of {width} × {height} × {channels} is too large")));
        }
        let no_data = image.no_data_value().map_or(fill, T::nearest_to);
        let interpolation = options.interpolation;
        let shrinking = match *mapping {
            _ if !options.antialias || interpolation == Interpolation::Nearest => None,
            Mapping::Matrix(to_image) => Some(to_image),
            Mapping::Flow { near, .. } => near,
        };
        let shrinking =
            shrinking.filter(|matrix| shrink::shrinks(matrix, [width, height], [image.width(), image.height()]));
        Ok(Self { image, values, mapping, width, height, interpolation, shrinking, fill, no_data })
    }
}

impl<T> Task<'_, T> {
    /// Whether the result needs a validity.
    pub fn is_marked(&self) -> bool {
        self.image.validity().is_some() || self.image.no_data_value().is_some()
    }

    /// Where a pixel of the result lies in the image.
    pub fn position(&self, x: usize, y: usize) -> [f64; 2] {
        match self.mapping {
            Mapping::Matrix(to_image) => project(to_image, [x as f64, y as f64]),
            Mapping::Flow { vectors, .. } => {
                let [u, v] = vectors[y * self.width + x];
                [x as f64 + f64::from(u), y as f64 + f64::from(v)]
            }
        }
    }

    /// None for a flow that is not filtered.
    pub fn patches(&self) -> Vec<Patch> {
        let to_image = match (self.mapping, &self.shrinking) {
            (Mapping::Matrix(to_image), _) | (_, Some(to_image)) => to_image,
            (Mapping::Flow { .. }, None) => return Vec::new(),
        };
        patches(to_image, [self.width, self.height], [self.image.width(), self.image.height()])
    }
}
