//! Tentative correspondences.

use crate::{Error, Result};

/// Points of a first image, each with its supposed partner in a second.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PointPairs {
    first: Vec<[f64; 2]>,
    second: Vec<[f64; 2]>,
    quality: Option<Vec<f32>>,
}

impl PointPairs {
    /// Pairs row by row. All coordinates must be finite.
    pub fn new(first: Vec<[f64; 2]>, second: Vec<[f64; 2]>) -> Result<Self> {
        if first.len() != second.len() {
            return Err(Error::InvalidInput(format!("{} points cannot pair with {}", first.len(), second.len())));
        }
        match first.iter().zip(&second).position(|(a, b)| !a.iter().chain(b).all(|value| value.is_finite())) {
            Some(row) => Err(Error::InvalidInput(format!("row {row} has a coordinate that is not finite"))),
            None => Ok(Self { first, second, quality: None }),
        }
    }

    /// Says how far to trust each pair: higher is better, and only the order matters.
    pub fn with_quality(self, quality: Vec<f32>) -> Result<Self> {
        if quality.len() != self.len() || quality.iter().any(|value| value.is_nan()) {
            return Err(Error::InvalidInput(format!("quality must be one number for each of {} pairs", self.len())));
        }
        Ok(Self { quality: Some(quality), ..self })
    }

    /// The number of pairs.
    pub fn len(&self) -> usize {
        self.first.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }

    /// The points in the first image.
    pub fn first(&self) -> &[[f64; 2]] {
        &self.first
    }

    /// The points in the second image.
    pub fn second(&self) -> &[[f64; 2]] {
        &self.second
    }

    /// The quality of each pair, if given.
    pub fn quality(&self) -> Option<&[f32]> {
        self.quality.as_deref()
    }
}
