//! Alignment without keypoints, by correlating the directions of gradients.
//!
//! | step | file |
//! |---|---|
//! | an image at every resolution, and the field of one view of it | `pyramid`, `field` |
//! | the corners that turning has left | `fill` |
//! | every turn, scale and shift at a low resolution | `sweep`, `correlation`, `fourier` |
//! | matching blocks around a transform, and fitting to them | `descent`, `blocks`, `surfaces` |
//! | whether to believe the result | `evidence` |
//! | all of these in order | `search`, `passes`, `contest` |
//! | the heavy steps on each kind of device | `stages`, `cpu`, `gpu` |

mod blocks;
mod contest;
pub(crate) mod correlation;
mod cpu;
mod descent;
mod evidence;
mod field;
mod fill;
mod fourier;
mod gpu;
mod passes;
mod pyramid;
mod search;
mod stages;
mod surfaces;
mod sweep;
#[cfg(test)]
mod tests;

crate::device::kernels!("align_area");

pub(super) use self::blocks::Block;
use self::blocks::Cells;
use self::correlation::Peak;
pub(super) use self::descent::view_over;
pub(super) use self::evidence::AGREEMENT;
use self::field::Sampling;
pub(super) use self::field::{Offsets, Polarity};
pub(super) use self::pyramid::{Pyramid, cached};
pub(super) use self::search::{AreaMatch, Task};
use self::stages::Stages;
use self::surfaces::{LANES, REACH};
use super::region::{Region, Sizes};
use super::ties::Family;
use super::view::View;
use crate::engine::Engine;
use crate::error::Result;
use crate::image::Pixels;
use crate::matrix::{Matrix, inverse, scaling};

/// The bytes that a sweep holds for each pixel of its torus: in all, and in one buffer of a GPU.
const SWEEP_BYTES: usize = 1024;
const SWEEP_BUFFER_BYTES: usize = 256;
/// A final fit leaves out this many pixels along the edge of the second image. A block that reaches beyond the edge has
/// more pixels to compare at some shifts, which moves its peak by a tenth of a pixel.
const TRIM: f64 = 2.5;

/// Two images, and how they are compared.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub engine: &'a Engine,
    pub images: [&'a Pyramid<'a>; 2],
    /// The transforms that are allowed.
    pub family: Family,
    pub polarity: Polarity,
    /// Whether precision counts for more than every last pixel of evidence.
    pub is_final: bool,
}

impl Pair<'_> {
    pub fn sizes(&self) -> Sizes {
        self.images.map(|image| image.pixels.size())
    }

    /// Whether a GPU has room for both images.
    fn is_on_device(&self) -> bool {
        self.images.iter().all(|image| matches!(image.pixels, Pixels::Device { .. }))
    }

    fn stages(&self) -> Box<dyn Stages + '_> {
        if self.is_on_device() { Box::new(gpu::Gpu(self.engine)) } else { Box::new(cpu::Cpu(self.engine)) }
    }

    /// The side of the largest torus that the memory allows.
    fn largest_side(&self) -> Result<usize> {
        let binding = self.engine.gpu()?.map_or(usize::MAX, |gpu| gpu.limits().binding);
        let pixels = usize::min(self.engine.memory_budget() / SWEEP_BYTES, binding / SWEEP_BUFFER_BYTES);
        Ok(1 << pixels.max(1).isqrt().ilog2())
    }

    /// Of views over the image `side`.
    fn samplings(&self, side: usize, views: &[View]) -> Result<Vec<Sampling<'_>>> {
        views.iter().map(|view| self.images[side].sampling(self.engine, view, self.polarity)).collect()
    }

    fn peaks(&self, [firsts, seconds]: [&[View]; 2], side: usize) -> Result<Vec<Vec<Peak>>> {
        let (firsts, seconds) = rayon::join(|| self.samplings(0, firsts), || self.samplings(1, seconds));
        self.stages().peaks(&firsts?, &seconds?, side)
    }

    /// The cells of `view`, which is over the second image, with the first brought there by `offsets` and `matrix`.
    pub fn cells(&self, view: &View, matrix: &Matrix, offsets: Option<Offsets>, side: usize) -> Result<Cells> {
        let mut first = self.images[0].sampling(self.engine, &view.through(&inverse(matrix)), self.polarity)?;
        first.offsets = offsets;
        if self.is_final {
            let [least, greatest] = Region::of_image(self.sizes()[1]).mapped(&inverse(&view.to_image)).bounds();
            let end = |axis: usize| ((greatest[axis] - TRIM + 1.0) as usize).min(first.size[axis]);
            first.window = [0, 1].map(|axis| (least[axis] + TRIM).ceil() as usize..end(axis));
        }
        let to_image = view.to_image * scaling(1.0, [-(REACH as f64); 2]);
        let with_margin = View { to_image, width: view.width + LANES, height: view.height + LANES };
        let second = self.images[1].sampling(self.engine, &with_margin, self.polarity)?;
        Ok(Cells { surfaces: self.stages().surfaces(&first, &second, side)?, columns: view.width / side, side })
    }
}
