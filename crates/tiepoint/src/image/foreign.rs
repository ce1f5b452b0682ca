//! Images that another library holds in CUDA memory, and their grey form.

use super::grey::{BYTE_RANGE, FARTHEST_VALUE, Grey, GreyPixels};
use super::kernels::{self, Foreign, ForeignBytes, ForeignFloats, ForeignSample, Sampling, Scaling};
use super::pixels::check_range;
use super::range::{self, Extremes};
use super::source::{DevicePixels, Pixels};
use crate::device::{Buffer, Commands, Session};
use crate::error::{Error, Result};

/// Kernels number the pixels with 32-bit integers.
const MOST_PIXELS: usize = 1 << 30;
/// As for features in an image on the host.
const LONGEST_SIDE: usize = 1 << 22;
/// Pixels that are downloaded at once to find the extremes: 32 MiB of doubles.
const BAND_PIXELS: usize = 1 << 22;

/// The type of a [`CudaImage`]'s samples.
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

impl CudaSample {
    /// As Rust spells the type.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::I16 => "i16",
            Self::F16 => "f16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    fn for_kernels(self) -> u32 {
        match self {
            Self::U8 => kernels::SAMPLE_U8,
            Self::U16 => kernels::SAMPLE_U16,
            Self::I16 => kernels::SAMPLE_I16,
            Self::F16 => kernels::SAMPLE_F16,
            Self::F32 => kernels::SAMPLE_F32,
            Self::F64 => kernels::SAMPLE_F64,
        }
    }
}

