//! Links that may be the wrong repeat of a pattern, and so must place no image.

use std::collections::BTreeSet;

use super::super::link::{Groups, Link};
use super::linking::Linker;
use crate::align::{AlignOptions, Family, Region, Rung};
use crate::error::Result;
use crate::geometry::Transform;
use crate::matrix::Matrix;

/// The widest repeat of a pattern overlaps by more than this share, if the period is under half a tile,
const WIDE_OVERLAP: f64 = 0.5;
/// and is within this many pixels of a rigid motion.
const RIGID_PIXELS: f64 = 3.0;
/// Under this share of its features match. On gratings it is up to 12%, and in a true overlap some 35%.
const FEW_MATCHES: f64 = 0.2;

impl Linker<'_> {
    /// Of the links after the `known` ones, drops those that may be a repeat of a pattern, and those with a rival over
    /// `tolerance` pixels away that the rest do not bear out.
    ///
    /// Links with rivals cannot bear each other out: on a grating, the wrong repeats close their loops too.
    pub fn drop_ambiguous(&mut self, known: usize, tolerance: f64) -> Result<()> {
        let new = self.links.split_off(known);
        let suspects = new.iter().filter(|link| self.is_wide_and_weak(link) && self.is_rigid(link));
        self.find_repeats(suspects.map(|link| link.images[0]).collect())?;
        let mut rivalled = Vec::new();
        for link in new {
            let has_pattern = link.images.iter().any(|image| self.repeats.get(image) == Some(&true));
            if has_pattern && self.is_wide_and_weak(&link) {
                self.ambiguous.insert(link.images);
            } else if link.rival_gap > tolerance {
                rivalled.push(link);
            } else {
                self.links.push(link);
            }
        }
        let mut groups = Groups::new(self.sizes.len(), &self.links);
        for link in rivalled {
            if groups.first_of(link.images[0]) == groups.first_of(link.images[1]) {
                self.links.push(link);
            } else {
                self.ambiguous.insert(link.images);
            }
        }
        Ok(())
    }

    /// Of a pattern, the repeat with the widest overlap wins, and often so clearly that no rival shows. But few of its
    /// features match, since each has its likes.
    fn is_wide_and_weak(&self, link: &Link) -> bool {
        let sizes = link.images.map(|image| self.sizes[image]);
        let share = Region::overlap_in_first(sizes, &link.matrix).area() / Region::of_image(sizes[0]).area();
        let features = share * self.feature_counts[link.images[0]] as f64;
        share > WIDE_OVERLAP && link.matches as f64 <= FEW_MATCHES * features
    }

    /// As a repeat among tiles is, and a link of a panorama is not.
    fn is_rigid(&self, link: &Link) -> bool {
        let overlap = Region::overlap_in_first(link.images.map(|image| self.sizes[image]), &link.matrix);
        let family = Family { model: Transform::Rigid, base: Matrix::identity() };
        overlap.largest_gap(&link.matrix, &family.nearest(&link.matrix, overlap.centre())) < RIGID_PIXELS
    }

    /// An image repeats if it aligns with itself at another place.
    fn find_repeats(&mut self, images: BTreeSet<usize>) -> Result<()> {
        let untried = images.into_iter().filter(|image| !self.repeats.contains_key(image));
        let pairs = Vec::from_iter(untried.map(|image| [image; 2]));
        let known = self.links.len();
        self.link(&pairs, |_| AlignOptions::default().model(Transform::Translation).rungs(vec![Rung::Area]))?;
        self.repeats.extend(pairs.iter().map(|&[image, _]| (image, false)));
        self.repeats.extend(self.links.drain(known..).map(|link| (link.images[0], true)));
        Ok(())
    }
}
