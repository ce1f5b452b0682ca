//! An image wherever the caller has it: in memory, still in its file, or on a GPU.

use std::borrow::Cow;
#[cfg(feature = "codecs")]
use std::{path::Path, sync::Arc};

#[cfg(feature = "learned")]
use super::colours::{ColourSamples, Colours};
use super::device_image::{DeviceImage, SampleType};
#[cfg(feature = "cuda")]
use super::foreign::CudaImage;
use super::georeference::Georeference;
use super::grey::{BYTE_RANGE, Grey};
use super::pixels::{Image, check_pixel_count, check_range};
use super::range;
use super::source::Pixels;
#[cfg(feature = "codecs")]
use super::{files::ReadOptions, jpeg::Jpeg};
use crate::device::Session;
use crate::engine::Engine;
use crate::error::Result;

/// An [`Image`], or a file that is decoded where it is needed. It gives the same results as that image would.
///
/// A GPU decodes a JPEG of the kinds that cameras write some twenty times as fast as the CPU. A damaged scan thus shows
/// in the call that is given it, and not in [`Input::open`].
///
/// ```no_run
/// use tiepoint::{Device, Engine, Input, Sift};
/// let features = Engine::new(Device::Auto)?.detect_input(&Input::open("photo.jpg")?, Sift::default())?;
/// # Ok::<(), tiepoint::Error>(())
/// ```
#[derive(Clone)]
pub struct Input<'a> {
    content: Content<'a>,
    /// An image keeps these two itself.
    range: Option<(f64, f64)>,
    mask: Option<Cow<'a, [u8]>>,
    georeference: Option<Georeference>,
}

#[derive(Clone)]
enum Content<'a> {
    Image(Image<'a>),
    #[cfg(feature = "codecs")]
    Jpeg(Arc<Jpeg>),
    #[cfg(feature = "cuda")]
    Cuda(CudaImage),
}

impl<'a> From<Image<'a>> for Input<'a> {
    fn from(image: Image<'a>) -> Self {
        Self { content: Content::Image(image), range: None, mask: None, georeference: None }
    }
}

impl<'a> From<&'a Image<'_>> for Input<'a> {
    fn from(image: &'a Image<'_>) -> Self {
        image.view().into()
    }
}

/// The image must be on the device of the engine that is given it.
#[cfg(feature = "cuda")]
impl From<CudaImage> for Input<'_> {
    fn from(image: CudaImage) -> Self {
        Self { range: image.range, content: Content::Cuda(image), mask: None, georeference: None }
    }
}

#[cfg(feature = "codecs")]
impl Input<'static> {
    /// Reads any file that [`Image::open`] does.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &ReadOptions::default())
    }

    /// Reads any file that [`Image::open_with`] does.
    pub fn open_with(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        match Jpeg::open(path.as_ref(), options) {
            Some(jpeg) => {
                Ok(Self { content: Content::Jpeg(Arc::new(jpeg)), range: None, mask: None, georeference: None })
            }
            None => Ok(Self::from(Image::open_with(&path, options)?).located_by(path.as_ref(), options)),
        }
    }
}

impl<'a> Input<'a> {
    /// As [`Image::with_range`].
    pub fn with_range(self, black: f64, white: f64) -> Result<Self> {
        check_range(black, white)?;
        match self.content {
            Content::Image(image) => Ok(Self { content: Content::Image(image.with_range(black, white)?), ..self }),
            #[cfg(any(feature = "codecs", feature = "cuda"))]
            _ => Ok(Self { range: Some((black, white)), ..self }),
        }
    }

    /// As [`Image::with_mask`].
    pub fn with_mask(self, mask: impl Into<Cow<'a, [u8]>>) -> Result<Self> {
        let mask = mask.into();
        check_pixel_count("mask", &mask, self.size())?;
        match self.content {
            Content::Image(image) => Ok(Self { content: Content::Image(image.with_mask(mask)?), ..self }),
            #[cfg(any(feature = "codecs", feature = "cuda"))]
            _ => Ok(Self { mask: Some(mask), ..self }),
        }
    }

    /// With this georeferencing in place of any that its file has.
    #[must_use]
    pub fn with_georeference(self, georeference: Option<Georeference>) -> Self {
        Self { georeference, ..self }
    }

