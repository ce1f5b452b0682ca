//! ALIKED (Zhao et al. 2023): a network that scores each pixel, and describes the peaks from samples that it places.

mod cpu;
mod gpu;
mod model;
mod options;
mod peaks;
mod pipeline;

crate::device::kernels!("features_aliked");

pub use options::Aliked;

use std::f32::consts::FRAC_PI_2;

use self::kernels::Peak;
use self::model::{DIMENSION, Model};
use self::pipeline::{MULTIPLE, Stages};
use super::budget::Quota;
use super::descriptors::{DescriptorKind, Descriptors, Normalization};
use super::set::{Features, Keypoint};
use super::site::{Site, wrap};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::image::{COLOUR_CHANNELS, ColourSamples, ColourView, Colours};
use crate::network::{ALIKED, Cache, CpuLayers, GpuLayers, Role, Shape};

/// A keypoint has no size of its own. It gets the radius within which it is the highest, in pixels of the view.
const SCALE: f32 = kernels::RADIUS as f32;
/// The maps that are held at once, for each pixel of the view, and the largest of them.
const BYTES_A_PIXEL: usize = 288;
const LARGEST_MAP_BYTES_A_PIXEL: usize = 64;
/// The samples of a keypoint, before and after their layer.
const BYTES_A_KEYPOINT: usize = 24 << 10;

static MODEL: Cache<Model> = Cache::new();

/// Refuses weights that are missing or damaged, for a caller that would take that error for an image's.
#[cfg(feature = "colmap")]
pub(crate) fn check_weights(options: &Aliked) -> Result<()> {
    MODEL.get(ALIKED, options.weights.as_deref(), Model::load).map(drop)
}

/// The options must have been checked.
pub(crate) fn detect(engine: &Engine, colours: &Colours, options: &Aliked) -> Result<Features> {
    let model = MODEL.get(ALIKED, options.weights.as_deref(), Model::load)?;
    let view = ColourView::new(colours.size, options.longest_side(), options.turns, MULTIPLE);
    check_room(engine, &view, options)?;
    let job = Job { model: &model, colours, view, options };
    let shape = Shape { width: view.padded[0], height: view.padded[1], channels: COLOUR_CHANNELS };
    let features = match &colours.samples {
        ColourSamples::Device(image) => {
            let mut layers = GpuLayers::new(engine, &model.parameters)?;
            let input = layers.matrix(shape, Role::Values)?;
            colours.list_view(image, &view, &input.values(), &mut layers.commands);
            job.run(&mut layers, input)
        }
        ColourSamples::Host(image) => {
            let pixels = engine.stage("colours", || colours.view(engine, image, &view))?;
            if engine.gpu()?.is_some() {
                job.run_on(&mut GpuLayers::new(engine, &model.parameters)?, pixels, shape)
            } else {
                engine.parallel(|| job.run_on(&mut CpuLayers::new(engine, &model.parameters), pixels, shape))
            }
        }
    };
    Ok(features?.of_image(colours.size, colours.range))
}

fn check_room(engine: &Engine, view: &ColourView, options: &Aliked) -> Result<()> {
    let [width, height] = view.padded;
    let needed = width * height * BYTES_A_PIXEL + options.most_features().min(pipeline::BATCH) * BYTES_A_KEYPOINT;
    let largest_buffer = engine.gpu()?.map_or(usize::MAX, |gpu| gpu.limits().binding);
    if needed <= engine.memory_budget() && width * height * LARGEST_MAP_BYTES_A_PIXEL <= largest_buffer {
        return Ok(());
    }
    let cause = format!("ALIKED at {width} × {height} needs {} MiB", needed.div_ceil(1 << 20));
    Err(Error::OutOfMemory(format!(
        "{cause}, which memory_budget or the device's buffers do not allow; lower max_side"
    )))
}

struct Job<'a> {
    model: &'a Model,
    colours: &'a Colours<'a>,
    view: ColourView,
    options: &'a Aliked,
}

impl Job<'_> {
    fn run_on<S: Stages>(&self, stages: &mut S, pixels: Vec<f32>, shape: Shape) -> Result<Features> {
        let input = stages.import(&pixels, shape, Role::Values)?;
        drop(pixels);
        self.run(stages, input)
    }

    fn run<S: Stages>(&self, stages: &mut S, input: S::Matrix) -> Result<Features> {
        let maps = pipeline::maps(stages, self.model, input)?;
        let scores = pipeline::scores(stages, self.model, &maps)?;
        let mut keypoints = self.choose(&stages.peaks(&scores, &self.view, self.options.score_threshold)?);
        drop(scores);
        let mut places = Vec::with_capacity(keypoints.len());
        for keypoint in &mut keypoints {
            // That of the view's x axis in the image, from which LightGlue knows the turn.
            keypoint.angle = wrap(-FRAC_PI_2 * self.options.turns as f32);
            places.push(self.view.to_view([keypoint.x, keypoint.y]));
        }
        let values = pipeline::describe(stages, self.model, &maps, &self.view, &places)?;
        let descriptors = Descriptors::from_f32(DIMENSION, values)?;
        Features::new(keypoints, Some(descriptors.with_kind(DescriptorKind::Aliked, Normalization::Plain)))
    }

    /// The peaks that the mask and the budget leave, in the order of results.
    fn choose(&self, peaks: &[Peak]) -> Vec<Keypoint> {
        let Self { colours, view, options, .. } = self;
        let scale = SCALE * view.steps()[0].max(view.steps()[1]);
        let mut sites = Vec::with_capacity(peaks.len());
        for (origin, peak) in (0..).zip(peaks) {
            let [x, y] = view.to_image([peak.x, peak.y]);
            let keypoint = Keypoint { response: peak.height, ..Keypoint::new(x, y, scale, 0.0) };
            let site = Site { keypoint, origin, aspect: 0.0 };
            if colours.mask.as_ref().is_none_or(|mask| site.is_allowed(mask, colours.size[0])) {
                sites.push(site);
            }
        }

        // As by its makers, peaks are chosen by their heights, and then have the score at their positions.
        let count = options.most_features();
        let quota = Quota { count, budget: options.budget, regions: options.regions, image_size: colours.size };
        if count < sites.len() && quota.takes_strongest() {
            sites.select_nth_unstable_by(count, Site::order);
            sites.truncate(count);
        } else if count < sites.len() {
            sites = quota.choose(&sites);
        }
        for site in &mut sites {
            site.keypoint.response = peaks[site.origin as usize].response;
        }
        sites.sort_unstable_by(Site::order);
        sites.into_iter().map(|site| site.keypoint).collect()
    }
}
