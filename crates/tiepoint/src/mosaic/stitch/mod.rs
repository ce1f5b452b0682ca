//! Placing tiles and photos on one canvas.

mod ambiguity;
mod linking;
mod options;
mod placing;
mod result;
mod shortlist;
mod stage;
mod turning;

use self::linking::Linker;
pub use self::options::{GridOrder, MosaicModel, StitchOptions};
use self::placing::Placer;
pub use self::result::{Mosaic, MosaicLink};
use super::adjust::Adjusted;
use super::images::Images;
use super::layout::{MosaicLayout, Projection};
use super::link::{Groups, Link};
use super::view::MosaicView;
use crate::collection::Progress;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::matrix::{project, scaling};
use crate::options::Options;
use crate::quantile::quantile;

/// The views of all images, before there is a canvas.
struct Placed {
    model: MosaicModel,
    views: Vec<Option<MosaicView>>,
    links: Vec<MosaicLink>,
    groups: Vec<Vec<usize>>,
}

impl Engine {
    /// Finds where `images`, in any order, lie on one canvas. [`Self::render`] then makes the picture.
    ///
    /// `positions` are those of each image's top-left pixel, roughly and in pixels. Only the overlaps that they expect
    /// are then compared, and every image is placed.
    ///
    /// ```no_run
    /// use tiepoint::{Device, Engine, Images, RenderOptions, StitchOptions};
    /// let engine = Engine::new(Device::Auto)?;
    /// let images = Images::open(["photos"])?;
    /// let mosaic = engine.stitch(&images, None, &StitchOptions::default(), |_| {})?;
    /// engine.save_mosaic(&mosaic.layout, &images, "panorama.jpg", &RenderOptions::default(), |_| {})?;
    /// # Ok::<(), tiepoint::Error>(())
    /// ```
    pub fn stitch(
        &self,
        images: &Images<'_>,
        positions: Option<&[[f64; 2]]>,
        options: &StitchOptions,
        mut progress: impl FnMut(Progress),
    ) -> Result<Mosaic> {
        check(images, positions, options)?;
        let has_positions = positions.is_some() || options.grid.is_some();
        let mut linker = Linker::new(self, images, options, has_positions, &mut progress)?;
        let grid = options.grid.map(|length| stage::grid_positions(images.len(), length, linker.sizes[0], options));
        let Placed { model, mut views, links, groups } = match positions.or(grid.as_deref()) {
            Some(positions) => self.place_tiles(&mut linker, positions, options)?,
            None => self.place_in_any_order(&mut linker, images, options)?,
        };

        let (mut projection, mut scale) = (Projection::Plane, options.scale);
        if model == MosaicModel::Turning {
            let turn = turning::levelling(&Vec::from_iter(views.iter().flatten().copied()));
            views.iter_mut().flatten().for_each(|view| *view = view.moved_by(&turn));
            let levelled = Vec::from_iter(views.iter().flatten().copied());
            projection = options.projection.unwrap_or_else(|| turning::projection_for(&levelled));
            scale *= quantile(&mut Vec::from_iter(levelled.iter().map(MosaicView::focal_length)), 0.5);
        }
        let is_left_out = |pair: &[usize; 2]| pair.iter().any(|&image| views[image].is_none());
        let ambiguous = linker.ambiguous.into_iter().filter(is_left_out).collect();
        let layout = MosaicLayout::new(views, projection, scale)?;
        Ok(Mosaic { layout, model, links, groups, ambiguous, names: images.names() })
    }

    fn place_tiles(&self, linker: &mut Linker<'_>, positions: &[[f64; 2]], options: &StitchOptions) -> Result<Placed> {
        let model = if options.model == MosaicModel::Auto { MosaicModel::Translation } else { options.model };
        let stated = |(&position, &size)| Some(MosaicView::of_matrix(scaling(1.0, position), 0.0, size));
        let stated = Vec::from_iter(positions.iter().zip(&linker.sizes).map(stated));
        // Positions in the wrong unit are refused before any work.
        MosaicLayout::new(stated.clone(), Projection::Plane, 1.0)?;
        linker.link_as_expected(&stated, model)?;

        let groups = Groups::new(positions.len(), &linker.links).into_lists();
        let mut roots = Vec::from_iter(groups.iter().map(|group| group[0]));
        roots.sort_unstable();
        let placer = Placer { engine: self, sizes: &linker.sizes, lenses: &[], links: &linker.links, roots: &roots };
        let mut adjusted = placer.place(model)?.1;
        stage::place_groups(&mut adjusted.views, &groups, positions);
        let links = report(&linker.links, &adjusted);
        Ok(Placed { model, views: adjusted.views.into_iter().map(Some).collect(), links, groups })
    }

