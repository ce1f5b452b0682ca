//! Resampling an image by a matrix or by a flow field.

use rayon::prelude::*;

use crate::geometry::matrix::{cofactors, from_rows, project};
use crate::image::each_sample_type;
use crate::options::{choice, options};
use crate::{Engine, Error, Image, Options, Result, Sample};

choice! {
    /// How to read between pixels.
    pub enum Interpolation as "interpolation" {
        /// The nearest pixel, for labels and masks.
        Nearest = "nearest",
        /// Linear in 2 × 2 pixels.
        Linear = "linear",
        /// The Catmull-Rom spline through 4 × 4 pixels, which is sharper.
        Cubic = "cubic",
    }
}

options! {
    /// How an image is resampled.
    pub struct WarpOptions {
        /// How to read between pixels.
        interpolation: Interpolation = Interpolation::Linear,
        /// The value of every channel where the image has no pixel. NaN is for float images.
        fill: f64 = 0.0,
    }
}

impl Engine {
    /// `image` as seen in the frame that `matrix` maps it to, with `size` as its width and height.
    ///
    /// The type, the channels and the range are kept. This runs on the CPU under any device.
    pub fn warp(
        &self,
        image: &Image<'_>,
        matrix: &[[f64; 3]; 3],
        size: (usize, usize),
        options: &WarpOptions,
    ) -> Result<Image<'static>> {
        let matrix = from_rows(matrix);
        let inverse = cofactors(&matrix).transpose() / matrix.determinant();
        if !inverse.sum().is_finite() {
            return Err(Error::InvalidInput("the matrix is singular or not finite".into()));
        }
        self.resample(image, size, options, |x, y| project(&inverse, [x as f64, y as f64]))
    }

    /// The image whose pixel `(x, y)` is `image(x + u, y + v)`, for a field of `[u, v]` with that width and height.
    ///
    /// So the flow from a to b brings b back onto a. Where the flow is not finite, the result is the fill.
    pub fn warp_by_flow(
        &self,
        image: &Image<'_>,
        flow: &[[f32; 2]],
        size: (usize, usize),
        options: &WarpOptions,
    ) -> Result<Image<'static>> {
        if size.0.checked_mul(size.1) != Some(flow.len()) {
            return Err(Error::InvalidInput(format!("{} vectors do not make {} × {}", flow.len(), size.0, size.1)));
        }
        self.resample(image, size, options, |x, y| {
            let [u, v] = flow[y * size.0 + x];
            [x as f64 + f64::from(u), y as f64 + f64::from(v)]
        })
    }

    fn resample(
        &self,
        image: &Image<'_>,
        size: (usize, usize),
        options: &WarpOptions,
        source: impl Fn(usize, usize) -> [f64; 2] + Sync,
    ) -> Result<Image<'static>> {
        options.check()?;
        if size.0 == 0 || size.1 == 0 {
            return Err(Error::option("size", format!("{} × {}", size.0, size.1), "at least 1 × 1"));
        }
        let warped = each_sample_type!(image.samples(), values => {
            self.stage("warp", || self.resample_values(image, values, size, options, &source))
        })?;
        image.range().into_iter().try_fold(warped, |warped, (black, white)| warped.with_range(black, white))
    }

    fn resample_values<T: Narrow>(
        &self,
        image: &Image<'_>,
        values: &[T],
        (width, height): (usize, usize),
        options: &WarpOptions,
        source: &(impl Fn(usize, usize) -> [f64; 2] + Sync),
    ) -> Result<Image<'static>> {
        let (channels, fill) = (image.channels(), T::narrow(options.fill));
        if T::IS_INTEGER && fill.into() != options.fill {
            return Err(Error::option("fill", options.fill, format!("a value of {}", std::any::type_name::<T>())));
        }
        let (count, mut warped) = (width.saturating_mul(height).saturating_mul(channels), Vec::new());
        if count.saturating_mul(size_of::<T>()) as u64 > LARGEST_RESULT || warped.try_reserve_exact(count).is_err() {
            return Err(Error::OutOfMemory(format!("a warped image of {width} × {height} × {channels} is too large")));
        }
        warped.resize(count, fill);
        let fill_row = |(y, row): (usize, &mut [T])| {
            let positions = (0..width).map(|x| source(x, y));
            match options.interpolation {
                Interpolation::Nearest => sample_row(image, values, positions, row, |_| [1.0]),
                Interpolation::Linear => sample_row(image, values, positions, row, |t| [1.0 - t, t]),
                Interpolation::Cubic => sample_row(image, values, positions, row, catmull_rom),
            }
            self.checkpoint()
        };
        self.parallel(|| warped.par_chunks_mut(width * channels).enumerate().try_for_each(fill_row))?;
        Image::new(width, height, channels, warped)
    }
}

