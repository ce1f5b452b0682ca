//! An image of any channels on a GPU, and the making of its grey form there. Kernels: `grey.slang`.

use super::grey::BYTE_RANGE;
use super::holes;
use super::kernels::{self, Extent, GreyBytes, GreyDespeckle, GreyFloats, Greying, Layout};
use super::luma::Scaling;
use super::pixels::{Image, Sample, Samples, each_sample_type};
use super::source::DevicePixels;
use crate::device::{Buffer, Commands, Limits, Session};
use crate::error::Result;

/// Kernels number the samples with 32-bit integers.
const MOST_SAMPLES: usize = 1 << 31;
/// Bytes for each pixel that the grey form may need: floats, those without specks, and two pyramids to fill holes.
const GREY_BYTES: usize = 16;

/// The types that portable kernels read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SampleType {
    U8,
    U16,
    I16,
    F32,
}

impl SampleType {
    /// None for doubles.
    pub fn of(samples: &Samples<'_>) -> Option<Self> {
        match samples {
            Samples::U8(_) => Some(Self::U8),
            Samples::U16(_) => Some(Self::U16),
            Samples::I16(_) => Some(Self::I16),
            Samples::F32(_) => Some(Self::F32),
            Samples::F64(_) => None,
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16 | Self::I16 => 2,
            Self::F32 => 4,
        }
    }

    pub fn for_kernels(self) -> u32 {
        match self {
            Self::U8 => kernels::SAMPLE_U8,
            Self::U16 => kernels::SAMPLE_U16,
            Self::I16 => kernels::SAMPLE_I16,
            Self::F32 => kernels::SAMPLE_F32,
        }
    }
}

/// The samples of an [`Image`], and its validity. `samples.slang` reads them.
pub(crate) struct DeviceImage {
    pub words: Buffer<u32>,
    pub sample_type: SampleType,
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    stride: usize,
    validity: Option<Buffer<u32>>,
}

#[cfg_attr(not(feature = "codecs"), allow(dead_code))]
impl DeviceImage {
    /// For rows without gaps.
    pub fn new(words: Buffer<u32>, sample_type: SampleType, width: usize, height: usize, channels: usize) -> Self {
        Self { words, sample_type, width, height, channels, stride: width * channels, validity: None }
    }

    /// One like this, with other samples without gaps and their validity.
    pub(super) fn with_samples(&self, words: Buffer<u32>, [width, height]: [usize; 2], validity: Buffer<u32>) -> Self {
        Self { validity: Some(validity), ..Self::new(words, self.sample_type, width, height, self.channels) }
    }

    /// Whether kernels can read `image`, and `limits` leave `spare_bytes` beside it in buffers of `largest_spare`.
    pub fn fits(image: &Image<'_>, spare_bytes: usize, largest_spare: usize, limits: Limits) -> bool {
        let Some(sample_type) = SampleType::of(image.samples()) else { return false };
        let samples = image.stride() * image.height();
        let bytes = samples * sample_type.bytes();
        let total = bytes + image.validity().map_or(0, <[u8]>::len) + spare_bytes;
        samples <= MOST_SAMPLES && bytes.max(largest_spare) < limits.binding && total <= limits.memory
    }

    /// Whether the grey form of `image` can be made within `limits`.
    pub fn has_room_for_grey(image: &Image<'_>, limits: Limits) -> bool {
        let pixels = image.width() * image.height();
        Self::fits(image, GREY_BYTES * pixels, size_of::<f32>() * pixels, limits)
    }

    /// `image` must [fit](Self::fits).
    pub fn upload(session: &mut Session, image: &Image<'_>) -> Result<Self> {
        let used = image.stride() * (image.height() - 1) + image.width() * image.channels();
        let bytes: &[u8] = each_sample_type!(image.samples(), values => bytemuck::cast_slice(&values[..used]));
        Ok(Self {
            words: session.upload(bytes)?.words(),
            sample_type: SampleType::of(image.samples()).expect("the image fits"),
            width: image.width(),
            height: image.height(),
            channels: image.channels(),
            stride: image.stride(),
            validity: image.validity().map(|validity| session.upload(validity)).transpose()?.map(|bytes| bytes.words()),
        })
    }

