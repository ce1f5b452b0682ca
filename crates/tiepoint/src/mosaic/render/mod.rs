//! From a layout and its images to the picture, block by block.
//!
//! | step | file |
//! |---|---|
//! | an image on a part of the canvas | `layer`, `gpu_layer` |
//! | gains and seams, on coarse cells | `survey`, `seams` |
//! | blending | `block`, `gpu_block` |
//! | those in order | `painter` |

mod block;
mod gpu_block;
mod gpu_layer;
mod layer;
mod options;
mod painter;
mod seams;
mod survey;

crate::device::kernels!("mosaic_render");

use std::path::Path;

use self::layer::Window;
pub use self::options::{Blend, RenderOptions};
use self::painter::Painter;
use super::images::Images;
use super::layout::MosaicLayout;
use crate::collection::{Progress, Stage};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::image::{FromF64, Raster, TILE_SIDE, each_sample_type, is_tiff_name, save_tiles, tiles_in_order};
use crate::options::Options;

/// Many viewers open no more pixels than this at once.
const LARGEST_PLAIN_FILE: usize = 1 << 27;
/// Saving a picture whole holds up to this many copies of it.
const COPIES: usize = 3;
/// A block with its layers and pyramids takes about this many bytes a channel.
const BLOCK_BYTES: usize = 24 << 20;
/// Blocks that are painted at once take at most this, as each has work for several threads.
const BUDGET_FOR_BLOCKS: usize = 512 << 20;

struct Job<'a> {
    engine: &'a Engine,
    layout: &'a MosaicLayout,
    images: &'a Images<'a>,
    options: &'a RenderOptions,
    /// The first image that is placed, with the pixel size of the canvas.
    model: Raster,
}

impl Engine {
    /// The picture of a mosaic, with the depth and the channels of `images`.
    ///
    /// They need not be those that were placed: other channels of the same tiles serve too.
    pub fn render(
        &self,
        layout: &MosaicLayout,
        images: &Images<'_>,
        options: &RenderOptions,
        mut progress: impl FnMut(Progress),
    ) -> Result<Raster> {
        let job = Job::new(self, layout, images, options)?;
        job.whole(&mut progress)
    }

    /// Writes what [`Self::render`] gives, whole or not at all. A large TIFF is written tile by tile, within the
    /// budget.
    pub fn save_mosaic(
        &self,
        layout: &MosaicLayout,
        images: &Images<'_>,
        path: impl AsRef<Path>,
        options: &RenderOptions,
        mut progress: impl FnMut(Progress),
    ) -> Result<()> {
        let path = path.as_ref();
        let job = Job::new(self, layout, images, options)?;
        let is_large = job.pixels() > LARGEST_PLAIN_FILE || COPIES * job.bytes() > self.memory_budget();
        if !options.tiled.unwrap_or(is_large && is_tiff_name(path)) {
            return job.whole(&mut progress)?.save(path);
        }
        if !is_tiff_name(path) {
            return Err(Error::format(path, "only a TIFF has tiles; use .tif"));
        }
        each_sample_type!(job.model.images()[0].samples(), values => {
            save_tiles(self, path, &job.model, layout.size(), &mut job.blocks(values, &mut progress)?)
        })
    }
}

impl<'a> Job<'a> {
    fn new(
        engine: &'a Engine,
        layout: &'a MosaicLayout,
        images: &'a Images<'a>,
        options: &'a RenderOptions,
    ) -> Result<Self> {
        options.check()?;
        if images.len() != layout.views().len() {
            return Err(Error::InvalidInput(format!(
                "the mosaic has {} images, got {}",
                layout.views().len(),
                images.len()
            )));
        }
        let model = images.raster(layout.views().iter().position(Option::is_some).unwrap_or(0))?;
        let model = model.with_pixels_scaled(layout.flat_scale());
        Ok(Self { engine, layout, images, options, model })
    }

    fn pixels(&self) -> usize {
        self.layout.size().iter().product()
    }

    fn bytes(&self) -> usize {
        self.pixels() * self.model.bytes_a_pixel()
    }

    fn whole(&self, progress: &mut dyn FnMut(Progress)) -> Result<Raster> {
        if self.bytes() > self.engine.memory_budget() {
            let [width, height] = self.layout.size();
            let advice = "save it as .tif, which is written tile by tile, or lower scale, or raise memory_budget";
            return Err(Error::OutOfMemory(format!("a mosaic of {width} × {height} is over the budget; {advice}")));
        }
        each_sample_type!(self.model.images()[0].samples(), values => self.assemble(self.blocks(values, progress)?))
    }

    fn assemble<T: FromF64>(&self, blocks: impl Iterator<Item = Result<Vec<T>>>) -> Result<Raster> {
        let size = self.layout.size();
        let channels = self.model.channels();
        let mut samples = vec![T::nearest_to(0.0); self.pixels() * channels];
        for (([left, top], [width, _]), block) in tiles_in_order(size).into_iter().zip(blocks) {
            let rows = samples.chunks_mut(size[0] * channels).skip(top);
            for (row, part) in rows.zip(block?.chunks(width * channels)) {
                row[left * channels..][..part.len()].copy_from_slice(part);
            }
        }
        self.model.with_samples(size, samples)
    }

    /// The samples of each of [`tiles_in_order`], whose type is that of the first argument.
    fn blocks<'s, T: FromF64>(
        &'s self,
        _: &[T],
        progress: &'s mut dyn FnMut(Progress),
    ) -> Result<impl Iterator<Item = Result<Vec<T>>> + use<'s, 'a, T>> {
        const { assert!(TILE_SIDE.is_multiple_of(64)) };
        let mut painter = Painter::new::<T>(self.engine, (self.layout, self.images), &self.model, self.options)?;
        let windows =
            Vec::from_iter(tiles_in_order(self.layout.size()).into_iter().map(|(at, size)| Window::new(at, size)));
        let budget = BUDGET_FOR_BLOCKS.min(self.engine.memory_budget() / 2);
        let at_once = (budget / (BLOCK_BYTES * self.model.channels())).clamp(1, 2 * self.engine.threads());
        let total = windows.len();
        Ok((0..total).step_by(at_once).flat_map(move |start| {
            let done = total.min(start + at_once);
            let painted = painter.paint(&windows[start..done]);
            progress(Progress { stage: Stage::Rendering, done, total });
            let painted = self.engine.checkpoint().and(painted);
            painted.map_or_else(|error| vec![Err(error)], |blocks| blocks.into_iter().map(Ok).collect())
        }))
    }
}
