//! All that an image file holds, to be resampled and written again.

use std::io::Write;
use std::path::Path;

use image::ImageFormat;

use super::bands::marked;
use super::options::ReadOptions;
use super::tiff::{self, Layout};
use crate::error::{Error, Result};
use crate::image::pixels::{Image, Sample, each_sample_type};
use crate::image::{Georeference, Input, Interpolation, WarpOptions};
use crate::whole_file::write_whole;

/// An image with any number of bands, with its type of sample, its palette and its georeferencing.
///
/// ```no_run
/// use tiepoint::{AlignOptions, Device, Engine, Input, Raster, ReadOptions, WarpOptions};
/// let engine = Engine::new(Device::Auto)?;
/// let (a, b) = (Input::open("a.tif")?, Input::open("b.tif")?);
/// let matrix = engine.align_inputs(&a, &b, &AlignOptions::default())?.matrix();
/// let raster = Raster::open_with("a.tif", &ReadOptions::default())?;
/// let warped = raster.map(|image| engine.warp(image, &matrix, (b.width(), b.height()), &WarpOptions::default()))?;
/// warped.with_georeference(b.georeference().cloned()).save("a_on_b.tif")?;
/// # Ok::<(), tiepoint::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Raster {
    /// One picture, or a grey image for each band. All have one size and type.
    pub(super) images: Vec<Image<'static>>,
    pub(super) layout: Layout,
}

impl From<Image<'static>> for Raster {
    fn from(image: Image<'static>) -> Self {
        Self { images: vec![image], layout: Layout::default() }
    }
}

impl Raster {
    /// Reads every band of a file, or those that `options` name. A TIFF with a palette gives its indices.
    pub fn open_with(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        let path = path.as_ref();
        let layout = tiff::layout_of(path, options).unwrap_or_default();
        let is_apart = layout.has_plain_bands || options.bands.is_some();
        let images = if is_apart { Image::open_bands(path, options)? } else { vec![Image::open_with(path, options)?] };
        Ok(Self::new(images, layout))
    }

    pub(super) fn new(images: Vec<Image<'static>>, mut layout: Layout) -> Self {
        if images.len() > 1 {
            layout.palette.clear();
        }
        Self { images, layout }
    }

    /// Its picture, or a grey image for each band if those are no colours.
    pub fn images(&self) -> &[Image<'static>] {
        &self.images
    }

    /// [`Self::images`], without a copy.
    pub fn into_images(self) -> Vec<Image<'static>> {
        self.images
    }

    /// `options` as they suit these values: the indices of a palette are never blended, and a no-data value takes the
    /// place of a fill of 0.
    pub fn suited(&self, options: &WarpOptions) -> WarpOptions {
        let interpolation = if self.layout.palette.is_empty() { options.interpolation } else { Interpolation::Nearest };
        let no_data = self.layout.float_no_data.map(|_| f64::NAN).or(self.images[0].no_data_value());
        let fill = no_data.filter(|_| options.fill == 0.0).unwrap_or(options.fill);
        options.clone().interpolation(interpolation).fill(fill)
    }

    /// Where its pixels lie on a map, if that is known.
    pub fn georeference(&self) -> Option<&Georeference> {
        self.layout.georeference.as_ref()
    }

    /// With this georeferencing in place of its own.
    #[must_use]
    pub fn with_georeference(mut self, georeference: Option<Georeference>) -> Self {
        self.layout.georeference = georeference;
        self
    }

    /// The width and height of the result of warping it: those of `like`, else of the transform's second image, else
    /// its own.
    ///
    /// `found_for` are the sizes of the two images of the transform, where they are known. Another size than the first
    /// is refused. So is a map `like` of another size than the second, since its georeferencing would not hold.
    pub fn warped_size(
        &self,
        found_for: [Option<(usize, usize)>; 2],
        like: Option<&Input<'_>>,
    ) -> Result<(usize, usize)> {
        let check = |name: &str, (width, height): (usize, usize), expected: Option<(usize, usize)>| match expected {
            Some((across, down)) if (across, down) != (width, height) => Err(Error::InvalidInput(format!(
                "{name} has another size: it is {width} × {height}, and the transform is for {across} × {down}"
            ))),
            _ => Ok(()),
        };
        let own_size = (self.images[0].width(), self.images[0].height());
        check("the image to warp", own_size, found_for[0])?;
        let Some(like) = like else { return Ok(found_for[1].unwrap_or(own_size)) };
        let size = (like.width(), like.height());
        if like.georeference().is_some() {
            check("the map that is given as like", size, found_for[1])?;
        }
        Ok(size)
    }

    /// With each image resampled alike, and so without georeferencing or a pixel size.
    pub fn map(&self, resample: impl FnMut(&Image<'static>) -> Result<Image<'static>>) -> Result<Self> {
        let images: Vec<Image<'static>> = self.images.iter().map(resample).collect::<Result<_>>()?;
        let form = |image: &Image<'_>| (image.width(), image.height(), image.channels(), image.samples().type_name());
        if let Some(other) = images.iter().find(|image| form(image) != form(&images[0])) {
            return Err(Error::InvalidInput(format!("one band became an {:?}, and another an {other:?}", images[0])));
        }
        let mut layout = self.layout.clone();
        layout.georeference = None;
        layout.pixel_size = None;
        Ok(Self { images, layout })
    }

    /// Writes it, whole or not at all. TIFF holds all of it; the other formats of [`Image::save`] one or three bands.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if is_tiff_name(path) {
            let bytes = tiff::encode(&self.images, &self.layout).map_err(|cause| Error::format(path, cause))?;
            return write_whole(path, |out| out.write_all(&bytes));
        }
        match &self.images[..] {
            [picture] => picture.save(path),
            [first, _, _] => each_sample_type!(first.samples(), values => as_colours(values, &self.images))?.save(path),
            bands => Err(Error::format(path, format!("this format cannot hold {} bands; use .tif", bands.len()))),
        }
    }
}

