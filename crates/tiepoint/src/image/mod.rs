//! Pixels: images as users have them, and the grey form that the algorithms read.

#[cfg(feature = "learned")]
mod colours;
mod device_image;
#[cfg(feature = "codecs")]
mod files;
#[cfg(feature = "cuda")]
mod foreign;
mod georeference;
mod grey;
mod holes;
mod input;
#[cfg(feature = "codecs")]
mod jpeg;
mod luma;
mod mask;
mod patch;
mod pixels;
mod range;
pub(crate) mod resample;
mod source;
mod specks;
#[cfg(test)]
mod tests;
mod view;
mod warp;

crate::device::kernels!("image");

#[cfg(feature = "learned")]
pub(crate) use colours::{CHANNELS as COLOUR_CHANNELS, ColourSamples, ColourView, Colours};
#[cfg(feature = "mosaic")]
pub(crate) use device_image::{DeviceImage, SampleType};
#[cfg(feature = "codecs")]
pub(crate) use files::Exif;
#[cfg(feature = "mosaic")]
pub(crate) use files::{Axes, Pages, TILE_SIDE, interleaved, is_tiff_name, save_pages, save_tiles, tiles_in_order};
#[cfg(feature = "codecs")]
pub use files::{Raster, ReadOptions};
#[cfg(feature = "formats")]
pub(crate) use files::{decode_bytes, is_image};
#[cfg(feature = "cuda")]
pub use foreign::{CudaImage, CudaSample};
pub use georeference::Georeference;
pub(crate) use grey::{Grey, GreyPixels};
pub(crate) use holes::Unmasked;
pub use input::Input;
pub use mask::Mask;
pub use pixels::{Image, Sample, Samples};
pub(crate) use pixels::{check_range, each_sample_type};
pub(crate) use source::{DevicePixels, Pixels};
#[cfg(feature = "mosaic")]
pub(crate) use warp::{FromF64, warp_by_device_flow};
pub use warp::{Interpolation, WarpOptions};
