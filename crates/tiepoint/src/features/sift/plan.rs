//! The shape of a scale space: its octaves and their filters.
//!
//! Every level is one separable filter of its octave's *source*, not a blur of the level before. So any level can
//! be had for any small region, and neither back end stores levels that it can recompute where needed. The source
//! of the first octave is the image, with the interpolation that enlarges it folded into the filters. The source
//! of each later one is its level 0: every second pixel of level S of the octave before.

use std::sync::Arc;

use super::Sift;
use crate::features::budget::Quota;
use crate::features::site::{Rect, Site};
use crate::{DescriptorKind, Element, Keypoint};

/// The blur that an image is taken to have, in its pixels.
const IMAGE_BLUR: f64 = 0.5;
/// Extrema keep this many pixels from the edge of their octave.
pub(super) const BORDER: i32 = 5;

/// out(x) = Σⱼ taps[|x − j·2^shift|] · source(j), along each axis, with the source's edge repeated.
pub(super) struct Filter {
    pub shift: u32,
    pub taps: Vec<f32>,
    /// The weights of consecutive outputs, source pixel by source pixel: for one source step along rows, and for
    /// at least two outputs down columns.
    pub phases: [Vec<f32>; 2],
}

impl Filter {
    /// Linear interpolation by 2^`shift`, and then a Gaussian.
    fn new(shift: u32, sigma: f64, radius_in_sigmas: f64) -> Self {
        let (radius, factor) = ((radius_in_sigmas * sigma).ceil() as i32, 1 << shift);
        let bell: Vec<f64> =
            (0..=radius).map(|at| if at == 0 { 1.0 } else { (-0.5 * (f64::from(at) / sigma).powi(2)).exp() }).collect();
        let sum = 2.0 * bell.iter().sum::<f64>() - 1.0;
        let gaussian = |at: i32| bell.get(at.unsigned_abs() as usize).map_or(0.0, |value| value / sum);
        let tap = |at: i32| {
            (1 - factor..factor)
                .map(|by| gaussian(at - by) * (1.0 - f64::from(by.abs()) / f64::from(factor)))
                .sum::<f64>()
        };
        let taps: Vec<f32> = (0..radius + factor).map(|at| tap(at) as f32).collect();
        let radius = taps.len() as i32 - 1;
        let phases = [factor, factor.max(2)].map(|outputs| {
            let sources = -(radius >> shift)..=(radius + outputs - 1) >> shift;
            let distances = sources.flat_map(|source| (0..outputs).map(move |output| output - source * factor));
            distances.map(|distance| taps.get(distance.unsigned_abs() as usize).copied().unwrap_or(0.0)).collect()
        });
        Self { shift, taps, phases }
    }

    pub fn radius(&self) -> i32 {
        self.taps.len() as i32 - 1
    }

    /// The first `N` taps, with zeros past the radius.
    pub fn padded<const N: usize>(&self) -> [f32; N] {
        std::array::from_fn(|at| self.taps.get(at).copied().unwrap_or(0.0))
    }

    /// The source pixels that make the outputs in `region`, with the corner rounded down to a whole source step.
    pub fn source_of(&self, region: &Rect) -> Rect {
        let [left, top] = [region.left, region.top].map(|at| (at >> self.shift) - (self.radius() >> self.shift));
        let [right, bottom] = [region.right, region.bottom].map(|at| ((at - 1 + self.radius()) >> self.shift) + 1);
        Rect { left, top, right, bottom }
    }
}

#[derive(Clone)]
pub(super) struct Octave {
    /// One of its pixels is 2^`number` input pixels.
    pub number: i32,
    pub width: usize,
    pub height: usize,
    /// For the levels 0 to S + 2.
    pub filters: Arc<[Filter]>,
}

impl Octave {
    pub fn bounds(&self) -> Rect {
        Rect::of_size(self.width, self.height)
    }

    pub fn pixel_size(&self) -> f32 {
        2f32.powi(self.number)
    }

    pub fn shift(&self) -> u32 {
        self.filters[0].shift
    }
}