    /// Where its pixels lie on a map, if that is known.
    pub fn georeference(&self) -> Option<&Georeference> {
        self.georeference.as_ref()
    }

    /// Pixels in a row.
    pub fn width(&self) -> usize {
        self.size()[0]
    }

    /// Rows.
    pub fn height(&self) -> usize {
        self.size()[1]
    }

    /// The same input, borrowed.
    pub fn view(&self) -> Input<'_> {
        let content = match &self.content {
            Content::Image(image) => Content::Image(image.view()),
            #[cfg(any(feature = "codecs", feature = "cuda"))]
            other => other.clone(),
        };
        let mask = self.mask.as_deref().map(Cow::Borrowed);
        Input { content, range: self.range, mask, georeference: self.georeference.clone() }
    }

    pub(crate) fn size(&self) -> [usize; 2] {
        match &self.content {
            Content::Image(image) => [image.width(), image.height()],
            #[cfg(feature = "codecs")]
            Content::Jpeg(jpeg) => jpeg.size(),
            #[cfg(feature = "cuda")]
            Content::Cuda(image) => [image.width, image.height],
        }
    }

    /// Whether the caller has it on a GPU, and so may want the results to stay there.
    pub(crate) fn is_on_device(&self) -> bool {
        match self.content {
            #[cfg(feature = "cuda")]
            Content::Cuda(_) => true,
            _ => false,
        }
    }

    /// The type of the samples, as Rust spells it.
    pub(crate) fn sample_type(&self) -> &'static str {
        match &self.content {
            Content::Image(image) => image.samples().type_name(),
            #[cfg(feature = "codecs")]
            Content::Jpeg(_) => "u8",
            #[cfg(feature = "cuda")]
            Content::Cuda(image) => image.sample.name(),
        }
    }

    /// The sample values of black and white, if the caller stated them.
    pub(crate) fn stated_range(&self) -> Option<(f64, f64)> {
        match &self.content {
            Content::Image(image) => image.range(),
            #[cfg(any(feature = "codecs", feature = "cuda"))]
            _ => self.range,
        }
    }

    /// Black and white of the pixels that the mask allows, if it has one and its range is to be estimated.
    pub(crate) fn range_within_mask(&self, engine: &Engine) -> Result<Option<(f64, f64)>> {
        let mask = if let Content::Image(image) = &self.content { image.mask() } else { self.mask.as_deref() };
        if mask.is_none() || self.stated_range().is_some() || self.sample_type() == "u8" {
            return Ok(None);
        }
        Grey::range_within_mask(&engine.decode(self)?).map(Some)
    }

    /// The grey form, made on the engine's device. `range` stands in where the caller stated none.
    pub(crate) fn pixels(&self, engine: &Engine, range: Option<(f64, f64)>) -> Result<Pixels<'_>> {
        let range = self.stated_range().or(range);
        match &self.content {
            Content::Image(image) => pixels_of_image(engine, image, range),
            #[cfg(feature = "codecs")]
            Content::Jpeg(jpeg) => {
                if let Some(image) = jpeg.decode_on_device(engine)? {
                    return grey_on_device(&mut engine.own_session()?, &image, range, self.mask.as_deref());
                }
                let image = self.dress(engine.stage("decode", || jpeg.decode_on_host())?)?;
                Ok(pixels_of_image(engine, &image, range)?.into_owned())
            }
            #[cfg(feature = "cuda")]
            Content::Cuda(image) => {
                let session = &mut image.session(engine)?;
                if let Some(gathered) = image.gather(session)? {
                    return grey_on_device(session, &gathered, range, self.mask.as_deref());
                }
                let range = range.map_or_else(|| image.estimate_range(session), Ok)?;
                let pixels = image.scale(session, range)?.grey(session, (0.0, 1.0), self.mask.as_deref())?;
                Ok(Pixels::Device { pixels, range })
            }
        }
    }

    /// The samples in colour, on the engine's device if they fit there.
    #[cfg(feature = "learned")]
    pub(crate) fn colours(&self, engine: &Engine) -> Result<Colours<'_>> {
        let mut range = self.stated_range().unwrap_or(BYTE_RANGE);
        let mut mask = self.mask.as_deref().map(Cow::Borrowed);
        let mut is_whole_bytes = matches!(self.content, Content::Jpeg(_));
        if let Content::Image(image) = &self.content {
            mask = image.mask().map(Cow::Borrowed);
            is_whole_bytes = self.sample_type() == "u8" && image.channels() % 2 == 1 && image.validity().is_none();
        }
        // The grey form tells the range and the holes.
        if !is_whole_bytes {
            let pixels = self.pixels(engine, None)?;
            range = pixels.range();
            if pixels.has_mask() {
                mask = pixels.on_host(engine)?.mask.map(|mask| mask.into_owned().into());
            }
        }
        let on_device = match (&self.content, engine.gpu()?) {
            (Content::Image(image), Some(gpu)) if DeviceImage::has_room_for_grey(image, gpu.limits()) => {
                Some(DeviceImage::upload(&mut engine.session(&gpu)?, image)?)
            }
            (Content::Image(_), _) => None,
            (Content::Jpeg(jpeg), _) => jpeg.decode_on_device(engine)?,
            #[cfg(feature = "cuda")]
            (Content::Cuda(image), _) => image.gather(&mut image.session(engine)?)?,
        };
        let samples = match on_device {
            Some(image) => ColourSamples::Device(image),
            None => ColourSamples::Host(engine.decode(self)?),
        };
        Ok(Colours { samples, size: self.size(), range, mask })
    }

    /// A decoded image with the range and the mask of this input.
    #[cfg(any(feature = "codecs", feature = "cuda"))]
    fn dress<'s>(&'s self, mut image: Image<'s>) -> Result<Image<'s>> {
        if let Some((black, white)) = self.range {
            image = image.with_range(black, white)?;
        }
        match &self.mask {
            Some(mask) => image.with_mask(&mask[..]),
            None => Ok(image),
        }
    }
}

