//! An image in memory, owned or borrowed.

use std::borrow::Cow;

use crate::error::{Error, Result};

/// The samples of an image, row by row, with the channels of a pixel side by side.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub enum Samples<'a> {
    /// 8 bits.
    U8(Cow<'a, [u8]>),
    /// 16 bits, unsigned.
    U16(Cow<'a, [u16]>),
    /// 16 bits, signed.
    I16(Cow<'a, [i16]>),
    /// Floats; NaN means no data.
    F32(Cow<'a, [f32]>),
    /// Doubles; NaN means no data.
    F64(Cow<'a, [f64]>),
}

/// Evaluates `$body` with `$values` bound to the content of any variant of [`Samples`].
macro_rules! each_sample_type {
    ($samples:expr, $values:ident => $body:expr) => {
        match $samples {
            $crate::image::Samples::U8($values) => $body,
            $crate::image::Samples::U16($values) => $body,
            $crate::image::Samples::I16($values) => $body,
            $crate::image::Samples::F32($values) => $body,
            $crate::image::Samples::F64($values) => $body,
        }
    };
}
pub(crate) use each_sample_type;

pub(super) mod sealed {
    pub trait Sealed: bytemuck::Pod {
        const IS_INTEGER: bool;
        const IS_SIGNED: bool;
        const IS_DOUBLE: bool = size_of::<Self>() == size_of::<f64>();

        /// Of an integer.
        fn to_i32(self) -> i32;
        fn wrap(values: std::borrow::Cow<'_, [Self]>) -> super::Samples<'_>;
        fn unwrap<'a>(samples: &'a super::Samples<'_>) -> Option<&'a [Self]>;
    }
}

/// A type that an image's samples can have: `u8`, `u16`, `i16`, `f32` or `f64`.
pub trait Sample: sealed::Sealed + Copy + Into<f64> + Send + Sync + 'static {}

macro_rules! sample_types {
    ($($type:ty => $variant:ident),*) => {$(
        impl Sample for $type {}
        impl sealed::Sealed for $type {
            const IS_INTEGER: bool = 0.5 as $type == 0 as $type;
            const IS_SIGNED: bool = <$type>::MIN < 0 as $type;

            #[inline(always)]
            fn to_i32(self) -> i32 {
                self as i32
            }
            fn wrap(values: Cow<'_, [Self]>) -> Samples<'_> {
                Samples::$variant(values)
            }
            fn unwrap<'a>(samples: &'a Samples<'_>) -> Option<&'a [Self]> {
                if let Samples::$variant(values) = samples { Some(values) } else { None }
            }
        }
    )*};
}
sample_types!(u8 => U8, u16 => U16, i16 => I16, f32 => F32, f64 => F64);

/// An image with 1 (grey), 2 (grey, alpha), 3 (RGB) or 4 (RGBA) channels.
///
/// ```
/// let pixels = [0u8, 64, 128, 192, 255, 0];
/// let image = tiepoint::Image::new(3, 2, 1, &pixels[..])?;
/// assert_eq!(image.row::<u8>(1), Some(&pixels[3..]));
/// # Ok::<(), tiepoint::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Image<'a> {
    width: usize,
    height: usize,
    channels: usize,
    stride: usize,
    samples: Samples<'a>,
    range: Option<(f64, f64)>,
    mask: Option<Cow<'a, [u8]>>,
    validity: Option<Cow<'a, [u8]>>,
    no_data_value: Option<f64>,
}

impl<'a> Image<'a> {
    /// Takes a `Vec` or borrows a slice of exactly `width × height × channels` samples.
    pub fn new<T: Sample>(
        width: usize,
        height: usize,
        channels: usize,
        samples: impl Into<Cow<'a, [T]>>,
    ) -> Result<Self> {
        let samples = samples.into();
        let stride = width.saturating_mul(channels);
        if stride.checked_mul(height) != Some(samples.len()) {
            let count = samples.len();
            return Err(Error::InvalidInput(format!("{count} samples do not make {width} × {height} × {channels}")));
        }
        Self::with_stride(width, height, channels, stride, samples)
    }

    /// As [`Self::new`], for rows that start `stride` samples apart.
    pub fn with_stride<T: Sample>(
        width: usize,
        height: usize,
        channels: usize,
        stride: usize,
        samples: impl Into<Cow<'a, [T]>>,
    ) -> Result<Self> {
        let samples = samples.into();
        let row = width.saturating_mul(channels);
        let cause = if width == 0 || height == 0 {
            format!("the image is empty: {width} × {height}")
        } else if !(1..=4).contains(&channels) {
            format!("an image has 1 to 4 channels, not {channels}")
        } else if stride < row || samples.len() < stride.saturating_mul(height - 1).saturating_add(row) {
            format!("{} samples do not make {height} rows of {row} that are {stride} apart", samples.len())
        } else {
            return Ok(Self {
                width,
                height,
                channels,
                stride,
                samples: T::wrap(samples),
                range: None,
                mask: None,
                validity: None,
                no_data_value: None,
            });
        };
        Err(Error::InvalidInput(cause))
    }

    /// States the sample values of black and white, in place of those that the image's type and content suggest.
    pub fn with_range(mut self, black: f64, white: f64) -> Result<Self> {
        check_range(black, white)?;
        self.range = Some((black, white));
        Ok(self)
    }

    /// Allows features only where `mask`, one byte for each pixel, is not zero.
    pub fn with_mask(mut self, mask: impl Into<Cow<'a, [u8]>>) -> Result<Self> {
        let mask = mask.into();
        check_pixel_count("mask", &mask, [self.width, self.height])?;
        self.mask = Some(mask);
        Ok(self)
    }

    /// States that there are no data where `validity`, one byte for each pixel, is zero. It replaces an earlier one.
    ///
    /// Such pixels count as NaN does in floats: the range leaves them out, their samples reach neither a descriptor
    /// nor a warped pixel, and they get no features. A mask only keeps features away.
    pub fn with_validity(mut self, validity: impl Into<Cow<'a, [u8]>>) -> Result<Self> {
        let validity = validity.into();
        check_pixel_count("validity", &validity, [self.width, self.height])?;
        self.validity = Some(validity);
        Ok(self)
    }

    /// States the sample value that marks missing data, as a GeoTIFF does, and takes such pixels out of the validity.
    ///
    /// One channel with the value is enough. But 0, and any byte, is also part of ordinary colours, so all must have
    /// it.
    ///
    /// ```
    /// let heights = tiepoint::Image::new(3, 1, 1, vec![412i16, -9999, 415])?.with_no_data_value(-9999.0);
    /// assert_eq!(heights.validity(), Some(&[1, 0, 1][..]));
    /// # Ok::<(), tiepoint::Error>(())
    /// ```
    #[must_use]
    pub fn with_no_data_value(mut self, value: f64) -> Self {
        // NaN marks missing data without being stated.
        if value.is_nan() {
            return self;
        }
        let value = if matches!(self.samples, Samples::F32(_)) { f64::from(value as f32) } else { value };
        let mut validity = each_sample_type!(&self.samples, samples => self.unmarked_pixels(samples, value));
        for (valid, &earlier) in validity.iter_mut().zip(self.validity().unwrap_or_default()) {
            *valid &= u8::from(earlier != 0);
        }
        self.validity = if validity.contains(&0) { Some(validity.into()) } else { None };
        self.no_data_value = Some(value);
        self
    }

    /// 0 for each pixel that has the no-data value `mark`, and 1 for the others. `samples` are this image's.
    fn unmarked_pixels<T: Sample>(&self, samples: &[T], mark: f64) -> Vec<u8> {
        let colours = if self.channels < 3 { 1 } else { 3 };
        let needed = if mark == 0.0 || size_of::<T>() == 1 { colours } else { 1 };
        let is_mark = |sample: &&T| (**sample).into() == mark;
        let is_unmarked = |pixel: &[T]| u8::from(pixel[..colours].iter().filter(is_mark).count() < needed);
        let mut unmarked = Vec::with_capacity(self.width * self.height);
        for row in samples.chunks(self.stride).take(self.height) {
            unmarked.extend(row.chunks_exact(self.channels).take(self.width).map(is_unmarked));
        }
        unmarked
    }

    /// Pixels in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Rows.
    pub fn height(&self) -> usize {
        self.height
    }

    /// Samples in a pixel.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// Samples from the start of one row to the start of the next.
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// All samples.
    pub fn samples(&self) -> &Samples<'a> {
        &self.samples
    }

    /// All samples, without a copy.
    pub fn into_samples(self) -> Samples<'a> {
        self.samples
    }

    /// The samples of row `y`, if there is one and they are of type `T`.
    pub fn row<T: Sample>(&self, y: usize) -> Option<&[T]> {
        if y >= self.height {
            return None;
        }
        let samples = T::unwrap(&self.samples)?;
        Some(&samples[y * self.stride..][..self.width * self.channels])
    }

    /// The range given to [`Self::with_range`].
    pub fn range(&self) -> Option<(f64, f64)> {
        self.range
    }

    /// The mask given to [`Self::with_mask`].
    pub fn mask(&self) -> Option<&[u8]> {
        self.mask.as_deref()
    }

    /// One byte for each pixel, zero where there are no data; none if no pixel is marked so.
    ///
    /// NaN and fully transparent pixels have no data either, and need not show here.
    pub fn validity(&self) -> Option<&[u8]> {
        self.validity.as_deref()
    }

    /// The value given to [`Self::with_no_data_value`], or stated by a file.
    pub fn no_data_value(&self) -> Option<f64> {
        self.no_data_value
    }

    /// Row `y` of the validity.
    pub(crate) fn validity_of_row(&self, y: usize) -> Option<&[u8]> {
        Some(&self.validity()?[y * self.width..][..self.width])
    }

    /// A copy of the samples and the validity of a rectangle within it.
    #[cfg(feature = "mosaic")]
    pub(crate) fn part(&self, [left, top]: [usize; 2], [width, height]: [usize; 2]) -> Result<Image<'static>> {
        use super::grey::cut;
        let rows = top..top + height;
        let columns = left..left + width;
        let samples = columns.start * self.channels..columns.end * self.channels;
        let part = each_sample_type!(&self.samples, values => {
            Image::new(width, height, self.channels, cut(values, self.stride, &samples, &rows))
        })?;
        match self.validity() {
            Some(validity) => part.with_validity(cut(validity, self.width, &columns, &rows)),
            None => Ok(part),
        }
    }

    /// The same image, borrowed.
    pub fn view(&self) -> Image<'_> {
        Image {
            samples: each_sample_type!(&self.samples, values => sealed::Sealed::wrap(Cow::Borrowed(&values[..]))),
            mask: self.mask().map(Cow::Borrowed),
            validity: self.validity().map(Cow::Borrowed),
            ..*self
        }
    }

    /// The same image, with a copy of whatever it borrowed.
    pub fn into_owned(self) -> Image<'static> {
        let Self { width, height, channels, stride, range, no_data_value, .. } = self;
        let samples = each_sample_type!(self.samples, values => sealed::Sealed::wrap(values.into_owned().into()));
        let mask = self.mask.map(|mask| mask.into_owned().into());
        let validity = self.validity.map(|validity| validity.into_owned().into());
        Image { width, height, channels, stride, samples, range, mask, validity, no_data_value }
    }
}

/// Refuses `bytes` that are not one for each pixel.
pub(super) fn check_pixel_count(name: &str, bytes: &[u8], [width, height]: [usize; 2]) -> Result<()> {
    if bytes.len() == width * height {
        return Ok(());
    }
    Err(Error::InvalidInput(format!("the {name} has {} pixels, and the image {width} × {height}", bytes.len())))
}

/// Refuses sample values that cannot stand for black and white.
pub(crate) fn check_range(black: f64, white: f64) -> Result<()> {
    if (white - black).is_finite() && black < white {
        return Ok(());
    }
    Err(Error::option("range", format!("({black}, {white})"), "finite, with black below white"))
}

impl Samples<'_> {
    /// The type of the samples, as Rust spells it.
    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::U8(_) => "u8",
            Self::U16(_) => "u16",
            Self::I16(_) => "i16",
            Self::F32(_) => "f32",
            Self::F64(_) => "f64",
        }
    }
}

impl std::fmt::Debug for Samples<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let count = each_sample_type!(self, values => values.len());
        write!(f, "{count} × {}", self.type_name())
    }
}

impl std::fmt::Debug for Image<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Image({} × {} × {} of {})", self.width, self.height, self.channels, self.samples.type_name())
    }
}
