//! From two images to the transform between them.
//!
//! | step | files |
//! |---|---|
//! | an image made ready, and what is known beforehand | `prepared`, `prior` |
//! | the rungs in order, and what stands still and is not the scene | `ladder`, `overlay` |
//! | the rungs that match features | `search`, `tilts`, `attempt`, `stars` |
//! | the rung that correlates areas | `area` |
//! | polishing on the grey values | `photometric`, `displacements` |
//! | the model that the data support, and its uncertainty | `selection`, `ties` |
//! | the deformation | `elastic` |
//! | those last steps in order | `finish` |
//! | using the result | `resample` |

mod alignment;
pub(crate) mod area;
mod attempt;
mod displacements;
mod elastic;
mod finish;
mod ladder;
mod options;
mod overlap;
mod overlay;
mod photometric;
mod prepared;
mod prior;
mod region;
mod resample;
#[cfg(test)]
mod rung_tests;
mod search;
mod selection;
mod stars;
#[cfg(test)]
mod tests;
mod ties;
mod tilts;
mod view;

crate::device::kernels!("align");

pub use self::alignment::Alignment;
use self::attempt::{Attempt, MatchedViews, ViewFeatures};
pub use self::elastic::Deformation;
use self::ladder::{Found, Ladder};
pub use self::options::{AlignOptions, Rung};
#[cfg(feature = "colmap")]
pub(crate) use self::overlay::Overlay;
pub(crate) use self::prepared::Prepared;
use self::prior::Prior;
#[cfg(feature = "mosaic")]
pub(crate) use self::prior::STILL_PIXELS;
#[cfg(feature = "mosaic")]
pub(crate) use self::region::{Region, Sizes, distance};
use self::ties::simpler;
#[cfg(feature = "mosaic")]
pub(crate) use self::ties::{Family, Tie, parameter_count, step as fitting_step};
pub(crate) use self::view::View;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::features::Features;
use crate::geometry::Transform;
use crate::image::{Image, Input};
use crate::matrix::Matrix;
use crate::options::Options;

impl Engine {
    /// The transform that maps `first` to `second`, or [`Error::NoModel`].
    ///
    /// ```no_run
    /// use tiepoint::{AlignOptions, Device, Engine, Image, WarpOptions};
    /// # fn example(a: Image, b: Image) -> tiepoint::Result<()> {
    /// let engine = Engine::new(Device::Auto)?;
    /// let alignment = engine.align(&a, &b, &AlignOptions::default().refine(true))?;
    /// let a_on_b = engine.warp(&a, &alignment.matrix(), (b.width(), b.height()), &WarpOptions::default())?;
    /// # Ok(()) }
    /// ```
    pub fn align(&self, first: &Image<'_>, second: &Image<'_>, options: &AlignOptions) -> Result<Alignment> {
        self.align_inputs(&first.into(), &second.into(), options)
    }