impl Engine {
    /// The pixels of `input` in memory, decoded on this engine's device. Every device gives the same.
    pub fn decode<'a>(&self, input: &'a Input<'_>) -> Result<Image<'a>> {
        match &input.content {
            Content::Image(image) => Ok(image.view()),
            #[cfg(feature = "codecs")]
            Content::Jpeg(jpeg) => match jpeg.decode_on_device(self)? {
                Some(image) => input.dress(image.download(&mut self.own_session()?)?),
                None => input.dress(self.stage("decode", || jpeg.decode_on_host())?),
            },
            #[cfg(feature = "cuda")]
            Content::Cuda(image) => input.dress(image.download(&mut image.session(self)?)?),
        }
    }
}

fn pixels_of_image<'a>(engine: &Engine, image: &'a Image<'_>, range: Option<(f64, f64)>) -> Result<Pixels<'a>> {
    let is_bytes = SampleType::of(image.samples()) == Some(SampleType::U8) && range.is_none_or(|own| own == BYTE_RANGE);
    // Such pixels are uploaded in the session that uses them, which saves a wait.
    let is_grey_already = is_bytes && image.stride() == image.width() && image.validity().is_none();
    if let Some(gpu) = engine.gpu()?
        && !is_grey_already
        && DeviceImage::has_room_for_grey(image, gpu.limits())
    {
        let session = &mut engine.session(&gpu)?;
        let uploaded = DeviceImage::upload(session, image)?;
        return grey_on_device(session, &uploaded, range, image.mask());
    }
    let convert = || Grey::with_range(image, range.unwrap_or_else(|| Grey::range_of(image)));
    Ok(Pixels::Host(engine.stage("grey", convert)))
}

fn grey_on_device(
    session: &mut Session,
    image: &DeviceImage,
    range: Option<(f64, f64)>,
    mask: Option<&[u8]>,
) -> Result<Pixels<'static>> {
    let range = match range {
        Some(range) => range,
        None if image.sample_type == SampleType::U8 => BYTE_RANGE,
        None => range::estimate_on_device(session, image)?,
    };
    Ok(Pixels::Device { pixels: image.grey(session, range, mask)?, range })
}

impl std::fmt::Debug for Input<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Input({} × {} of {})", self.width(), self.height(), self.sample_type())
    }
}
