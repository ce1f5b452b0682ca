//! The one way from a caller's image, on the host or on a device, to the grey pixels that an algorithm reads.
//!
//! A call wraps its argument in a [`Source`], turns that into [`Pixels`] before it takes a session, and asks those
//! for the side that it computes on.

#[cfg(feature = "cuda")]
use super::foreign::{CudaImage, CudaSample};
use super::grey::{Grey, GreyPixels};
use super::pixels::Image;
use crate::device::{Buffer, Session};
use crate::engine::Engine;
use crate::error::Result;

/// An image as the caller has it.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Host(&'a Image<'a>),
    /// It must be on the engine's device.
    #[cfg(feature = "cuda")]
    Cuda(&'a CudaImage),
}

impl<'a> Source<'a> {
    /// The width and height.
    pub fn size(self) -> [usize; 2] {
        match self {
            Self::Host(image) => [image.width(), image.height()],
            #[cfg(feature = "cuda")]
            Self::Cuda(image) => [image.width, image.height],
        }
    }

    /// The type of the samples, as Rust spells it.
    pub fn sample_type(self) -> &'static str {
        match self {
            Self::Host(image) => image.samples().type_name(),
            #[cfg(feature = "cuda")]
            Self::Cuda(image) => image.sample.name(),
        }
    }

    /// The sample values of black and white, if the caller stated them.
    pub fn stated_range(self) -> Option<(f64, f64)> {
        match self {
            Self::Host(image) => image.range(),
            #[cfg(feature = "cuda")]
            Self::Cuda(image) => image.range,
        }
    }

    /// The sample values of black and white: as stated, or as the type and the content suggest.
    #[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
    pub fn range(self, engine: &Engine) -> Result<(f64, f64)> {
        match self {
            Self::Host(image) => Ok(Grey::range_of(image)),
            #[cfg(feature = "cuda")]
            Self::Cuda(image) => match image.range {
                Some(range) => Ok(range),
                None if image.sample == CudaSample::U8 => Ok(super::grey::BYTE_RANGE),
                None => image.estimate_range(&mut cuda_session(engine)?),
            },
        }
    }

    /// The grey form under the image's own range.
    pub fn pixels(self, engine: &Engine) -> Result<Pixels<'a>> {
        let range = engine.stage("grey", || self.range(engine))?;
        self.pixels_with_range(engine, range)
    }

    /// The grey form, with black and white at the given sample values.
    pub fn pixels_with_range(self, engine: &Engine, range: (f64, f64)) -> Result<Pixels<'a>> {
        match self {
            Self::Host(image) => Ok(Pixels::Host(engine.stage("grey", || Grey::with_range(image, range)))),
            #[cfg(feature = "cuda")]
            Self::Cuda(image) if image.is_plain(range) => Ok(Pixels::CudaBytes(image)),
            #[cfg(feature = "cuda")]
            Self::Cuda(image) => image.convert(&mut cuda_session(engine)?, range),
        }
    }
}

#[cfg(feature = "cuda")]
fn cuda_session(engine: &Engine) -> Result<Session> {
    engine.session(&engine.gpu()?.expect("pixels on a device go with an engine on that device"))
}

/// The grey form of an image, on the side where it was made.
pub(crate) enum Pixels<'a> {
    Host(Grey<'a>),
    /// Without a mask or holes.
    #[cfg(feature = "cuda")]
    Device {
        pixels: DevicePixels,
        range: (f64, f64),
    },
    /// Opaque bytes. Nothing about them has to be read back, so they are converted in the session that uses them,
    /// which saves a wait.
    #[cfg(feature = "cuda")]
    CudaBytes(&'a CudaImage),
}

impl Pixels<'_> {
    /// The width and height.
    pub fn size(&self) -> [usize; 2] {
        match self {
            Self::Host(grey) => [grey.width, grey.height],
            #[cfg(feature = "cuda")]
            Self::Device { pixels, .. } => [pixels.width, pixels.height],
            #[cfg(feature = "cuda")]
            Self::CudaBytes(image) => [image.width, image.height],
        }
    }

    /// The sample values that became black and white.
    pub fn range(&self) -> (f64, f64) {
        match self {
            Self::Host(grey) => grey.range,
            #[cfg(feature = "cuda")]
            Self::Device { range, .. } => *range,
            #[cfg(feature = "cuda")]
            Self::CudaBytes(_) => super::grey::BYTE_RANGE,
        }
    }

    pub fn is_on_host(&self) -> bool {
        matches!(self, Self::Host(_))
    }

    pub fn has_mask(&self) -> bool {
        matches!(self, Self::Host(Grey { mask: Some(_), .. }))
    }

    /// The pixels on the device of `session`, uploaded if need be.
    pub fn on_device(&self, session: &mut Session) -> Result<DevicePixels> {
        match self {
            Self::Host(grey) => grey.upload(session),
            #[cfg(feature = "cuda")]
            Self::Device { pixels, .. } => Ok(pixels.clone()),
            #[cfg(feature = "cuda")]
            Self::CudaBytes(image) => Ok(image.to_bytes(session)?.0),
        }
    }

    /// The pixels on the host, downloaded if need be. The thread must hold no session.
    #[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
    pub fn on_host(&self, engine: &Engine) -> Result<Grey<'_>> {
        match self {
            Self::Host(grey) => Ok(grey.view()),
            #[cfg(feature = "cuda")]
            Self::Device { .. } | Self::CudaBytes(_) => {
                let session = &mut cuda_session(engine)?;
                let grey = self.on_device(session)?.download(session)?;
                Ok(Grey { range: self.range(), ..grey })
            }
        }
    }
}

/// Grey rows without gaps, on a GPU. `pixel_at` in `source.slang` reads them.
#[derive(Clone)]
pub(crate) struct DevicePixels {
    pub words: Buffer<u32>,
    pub width: usize,
    pub height: usize,
    /// Packed bytes with white at 255, and not floats with white at 1.
    pub is_bytes: bool,
}

#[cfg(feature = "cuda")]
impl DevicePixels {
    fn download(&self, session: &mut Session) -> Result<Grey<'static>> {
        let pixels = if self.is_bytes {
            let bytes = self.words.cast::<u8>().view(0..self.width * self.height);
            GreyPixels::U8(session.read(&bytes)?.into())
        } else {
            GreyPixels::F32(session.read(&self.words.cast::<f32>())?.into())
        };
        Ok(Grey::unmasked(self.width, self.height, pixels))
    }
}

impl Grey<'_> {
    pub fn upload(&self, session: &mut Session) -> Result<DevicePixels> {
        let words = match &self.pixels {
            GreyPixels::U8(pixels) => session.upload(pixels)?.words(),
            GreyPixels::F32(pixels) => session.upload(pixels)?.words(),
        };
        let is_bytes = matches!(self.pixels, GreyPixels::U8(_));
        Ok(DevicePixels { words, width: self.width, height: self.height, is_bytes })
    }
}
