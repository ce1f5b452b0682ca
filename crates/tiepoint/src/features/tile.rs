//! Rectangles of pixels, and the tiles in which a large image goes through a limited memory.

use std::ops::Range;

use crate::error::Error;

/// A part of a scale space.
#[derive(Clone)]
pub(super) struct Tile {
    /// The octaves that it spans. The rectangles are in pixels of the first, and later ones are whole.
    pub octaves: Range<usize>,
    pub region: Rect,
    /// The part of `region` whose results count; the rest is halo.
    pub core: Rect,
}

impl Tile {
    pub fn whole(octaves: Range<usize>, bounds: Rect) -> Self {
        Self { octaves, region: bounds, core: bounds }
    }

    /// Tiles whose cores, of at most `width` × `height`, cover this one's, each with `halo` pixels around.
    pub fn cut(&self, width: usize, height: usize, halo: usize) -> Vec<Self> {
        let with_halo = |core: Rect| {
            let region = core.grown(halo as i32).within(&self.region);
            Self { octaves: self.octaves.clone(), region, core }
        };
        self.core.cut(width, height).into_iter().map(with_halo).collect()
    }

    /// The refusal when tiles would be nearly all halo.
    pub fn no_room(halo: usize) -> Error {
        Error::OutOfMemory(format!("the memory budget has no room for tiles with a margin of {halo} pixels"))
    }

    /// Whether the core has the pixel of `bounds` that is nearest to a position.
    pub fn has_nearest(&self, bounds: Rect, x: f32, y: f32) -> bool {
        let column = (x as i32).clamp(bounds.left, bounds.right - 1);
        let row = (y as i32).clamp(bounds.top, bounds.bottom - 1);
        self.core.contains(column, row)
    }
}

/// Pixels from `left` and `top` up to, and without, `right` and `bottom`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

    /// The part that also lies in `other`.
    pub fn within(&self, other: &Self) -> Self {
        Self {
            left: self.left.max(other.left),
            top: self.top.max(other.top),
            right: self.right.min(other.right),
            bottom: self.bottom.min(other.bottom),
        }
    }

    /// Parts of at most this size that cover it, row by row.
    pub fn cut(self, width: usize, height: usize) -> Vec<Self> {
        let mut parts = Vec::new();
        for top in self.rows().step_by(height) {
            for left in self.columns().step_by(width) {
                parts.push(Self::of_size(width, height).moved(left, top).within(&self));
            }
        }
        parts
    }

    /// As kernels take it, in an `int4`.
    pub fn to_array(self) -> [i32; 4] {
        [self.left, self.top, self.right, self.bottom]
    }
}
