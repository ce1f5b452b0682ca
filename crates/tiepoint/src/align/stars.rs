//! Matching points that all look alike, such as stars and beads, by the triangles that neighbours form.
//!
//! A triangle keeps its shape under a similarity (Groth 1986). Each two of one shape propose a transform, and the one
//! that brings the most other points together wins, if that is more than chance.

use std::f64::consts::PI;

use nalgebra::Complex;
use rayon::prelude::*;

use super::attempt::ViewFeatures;
use super::prior::Prior;
use super::region::{Sizes, distance};
use super::selection::Fitted;
use super::ties::{Tie, simpler};
use crate::engine::Engine;
use crate::error::Result;
use crate::geometry::Transform;
use crate::matrix::{Matrix, area_ratio, project};

/// The brightest points of each image that are matched: all that a sparse field has, and then fewer of its noise.
const STARS: usize = 60;
const STAR_COUNTS: [usize; 3] = [STARS, 24, 10];
/// A keypoint within this many of a stronger one's scales is its ring, or another direction of it.
const HALO: f64 = 4.0;
/// A point forms triangles with each two of this many nearest.
const NEIGHBOURS: usize = 5;
/// Triangles are alike if their apexes are this near, with their longest sides laid on each other as the unit.
const SHAPE_TOLERANCE: f64 = 0.02;
/// Points coincide within this share of the threshold, since the centre of a star is better placed than a keypoint.
const TOLERANCE_SHARE: f64 = 0.5;
/// A match is believed when random points would give fewer than this many transforms with as many coincidences,
const FALSE_ALARMS: f64 = 1e-4;
/// and when this share of the points in the overlap coincide.
const LEAST_SHARE: f64 = 0.4;
/// A different transform with this share of the coincidences shows a lattice, which triangles cannot place.
const RIVAL_SHARE: f64 = 0.6;
/// A thread takes at least this many.
const TRIANGLES_A_TASK: usize = 32;

type Point = Complex<f64>;

struct Triangle {
    /// The longest side, with the apex on its left.
    base: [Point; 2],
    /// The apex, where the base goes from 0 to 1.
    shape: Point,
}

struct Sky {
    stars: Vec<[f64; 2]>,
    /// The stars to a square pixel around each.
    densities: Vec<f64>,
    triangles: Vec<Triangle>,
}

/// The places of up to [`STARS`] keypoints, the brightest first.
fn brightest(view: &ViewFeatures) -> Result<Vec<[f64; 2]>> {
    let mut keypoints = view.features.keypoints()?.to_vec();
    keypoints.sort_by(|one, other| other.response.total_cmp(&one.response));
    let view_pixel = area_ratio(&view.to_image, [0.0; 2]).sqrt();
    let mut stars: Vec<[f64; 2]> = Vec::new();
    let mut halos = Vec::new();
    for keypoint in keypoints {
        let place = project(&view.to_image, [keypoint.x.into(), keypoint.y.into()]);
        if stars.len() == STARS {
            break;
        }
        if stars.iter().zip(&halos).all(|(&star, &halo)| distance(star, place) > halo) {
            stars.push(place);
            halos.push(HALO * f64::from(keypoint.scale) * view_pixel);
        }
    }
    Ok(stars)
}

impl Sky {
    fn new(stars: Vec<[f64; 2]>) -> Self {
        let mut densities = Vec::new();
        let mut corners = Vec::new();
        for (index, &star) in stars.iter().enumerate() {
            let mut nearest = Vec::from_iter((0..stars.len()).filter(|&other| other != index));
            nearest.sort_by(|&one, &other| distance(stars[one], star).total_cmp(&distance(stars[other], star)));
            nearest.truncate(NEIGHBOURS);
            let radius = nearest.last().map_or(f64::INFINITY, |&farthest| distance(stars[farthest], star));
            densities.push(nearest.len() as f64 / (PI * radius * radius));
            for (rank, &second) in nearest.iter().enumerate() {
                corners.extend(nearest[..rank].iter().map(|&third| [index, second, third]));
            }
        }
        corners.iter_mut().for_each(|three| three.sort_unstable());
        corners.sort_unstable();
        corners.dedup();
        let triangle = |three: &[usize; 3]| Triangle::new(three.map(|star| Point::new(stars[star][0], stars[star][1])));
        Self { triangles: corners.iter().map(triangle).collect(), stars, densities }
    }
}

impl Triangle {
    fn new(mut corners: [Point; 3]) -> Self {
        let opposite = |apex: &usize| (corners[(apex + 1) % 3] - corners[(apex + 2) % 3]).norm_sqr();
        let apex = (0..3).max_by(|one, other| opposite(one).total_cmp(&opposite(other))).unwrap_or(0);
        corners.rotate_left(apex);
        let [apex, start, end] = corners;
        let shape = (apex - start) / (end - start);
        if shape.im >= 0.0 {
            Self { base: [start, end], shape }
        } else {
            Self { base: [end, start], shape: 1.0 - shape }
        }
    }