pub(in crate::features) struct Plan {
    pub options: Sift,
    pub kind: DescriptorKind,
    /// Never empty. Those before `first` only lead to the next.
    pub(super) octaves: Vec<Octave>,
    pub first: usize,
    pub quota: Quota,
}

impl Plan {
    pub fn new(options: &Sift, kind: DescriptorKind, width: usize, height: usize) -> Self {
        let enlarged = |side: usize, number: i32| {
            if number < 0 { ((side - 1) << -number) + 1 } else { side.div_ceil(1 << number) }
        };
        let fits = |number: &i32| options.max_side.is_none_or(|most| enlarged(width.max(height), *number) <= most);
        let first_number = (options.first_octave..30).find(fits).unwrap_or(30);
        let sigma = f64::from(options.sigma);
        let filters = |shift: u32, source_blur: f64| -> Arc<[Filter]> {
            let added = |level: usize| {
                ((sigma * (level as f64 / options.levels as f64).exp2()).powi(2) - source_blur.powi(2)).sqrt()
            };
            (0..options.levels + 3).map(|level| Filter::new(shift, added(level), options.blur_radius.into())).collect()
        };
        let (start, later) = (first_number.min(0), filters(0, sigma));
        let octave = |number: i32| Octave {
            number,
            width: enlarged(width, number),
            height: enlarged(height, number),
            filters: if number == start {
                filters(-start as u32, sigma.min(IMAGE_BLUR * f64::from(1 << -start)))
            } else {
                later.clone()
            },
        };
        let is_wanted = |number: &i32| {
            let is_large = enlarged(width.min(height), *number) >= options.min_side;
            *number <= first_number
                || is_large && options.octaves.is_none_or(|count| ((number - first_number) as usize) < count)
        };
        let count = options.max_features.unwrap_or(usize::MAX);
        Self {
            options: options.clone(),
            kind,
            octaves: (start..).take_while(is_wanted).map(octave).collect(),
            first: (first_number - start) as usize,
            quota: Quota { count, budget: options.budget, regions: options.regions, image_size: (width, height) },
        }
    }

    /// The least response.
    pub fn threshold(&self) -> f32 {
        self.options.contrast / self.options.levels as f32
    }

    /// The least |D| of a sample worth fitting; the fit can only raise it a little.
    pub fn candidate_threshold(&self) -> f32 {
        // The floor keeps rounding noise in flat regions out.
        (0.8 * self.threshold() * if self.options.darkness_adaptation { 0.1 } else { 1.0 }).max(1e-6)
    }

    /// The bound on trace² / determinant for a ratio of curvatures of `slack` × `edge_ratio`.
    pub fn edge_bound(&self, slack: f32) -> f32 {
        let ratio = slack * self.options.edge_ratio;
        (ratio + 1.0).powi(2) / ratio
    }

    /// Values in a descriptor.
    pub fn dimension(&self) -> usize {
        if self.kind == DescriptorKind::Gloh { 272 } else { 128 }
    }

    /// 32-bit words in a descriptor.
    pub fn descriptor_words(&self) -> usize {
        self.dimension() / if self.options.element == Element::U8 { 4 } else { 1 }
    }

    /// The type of the descriptors, if there are to be any.
    pub fn element(&self) -> Option<Element> {
        self.options.descriptors.then_some(self.options.element)
    }

    /// The site of a given keypoint, on the level nearest in log scale.
    pub fn site(&self, keypoint: Keypoint, aspect: f32) -> Site {
        let levels = self.options.levels as i32;
        let steps = ((keypoint.scale / self.options.sigma).log2() * levels as f32).round().clamp(-1e4, 1e4) as i32;
        let steps = (steps - self.octaves[0].number * levels - 1)
            .clamp(self.first as i32 * levels, self.octaves.len() as i32 * levels - 1);
        Site { keypoint, origin: (steps / levels * 256 + steps % levels + 1) as u32, aspect }
    }
}

impl Site {
    /// The index among [`Plan::octaves`].
    pub(super) fn octave(&self) -> usize {
        (self.origin >> 8) as usize
    }

    pub(super) fn level(&self) -> usize {
        (self.origin & 255) as usize
    }
}