    /// Of an image without gaps and without a validity.
    pub fn download(&self, session: &mut Session) -> Result<Image<'static>> {
        match self.sample_type {
            SampleType::U8 => self.download_as::<u8>(session),
            SampleType::U16 => self.download_as::<u16>(session),
            SampleType::I16 => self.download_as::<i16>(session),
            SampleType::F32 => self.download_as::<f32>(session),
        }
    }

    fn download_as<T: Sample>(&self, session: &mut Session) -> Result<Image<'static>> {
        let samples = self.words.cast::<T>().view(0..self.stride * self.height);
        Image::new(self.width, self.height, self.channels, session.read(&samples)?)
    }

    pub fn layout(&self) -> Layout {
        Layout {
            width: self.width as u32,
            height: self.height as u32,
            channels: self.channels as u32,
            stride: self.stride as u32,
            sample_type: self.sample_type.for_kernels(),
            has_validity: self.validity.is_some().into(),
            padding: [0; 2],
        }
    }

    /// For a kernel, which reads it only if the layout has one.
    pub fn validity(&self) -> &Buffer<u32> {
        self.validity.as_ref().unwrap_or(&self.words)
    }

    /// The grey form, as [`Grey::with_range`](super::Grey::with_range) makes it.
    pub fn grey(&self, session: &mut Session, range: (f64, f64), mask: Option<&[u8]>) -> Result<DevicePixels> {
        let mask = mask.map(|mask| session.upload(mask)).transpose()?.map(|bytes| bytes.words());
        let Self { width, height, .. } = *self;
        if self.sample_type == SampleType::U8
            && range == BYTE_RANGE
            && let Some(words) = self.grey_bytes(session)?
        {
            return Ok(DevicePixels { words, mask, width, height, is_bytes: true });
        }

        let count = width * height;
        let mut words = session.allocate(count)?;
        let flaws = &session.allocate(2)?;
        let Scaling { least, greatest, power, black, gain, .. } = Scaling::new(range);
        let parameters = Greying { layout: self.layout(), least, greatest, power, black, gain };
        let scaling = GreyFloats { samples: &self.words, validity: self.validity(), pixels: &words, flaws, parameters };
        let mut commands = Commands::default();
        commands.stage("grey");
        commands.clear(flaws);
        commands.cover_list(&kernels::GREY_FLOATS, count, scaling);
        session.run(commands)?;

        let flaws = session.read(flaws)?;
        if flaws[kernels::HAS_FAR_PIXELS as usize] != 0 {
            let cleaned = session.allocate(count)?;
            let parameters = Extent { width: width as u32, height: height as u32 };
            let mut commands = Commands::default();
            commands.stage("grey");
            let despeckling = GreyDespeckle { pixels: &words, cleaned: &cleaned, parameters };
            commands.cover_list(&kernels::GREY_DESPECKLE, count, despeckling);
            session.run(commands)?;
            words = cleaned;
        }
        let pixels = DevicePixels { words, mask, width, height, is_bytes: false };
        if flaws[kernels::HAS_HOLES as usize] != 0 { holes::fill_on_device(session, &pixels) } else { Ok(pixels) }
    }

    /// None if a pixel has no data.
    fn grey_bytes(&self, session: &mut Session) -> Result<Option<Buffer<u32>>> {
        let may_have_holes = self.channels.is_multiple_of(2) || self.validity.is_some();
        if self.stride == self.width && !may_have_holes {
            return Ok(Some(self.words.clone()));
        }
        let pixels = session.allocate::<u8>(self.width * self.height)?.words();
        let flaws = &session.allocate(1)?;
        let mut commands = Commands::default();
        commands.stage("grey");
        if may_have_holes {
            commands.clear(flaws);
        }
        let parameters = self.layout();
        let mixing = GreyBytes { samples: &self.words, validity: self.validity(), pixels: &pixels, flaws, parameters };
        commands.cover_list(&kernels::GREY_BYTES, pixels.len(), mixing);
        session.run(commands)?;
        let has_holes = may_have_holes && session.read(flaws)?[kernels::HAS_HOLES as usize] != 0;
        Ok((!has_holes).then_some(pixels))
    }
}
