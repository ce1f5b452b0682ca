//! What the frames of a flow have in common, and whether they fit.

use super::cpu::CpuStages;
use super::gpu::{self, GpuStages};
use super::pipeline::Frame;
use super::plan::Size;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::image::{Input, Pixels, check_range};

/// What all frames take from the first.
pub(super) struct FrameFormat {
    pub size: Size,
    pub range: (f64, f64),
    sample_type: &'static str,
}

impl FrameFormat {
    pub fn new(first: &Input, range: (f64, f64)) -> Result<Self> {
        check_range(range.0, range.1)?;
        Ok(Self { size: first.size(), range, sample_type: first.sample_type() })
    }

    /// The format of two frames, and their grey forms. A range that either states holds for both.
    pub fn of_pair<'a>(engine: &Engine, first: &'a Input, second: &'a Input) -> Result<(Self, [Pixels<'a>; 2])> {
        let mut format = Self::new(first, (0.0, 1.0))?;
        format.check(engine, second)?;
        let range = match second.stated_range() {
            None => first.range_within_mask(engine)?,
            stated => stated,
        };
        let earlier = first.pixels(engine, range)?;
        format.range = earlier.range();
        let later = format.pixels(engine, second)?;
        Ok((format, [earlier, later]))
    }

    /// Refuses a frame of another size, and a flow that cannot fit.
    pub fn check(&self, engine: &Engine, frame: &Input) -> Result<()> {
        let [width, height] = self.size;
        let [other_width, other_height] = frame.size();
        if frame.size() == self.size {
            return self.check_room(engine, false);
        }
        Err(Error::InvalidInput(format!(
            "the frames differ in size: {width} × {height} and {other_width} × {other_height}"
        )))
    }

    /// The grey form of `frame`, under the shared range unless it states its own or has another type of samples.
    pub fn pixels<'a>(&self, engine: &Engine, frame: &'a Input) -> Result<Pixels<'a>> {
        frame.pixels(engine, (frame.sample_type() == self.sample_type).then_some(self.range))
    }

    /// `pixels` as the pipeline takes them.
    pub fn frame<'a>(&self, engine: &Engine, pixels: &'a Pixels<'a>) -> Result<Frame<'a>> {
        if pixels.has_mask() {
            self.check_room(engine, true)?;
        }
        Ok(pixels.unmasked(engine)?.map_or(Frame::Plain(pixels), Frame::Masked))
    }

    fn check_room(&self, engine: &Engine, is_masked: bool) -> Result<()> {
        let gpu = engine.gpu()?;
        let [width, height] = self.size;
        let refuse = |needs: String| Err(Error::OutOfMemory(format!("a flow of {width} × {height} needs {needs}")));
        let bytes_needed = if gpu.is_some() { GpuStages::bytes_needed } else { CpuStages::bytes_needed };
        let total = bytes_needed(self.size, is_masked);
        let budget = engine.memory_budget();
        if total > budget {
            return refuse(format!("{} MiB, and memory_budget is {} MiB", total.div_ceil(1 << 20), budget >> 20));
        }
        let Some(gpu) = gpu else { return Ok(()) };
        let largest = GpuStages::largest_buffer(self.size);
        let allowed = gpu.limits().binding;
        if largest > allowed {
            let needed = largest.div_ceil(1 << 20);
            return refuse(format!("a buffer of {needed} MiB, and {} allows {} MiB", engine.device(), allowed >> 20));
        }
        if width.max(height) > gpu::LONGEST_SIDE {
            return refuse(format!("the CPU, as a GPU takes sides up to {}", gpu::LONGEST_SIDE));
        }
        Ok(())
    }
}
