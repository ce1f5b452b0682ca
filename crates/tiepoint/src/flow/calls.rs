//! The calls that compute a flow.

use std::sync::Arc;

use super::cpu::CpuStages;
use super::field::{Flow, is_known};
use super::frames::FrameFormat;
use super::gpu::{DeviceImage, GpuStages};
use super::options::FlowOptions;
use super::pipeline::{self, Earlier, Frame, Pyramid};
use super::plan::{FlowPlan, Size};
use super::plane::Plane;
use crate::device::Gpu;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::image::{Grey, Image, Input, Pixels};
use crate::options::Options;

/// A guess is held within this many sides of the frame: near its horizon a homography sends pixels anywhere.
const FARTHEST_GUESS: f32 = 16.0;

impl Engine {
    /// The motion of each pixel from `first` to `second`, which must have the same size.
    ///
    /// Both frames take the intensity range of the first. A pixel that a mask forbids, or that has no data, counts for
    /// nothing, and takes its flow from those around it.
    ///
    /// ```
    /// use tiepoint::{Device, Engine, FlowOptions, Image};
    /// let frame = |shift: f32| {
    ///     let shade = |x: f32, y: f32| 0.5 + 0.2 * (0.3 * x).sin() + 0.2 * (0.2 * y + 0.002 * x * x).cos();
    ///     let pixels: Vec<f32> = (0..96 * 64).map(|at| shade((at % 96) as f32 - shift, (at / 96) as f32)).collect();
    ///     Image::new(96, 64, 1, pixels)
    /// };
    /// let flow = Engine::new(Device::Auto)?.flow(&frame(0.0)?, &frame(2.5)?, &FlowOptions::default())?;
    /// let [u, v] = flow.vectors()?[32 * 96 + 48];
    /// assert!((u - 2.5).abs() < 0.1 && v.abs() < 0.1);
    /// # Ok::<(), tiepoint::Error>(())
    /// ```
    pub fn flow(&self, first: &Image<'_>, second: &Image<'_>, options: &FlowOptions) -> Result<Flow> {
        self.flow_inputs(&first.into(), &second.into(), None, options)
    }

    /// As [`Self::flow`], starting from `initial`, such as [`Flow::from_homography`] or the flow of earlier frames.
    ///
    /// `second` is warped by it, and the flow that remains is added, so it may turn or scale the view by any
    /// amount. Unknown vectors count as zero.
    pub fn flow_from(
        &self,
        first: &Image<'_>,
        second: &Image<'_>,
        initial: &Flow,
        options: &FlowOptions,
    ) -> Result<Flow> {
        self.flow_inputs(&first.into(), &second.into(), Some(initial), options)
    }

    /// Ix, Iy and It of two frames as `f32` images, where white is 1 and the stencils are those of the classic preset.
    pub fn flow_derivatives(&self, first: &Image<'_>, second: &Image<'_>) -> Result<[Image<'static>; 3]> {
        let inputs = [first, second].map(Input::from);
        let (format, frames) = FrameFormat::of_pair(self, &inputs[0], &inputs[1])?;
        let derivatives = match self.gpu()? {
            Some(gpu) => pipeline::derivatives(&mut GpuStages::new(self, self.session(&gpu)?, format.size), &frames),
            None => self.parallel(|| pipeline::derivatives(&mut CpuStages::new(self), &frames)),
        };
        let [width, height] = format.size;
        let [ix, iy, it] = derivatives?.map(|values| Image::new(width, height, 1, values));
        Ok([ix?, iy?, it?])
    }

    /// The flow from the last frame of `sequence` to `frame`, which then becomes the last. It equals that of
    /// [`Self::flow`] for the two, under the intensity range of the sequence's first frame. A sequence must stay with
    /// one engine, and an error leaves it as it was.
    pub fn flow_next(&self, sequence: &mut FlowSequence, frame: &Image<'_>) -> Result<Flow> {
        self.flow_next_input(sequence, &frame.into())
    }

    /// [`FlowSequence::new`], for a file or a frame on a GPU too.
    pub fn flow_sequence(&self, first: &Input<'_>, options: &FlowOptions) -> Result<FlowSequence> {
        FlowSequence::begin(first, first.pixels(self, first.range_within_mask(self)?)?.on_host(self)?, options)
    }

    /// [`Self::flow_next`], for a file or a frame on a GPU too.
    pub fn flow_next_input(&self, sequence: &mut FlowSequence, frame: &Input<'_>) -> Result<Flow> {
        let FlowSequence { options, format, last } = &*sequence;
        format.check(self, frame)?;
        let start = match last {
            LastFrame::First(grey) => Start::Frame(&format.frame(self, grey)?),
            LastFrame::Later(pyramid) => Start::Pyramid(pyramid),
        };
        let (flow, pyramid) = self.advance(format, start, &format.pixels(self, frame)?, None, options)?;
        sequence.last = LastFrame::Later(pyramid);
        Ok(flow)
    }