/// An image in CUDA memory that someone else owns, with the channels of an [`Image`](crate::Image).
#[derive(Clone, Debug)]
pub struct CudaImage {
    pub(crate) ordinal: usize,
    pub(super) sample: CudaSample,
    address: u64,
    pub(super) width: usize,
    pub(super) height: usize,
    channels: usize,
    strides: [i64; 3],
    pub(super) range: Option<(f64, f64)>,
}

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
        let fits = (1..=MOST_PIXELS).contains(&width.saturating_mul(height)) && width.max(height) <= LONGEST_SIDE;
        if !fits || !(1..=4).contains(&channels) {
            return Err(Error::InvalidInput(format!(
                "an image on the GPU has 1 to 2³⁰ pixels of 1 to 4 channels, not {height} × {width} × {channels}"
            )));
        }
        Ok(Self { ordinal, sample, address, width, height, channels, strides, range: None })
    }

    /// As [`Image::with_range`](crate::Image::with_range).
    pub fn with_range(self, black: f64, white: f64) -> Result<Self> {
        check_range(black, white)?;
        Ok(Self { range: Some((black, white)), ..self })
    }

    fn for_kernels(&self) -> Foreign {
        let [row_stride, column_stride, channel_stride] = self.strides;
        Foreign {
            address: self.address,
            row_stride,
            column_stride,
            channel_stride,
            width: self.width as u32,
            height: self.height as u32,
            channels: self.channels as u32,
            sample_type: self.sample.for_kernels(),
        }
    }

    /// The range that the same pixels would get on the host, from the same sample of them.
    pub(super) fn estimate_range(&self, session: &mut Session) -> Result<(f64, f64)> {
        let mut sample = self.lumas(session, 0..self.height, range::sample_step(self.width, self.height))?;
        if let Some(percentiles) = Extremes::of_sample(&mut sample) {
            return Ok(percentiles.range());
        }
        let mut extremes = Extremes::NONE;
        let band = BAND_PIXELS.min(session.limits().binding / size_of::<f64>());
        let rows = (band / self.width).max(1);
        for top in (0..self.height).step_by(rows) {
            for luma in self.lumas(session, top..self.height.min(top + rows), 1)? {
                extremes.include(luma);
            }
        }
        Ok(extremes.range())
    }

    /// The finite lumas among every `step`th pixel of `rows`.
    fn lumas(&self, session: &mut Session, rows: std::ops::Range<usize>, step: usize) -> Result<Vec<f64>> {
        let columns = self.width.div_ceil(step);
        let lumas = session.allocate(rows.len() * columns)?;
        let parameters = Sampling {
            image: self.for_kernels(),
            first_row: rows.start as u32,
            rows: rows.len() as u32,
            step: step as u32,
            columns: columns as u32,
        };
        let mut commands = Commands::default();
        commands.stage("grey");
        commands.cover(&kernels::FOREIGN_SAMPLE, [lumas.len(), 1, 1], ForeignSample { lumas: &lumas, parameters });
        session.follow_default_stream()?;
        session.run(commands)?;
        let mut values = session.read(&lumas)?;
        values.retain(|value| value.is_finite());
        Ok(values)
    }

    /// Whether [`Self::to_bytes`] gives the grey form for `range`, with no need to look for holes.
    pub(super) fn is_plain(&self, range: (f64, f64)) -> bool {
        self.keeps_bytes(range) && !self.has_alpha()
    }

    fn keeps_bytes(&self, range: (f64, f64)) -> bool {
        self.sample == CudaSample::U8 && range == BYTE_RANGE
    }

    fn has_alpha(&self) -> bool {
        self.channels.is_multiple_of(2)
    }

    /// The grey form, as [`Grey::with_range`] makes it. Holes are filled on the host.
    pub(super) fn convert(&self, session: &mut Session, range: (f64, f64)) -> Result<Pixels<'static>> {
        if self.keeps_bytes(range) {
            let (pixels, holes) = self.to_bytes(session)?;
            if session.read(&holes)? == [0] {
                return Ok(Pixels::Device { pixels, range });
            }
        }
        let (pixels, holes) = self.to_floats(session, range)?;
        if session.read(&holes)? == [0] {
            return Ok(Pixels::Device { pixels, range });
        }
        let values = session.read(&pixels.words.cast::<f32>())?;
        let mut grey = Grey { range, ..Grey::unmasked(self.width, self.height, GreyPixels::F32(values.into())) };
        grey.fill_holes();
        Ok(Pixels::Host(grey))
    }

    /// Grey bytes, and for an image with alpha, a flag that is set if a pixel is transparent.
    pub(super) fn to_bytes(&self, session: &mut Session) -> Result<(DevicePixels, Buffer<u32>)> {
        let count = self.width * self.height;
        let words = session.allocate::<u8>(count)?.words();
        let holes = session.allocate(1)?;
        let mut commands = Commands::default();
        commands.stage("grey");
        if self.has_alpha() {
            commands.clear(&holes);
        }
        let arguments = ForeignBytes { pixels: &words, holes: &holes, parameters: self.for_kernels() };
        commands.cover(&kernels::FOREIGN_BYTES, [count, 1, 1], arguments);
        session.follow_default_stream()?;
        session.run(commands)?;
        Ok((DevicePixels { words, width: self.width, height: self.height, is_bytes: true }, holes))
    }

    /// Grey floats, and a flag that is set if any of them is NaN.
    fn to_floats(&self, session: &mut Session, (black, white): (f64, f64)) -> Result<(DevicePixels, Buffer<u32>)> {
        let count = self.width * self.height;
        let pixels = session.allocate(count)?;
        let holes = session.allocate(1)?;
        let gain = 1.0 / (white - black);
        let parameters = Scaling { image: self.for_kernels(), black, gain, farthest: FARTHEST_VALUE };
        let mut commands = Commands::default();
        commands.stage("grey");
        commands.clear(&holes);
        let arguments = ForeignFloats { pixels: &pixels, holes: &holes, parameters };
        commands.cover(&kernels::FOREIGN_FLOATS, [count, 1, 1], arguments);
        session.follow_default_stream()?;
        session.run(commands)?;
        Ok((DevicePixels { words: pixels.words(), width: self.width, height: self.height, is_bytes: false }, holes))
    }
}
