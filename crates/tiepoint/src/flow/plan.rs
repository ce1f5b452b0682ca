//! What each preset does on each level of the pyramid.

use super::options::{FlowOptions, Preset};
use super::schedule::{self, Step};

/// Width and height.
pub(super) type Size = [usize; 2];

/// The pyramid ends at this many pixels, where every shift of the whole frame can be tried.
pub(super) const TINY_AREA: usize = 768;

/// The search chooses one vector for each square of this many pixels a side.
pub(super) const CELL: usize = super::kernels::CELL as usize;

/// The energy that a warp minimises.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Energy {
    /// Horn-Schunck: squared brightness error plus `alpha` times the squared gradient of the flow's increment.
    Quadratic { alpha: f32 },
    /// Charbonnier penalties on the errors of brightness and of its gradient, and `alpha` times one on differences
    /// of the flow.
    Robust(Robust),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Robust {
    pub alpha: f32,
    /// Differences of the flow cost quadratically below this many pixels, and linearly above.
    pub softness: f32,
    /// A pull towards the flow so far, as in Levenberg-Marquardt, where the error is over a pixel and linearising
    /// means nothing. Without it the flow wanders there over many warps, and blows rounding errors up to whole pixels.
    pub damping: f32,
}

/// The work on one level.
pub(super) struct Level {
    pub size: Size,
    /// How many pixels each way every cell searches before the first warp; 0 for no search.
    pub scan_radius: usize,
    /// How many of the first warps begin by letting cells take the flow of their neighbours.
    pub propagations: usize,
    /// The side of the patches that decide whose flow is better.
    pub patch: usize,
    pub warps: usize,
    pub steps: Vec<Step>,
}

pub(super) struct FlowPlan {
    pub preset: Preset,
    pub energy: Energy,
    /// The finest is first.
    pub levels: Vec<Level>,
}

impl FlowPlan {
    pub fn new(size: Size, options: &FlowOptions) -> Self {
        let preset = options.preset;
        let halve = |&[width, height]: &Size| match preset {
            Preset::Classic => (width > 1 && height > 1).then_some([width / 2, height / 2]),
            _ => (width * height > TINY_AREA).then_some([width.div_ceil(2), height.div_ceil(2)]),
        };
        // The numbers of `classic` are the defaults of NVIDIA's sample. The others were tuned on Middlebury's pairs.
        let depth = options.levels.unwrap_or(if preset == Preset::Classic { 5 } else { usize::MAX });
        let sizes = std::iter::successors(Some(size), halve).take(depth);
        let alpha = options.alpha.unwrap_or(if preset == Preset::Classic { 0.2 } else { 0.5 });
        let energy = match preset {
            Preset::Classic => Energy::Quadratic { alpha },
            Preset::Fast => Energy::Robust(Robust { alpha, softness: 0.1, damping: 0.0 }),
            Preset::Accurate => Energy::Robust(Robust { alpha, softness: 0.03, damping: 4.0 }),
        };
        let levels = sizes.enumerate().map(|(index, size)| Level::new(index, size, options)).collect();
        Self { preset, energy, levels }
    }

    /// Whether the stencils are those of NVIDIA's sample.
    pub fn is_classic(&self) -> bool {
        self.preset == Preset::Classic
    }

    /// The weight of each neighbour in the three-tap filter on the input, which keeps noise and aliasing out of
    /// second derivatives.
    pub fn smoothing(&self) -> f32 {
        if self.is_classic() { 0.0 } else { 0.125 }
    }

    /// The outer taps of the four-tap filter that halves a level; 0 gives means of 2 × 2.
    pub fn outer_tap(&self) -> f32 {
        if self.is_classic() { 0.0 } else { 0.125 }
    }

    /// Pixels of `fine` for each of `coarse`, along each axis.
    pub fn ratio(&self, coarse: Size, fine: Size) -> [f32; 2] {
        [0, 1].map(|axis| if self.is_classic() { fine[axis] as f32 / coarse[axis] as f32 } else { 2.0 })
    }
}

/// What a preset spends on a level.
struct Effort {
    warps: usize,
    iterations: usize,
    propagations: usize,
}

impl Level {
    fn new(index: usize, size: Size, options: &FlowOptions) -> Self {
        let area = size[0] * size[1];
        let effort = match (options.preset, index) {
            (Preset::Classic, _) => Effort { warps: 3, iterations: 500, propagations: 0 },
            // The smallest levels carry the flow far, into what leaves the view, and take more steps for that.
            (Preset::Fast, _) if area <= 4 * TINY_AREA => Effort { warps: 2, iterations: 16, propagations: 2 },
            (Preset::Fast, 0 | 1) => Effort { warps: 1, iterations: 8, propagations: 1 },
            (Preset::Fast, _) => Effort { warps: 2, iterations: 8, propagations: 2 },
            (Preset::Accurate, 0) => Effort { warps: 4, iterations: 32, propagations: 2 },
            (Preset::Accurate, _) => Effort { warps: 6, iterations: 32, propagations: 3 },
        };
        // A scan tries hundreds of vectors in each cell, which only small levels can afford.
        let scan_radius = match options.preset {
            Preset::Fast if area <= 1 << 13 => 10,
            Preset::Accurate if area <= 1 << 15 => 12,
            _ => 0,
        };
        let iterations = options.iterations.unwrap_or(effort.iterations);
        let is_classic = options.preset == Preset::Classic;
        Self {
            size,
            scan_radius,
            propagations: effort.propagations,
            // Small patches place the edges of motion; large ones are harder to fool.
            patch: if index < 2 { 4 } else { 8 },
            warps: options.warps.unwrap_or(effort.warps),
            steps: if is_classic { schedule::jacobi(iterations) } else { schedule::accelerated(iterations) },
        }
    }
}
