//! The order of rendering: a survey of the whole canvas, and then its blocks.

use rayon::prelude::*;

use super::super::cache::Cache;
use super::super::images::Images;
use super::super::layout::{MosaicLayout, Projection};
use super::block::{Block, Plan, margin};
use super::gpu_block;
use super::gpu_layer::Source;
use super::layer::{Layer, Resampler, Window};
use super::options::{Blend, RenderOptions};
use super::seams::{self, Chosen};
use super::survey::{self, Grid};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::image::{FromF64, Interpolation, Raster};
use crate::quantile::quantile;

/// Blocks are visited in a Z order, in which this much holds nearly all images that are needed again.
const BUDGET_FOR_IMAGES: usize = 512 << 20;
/// The coarsest band has a step of at most 64 pixels, since a block reads four such steps beyond itself.
const MOST_BANDS: usize = 6;
/// More images than this are taken for tiles, if they lie on a plane.
const MOST_PHOTOS: usize = 8;

struct Style {
    /// The step of the coarsest band, as a share of an image's side.
    band_share: f64,
    /// How gains are held to 1.
    restraint: f64,
}

/// Their overlaps are narrow. Their shading is the same in each, and would add up to a ramp of gains along a row.
const TILES: Style = Style { band_share: 1.0 / 32.0, restraint: 0.05 };
const PHOTOS: Style = Style { band_share: 1.0 / 12.0, restraint: 0.002 };

pub(super) struct Painter<'a> {
    engine: &'a Engine,
    layout: &'a MosaicLayout,
    images: &'a Images<'a>,
    /// The first image that is placed, whose form all must have.
    model: &'a Raster,
    cache: Cache<Raster>,
    interpolation: Interpolation,
    bands: usize,
    /// Those of the images on the canvas.
    windows: Vec<Option<Window>>,
    grid: Grid,
    /// An image for each cell of the grid.
    owners: Vec<u32>,
    /// For each image and channel.
    gains: Vec<Vec<f32>>,
}