    /// [`Self::align`] for files and for images on a GPU too. Two maps in one coordinate system start from their
    /// georeferencing.
    pub fn align_inputs(&self, first: &Input<'_>, second: &Input<'_>, options: &AlignOptions) -> Result<Alignment> {
        check(options)?;
        // On a GPU, each image goes on from its upload to its features without waiting for the other.
        let detects_at_once = self.gpu()?.is_some() && options.has(Rung::Features);
        let prepare = |input| -> Result<Prepared<'_>> {
            let image = Prepared::new(self, input)?;
            if detects_at_once && options.detector.handcrafted().is_some() {
                image.plain_features(self, options)?;
            }
            Ok(image)
        };
        // On the engine's threads from the start, so that no stage has to wake one and then wait for it.
        let align = || {
            self.parallel(|| {
                let (first, second) = rayon::join(|| prepare(first), || prepare(second));
                self.align_prepared([&first?, &second?], options)
            })
        };
        match self.gpu()? {
            Some(gpu) if detects_at_once => gpu.while_compiling(options.detector.slow_programs(), align),
            _ => align(),
        }
    }

    /// [`Self::align`] for images that are each aligned to several others.
    ///
    /// To find a shift within an expected overlap, give `initial`, `max_shift` and the rung [`Rung::Area`] alone. Then
    /// no features are detected, and only the parts that can meet are compared.
    pub(crate) fn align_prepared(&self, images: [&Prepared<'_>; 2], options: &AlignOptions) -> Result<Alignment> {
        let ladder = self.ladder(images, options)?;
        self.parallel(|| ladder.finish(ladder.find()?))
    }

    /// [`Self::align_prepared`] for a camera that has moved. What stands still in both images is passed over.
    #[cfg(feature = "mosaic")]
    pub(crate) fn align_moved(&self, images: [&Prepared<'_>; 2], options: &AlignOptions) -> Result<Alignment> {
        let mut ladder = self.ladder(images, options)?;
        ladder.prior.has_moved = true;
        self.parallel(|| ladder.finish(ladder.find()?))
    }

    /// What [`Self::align_prepared`] would have given in place of `found`, had `options` been elastic.
    #[cfg(feature = "mosaic")]
    pub(crate) fn deform(
        &self,
        images: [&Prepared<'_>; 2],
        options: &AlignOptions,
        found: &Alignment,
    ) -> Result<Alignment> {
        let mut deformed = found.clone();
        self.ladder(images, options)?.deform(&mut deformed)?;
        Ok(deformed)
    }

    fn ladder<'a>(&'a self, images: [&'a Prepared<'a>; 2], options: &'a AlignOptions) -> Result<Ladder<'a>> {
        check(options)?;
        let sizes = images.map(|image| image.pixels().size());
        let prior = Prior::new(options, sizes, images.map(|image| image.georeference.as_ref()))?;
        Ok(Ladder { engine: self, images, options, prior })
    }

    /// [`Self::align`] for features that are there already. Without pixels, it has the rungs `features` and `stars`,
    /// and can neither refine nor deform.
    pub fn align_features(&self, first: &Features, second: &Features, options: &AlignOptions) -> Result<Alignment> {
        check(options)?;
        if options.refine || options.elastic {
            return Err(Error::InvalidInput("refine and elastic need the images, and not only their features".into()));
        }
        let sizes = [size_of_image(first)?, size_of_image(second)?];
        let prior = Prior::new(options, sizes, [None; 2])?;
        let view = |features: &Features| ViewFeatures { features: features.clone(), to_image: Matrix::identity() };
        let views = [view(first), view(second)];

        let mut found = Err(Error::NoModel("with features alone, only the rungs features and stars apply".into()));
        if options.has(Rung::Features) {
            let matches = self.match_by_method(first, second, &options.detector, &options.matching)?;
            let matched = MatchedViews { views: views.clone(), matches };
            // On a pattern that repeats, the caller means the solution nearest to the guess.
            if prior.is_unbounded_guess() {
                let refusing = options.clone().robust(options.robust.clone().refuse(true));
                found = self.fit_matches(&matched, &prior.near_guess(sizes), &refusing);
            }
            if matches!(found, Err(Error::NoModel(_))) {
                found = self.fit_matches(&matched, &prior, options);
            }
        }
        let threshold = options.robust.transfer_threshold();
        if matches!(found, Err(Error::NoModel(_)))
            && options.has(Rung::Stars)
            && let Some(fitted) = stars::find(self, views.each_ref(), sizes, &prior, threshold)?
        {
            found = Ok(Found::by_stars(fitted, threshold));
        }
        match found {
            Err(Error::NoModel(reason)) if prior.max_shift.is_some() => {
                Err(Error::NoModel(format!("within max_shift, {reason}; try a larger one")))
            }
            found => found?.into_alignment(sizes, &prior, options),
        }
    }

    /// To those that `prior` allows.
    fn fit_matches(&self, matched: &MatchedViews, prior: &Prior, options: &AlignOptions) -> Result<Found> {
        let matched = matched.clone().allowed_by(prior)?;
        let fit = |model| {
            let attempt = Attempt::fit(self, vec![matched.clone()], model, &options.robust)?;
            attempt.finish(self, options, prior.family, Rung::Features)
        };
        let found = fit(options.model);
        // Matches along a line leave an affine map undetermined, and still give a similarity.
        let simple = simpler(options.model, Transform::Similarity);
        if matches!(found, Err(Error::NoModel(_))) && simple != options.model { fit(simple).or(found) } else { found }
    }
}

fn check(options: &AlignOptions) -> Result<()> {
    options.check()?;
    options.detector.check()?;
    if options.rungs.is_empty() {
        return Err(Error::option("rungs", "none", "one rung or more"));
    }
    Ok(())
}

/// As recorded, or else as far as the keypoints reach.
fn size_of_image(features: &Features) -> Result<[usize; 2]> {
    if let Some(size) = features.image_size() {
        return Ok(size.into());
    }
    let mut size = [1; 2];
    for keypoint in features.keypoints()? {
        size = [size[0].max(keypoint.x.ceil() as usize + 1), size[1].max(keypoint.y.ceil() as usize + 1)];
    }
    Ok(size)
}
