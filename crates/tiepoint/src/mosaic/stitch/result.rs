//! What stitching answers.

use std::fmt;

use super::super::layout::MosaicLayout;
use super::super::some_of;
use super::options::MosaicModel;

/// Two images that were found to overlap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MosaicLink {
    /// Their places in the list of images.
    pub images: [usize; 2],
    /// How far the layout is from what the two say on their own, as a root mean square in pixels.
    pub error: f64,
    /// Whether it was left out, because it contradicts the loops that it is part of.
    pub is_dropped: bool,
}

/// Where the images of a mosaic lie, and on what evidence. Its `Display` is a report.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mosaic {
    /// The canvas and the views, which [`Engine::render`](crate::Engine::render) takes.
    pub layout: MosaicLayout,
    /// The model that was asked for, or that was chosen.
    pub model: MosaicModel,
    /// Those between images that are placed.
    pub links: Vec<MosaicLink>,
    /// The images in groups that no link connects, the largest first. The others are placed only by their positions.
    pub groups: Vec<Vec<usize>>,
    /// The pairs that fit in more than one way, and of which an image is left out.
    pub ambiguous: Vec<[usize; 2]>,
    /// As [`Images::names`](crate::Images::names) gives them.
    pub names: Vec<String>,
}

impl Mosaic {
    fn names_of<'a>(&self, images: impl IntoIterator<Item = &'a usize>) -> String {
        some_of(&Vec::from_iter(images.into_iter().map(|&image| self.names[image].clone())))
    }
}

impl fmt::Display for Mosaic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let views = self.layout.views();
        let placed = views.iter().flatten().count();
        let [width, height] = self.layout.size();
        write!(f, "placed    {placed} of {} images\nmodel     {}", views.len(), self.model)?;
        if let Some(view) = views.iter().flatten().next().filter(|_| self.model == MosaicModel::Turning) {
            write!(f, ", focal length {:.1} px, distortion {:.3}", view.focal_length(), view.distortion())?;
        }
        let closure = if self.layout.is_full_circle() { ", a full circle" } else { "" };
        write!(f, "\ncanvas    {width} × {height}, on a {}{closure}", self.layout.projection())?;

        let (dropped, kept): (Vec<&MosaicLink>, Vec<_>) = self.links.iter().partition(|link| link.is_dropped);
        let both = |images: &[usize; 2]| images.map(|image| &self.names[image][..]).join(" with ");
        let pair = |link: &MosaicLink| both(&link.images);
        if let Some(worst) = kept.iter().max_by(|one, other| one.error.total_cmp(&other.error)) {
            let mean = kept.iter().map(|link| link.error).sum::<f64>() / kept.len() as f64;
            write!(
                f,
                "\nlinks     {}, off by {mean:.2} px on average and {:.2} at most ({})",
                kept.len(),
                worst.error,
                pair(worst)
            )?;
        }
        if !dropped.is_empty() {
            write!(f, "\ndropped   {}", some_of(&Vec::from_iter(dropped.into_iter().map(pair))))?;
        }
        if !self.ambiguous.is_empty() {
            let pairs = some_of(&Vec::from_iter(self.ambiguous.iter().map(both)));
            write!(f, "\nambiguous {pairs} (they fit in more than one way; for tiles, give positions)")?;
        }
        let fate = if placed == views.len() { "placed by the positions" } else { "left out" };
        let (alone, apart): (Vec<&Vec<usize>>, Vec<_>) = self.groups.iter().skip(1).partition(|group| group.len() == 1);
        if !alone.is_empty() {
            write!(f, "\nalone     {} ({fate})", self.names_of(alone.into_iter().flatten()))?;
        }
        apart.into_iter().try_for_each(|group| write!(f, "\napart     {} ({fate})", self.names_of(group)))
    }
}
