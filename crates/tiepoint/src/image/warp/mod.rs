//! Resampling an image by a matrix or by a flow field.

mod cpu;
mod gpu;
mod interpolate;
mod linear;
mod options;
mod shrink;
mod task;
#[cfg(test)]
mod tests;

crate::device::kernels!("image_warp");

#[cfg(feature = "mosaic")]
pub(crate) use self::gpu::warp_by_device_flow;
pub(crate) use self::interpolate::FromF64;
pub use self::options::{Interpolation, WarpOptions};
use self::task::{Mapping, Task, Warped};
use super::{Image, each_sample_type};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::matrix::{Matrix, from_rows, inverse, is_finite};
use crate::options::Options;

impl Engine {
    /// `image` as seen in the frame that `matrix` maps it to, with `size` as its width and height.
    ///
    /// The type, the channels and the range are kept. Doubles, and what a GPU has no room for, are warped on the CPU.
    ///
    /// A pixel that would draw on one without data has none itself, and gets the image's no-data value or else the
    /// fill. If the image has a validity or such a value, the result's validity shows these and the uncovered pixels.
    pub fn warp(
        &self,
        image: &Image<'_>,
        matrix: &[[f64; 3]; 3],
        size: (usize, usize),
        options: &WarpOptions,
    ) -> Result<Image<'static>> {
        let to_image = inverse(&from_rows(matrix));
        if !is_finite(&to_image) {
            return Err(Error::InvalidInput("the matrix is singular or not finite".into()));
        }
        warp_image(self, image, &Mapping::Matrix(to_image), size, options)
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
        self.warp_by_flow_near(image, flow, None, size, options)
    }

    /// [`Self::warp_by_flow`], filtered as if by the matrix `near` from the result to the image.
    pub(crate) fn warp_by_flow_near(
        &self,
        image: &Image<'_>,
        flow: &[[f32; 2]],
        near: Option<Matrix>,
        size: (usize, usize),
        options: &WarpOptions,
    ) -> Result<Image<'static>> {
        let (width, height) = size;
        if width.checked_mul(height) != Some(flow.len()) {
            return Err(Error::InvalidInput(format!("{} vectors do not make {width} × {height}", flow.len())));
        }
        warp_image(self, image, &Mapping::Flow { vectors: flow, near }, size, options)
    }
}

fn warp_image(
    engine: &Engine,
    image: &Image<'_>,
    mapping: &Mapping<'_>,
    (width, height): (usize, usize),
    options: &WarpOptions,
) -> Result<Image<'static>> {
    options.check()?;
    if width == 0 || height == 0 {
        return Err(Error::option("size", format!("{width} × {height}"), "at least 1 × 1"));
    }
    let size = (width, height);
    let warped = each_sample_type!(image.samples(), it => warp_values(engine, image, it, mapping, size, options))?;
    match image.range() {
        Some((black, white)) => warped.with_range(black, white),
        None => Ok(warped),
    }
}

fn warp_values<T: FromF64>(
    engine: &Engine,
    image: &Image<'_>,
    values: &[T],
    mapping: &Mapping<'_>,
    (width, height): (usize, usize),
    options: &WarpOptions,
) -> Result<Image<'static>> {
    let task = &Task::new(image, values, mapping, (width, height), options)?;
    let Warped { samples, validity } = match engine.gpu()? {
        Some(gpu) if gpu::fits(task, gpu.limits()) => gpu::warp(&mut engine.session(&gpu)?, task)?,
        _ => engine.stage("warp", || cpu::warp(engine, task))?,
    };

    let mut result = Image::new(width, height, image.channels(), samples)?;
    if let Some(validity) = validity
        && validity.contains(&0)
    {
        result = result.with_validity(validity)?;
    }
    if let Some(value) = image.no_data_value() {
        result = result.with_no_data_value(value);
    }
    Ok(result)
}
