//! A scale space that is kept, to describe given keypoints and to look at.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use super::cpu::{self, Sources};
use super::plan::Plan;
use super::space::{Extent, Space};
use super::{gpu, tiles};
use crate::device::{Gpu, lock};
use crate::features::described::Described;
use crate::features::site::{Site, check_given, wrap};
use crate::image::Grey;
use crate::options::choice;
use crate::{Angles, DescriptorKind, Detector, Engine, Error, Features, Image, Keypoint, Options, Result};

choice! {
    /// What [`Pyramid::layer`] shows.
    pub enum Layer as "layer" {
        /// The blurred image: `levels` + 3 in an octave.
        Gaussian = "gaussian",
        /// The next Gaussian minus this one: `levels` + 2 in an octave.
        Difference = "dog",
        /// The magnitude of the Gaussian's central differences: `levels` + 3 in an octave.
        Gradient = "gradient",
    }
}

/// The scale space of one image, from [`Engine::pyramid`].
pub struct Pyramid<'a> {
    engine: Engine,
    plan: Plan,
    image: Grey<'a>,
    /// The sources of the later octaves, made on the CPU when first needed.
    bases: OnceLock<Vec<Grey<'static>>>,
    /// The levels on the GPU, made when first needed if they fit it in one piece.
    space: Mutex<Option<(Arc<Gpu>, Space)>>,
}

impl<'a> Pyramid<'a> {
    pub(in crate::features) fn new(engine: &Engine, image: Grey<'a>, detector: &Detector) -> Result<Self> {
        detector.check()?;
        let options = match detector {
            Detector::Sift(options) | Detector::Gloh(options) => options,
            #[cfg(feature = "surf")]
            Detector::Surf(_) => return Err(Error::option("method", detector, "sift or gloh for a pyramid")),
        };
        let plan = Plan::new(options, detector.kind(), image.width, image.height);
        Ok(Self { engine: engine.clone(), plan, image, bases: OnceLock::new(), space: Mutex::default() })
    }

    /// As [`Engine::describe`].
    pub fn describe(&self, keypoints: &[Keypoint], angles: Angles) -> Result<Features> {
        check_given(keypoints)?;
        let angle = |keypoint: &Keypoint| if angles == Angles::Given { wrap(keypoint.angle) } else { 0.0 };
        let sites =
            keypoints.iter().map(|keypoint| self.plan.site(Keypoint { angle: angle(keypoint), ..*keypoint }, 0.0));
        self.describe_sites(sites.collect(), angles == Angles::Computed && !self.plan.options.upright)
    }

    /// SIFT descriptors of upright rectangles, each `[left, top, width, height]`: 4 × 4 cells that fill it, with no
    /// Gaussian weight. Each keypoint is the centre, with a twelfth of the shorter side as its scale.
    pub fn describe_rectangles(&self, rectangles: &[[f32; 4]]) -> Result<Features> {
        if self.plan.kind != DescriptorKind::Sift {
            return Err(Error::option("method", self.plan.kind, "sift to describe rectangles"));
        }
        let site = |(row, &[left, top, width, height]): (usize, &[f32; 4])| {
            let keypoint = Keypoint::new(left + 0.5 * width, top + 0.5 * height, width.min(height) / 12.0, 0.0);
            let refusal = |_| Error::InvalidInput(format!("rectangle {row} must be finite, with sides above 0"));
            check_given(&[keypoint])
                .map(|()| self.plan.site(keypoint, (width / height).clamp(1e-4, 1e4)))
                .map_err(refusal)
        };
        self.describe_sites(rectangles.iter().enumerate().map(site).collect::<Result<_>>()?, false)
    }

    fn describe_sites(&self, sites: Vec<Site>, orient: bool) -> Result<Features> {
        let signed = sites.iter().any(|site| site.keypoint.sign != 0.0);
        let described = match self.engine.gpu()? {
            Some(gpu) => self.describe_on_gpu(gpu, sites, orient)?,
            None => self.on_cpu(|sources| sources.finish(&sites, orient.into(), self.plan.options.descriptors))?,
        };
        let features = Features { signed, ..super::features(&self.plan, described.into_columns(self.plan.element())) };
        Ok(features.of_image(&self.image))
    }

