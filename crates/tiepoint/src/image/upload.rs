//! Grey pixels on their way to a GPU.

use std::ops::Range;

use super::{Grey, GreyPixels};
use crate::Result;
use crate::device::{Buffer, Session};

/// Grey rows without gaps, on a GPU.
#[derive(Clone)]
pub(crate) struct DevicePixels {
    pub buffer: Buffer,
    pub width: usize,
    pub height: usize,
    /// Packed bytes with white at 255, and not floats with white at 1.
    pub is_bytes: bool,
}

impl Grey<'_> {
    pub fn upload(&self, session: &mut Session) -> Result<DevicePixels> {
        let (buffer, is_bytes) = match &self.pixels {
            GreyPixels::U8(pixels) => (session.upload(pixels)?, true),
            GreyPixels::F32(pixels) => (session.upload(pixels)?, false),
        };
        Ok(DevicePixels { buffer, width: self.width, height: self.height, is_bytes })
    }

    /// A copy of some pixels, without the mask.
    pub fn crop(&self, columns: Range<usize>, rows: Range<usize>) -> Grey<'static> {
        fn cut<T: Copy>(pixels: &[T], width: usize, columns: &Range<usize>, rows: &Range<usize>) -> Vec<T> {
            pixels
                .chunks(width)
                .take(rows.end)
                .skip(rows.start)
                .map(|row| &row[columns.clone()])
                .collect::<Vec<_>>()
                .concat()
        }
        let pixels = match &self.pixels {
            GreyPixels::U8(pixels) => GreyPixels::U8(cut(pixels, self.width, &columns, &rows).into()),
            GreyPixels::F32(pixels) => GreyPixels::F32(cut(pixels, self.width, &columns, &rows).into()),
        };
        Grey { width: columns.len(), height: rows.len(), pixels, range: self.range, mask: None }
    }
}
