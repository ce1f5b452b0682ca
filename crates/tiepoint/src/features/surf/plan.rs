//! The filters of the fast Hessian.
//!
//! A box has real half-sides, so its edges fall between the samples of the integral image, which is then read
//! linearly. Integers are subtracted before anything is rounded, and so a result does not depend on where it lies.

use super::options::Surf;
use crate::error::{Error, Result};
use crate::features::budget::Quota;
use crate::features::described::DescriptorFormat;
use crate::features::descriptors::{DescriptorKind, Element, Normalization};

/// A filter of size f has this times f as its scale: the paper's first filter, of 9 pixels, has f = 1.5 and σ = 1.2.
pub(super) const SCALE_A_SIZE: f32 = 0.8;
/// Filters reach at most this far, so that their sums fit 31 bits and their rows fit a workgroup's memory.
const LONGEST_REACH: i32 = 440;
/// A box's area times the unit of its edges stays below this, so that sums of floats near white fit 31 bits.
const LARGEST_WEIGHT: f32 = 262_144.0;
/// No edge needs finer steps than this many to a pixel.
const FINEST_UNIT: f32 = 64.0;
/// Rounding leaves responses below this in flat regions.
const ROUNDING_NOISE: f32 = 1e-6;

/// A span around a pixel, from `whole` + ½ + `part` before its centre to as far after it.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub whole: i32,
    pub part: f32,
}

impl Span {
    /// The span nearest to `half` on each side, whose `part` is a multiple of 1 / `unit`.
    fn new(half: f32, unit: i32) -> Self {
        let beyond_centre = (((half - 0.5) * unit as f32).round() / unit as f32).max(-0.5);
        Self { whole: beyond_centre.floor() as i32, part: beyond_centre - beyond_centre.floor() }
    }

    fn half(self) -> f32 {
        self.whole as f32 + self.part + 0.5
    }
}

/// The boxes of one filter size. Dxx and Dyy have three lobes in a row, and Dxy four squares.
#[derive(Clone, Copy)]
pub(super) struct Filter {
    /// Across the lobes.
    pub width: Span,
    /// Along all three lobes.
    pub length: Span,
    /// Along the middle lobe.
    pub middle: Span,
    /// To the far and to the near edges of the squares.
    pub far: Span,
    pub near: Span,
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
        let halves = [0.5 * options.lobe_width, 1.0 + options.lobe_length, 1.0, gap + options.square_side, gap];
        let halves = halves.map(|half| half * size);
        let [half_width, half_length, _, half_far, _] = halves;
        // Large filters need no fine steps, and have no bits to spare for them.
        let area = 4.0 * (half_width * half_length).max(half_far * half_far);
        let unit = 1 << ((LARGEST_WEIGHT / area).clamp(1.0, FINEST_UNIT) as u32).ilog2();
        let [width, length, middle, far, near] = halves.map(|half| Span::new(half, unit));
        let gain = 1.0 / (unit as f32 * size * size);
        Self { width, length, middle, far, near, unit, ratio: length.half() / middle.half(), gain }
    }

    /// The pixels that it reads on each side.
    fn reach(&self) -> i32 {
        let spans = [self.width, self.length, self.middle, self.far, self.near];
        spans.iter().map(|span| span.whole + 1).fold(0, i32::max)
    }
}

pub(super) struct Octave {
    /// Pixels from one sample to the next.
    pub step: i32,
    pub filters: Vec<Filter>,
    first_size: f32,
    size_step: f32,
    /// The reach of the largest filter.
    pub border: i32,
}

impl Octave {
    /// The searched sizes, which are all but the first and the last, evenly cover one doubling.
    fn new(options: &Surf, index: usize) -> Self {
        let start = options.initial_scale * (1 << index) as f32;
        let size_step = start / (options.intervals - 2) as f32;
        let step = (options.initial_step << index) as i32;
        let mut octave = Self { step, filters: Vec::new(), first_size: start - 0.5 * size_step, size_step, border: 0 };
        for interval in 0..options.intervals {
            let filter = Filter::new(options, octave.size(interval as f32));
            octave.border = octave.border.max(filter.reach());
            octave.filters.push(filter);
        }
        octave
    }

    /// The filter size f at an interval, or between two.
    pub fn size(&self, interval: f32) -> f32 {
        self.first_size + interval * self.size_step
    }

    /// The pixel of the first sample along each axis. Samples lie on multiples of the step.
    pub fn first_sample(&self) -> i32 {
        (self.border + self.step - 1) / self.step * self.step
    }

    /// The number of samples along a side of `pixels`.
    pub fn samples(&self, pixels: usize) -> usize {
        let covered = (pixels as i32 - self.border - self.first_sample()).max(0);
        (covered as usize).div_ceil(self.step as usize)
    }
}

pub(super) struct SurfPlan {
    pub options: Surf,
    /// Never empty.
    pub octaves: Vec<Octave>,
    /// The weight of Dxy² in the response.
    pub cross_weight: f32,
    pub quota: Quota,
}

impl SurfPlan {
    pub fn new(options: &Surf, image_size: [usize; 2]) -> Result<Self> {
        let octaves: Vec<Octave> = (0..options.octaves).map(|index| Octave::new(options, index)).collect();
        if let Some(fitting) = octaves.iter().position(|octave| octave.border > LONGEST_REACH) {
            let allowed =
                format!("at most {fitting} for filters of these sizes, which may reach {LONGEST_REACH} pixels");
            return Err(Error::option("octaves", options.octaves, allowed));
        }
        // Dxy is weighted by the area of the lobes over that of the squares.
        let areas = (2.0 + 2.0 * options.lobe_length) * options.lobe_width / (4.0 * options.square_side.powi(2));
        let count = options.max_features.unwrap_or(usize::MAX);
        let quota = Quota { count, budget: options.budget, regions: options.regions, image_size };
        Ok(Self { options: options.clone(), octaves, cross_weight: options.edge_scale * areas * areas, quota })
    }

    /// Values in a descriptor; 0 if there are none.
    pub fn dimension(&self) -> usize {
        self.wanted_format().map_or(0, |format| format.dimension)
    }

    /// The format of the descriptors, if there are to be any.
    pub fn wanted_format(&self) -> Option<DescriptorFormat> {
        self.options.descriptors.then_some(DescriptorFormat {
            kind: DescriptorKind::Surf,
            normalization: Normalization::Plain,
            element: Element::F32,
            dimension: if self.options.extended { 128 } else { 64 },
        })
    }

    /// The least response.
    pub fn threshold(&self) -> f32 {
        self.options.hessian_threshold.max(ROUNDING_NOISE)
    }

    pub fn coarsest(&self) -> &Octave {
        &self.octaves[self.octaves.len() - 1]
    }

    /// The largest scale of a feature.
    pub fn largest_scale(&self) -> f32 {
        SCALE_A_SIZE * self.coarsest().size((self.options.intervals - 1) as f32)
    }
}