#[cfg(feature = "mosaic")]
impl Raster {
    /// Of all its images together.
    pub(crate) fn channels(&self) -> usize {
        self.images.len() * self.images[0].channels()
    }

    pub(crate) fn bytes_a_pixel(&self) -> usize {
        self.channels() * each_sample_type!(self.images[0].samples(), samples => size_of_val(&samples[0]))
    }

    /// Its channels and its type, in words.
    pub(crate) fn form(&self) -> String {
        format!("pixels of {} × {}", self.channels(), self.images[0].samples().type_name())
    }

    pub(crate) fn has_alpha(&self) -> bool {
        self.images[0].channels().is_multiple_of(2)
    }

    pub(crate) fn has_palette(&self) -> bool {
        !self.layout.palette.is_empty()
    }

    /// The value of a pixel that nothing covers.
    pub(crate) fn fill(&self) -> f64 {
        self.suited(&WarpOptions::default()).fill
    }

    /// With the pixel size of a copy whose sides are multiplied by `scale`, or with none.
    pub(crate) fn with_pixels_scaled(mut self, scale: Option<f64>) -> Self {
        self.layout.pixel_size = self.layout.pixel_size.zip(scale).map(|(size, scale)| size.scaled(scale));
        self
    }

    /// Another of the same form and pixel size, from samples in the order that [`interleaved`] gives.
    pub(crate) fn with_samples<T: Sample>(&self, [width, height]: [usize; 2], samples: Vec<T>) -> Result<Self> {
        let count = self.images.len();
        let band = |band: usize| Vec::from_iter(samples[band..].iter().step_by(count).copied());
        let mut parts = if count > 1 { (0..count).map(band).collect() } else { vec![samples] }.into_iter();
        let mut other = self.map(|own| {
            let image = Image::new(width, height, own.channels(), parts.next().unwrap_or_default())?;
            marked(image, None, own.no_data_value())
        })?;
        other.layout.pixel_size = self.layout.pixel_size;
        Ok(other)
    }
}

pub(crate) fn is_tiff_name(path: &Path) -> bool {
    ImageFormat::from_path(path).is_ok_and(|format| format == ImageFormat::Tiff)
}

/// Three grey images, whose samples have the type `T`, as red, green and blue.
fn as_colours<T: Sample>(_: &[T], bands: &[Image<'_>]) -> Result<Image<'static>> {
    let image = Image::new(bands[0].width(), bands[0].height(), 3, interleaved::<T>(bands))?;
    marked(image, None, bands[0].no_data_value())
}

/// The rows without gaps, with the channels of all `images` side by side in each pixel.
pub(crate) fn interleaved<T: Sample>(images: &[Image<'_>]) -> Vec<T> {
    let channels = images[0].channels();
    let mut samples = Vec::with_capacity(images[0].width() * images[0].height() * channels * images.len());
    for y in 0..images[0].height() {
        let rows = Vec::from_iter(images.iter().filter_map(|image| image.row::<T>(y)));
        if let [row] = rows[..] {
            samples.extend_from_slice(row);
            continue;
        }
        for x in 0..images[0].width() {
            for row in &rows {
                samples.extend_from_slice(&row[x * channels..][..channels]);
            }
        }
    }
    samples
}

impl Input<'static> {
    /// With the georeferencing of the file that it was read from.
    pub(in crate::image) fn located_by(self, path: &Path, options: &ReadOptions) -> Self {
        self.with_georeference(tiff::layout_of(path, options).and_then(|layout| layout.georeference))
    }
}