    /// The similarity that lays its base on that of `other`.
    fn onto(&self, other: &Self) -> Matrix {
        let factor = (other.base[1] - other.base[0]) / (self.base[1] - self.base[0]);
        let shift = other.base[0] - factor * self.base[0];
        Matrix::new(factor.re, -factor.im, shift.re, factor.im, factor.re, shift.im, 0.0, 0.0, 1.0)
    }
}

/// The transform under which the brightest keypoints of two views coincide, if that cannot be chance.
pub(super) fn find(
    engine: &Engine,
    views: [&ViewFeatures; 2],
    sizes: Sizes,
    prior: &Prior,
    threshold: f64,
) -> Result<Option<Fitted>> {
    let stars = [brightest(views[0])?, brightest(views[1])?];
    let among = |count: usize| {
        let skies = stars.each_ref().map(|stars| Sky::new(stars[..count.min(stars.len())].to_vec()));
        match_skies(&skies, sizes, prior, threshold)
    };
    engine.parallel(|| Ok(STAR_COUNTS.into_iter().find_map(among)))
}

fn match_skies(skies: &[Sky; 2], sizes: Sizes, prior: &Prior, threshold: f64) -> Option<Fitted> {
    let tolerance = TOLERANCE_SHARE * threshold;
    let propose = |one: &Triangle| {
        let mut proposals = Vec::new();
        let is_alike = |other: &&Triangle| (one.shape - other.shape).norm_sqr() < SHAPE_TOLERANCE * SHAPE_TOLERANCE;
        for matrix in skies[1].triangles.iter().filter(is_alike).map(|other| one.onto(other)) {
            // A transform from one small triangle is rough far from it.
            proposals.push((coincidences(skies, &matrix, threshold), matrix));
        }
        proposals
    };
    let mut proposals: Vec<_> =
        skies[0].triangles.par_iter().with_min_len(TRIANGLES_A_TASK).flat_map_iter(propose).collect();
    let tried = proposals.len();
    proposals.retain(|(ties, matrix)| ties.len() > 3 && prior.allows(sizes, matrix, 0.0));
    let (mut ties, mut matrix) = proposals.iter().max_by_key(|(ties, _)| ties.len())?.clone();
    let similar = prior.family.with_model(simpler(prior.family.model, Transform::Similarity));
    for within in [threshold, tolerance, tolerance] {
        matrix = similar.fit(&ties, &matrix)?;
        ties = coincidences(skies, &matrix, within);
    }

    let is_different = |other: &[Tie]| other.iter().all(|tie| tie.residual(&matrix).norm() > threshold);
    let is_rival = |(other, _): &(Vec<Tie>, Matrix)| {
        (other.len() - 3) as f64 >= RIVAL_SHARE * (ties.len() as f64 - 3.0) && is_different(other)
    };
    if proposals.iter().any(is_rival) || !is_beyond_chance(skies, &matrix, &ties, sizes[1], tolerance, tried) {
        return None;
    }
    let family = prior.family;
    let expected_noise = tolerance / 10.0;
    Some(Fitted { family, matrix: family.fit(&ties, &matrix)?, ties, expected_noise, redundancy: 1.0 })
}

/// The stars of the second sky that have one of the first within `tolerance`, each used once.
fn coincidences([first, second]: &[Sky; 2], matrix: &Matrix, tolerance: f64) -> Vec<Tie> {
    let mut is_taken = [false; STARS];
    let mut ties = Vec::new();
    for &star in &first.stars {
        let [x, y] = project(matrix, star);
        let is_near = |&[u, v]: &[f64; 2]| (x - u).powi(2) + (y - v).powi(2) <= tolerance * tolerance;
        if let Some(partner) = second.stars.iter().position(is_near)
            && !std::mem::replace(&mut is_taken[partner], true)
        {
            ties.push(Tie::new(star, second.stars[partner]));
        }
    }
    ties
}

/// By chance, the coincidences besides the triangle's own three follow Poisson's law.
fn is_beyond_chance(
    skies: &[Sky; 2],
    matrix: &Matrix,
    ties: &[Tie],
    size: [usize; 2],
    within: f64,
    tried: usize,
) -> bool {
    let [first, second] = skies;
    let mut in_overlap = 0;
    let mut expected = 0.0;
    for place in first.stars.iter().map(|&star| project(matrix, star)) {
        let gap = |star: &usize| distance(second.stars[*star], place);
        let nearest = (0..second.stars.len()).min_by(|one, other| gap(one).total_cmp(&gap(other)));
        if let Some(nearest) = nearest
            && (0..2).all(|axis| (0.0..size[axis] as f64).contains(&place[axis]))
        {
            in_overlap += 1;
            expected += PI * within * within * second.densities[nearest];
        }
    }
    // The probability of k or more is under λᵏ / k!.
    let probability: f64 = (1..=ties.len().saturating_sub(3)).map(|count| expected / count as f64).product();
    let could_coincide = usize::min(in_overlap, second.stars.len()) as f64;
    probability * (tried as f64) < FALSE_ALARMS && ties.len() as f64 >= LEAST_SHARE * could_coincide
}