    fn place_in_any_order(
        &self,
        linker: &mut Linker<'_>,
        images: &Images<'_>,
        options: &StitchOptions,
    ) -> Result<Placed> {
        linker.link_in_any_order()?;
        if linker.links.is_empty() && images.len() > 1 {
            let cause = if linker.ambiguous.is_empty() {
                "no two of the images overlap, as far as they tell"
            } else {
                "the images fit together in more than one way, as on a pattern that repeats"
            };
            return Err(Error::NoModel(format!("{cause}; for tiles, give positions")));
        }
        let lenses = lenses_of(images, &linker.sizes);
        let is_round = options.projection.is_some_and(|projection| projection != Projection::Plane);
        let placed =
            self.place_largest_group(linker, &lenses, if is_round { MosaicModel::Turning } else { options.model })?;
        if !matches!(placed.model, MosaicModel::Translation | MosaicModel::Rigid | MosaicModel::Similarity) {
            return Ok(placed);
        }
        // Narrow overlaps have too few features, and the layout now says where they are.
        linker.link_as_expected(&placed.views, placed.model)?;
        self.place_largest_group(linker, &lenses, placed.model)
    }

    fn place_largest_group(&self, linker: &Linker<'_>, lenses: &[usize], wanted: MosaicModel) -> Result<Placed> {
        let groups = Groups::new(linker.sizes.len(), &linker.links).into_lists();
        let is_member = |image: usize| groups[0].binary_search(&image).is_ok();
        let links = Vec::from_iter(linker.links.iter().filter(|link| is_member(link.images[0])).cloned());
        let placer = Placer { engine: self, sizes: &linker.sizes, lenses, links: &links, roots: &groups[0][..1] };
        let (model, adjusted) = placer.place(wanted)?;
        let mut views =
            Vec::from_iter(adjusted.views.iter().enumerate().map(|(at, &view)| is_member(at).then_some(view)));
        if model == MosaicModel::Homography {
            // Perspective stretches the least around the image in the middle.
            let to_middle = middle_of(&Vec::from_iter(views.iter().flatten().copied())).to_pixels;
            views.iter_mut().flatten().for_each(|view| *view = view.moved_by(&to_middle));
        }
        Ok(Placed { model, views, links: report(&links, &adjusted), groups })
    }
}

fn check(images: &Images<'_>, positions: Option<&[[f64; 2]]>, options: &StitchOptions) -> Result<()> {
    options.check()?;
    options.detector.check()?;
    let is_round = options.projection.is_some_and(|projection| projection != Projection::Plane);
    let cause = match positions {
        _ if images.is_empty() => "there are no images".into(),
        Some(_) if options.grid.is_some() => "give positions or a grid, and not both".into(),
        Some(all) if all.len() != images.len() => {
            format!("there are {} positions for {} images", all.len(), images.len())
        }
        Some(all) if !all.as_flattened().iter().all(|at| at.is_finite()) => "a position is not finite".into(),
        _ if (positions.is_some() || options.grid.is_some()) && (is_round || options.model == MosaicModel::Turning) => {
            "positions and grids are for flat scenes, and not for a turning camera".into()
        }
        _ if is_round && !matches!(options.model, MosaicModel::Auto | MosaicModel::Turning) => {
            format!("the model {} lies on a plane; a cylinder or a sphere needs the model turning", options.model)
        }
        _ => return Ok(()),
    };
    Err(Error::InvalidInput(cause))
}

/// For each image the first with the same sides, upright or not, and the same focal length in its EXIF.
fn lenses_of(images: &Images<'_>, sizes: &[[usize; 2]]) -> Vec<usize> {
    let sign = |(image, &[width, height]): (usize, &[usize; 2])| {
        (width.max(height), width.min(height), images.focal_length(image))
    };
    let signs = Vec::from_iter(sizes.iter().enumerate().map(sign));
    signs.iter().map(|own| signs.iter().position(|other| other == own).unwrap_or(0)).collect()
}

/// The view from which the farthest other one is nearest.
fn middle_of(views: &[MosaicView]) -> MosaicView {
    let reach = |view: &MosaicView| {
        let distance = |other: &MosaicView| {
            let [x, y] = project(&(view.to_pixels * other.to_scene), other.centre());
            (x - view.centre()[0]).hypot(y - view.centre()[1])
        };
        views.iter().map(distance).fold(0.0, f64::max)
    };
    let reaches = views.iter().map(|view| (reach(view), *view));
    reaches.min_by(|one, other| one.0.total_cmp(&other.0)).map_or(views[0], |nearest| nearest.1)
}

fn report(links: &[Link], adjusted: &Adjusted) -> Vec<MosaicLink> {
    let of = |(link, &is_dropped): (&Link, _)| MosaicLink {
        images: link.images,
        error: link.error(&adjusted.views),
        is_dropped,
    };
    links.iter().zip(&adjusted.is_dropped).map(of).collect()
}
