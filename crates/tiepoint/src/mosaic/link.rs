//! What two images say of each other, and the graph that such links make.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use nalgebra::Vector2;

use super::view::MosaicView;
use crate::align::{Alignment, Region, Rung, Sizes, distance};
use crate::disjoint_sets::DisjointSets;
use crate::geometry::Transform;
use crate::matrix::{Matrix, from_rows, inverse, project, scaling};

/// More matches than this add little to a link, whose error is then that of the model.
const MOST_TIES: usize = 128;
/// Points spread evenly over a region lie this share as far from its centre as its rim does, in the root mean square.
const SPREAD: f64 = 0.67;

#[derive(Clone)]
pub(super) struct Link {
    pub images: [usize; 2],
    /// From the first image to the second.
    pub matrix: Matrix,
    /// A point of the first image, and its partner.
    pub ties: Vec<[[f64; 2]; 2]>,
    /// That of all ties together.
    pub weight: f64,
    /// The root mean square error that another model may leave, and fit as well as the matrix does.
    pub residual: f64,
    /// How far from this a nearly as good alignment puts the middle of the overlap, in pixels; 0 if there is none.
    pub rival_gap: f64,
    /// The independent matches of features that it rests on.
    pub matches: usize,
}

impl Link {
    pub fn of_alignment(images: [usize; 2], sizes: Sizes, alignment: &Alignment) -> Self {
        let matrix = from_rows(&alignment.matrix());
        let weight = weight_of(alignment);
        let middle = Region::overlap(sizes, &matrix).centre();
        let gap_to = |rival| distance(project(&(from_rows(&rival) * inverse(&matrix)), middle), middle);
        let rival_gap = alignment.alternative().map_or(0.0, gap_to);
        // A block on an edge is placed well only across it, which the matrix has taken into account.
        if alignment.rung() == Rung::Area {
            let residual = if alignment.model() == Transform::Translation { 0.0 } else { alignment.residual() };
            return Self { residual, rival_gap, ..Self::of_matrix(images, sizes, matrix, weight) };
        }
        let inliers = alignment.inliers();
        let step = inliers.len().div_ceil(MOST_TIES).max(1);
        let ties = inliers.iter().step_by(step).map(|[x, y, u, v]| [[x, y], [u, v]]).collect();
        let matches = alignment.independent_inliers();
        Self { images, matrix, ties, weight, residual: alignment.residual(), rival_gap, matches }
    }

    /// The mean shift of an overlap that is `deformed`.
    ///
    /// A lens bends all overlaps of a scan alike. The shift that fits best is that of the strongest texture,
    /// but the mean is off by the same in each, so that loops close.
    pub fn of_mean_shift(images: [usize; 2], sizes: Sizes, deformed: &Alignment) -> Self {
        let places = deformed.inliers().first();
        let shift_at = |&place: &[f64; 2]| Vector2::from(deformed.transform(place)) - Vector2::from(place);
        let mean = places.iter().map(shift_at).sum::<Vector2<f64>>() / places.len() as f64;
        Self::of_matrix(images, sizes, scaling(1.0, mean.into()), weight_of(deformed))
    }

    /// With ties spread over the overlap.
    pub fn of_matrix(images: [usize; 2], sizes: Sizes, matrix: Matrix, weight: f64) -> Self {
        let overlap = Region::overlap(sizes, &matrix);
        let centre = Vector2::from(overlap.centre());
        let back = inverse(&matrix);
        let within = overlap.outposts().map(|point| centre.lerp(&point.into(), SPREAD).into());
        Self {
            images,
            matrix,
            ties: within.map(|point| [project(&back, point), point]).collect(),
            weight,
            residual: 0.0,
            rival_gap: 0.0,
            matches: 0,
        }
    }

    /// From where the views put a tie's first point to its second, in pixels of the second image.
    pub fn misfit([first, second]: &[MosaicView; 2], [from, to]: [[f64; 2]; 2]) -> Option<Vector2<f64>> {
        Some(Vector2::from(to) - Vector2::from(second.pixel(&first.ray(from))?))
    }

    /// The root mean square misfit. A tie that cannot be seen counts as an image's width off.
    pub fn error(&self, views: &[MosaicView]) -> f64 {
        let pair = self.images.map(|image| views[image]);
        let unseen = (pair[1].size[0] as f64).powi(2);
        let square = |&tie| Self::misfit(&pair, tie).map_or(unseen, |misfit| misfit.norm_squared());
        (self.ties.iter().map(square).sum::<f64>() / self.ties.len().max(1) as f64).sqrt()
    }
}

fn weight_of(alignment: &Alignment) -> f64 {
    alignment.independent_inliers().clamp(1, MOST_TIES) as f64
}

/// Images in sets that grow together.
pub(super) struct Groups {
    sets: DisjointSets,
    count: usize,
}

impl Groups {
    pub fn new<'a>(count: usize, links: impl IntoIterator<Item = &'a Link>) -> Self {
        let mut groups = Self { sets: DisjointSets::new(count), count };
        for link in links {
            groups.join(link.images);
        }
        groups
    }

    /// The first image of the same group.
    pub fn first_of(&mut self, image: usize) -> usize {
        self.sets.root(image)
    }

    /// Says whether they were apart.
    pub fn join(&mut self, images: [usize; 2]) -> bool {
        let [one, other] = images.map(|image| self.first_of(image));
        self.sets.join(one, other);
        one != other
    }

    /// The largest first, and each in order.
    pub fn into_lists(mut self) -> Vec<Vec<usize>> {
        let mut lists = vec![Vec::new(); self.count];
        for image in 0..lists.len() {
            lists[self.first_of(image)].push(image);
        }
        lists.retain(|list| !list.is_empty());
        lists.sort_by_key(|list| Reverse(list.len()));
        lists
    }
}

/// A link of a tree, with its end that is nearer to the root and the other.
pub(super) struct Branch<'a> {
    pub link: &'a Link,
    pub parent: usize,
    pub child: usize,
}

/// The heaviest links that reach all that `roots` are connected to, parents first (Prim 1957).
pub(super) fn spanning_forest<'a>(count: usize, links: &'a [Link], roots: &[usize]) -> Vec<Branch<'a>> {
    let mut links_of = vec![Vec::new(); count];
    for (place, link) in links.iter().enumerate() {
        link.images.into_iter().for_each(|image| links_of[image].push(place));
    }
    // The bits of a positive float are in the order of its value.
    let leaving =
        |image: usize| links_of[image].iter().map(move |&place| (links[place].weight.to_bits(), place, image));
    let mut queue: BinaryHeap<_> = roots.iter().flat_map(|&root| leaving(root)).collect();
    let mut is_reached = vec![false; count];
    roots.iter().for_each(|&root| is_reached[root] = true);
    let mut branches = Vec::new();
    while let Some((_, place, parent)) = queue.pop() {
        let link = &links[place];
        let child = link.images[0] + link.images[1] - parent;
        if !std::mem::replace(&mut is_reached[child], true) {
            branches.push(Branch { link, parent, child });
            queue.extend(leaving(child));
        }
    }
    branches
}