impl<'a> Painter<'a> {
    pub fn new<T: FromF64>(
        engine: &'a Engine,
        (layout, images): (&'a MosaicLayout, &'a Images<'a>),
        model: &'a Raster,
        options: &RenderOptions,
    ) -> Result<Self> {
        let count = images.len();
        let windows = Vec::from_iter((0..count).map(|image| Window::of_image(layout, image, [1.0; 2])));
        let mut sides = Vec::from_iter(windows.iter().flatten().map(|it| (it.area() as f64).sqrt()));
        let side = quantile(&mut sides, 0.5);
        let style = if layout.projection() == Projection::Plane && sides.len() > MOST_PHOTOS { TILES } else { PHOTOS };
        let is_blended = options.blend == Blend::Bands && !model.has_palette();
        let mut painter = Self {
            engine,
            layout,
            images,
            model,
            cache: Cache::new(count, BUDGET_FOR_IMAGES.min(engine.memory_budget() / 4)),
            interpolation: if is_blended { options.interpolation } else { Interpolation::Nearest },
            bands: if is_blended {
                ((side * style.band_share).log2().round() as usize).clamp(2, MOST_BANDS)
            } else {
                0
            },
            windows,
            grid: Grid::new(layout, side),
            owners: Vec::new(),
            gains: vec![vec![1.0; model.channels()]; count],
        };
        engine.stage("survey", || painter.survey::<T>(is_blended && options.gains, style.restraint))?;
        Ok(painter)
    }

    fn load(&mut self, wanted: impl IntoIterator<Item = usize>) -> Result<()> {
        let first_placed = self.layout.views().iter().position(Option::is_some);
        self.cache.load(self.engine, wanted, |image| {
            let raster = if Some(image) == first_placed { self.model.clone() } else { self.images.raster(image)? };
            let first = &raster.images()[0];
            let name = || self.images.names().swap_remove(image);
            if raster.form() != self.model.form() {
                let forms = format!("{} has {}, and the first image {}", name(), raster.form(), self.model.form());
                return Err(Error::InvalidInput(format!("{forms}; a mosaic needs one form")));
            }
            if let Some(view) = self.layout.views()[image].filter(|view| view.size != [first.width(), first.height()]) {
                let [width, height] = view.size;
                return Err(Error::InvalidInput(format!(
                    "{} is an {first:?}, and was placed as {width} × {height}",
                    name()
                )));
            }
            let bytes = first.width() * first.height() * raster.bytes_a_pixel();
            Ok((raster, bytes))
        })
    }

    fn survey<T: FromF64>(&mut self, has_gains: bool, restraint: f64) -> Result<()> {
        let Self { engine, layout, grid, .. } = *self;
        let resampler = Resampler { engine, layout, step: grid.step, interpolation: Interpolation::Nearest };
        let whole = Window::new([0; 2], grid.size);
        let reach = Window { rows: whole.rows.clone(), ..whole.grown(grid.period().unwrap_or(0)) };
        // A cell around each image shows what lies beside it.
        let window_of = |image| Some((image, Window::of_image(layout, image, grid.step)?.grown(1).within(&reach)?));
        let mut layers = Vec::new();
        for batch in Vec::from_iter((0..self.images.len()).filter_map(window_of)).chunks(2 * engine.threads()) {
            self.load(batch.iter().map(|(image, _)| *image))?;
            let sample = |(image, window): &(usize, Window)| {
                let Layer { image, window, samples, depths } =
                    resampler.layer::<T>(*image, self.cache.get(*image), window.clone())?;
                Ok(Layer {
                    image,
                    window,
                    depths,
                    samples: samples.into_iter().map(|sample| sample.into() as f32).collect(),
                })
            };
            layers.extend(engine.parallel(|| batch.par_iter().map(sample).collect::<Result<Vec<_>>>())?);
        }

        let channels = self.model.channels();
        let colours = if has_gains { channels - usize::from(self.model.has_alpha()) } else { 0 };
        let gains = survey::gains(&grid, &layers, [colours, channels], restraint);
        self.owners = seams::owners(&grid, &layers, &gains);
        for owner in self.owners.iter_mut().filter(|owner| **owner != seams::NOBODY) {
            *owner = layers[*owner as usize].image as u32;
        }
        layers.iter().zip(gains).for_each(|(layer, gains)| self.gains[layer.image] = gains);
        Ok(())
    }

    /// The samples of each of `blocks`, which start on multiples of 64 pixels.
    pub fn paint<T: FromF64>(&mut self, blocks: &[Window]) -> Result<Vec<Vec<T>>> {
        let mut canvas = Window::new([0; 2], self.layout.size());
        if self.layout.is_full_circle() {
            canvas.columns = canvas.grown(margin(self.bands)).columns;
        }
        let plan = |block: &Window| {
            let window = block.grown(margin(self.bands)).within(&canvas).expect("it is on the canvas");
            let window = window.aligned(1 << self.bands);
            let chosen = Chosen::new(&self.grid, &self.owners, &window);
            (window, chosen)
        };
        let around: Vec<(Window, Chosen)> = self.engine.parallel(|| Ok(blocks.par_iter().map(plan).collect()))?;
        self.load(around.iter().flat_map(|(_, chosen)| chosen.shown()))?;
        let paint = |(block, (window, chosen)): (&Window, (Window, Chosen))| {
            let Self { ref gains, bands, model, .. } = *self;
            let inner = block.clone();
            self.paint_block(&Plan {
                window,
                inner,
                chosen,
                gains,
                channels: model.channels(),
                bands,
                fill: model.fill(),
            })
        };
        self.engine.parallel(|| blocks.par_iter().zip(around).map(paint).collect())
    }

    fn paint_block<T: FromF64>(&self, plan: &Plan<'_>) -> Result<Vec<T>> {
        let Self { engine, layout, interpolation, .. } = *self;
        engine.checkpoint()?;
        let period = layout.is_full_circle().then_some(layout.size()[0] as isize);
        let mut parts = Vec::new();
        for image in plan.chosen.shown() {
            let windows = self.windows[image].iter().flat_map(|window| window.repeated_within(&plan.window, period));
            parts.extend(windows.map(|window| (image, window)));
        }
        let resampler = Resampler { engine, layout, step: [1.0; 2], interpolation };
        if let Some(gpu) = engine.gpu()? {
            let cut = |(image, window)| Source::new(&resampler, image, self.cache.get(image), window);
            let sources: Vec<Source> = parts.par_iter().cloned().map(cut).collect::<Result<_>>()?;
            if gpu_block::fits(plan, &sources, gpu.limits()) {
                return gpu_block::paint(&mut engine.session(&gpu)?, plan, &sources);
            }
        }
        let resample = |(image, window)| resampler.layer(image, self.cache.get(image), window);
        let layers: Vec<Layer<T>> =
            engine.stage("resample", || parts.into_par_iter().map(resample).collect::<Result<_>>())?;
        Ok(engine.stage("blend", || Block::new(plan, &layers).finish()))
    }
}
