//! Keypoints on their way to being described, and the rectangles that tiles are made of.

use std::cmp::Ordering;
use std::f32::consts::TAU;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::{Error, Keypoint, Result};

/// A keypoint with where it was found, as `site.slang` lays it out.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Site {
    pub keypoint: Keypoint,
    /// For SIFT, 256 × the index of the octave + the level. For SURF, the row of its covariance.
    pub origin: u32,
    /// For an upright rectangle, its width over its height; otherwise 0.
    pub aspect: f32,
}

impl Site {
    /// Falling response, then y, x, scale and angle.
    pub fn order(&self, other: &Self) -> Ordering {
        let (a, b) = (&self.keypoint, &other.keypoint);
        let rest = |at: &Keypoint| [at.y, at.x, at.scale, at.angle].map(f32::to_bits);
        b.response.total_cmp(&a.response).then_with(|| rest(a).cmp(&rest(b)))
    }

    /// Whether `mask`, which is `width` wide, allows the nearest pixel.
    pub fn is_allowed(&self, mask: &[u8], width: usize) -> bool {
        let [x, y] = [self.keypoint.x, self.keypoint.y].map(|at| (at + 0.5) as usize);
        mask[y.min(mask.len() / width - 1) * width + x.min(width - 1)] != 0
    }
}

/// The same angle from 0 up to, and without, 2π.
pub(super) fn wrap(angle: f32) -> f32 {
    Some(angle.rem_euclid(TAU).abs()).filter(|&angle| angle < TAU).unwrap_or(0.0)
}

/// Refuses keypoints that cannot be described, by row.
pub(super) fn check_given(keypoints: &[Keypoint]) -> Result<()> {
    let is_usable = |at: &Keypoint| {
        [at.x, at.y, at.scale, at.angle, at.response].iter().all(|value| value.is_finite()) && at.scale > 0.0
    };
    match keypoints.iter().position(|keypoint| !is_usable(keypoint)) {
        Some(row) => Err(Error::InvalidInput(format!("keypoint {row} must be finite, with a scale above 0"))),
        None => Ok(()),
    }
}

/// Pixels from `left` and `top` up to, and without, `right` and `bottom`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Rect {
    pub left: i32,
    pub top: i32,
    pub right: i32,
    pub bottom: i32,
}

impl Rect {
    pub fn of_size(width: usize, height: usize) -> Self {
        Self { left: 0, top: 0, right: width as i32, bottom: height as i32 }
    }

    pub fn at(x: i32, y: i32) -> Self {
        Self { left: x, top: y, right: x + 1, bottom: y + 1 }
    }

    pub fn width(&self) -> usize {
        (self.right - self.left).max(0) as usize
    }

    pub fn height(&self) -> usize {
        (self.bottom - self.top).max(0) as usize
    }

    pub fn columns(&self) -> Range<i32> {
        self.left..self.right
    }

    pub fn rows(&self) -> Range<i32> {
        self.top..self.bottom
    }

    pub fn is_empty(&self) -> bool {
        self.right <= self.left || self.bottom <= self.top
    }

    pub fn contains(&self, x: i32, y: i32) -> bool {
        self.columns().contains(&x) && self.rows().contains(&y)
    }

    /// Larger by `margin` on each side, or smaller if that is negative.
    pub fn grown(&self, margin: i32) -> Self {
        Self {
            left: self.left - margin,
            top: self.top - margin,
            right: self.right + margin,
            bottom: self.bottom + margin,
        }
    }

    pub fn moved(&self, x: i32, y: i32) -> Self {
        Self { left: self.left + x, top: self.top + y, right: self.right + x, bottom: self.bottom + y }
    }

    pub fn within(&self, other: &Self) -> Self {
        let (left, top) = (self.left.max(other.left), self.top.max(other.top));
        Self { left, top, right: self.right.min(other.right), bottom: self.bottom.min(other.bottom) }
    }

    /// Tiles that cover this, row by row.
    pub fn tiles(self, width: usize, height: usize) -> impl Iterator<Item = Self> {
        let row = move |top: i32| {
            let tile = move |left: i32| {
                Self { left, top, right: left + width as i32, bottom: top + height as i32 }.within(&self)
            };
            self.columns().step_by(width).map(tile)
        };
        self.rows().step_by(height).flat_map(row)
    }
}
