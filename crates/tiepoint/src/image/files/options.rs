//! The options of reading an image.

use crate::options::options;

options! {
    /// How to read an image file.
    pub struct ReadOptions {
        group "Reading images":
        /// The page of a TIFF file, counted from 0.
        page: usize = 0,
        /// A file that claims more pixels than this is refused before it is decoded.
        max_pixels: u64 = 1 << 30; 1..,
        /// Keep the pixels as they are stored, instead of turning them upright by their EXIF orientation.
        stored_grid: bool = false,
    }
}