/// Bytes. A size beyond this is a mistake, such as map coordinates taken for pixels.
const LARGEST_RESULT: u64 = 1 << 35;

/// The weights of the pixels at −1, 0, 1 and 2 for a position `t` between 0 and 1 (Keys 1981, a = −½).
#[inline(always)]
pub(super) fn catmull_rom(t: f64) -> [f64; 4] {
    let s = 1.0 - t;
    [-0.5 * t * s * s, 1.0 + t * t * (1.5 * t - 2.5), 1.0 + s * s * (1.5 * s - 2.5), -0.5 * t * t * s]
}

/// An image covers half a pixel beyond its outer centres, where it repeats its edge. Other positions are left alone.
#[inline(always)]
fn sample_row<T: Narrow, const TAPS: usize>(
    image: &Image<'_>,
    values: &[T],
    positions: impl Iterator<Item = [f64; 2]>,
    row: &mut [T],
    weights: impl Fn(f64) -> [f64; TAPS],
) {
    let (width, height, channels) = (image.width(), image.height(), image.channels());
    let taps = |position: f64, size: usize, stride: usize| {
        // Shifted to be positive, so that truncation rounds down.
        let shifted = position + if TAPS == 1 { 1.5 } else { 1.0 };
        let whole = shifted as isize;
        let first = whole - (TAPS as isize + 1) / 2;
        let offsets: [usize; TAPS] =
            std::array::from_fn(|tap| (first + tap as isize).clamp(0, size as isize - 1) as usize * stride);
        (offsets, weights(shifted - whole as f64))
    };
    for (out, [x, y]) in row.chunks_exact_mut(channels).zip(positions) {
        if !(x >= -0.5 && y >= -0.5 && x <= width as f64 - 0.5 && y <= height as f64 - 0.5) {
            continue;
        }
        let ((columns, across), (rows, down)) = (taps(x, width, channels), taps(y, height, image.stride()));
        // A tap of no weight must not spread a NaN.
        let term = |weight: f64, value: f64| if T::IS_INTEGER || weight != 0.0 { weight * value } else { 0.0 };
        for (channel, out) in out.iter_mut().enumerate() {
            let line = |start: usize| -> f64 {
                (0..TAPS).map(|tap| term(across[tap], values[start + columns[tap] + channel].into())).sum()
            };
            *out = T::narrow((0..TAPS).map(|tap| term(down[tap], line(rows[tap]))).sum());
        }
    }
}

trait Narrow: Sample {
    const IS_INTEGER: bool;
    /// The nearest value of this type.
    fn narrow(value: f64) -> Self;
}

macro_rules! narrow {
    ($($type:ty: $is_integer:literal),*) => {$(
        impl Narrow for $type {
            const IS_INTEGER: bool = $is_integer;
            fn narrow(value: f64) -> Self {
                (if $is_integer { value + 0.5f64.copysign(value) } else { value }) as Self
            }
        }
    )*};
}
narrow!(u8: true, u16: true, i16: true, f32: false, f64: false);
