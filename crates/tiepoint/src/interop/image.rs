//! Images that another library holds on the device, and their grey form.

use bytemuck::{Pod, Zeroable};

use crate::device::{Buffer, Commands, Session, kernel};
use crate::image::{DevicePixels, Grey};
use crate::{Error, Image, Result};

/// The type of a [`CudaImage`]'s samples. The numbers are those of `image.cu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CudaSample {
    /// Bytes.
    U8 = 0,
    /// 16 bits, unsigned.
    U16 = 1,
    /// 16 bits, signed.
    I16 = 2,
    /// Half-precision floats.
    F16 = 3,
    /// Floats.
    F32 = 4,
    /// Doubles.
    F64 = 5,
}

/// An image in CUDA memory that someone else owns, with the channels of an [`Image`].
#[derive(Clone, Debug)]
pub struct CudaImage {
    pub(super) ordinal: usize,
    pub(super) sample: CudaSample,
    address: u64,
    shape: [usize; 3],
    strides: [i64; 3],
    range: Option<(f64, f64)>,
}

/// As in `image.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Reading {
    address: u64,
    strides: [i64; 3],
    black: f64,
    gain: f64,
    farthest: f64,
    width: u32,
    height: u32,
    channels: u32,
    sample: u32,
    count: u32,
    to_bytes: u32,
}

/// The range is estimated from at most this many pixels.
const RANGE_SAMPLE: usize = 1 << 16;

impl CudaImage {
    /// `shape` is the height, width and channels, and `strides` the samples from one of each to the next.
    ///
    /// # Safety
    ///
    /// Every sample must be aligned, readable in the primary context of CUDA device `ordinal`, and left unchanged
    /// during each call that is given this value.
    pub unsafe fn new(
        ordinal: usize,
        address: u64,
        sample: CudaSample,
        shape: [usize; 3],
        strides: [i64; 3],
    ) -> Result<Self> {
        let [height, width, channels] = shape;
        if !(1..=4).contains(&channels)
            || !(1..=1 << 30).contains(&width.saturating_mul(height))
            || width.max(height) > 1 << 22
        {
            return Err(Error::InvalidInput(format!(
                "an image on the GPU has 1 to 2³⁰ pixels of 1 to 4 channels, not {height} × {width} × {channels}"
            )));
        }
        Ok(Self { ordinal, sample, address, shape, strides, range: None })
    }

    /// As [`Image::with_range`].
    pub fn with_range(self, black: f64, white: f64) -> Result<Self> {
        Ok(Self { range: Image::new(1, 1, 1, &[0u8][..])?.with_range(black, white)?.range(), ..self })
    }

    /// Converts `count` pixels, spread over the image if they are not all. The second buffer says if any is missing.
    fn convert(
        &self,
        session: &mut Session,
        count: usize,
        range: Option<(f64, f64)>,
        to_bytes: bool,
    ) -> Result<(Buffer, Buffer)> {
        let [height, width, channels] = self.shape.map(|side| side as u32);
        // As on the host, outliers are held within a million spans. Without a range, values stay as they are.
        let ((black, white), farthest) = range.map_or(((0.0, 1.0), 1e38), |range| (range, 1e6));
        let (address, strides, gain) = (self.address, self.strides, 1.0 / (white - black));
        let reading = Reading {
            address,
            strides,
            black,
            gain,
            farthest,
            width,
            height,
            channels,
            sample: self.sample as u32,
            count: count as u32,
            to_bytes: to_bytes.into(),
        };
        let (pixels, holes) =
            (session.allocate::<u8>(if to_bytes { count } else { 4 * count })?, session.allocate::<u32>(1)?);
        let mut commands = Commands::default();
        commands.stage("grey");
        if !to_bytes {
            commands.clear(&holes);
        }
        commands.cover(kernel!(cuda "grey_from_foreign"), [count, 1, 1], &[&pixels, &holes], &reading);
        session.run(&commands).map(|()| (pixels, holes))
    }

    /// `shared_range` stands in if the image states none.
    pub(super) fn to_grey(&self, session: &mut Session, shared_range: Option<(f64, f64)>) -> Result<DeviceGrey> {
        let ([height, width, channels], is_u8) = (self.shape, self.sample == CudaSample::U8);
        session.follow_default_stream()?;
        let range = match self.range.or(shared_range).or(is_u8.then_some((0.0, 255.0))) {
            Some(range) => range,
            None => {
                let count = RANGE_SAMPLE.min(width * height);
                let sample = self.convert(session, count, None, false)?.0;
                Grey::range_of(&Image::new(count, 1, 1, session.read::<f32>(&sample, 0..count)?)?)
            }
        };
        let is_bytes = is_u8 && range == (0.0, 255.0) && channels % 2 == 1;
        let (buffer, holes) = self.convert(session, width * height, Some(range), is_bytes)?;
        let has_holes = !is_bytes && session.read::<u32>(&holes, 0..1)? != [0];
        Ok(DeviceGrey { pixels: DevicePixels { buffer, width, height, is_bytes }, range, has_holes })
    }
}

pub(super) struct DeviceGrey {
    pub pixels: DevicePixels,
    pub range: (f64, f64),
    /// If set, some pixels are NaN, and no kernel may read them.
    pub has_holes: bool,
}

impl DeviceGrey {
    /// Ends `session`, so that the caller may start other work.
    pub fn download(&self, mut session: Session) -> Result<Image<'static>> {
        let DevicePixels { buffer, width, height, is_bytes } = &self.pixels;
        if *is_bytes {
            return Image::new(*width, *height, 1, session.read::<u8>(buffer, 0..width * height)?);
        }
        Image::new(*width, *height, 1, session.read::<f32>(buffer, 0..width * height)?)?.with_range(0.0, 1.0)
    }
}