    /// [`Self::flow`] or [`Self::flow_from`], for files and for frames on a GPU too.
    pub fn flow_inputs(
        &self,
        first: &Input<'_>,
        second: &Input<'_>,
        initial: Option<&Flow>,
        options: &FlowOptions,
    ) -> Result<Flow> {
        options.check()?;
        let (format, [first, second]) = FrameFormat::of_pair(self, first, second)?;
        let (flow, _) = self.advance(&format, Start::Frame(&format.frame(self, &first)?), &second, initial, options)?;
        Ok(flow)
    }

    /// The flow to `frame`, and the pyramid of `frame`.
    fn advance(
        &self,
        format: &FrameFormat,
        start: Start<'_>,
        frame: &Pixels<'_>,
        initial: Option<&Flow>,
        options: &FlowOptions,
    ) -> Result<(Flow, FramePyramid)> {
        let gpu = self.gpu()?;
        let frame = &format.frame(self, frame)?;
        let plan = &FlowPlan::new(format.size, options);
        let guess = initial.map(|initial| guess(format.size, initial)).transpose()?;
        let gone = || Error::Device("the device that held the last frame is gone; start a new sequence".into());
        let flow = |field| Flow::from_parts(format.size[0], format.size[1], field, Some(format.range));
        match gpu {
            None => {
                let earlier = match start {
                    Start::Frame(first) => Earlier::Frame(first),
                    Start::Pyramid(FramePyramid::Cpu(levels)) => Earlier::Pyramid(levels),
                    Start::Pyramid(FramePyramid::Gpu(..)) => return Err(gone()),
                };
                let stages = &mut CpuStages::new(self);
                let advanced = self.parallel(|| pipeline::advance(stages, plan, earlier, frame, guess.as_deref()))?;
                Ok((flow(advanced.field), FramePyramid::Cpu(advanced.pyramid)))
            }
            Some(gpu) => {
                let earlier = match start {
                    Start::Frame(first) => Earlier::Frame(first),
                    Start::Pyramid(FramePyramid::Gpu(owner, levels)) if Arc::ptr_eq(owner, &gpu) => {
                        Earlier::Pyramid(levels)
                    }
                    Start::Pyramid(_) => return Err(gone()),
                };
                let stages = &mut GpuStages::new(self, self.session(&gpu)?, format.size);
                let advanced = pipeline::advance(stages, plan, earlier, frame, guess.as_deref())?;
                Ok((flow(advanced.field), FramePyramid::Gpu(gpu, advanced.pyramid)))
            }
        }
    }
}

/// The vectors of `initial`, all finite and within reach.
fn guess([width, height]: Size, initial: &Flow) -> Result<Vec<[f32; 2]>> {
    if [initial.width(), initial.height()] != [width, height] {
        let given = format!("{} × {}", initial.width(), initial.height());
        return Err(Error::InvalidInput(format!("the frames are {width} × {height}, and the initial flow {given}")));
    }
    let farthest = FARTHEST_GUESS * width.max(height) as f32;
    let tame = |vector: &[f32; 2]| {
        if is_known(vector) { vector.map(|part| part.clamp(-farthest, farthest)) } else { [0.0; 2] }
    };
    Ok(initial.vectors()?.iter().map(tame).collect())
}

/// The levels of a frame, on the back end that made them.
enum FramePyramid {
    Cpu(Pyramid<Plane>),
    Gpu(Arc<Gpu>, Pyramid<DeviceImage>),
}

/// What a flow starts from.
enum Start<'a> {
    Frame(&'a Frame<'a>),
    Pyramid(&'a FramePyramid),
}

enum LastFrame {
    /// It waits on the host for the second, and for an engine.
    First(Pixels<'static>),
    Later(FramePyramid),
}

/// The flow from each frame of a video to the next. Each frame is uploaded once, and its pyramid built once.
pub struct FlowSequence {
    options: FlowOptions,
    format: FrameFormat,
    last: LastFrame,
}

impl FlowSequence {
    /// Begins with `first`, whose size and intensity range all frames share.
    pub fn new(first: &Image<'_>, options: &FlowOptions) -> Result<Self> {
        Self::begin(&first.into(), Grey::with_range(first, Grey::range_within_mask(first)?), options)
    }

    fn begin(first: &Input<'_>, grey: Grey<'_>, options: &FlowOptions) -> Result<Self> {
        options.check()?;
        let format = FrameFormat::new(first, grey.range)?;
        Ok(Self { options: options.clone(), format, last: LastFrame::First(Pixels::Host(grey.into_owned())) })
    }
}

impl std::fmt::Debug for FlowSequence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [width, height] = self.format.size;
        write!(f, "FlowSequence({width} × {height}, {})", self.options.preset)
    }
}
