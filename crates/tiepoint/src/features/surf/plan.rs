//! The filters of the fast Hessian.
//!
//! A box has real half-sides, so its edges fall between the samples of the integral image, which is then read
//! linearly. Integers are subtracted before anything is rounded, and so a result does not depend on where it lies.

use bytemuck::{Pod, Zeroable};

use super::Surf;
use crate::features::budget::Quota;
use crate::{Error, Result};

/// A filter of size f has this times f as its scale.
pub(super) const SCALE_A_SIZE: f32 = 0.8;
/// Filters reach at most this far, so that their sums fit 31 bits and their rows fit a workgroup's memory.
const LONGEST_REACH: f32 = 440.0;

/// A span around a pixel, from `whole` + ½ + `part` before its centre to as far after it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Span {
    pub whole: i32,
    pub part: f32,
}

/// The spans of one filter size, as `hessian.slang` lays them out.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Filter {
    /// Across the lobes; along all three; along the middle one; to the far and to the near edge of the squares.
    pub spans: [Span; 5],
    /// Each `part` is a multiple of 1 / `unit`, so that the pass down the columns is in integers.
    pub unit: i32,
    /// The length of all three lobes over that of the middle one.
    pub ratio: f32,
    /// 1 / (`unit` · f²).
    pub gain: f32,
}

impl Filter {
    fn new(options: &Surf, size: f32) -> Self {
        let gap = 0.5 * options.square_gap;
        let halves = [0.5 * options.lobe_width, 1.0 + options.lobe_length, 1.0, gap + options.square_side, gap]
            .map(|half| half * size);
        // Large filters need no fine steps, and have no bits to spare for them.
        let area = 4.0 * (halves[0] * halves[1]).max(halves[3] * halves[3]);
        let unit = 1 << ((262_144.0 / area).clamp(1.0, 64.0) as u32).ilog2();
        let halves = halves.map(|half| (((half - 0.5) * unit as f32).round() / unit as f32).max(-0.5));
        let spans = halves.map(|half| Span { whole: half.floor() as i32, part: half - half.floor() });
        Self { spans, unit, ratio: (halves[1] + 0.5) / (halves[2] + 0.5), gain: 1.0 / (unit as f32 * size * size) }
    }

    /// The pixels that it reads on each side.
    pub fn reach(&self) -> i32 {
        self.spans.iter().map(|span| span.whole + 1).max().unwrap_or(0)
    }
}

pub(super) struct Octave {
    pub step: i32,
    pub filters: Vec<Filter>,
    /// The size of the first filter, and the difference to each next one.
    pub sizes: (f32, f32),
    /// The reach of the largest filter.
    pub border: i32,
}

impl Octave {
    /// The first sample and the number of samples along a side of `pixels`. Samples lie on multiples of the step.
    pub fn samples(&self, pixels: usize) -> (i32, usize) {
        let first = (self.border + self.step - 1) / self.step * self.step;
        (first, ((pixels as i32 - self.border - first).max(0) as usize).div_ceil(self.step as usize))
    }
}

pub(super) struct Plan {
    pub options: Surf,
    pub octaves: Vec<Octave>,
    /// The weight of Dxy² in the response.
    pub cross_weight: f32,
    pub quota: Quota,
}

impl Plan {
    pub fn new(options: &Surf, width: usize, height: usize) -> Result<Self> {
        let octave = |index: usize| {
            let start = options.initial_scale * (1 << index) as f32;
            let increment = start / (options.intervals - 2) as f32;
            let sizes = (start - 0.5 * increment, increment);
            let filters: Vec<_> =
                (0..options.intervals).map(|at| Filter::new(options, sizes.0 + at as f32 * sizes.1)).collect();
            let border = filters.iter().map(Filter::reach).max().unwrap_or(0);
            Octave { step: (options.initial_step << index) as i32, filters, sizes, border }
        };
        let octaves: Vec<_> = (0..options.octaves).map(octave).collect();
        if let Some(fitting) = octaves.iter().position(|octave| octave.border as f32 > LONGEST_REACH) {
            let allowed =
                format!("at most {fitting} for filters of these sizes, which may reach {LONGEST_REACH} pixels");
            return Err(Error::option("octaves", options.octaves, allowed));
        }
        let norms = (2.0 + 2.0 * options.lobe_length) * options.lobe_width / (4.0 * options.square_side.powi(2));
        let count = options.max_features.unwrap_or(usize::MAX);
        let quota = Quota { count, budget: options.budget, regions: options.regions, image_size: (width, height) };
        Ok(Self { options: options.clone(), octaves, cross_weight: options.edge_scale * norms * norms, quota })
    }

    /// Values in a descriptor; 0 if there are none.
    pub fn length(&self) -> usize {
        if self.options.descriptors { 64 << usize::from(self.options.extended) } else { 0 }
    }

    /// The floor keeps rounding noise in flat regions out.
    pub fn threshold(&self) -> f32 {
        self.options.hessian_threshold.max(1e-6)
    }

    /// The largest scale of a feature.
    pub fn largest_scale(&self) -> f32 {
        self.octaves
            .last()
            .map_or(0.0, |last| SCALE_A_SIZE * (last.sizes.0 + (self.options.intervals - 1) as f32 * last.sizes.1))
    }
}