    fn describe_on_gpu(&self, gpu: Arc<Gpu>, sites: Vec<Site>, orient: bool) -> Result<Described> {
        let (plan, whole, mut kept) = (&self.plan, Extent::rest(&self.plan, 0), lock(&self.space));
        let session = &mut self.engine.session(&gpu)?;
        if !gpu::fits(plan, &whole, session.limits()) {
            return tiles::describe(&self.engine, session, plan, &self.image, &sites, orient);
        }
        let space = match kept.take().filter(|(owner, _)| Arc::ptr_eq(owner, &gpu)) {
            Some((_, space)) => space,
            None => {
                let pixels = self.image.upload(session)?;
                let space = Space::new(session, plan, whole, pixels)?;
                space.build(session, plan).map(|()| space)?
            }
        };
        gpu::describe(session, plan, &kept.insert((gpu, space)).1, sites, orient)
    }

    /// The numbers of the octaves. A pixel of octave `o` is 2^`o` input pixels.
    pub fn octaves(&self) -> Range<i32> {
        let start = self.plan.octaves[0].number;
        start + self.plan.first as i32..start + self.plan.octaves.len() as i32
    }

    /// How many levels of `layer` an octave has.
    pub fn levels(&self, layer: Layer) -> usize {
        self.plan.options.levels + if layer == Layer::Difference { 2 } else { 3 }
    }

    /// The octave and level nearest to `scale`, on which a keypoint of that scale is described.
    pub fn level_of(&self, scale: f32) -> (i32, usize) {
        let site = self.plan.site(Keypoint::new(0.0, 0.0, scale, 0.0), 0.0);
        (self.plan.octaves[site.octave()].number, site.level())
    }

    /// One level as an `f32` image, with black at 0 and white at 1.
    ///
    /// Detection never holds all levels, so they are rendered for this call, on the CPU under any device.
    pub fn layer(&self, layer: Layer, octave: i32, level: usize) -> Result<Image<'static>> {
        if !self.octaves().contains(&octave) {
            return Err(Error::option("octave", octave, format!("in {:?}", self.octaves())));
        }
        if level >= self.levels(layer) {
            return Err(Error::option("level", level, format!("below {}", self.levels(layer))));
        }
        let index = (octave - self.plan.octaves[0].number) as usize;
        let (width, height) = (self.plan.octaves[index].width, self.plan.octaves[index].height);
        let values = self.on_cpu(|sources| {
            let gaussian = sources.level(index, level)?;
            let at = |x: usize, y: usize| gaussian[y.min(height - 1) * width + x.min(width - 1)];
            let slope = |(x, y): (usize, usize)| {
                (at(x + 1, y) - at(x.saturating_sub(1), y)).hypot(at(x, y + 1) - at(x, y.saturating_sub(1)))
            };
            Ok(match layer {
                Layer::Gaussian => gaussian,
                Layer::Difference => {
                    sources.level(index, level + 1)?.iter().zip(&gaussian).map(|(upper, lower)| upper - lower).collect()
                }
                Layer::Gradient => (0..width * height).map(|at| slope((at % width, at / width))).collect(),
            })
        })?;
        Image::new(width, height, 1, values)
    }

    fn on_cpu<T: Send>(&self, work: impl FnOnce(&Sources) -> Result<T> + Send) -> Result<T> {
        let (engine, plan) = (&self.engine, &self.plan);
        engine.parallel(|| {
            if self.bases.get().is_none() {
                _ = self.bases.set(cpu::build(engine, plan, &self.image, false)?.0);
            }
            work(&Sources::new(engine, plan, &self.image, self.bases.get().map_or(&[], Vec::as_slice)))
        })
    }
}

impl std::fmt::Debug for Pyramid<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pyramid({} × {}, octaves {:?})", self.image.width, self.image.height, self.octaves())
    }
}
