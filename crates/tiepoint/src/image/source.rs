//! The grey pixels that an algorithm reads, on the host or on a device.
//!
//! A call turns its [`Input`](super::Input) into [`Pixels`] before it takes a session, and asks those for the side that
//! it computes on.

use super::grey::{BYTE_RANGE, Grey, GreyPixels};
use crate::device::{Buffer, Limits, Session};
use crate::engine::Engine;
use crate::error::Result;

/// The grey form of an image, on the side where it was made.
pub(crate) enum Pixels<'a> {
    Host(Grey<'a>),
    Device { pixels: DevicePixels, range: (f64, f64) },
}

/// Floats or bytes in their final form.
impl From<DevicePixels> for Pixels<'_> {
    fn from(pixels: DevicePixels) -> Self {
        Self::Device { range: if pixels.is_bytes { BYTE_RANGE } else { (0.0, 1.0) }, pixels }
    }
}

impl Pixels<'_> {
    /// The width and height.
    pub fn size(&self) -> [usize; 2] {
        match self {
            Self::Host(grey) => [grey.width, grey.height],
            Self::Device { pixels, .. } => [pixels.width, pixels.height],
        }
    }

    /// The sample values that became black and white.
    pub fn range(&self) -> (f64, f64) {
        match self {
            Self::Host(grey) => grey.range,
            Self::Device { range, .. } => *range,
        }
    }

    pub fn has_mask(&self) -> bool {
        match self {
            Self::Host(grey) => grey.mask.is_some(),
            Self::Device { pixels, .. } => pixels.mask.is_some(),
        }
    }

    /// The same pixels, with a copy of whatever they borrowed.
    #[cfg_attr(not(feature = "codecs"), expect(dead_code))]
    pub fn into_owned(self) -> Pixels<'static> {
        match self {
            Self::Host(grey) => Pixels::Host(grey.into_owned()),
            Self::Device { pixels, range } => Pixels::Device { pixels, range },
        }
    }

    /// The pixels on the device of `session`, uploaded if need be.
    pub fn on_device(&self, session: &mut Session) -> Result<DevicePixels> {
        match self {
            Self::Host(grey) => {
                let mask = grey.mask.as_ref().map(|mask| session.upload(mask)).transpose()?;
                Ok(DevicePixels { mask: mask.map(|bytes| bytes.words()), ..grey.upload(session)? })
            }
            Self::Device { pixels, .. } => Ok(pixels.clone()),
        }
    }

    /// For a call that uses them many times: on the engine's GPU, if it has one with room for them.
    pub fn into_resident(self, engine: &Engine) -> Result<Self> {
        if matches!(self, Self::Host(_)) && has_room(engine, self.size())? {
            return Ok(Self::Device { pixels: self.on_device(&mut engine.own_session()?)?, range: self.range() });
        }
        Ok(self)
    }

    /// The pixels if they are on a GPU, and floats of `size` can be made from them there.
    pub fn on_device_with_room(&self, engine: &Engine, size: [usize; 2]) -> Result<Option<&DevicePixels>> {
        match self {
            Self::Device { pixels, .. } if has_room(engine, size)? => Ok(Some(pixels)),
            _ => Ok(None),
        }
    }

    /// The pixels on the host, downloaded if need be. The thread must hold no session.
    pub fn on_host(&self, engine: &Engine) -> Result<Grey<'_>> {
        match self {
            Self::Host(grey) => Ok(grey.view()),
            Self::Device { pixels, range } => {
                Ok(Grey { range: *range, ..pixels.download(&mut engine.own_session()?)? })
            }
        }
    }
}

/// Whether the engine has a GPU on which floats of this size take a small part of the memory.
fn has_room(engine: &Engine, [width, height]: [usize; 2]) -> Result<bool> {
    /// Kernels number the pixels with 32-bit integers.
    const MOST_PIXELS: usize = 1 << 30;
    let bytes = size_of::<f32>() * width * height;
    let fits = |limits: Limits| bytes <= limits.binding.min(limits.memory / 4);
    Ok(width * height <= MOST_PIXELS && engine.gpu()?.is_some_and(|gpu| fits(gpu.limits())))
}

/// Grey rows without gaps, on a GPU. `pixel_at` in `source.slang` reads them.
#[derive(Clone)]
pub(crate) struct DevicePixels {
    pub words: Buffer<u32>,
    /// Packed bytes, which are zero where features are forbidden or there are no data.
    pub mask: Option<Buffer<u32>>,
    pub width: usize,
    pub height: usize,
    /// Packed bytes with white at 255, and not floats with white at 1.
    pub is_bytes: bool,
}

impl DevicePixels {
    fn download(&self, session: &mut Session) -> Result<Grey<'static>> {
        let as_bytes = |words: &Buffer<u32>| words.cast::<u8>().view(0..self.width * self.height);
        let pixels = if self.is_bytes {
            GreyPixels::U8(session.read(&as_bytes(&self.words))?.into())
        } else {
            GreyPixels::F32(session.read(&self.words.cast::<f32>())?.into())
        };
        let mask = self.mask.as_ref().map(|mask| session.read(&as_bytes(mask))).transpose()?;
        Ok(Grey { mask: mask.map(Into::into), ..Grey::unmasked(self.width, self.height, pixels) })
    }
}

impl Grey<'_> {
    /// Without the mask.
    pub fn upload(&self, session: &mut Session) -> Result<DevicePixels> {
        let words = match &self.pixels {
            GreyPixels::U8(pixels) => session.upload(pixels)?.words(),
            GreyPixels::F32(pixels) => session.upload(pixels)?.words(),
        };
        let is_bytes = matches!(self.pixels, GreyPixels::U8(_));
        Ok(DevicePixels { words, mask: None, width: self.width, height: self.height, is_bytes })
    }
}
