//! The calls that compute a flow.

use std::any::{Any, TypeId};
use std::sync::Arc;

use super::cpu::Cpu;
use super::gpu::{self, GpuStages};
use super::pipeline::{estimate, pyramid, pyramid_over};
use super::plan::{Plan, Size};
use super::{Flow, FlowOptions, plane, resample};
use crate::device::{Gpu, Mirrored};
use crate::image::{DevicePixels, Grey, each_sample_type};
use crate::{Engine, Error, Image, Options, Result};

impl Engine {
    /// The motion of each pixel from `first` to `second`, which must have the same size.
    ///
    /// Both frames take the intensity range of the first. Masks are not used, and pixels without data are filled
    /// in from those around them.
    ///
    /// ```
    /// use tiepoint::{Device, Engine, FlowOptions, Image};
    /// let frame = |shift: f32| {
    ///     let shade = |x: f32, y: f32| 0.5 + 0.2 * (0.3 * x).sin() + 0.2 * (0.2 * y + 0.002 * x * x).cos();
    ///     Image::new(96, 64, 1, (0..96 * 64).map(|at| shade((at % 96) as f32 - shift, (at / 96) as f32)).collect::<Vec<_>>())
    /// };
    /// let flow = Engine::new(Device::Auto)?.flow(&frame(0.0)?, &frame(2.5)?, &FlowOptions::default())?;
    /// let [u, v] = flow.vectors()?[32 * 96 + 48];
    /// assert!((u - 2.5).abs() < 0.1 && v.abs() < 0.1);
    /// # Ok::<(), tiepoint::Error>(())
    /// ```
    pub fn flow(&self, first: &Image<'_>, second: &Image<'_>, options: &FlowOptions) -> Result<Flow> {
        self.flow_of_pair([first, second], None, options)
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
        self.flow_of_pair([first, second], Some(initial), options)
    }

    /// Ix, Iy and It of two frames as `f32` images, where white is 1 and the stencils are those of the classic preset.
    pub fn flow_derivatives(&self, first: &Image<'_>, second: &Image<'_>) -> Result<[Image<'static>; 3]> {
        let (shared, gpu) = (Shared::of(first), self.gpu()?);
        let (first, second, [width, height]) = (shared.admit(first)?, shared.admit(second)?, shared.size);
        self.check_room(gpu.as_deref(), shared.size)?;
        let frames = [Grey::new(&first), Grey::new(&second)];
        let [ix, iy, it] = match gpu {
            Some(gpu) => GpuStages::new(self, self.session(&gpu)?, shared.size).derivatives(&frames)?,
            None => self.parallel(|| Cpu(self).derivatives(&frames))?,
        };
        Ok([Image::new(width, height, 1, ix)?, Image::new(width, height, 1, iy)?, Image::new(width, height, 1, it)?])
    }

    /// As [`Self::flow`], for frames that are on `gpu` already and were scaled by `range`.
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub(crate) fn flow_resident(
        &self,
        gpu: &Arc<Gpu>,
        frames: [DevicePixels; 2],
        range: (f64, f64),
        options: &FlowOptions,
    ) -> Result<Flow> {
        options.check()?;
        let [size, other] = frames.each_ref().map(|frame| [frame.width, frame.height]);
        check_same_size(size, other)?;
        self.check_room(Some(gpu), size)?;
        let (plan, mut stages) = (Plan::new(size, options), GpuStages::new(self, self.session(gpu)?, size));
        let [first, second] = frames.map(|frame| {
            let finest = stages.load_resident(frame, plan.smoothing())?;
            pyramid_over(&mut stages, &plan, finest)
        });
        let flow = estimate(&mut stages, &plan, [&first?, &second?], None)?;
        Ok(Flow::from_parts(size[0], size[1], stages.finish(&flow)?, Some(range)))
    }

    fn flow_of_pair(
        &self,
        [first, second]: [&Image<'_>; 2],
        initial: Option<&Flow>,
        options: &FlowOptions,
    ) -> Result<Flow> {
        options.check()?;
        let mut shared = Shared::of(first);
        shared.range = first.range().or(second.range()).unwrap_or(shared.range);
        let (first, second) = (shared.admit(first)?, shared.admit(second)?);
        Ok(self.advance(&shared, Earlier::Image(&first), &second, initial, options)?.0)
    }

    /// The flow to `frame`, and the pyramid of `frame`.
    fn advance(
        &self,
        shared: &Shared,
        earlier: Earlier<'_>,
        frame: &Image<'_>,
        initial: Option<&Flow>,
        options: &FlowOptions,
    ) -> Result<(Flow, Pyramid)> {
        let (gpu, size @ [width, height]) = (self.gpu()?, shared.size);
        self.check_room(gpu.as_deref(), size)?;
        let plan = Plan::new(size, options);
        let guess = initial.map(|initial| guess(size, initial)).transpose()?;
        let grey = Grey::new(frame);
        let (field, levels) = match (gpu, earlier) {
            (None, Earlier::Image(image)) => self.parallel(|| {
                let first = pyramid(&mut Cpu(self), &plan, &Grey::new(image))?;
                self.advance_on_cpu(&plan, &first, &grey, guess.as_deref())
            }),
            (None, Earlier::Pyramid(Pyramid::Cpu(first))) => {
                self.parallel(|| self.advance_on_cpu(&plan, first, &grey, guess.as_deref()))
            }
            (Some(gpu), Earlier::Image(image)) => {
                let (earlier, mut stages) = (Grey::new(image), GpuStages::new(self, self.session(&gpu)?, size));
                let first = pyramid(&mut stages, &plan, &earlier)?;
                advance_on_gpu(gpu, stages, &plan, &first, &grey, guess.as_deref())
            }
            (Some(gpu), Earlier::Pyramid(Pyramid::Gpu(owner, first))) if Arc::ptr_eq(&gpu, owner) => {
                let stages = GpuStages::new(self, self.session(&gpu)?, size);
                advance_on_gpu(gpu, stages, &plan, first, &grey, guess.as_deref())
            }
            _ => Err(Error::Device("the device that held the last frame is gone; start a new sequence".into())),
        }?;
        Ok((Flow::from_parts(width, height, field, Some(shared.range)), levels))
    }

    fn advance_on_cpu(
        &self,
        plan: &Plan,
        first: &[plane::Plane],
        frame: &Grey,
        guess: Option<&[[f32; 2]]>,
    ) -> Result<(Mirrored<f32>, Pyramid)> {
        let second = pyramid(&mut Cpu(self), plan, frame)?;
        let flow = estimate(&mut Cpu(self), plan, [first, &second], guess)?;
        Ok((Mirrored::on_host(resample::export(&flow).into_flattened()), Pyramid::Cpu(second)))
    }

    /// Refuses a flow that cannot fit, before anything is allocated for it.
    fn check_room(&self, gpu: Option<&Gpu>, size @ [width, height]: Size) -> Result<()> {
        let (largest, total) = gpu.map_or((0, Cpu::bytes_needed(size)), |_| GpuStages::bytes_needed(size));
        let (needed, allowed) = (|bytes: usize| bytes.div_ceil(1 << 20), |bytes: usize| bytes >> 20);
        let cause = if total > self.memory_budget() {
            format!("{} MiB, and memory_budget is {} MiB", needed(total), allowed(self.memory_budget()))
        } else if let Some(binding) = gpu.map(|gpu| gpu.limits().binding).filter(|&binding| largest > binding) {
            format!("a buffer of {} MiB, and {} allows {} MiB", needed(largest), self.device(), allowed(binding))
        } else if gpu.is_some() && width.max(height) > gpu::LONGEST_SIDE {
            format!("the CPU, as a GPU takes sides up to {}", gpu::LONGEST_SIDE)
        } else {
            return Ok(());
        };
        Err(Error::OutOfMemory(format!("a flow of {width} × {height} needs {cause}")))
    }
}

/// The vectors of `initial`, all finite and within reach: near its horizon a homography sends pixels anywhere.
fn guess([width, height]: Size, initial: &Flow) -> Result<Vec<[f32; 2]>> {
    if (initial.width(), initial.height()) != (width, height) {
        let given = format!("{} × {}", initial.width(), initial.height());
        return Err(Error::InvalidInput(format!("the frames are {width} × {height}, and the initial flow {given}")));
    }
    let farthest = 16.0 * width.max(height) as f32;
    let tame = |component: f32| if component.is_nan() { 0.0 } else { component.clamp(-farthest, farthest) };
    Ok(initial.vectors()?.iter().map(|vector| vector.map(tame)).collect())
}

fn advance_on_gpu(
    gpu: Arc<Gpu>,
    mut stages: GpuStages<'_>,
    plan: &Plan,
    first: &[gpu::Plane],
    frame: &Grey,
    guess: Option<&[[f32; 2]]>,
) -> Result<(Mirrored<f32>, Pyramid)> {
    let second = pyramid(&mut stages, plan, frame)?;
    let flow = estimate(&mut stages, plan, [first, &second], guess)?;
    Ok((stages.finish(&flow)?, Pyramid::Gpu(gpu, second)))
}

/// What all frames take from the first.
struct Shared {
    size: Size,
    range: (f64, f64),
    sample_type: TypeId,
}

impl Shared {
    fn of(first: &Image<'_>) -> Self {
        Self { size: [first.width(), first.height()], range: Grey::range_of(first), sample_type: sample_type(first) }
    }

    /// `frame` with the shared range, unless it states its own or has another type of samples.
    fn admit<'a>(&self, frame: &'a Image<'_>) -> Result<Image<'a>> {
        check_same_size(self.size, [frame.width(), frame.height()])?;
        match frame.range().is_none() && sample_type(frame) == self.sample_type {
            true => frame.view().with_range(self.range.0, self.range.1),
            false => Ok(frame.view()),
        }
    }
}

fn check_same_size([width, height]: Size, other: Size) -> Result<()> {
    if [width, height] == other {
        return Ok(());
    }
    Err(Error::InvalidInput(format!("the frames differ in size: {width} × {height} and {} × {}", other[0], other[1])))
}

fn sample_type(image: &Image<'_>) -> TypeId {
    each_sample_type!(image.samples(), values => values[0].type_id())
}

enum Pyramid {
    Cpu(Vec<plane::Plane>),
    Gpu(Arc<Gpu>, Vec<gpu::Plane>),
}

/// The frame that a flow starts from.
#[derive(Clone, Copy)]
enum Earlier<'a> {
    Image(&'a Image<'a>),
    Pyramid(&'a Pyramid),
}

/// The flow from each frame of a video to the next. Each frame is uploaded once, and its pyramid built once.
pub struct FlowSequence {
    options: FlowOptions,
    shared: Shared,
    /// The first frame waits here for the second.
    first: Option<Image<'static>>,
    last: Option<Pyramid>,
}

impl FlowSequence {
    /// Begins with `first`, whose size and intensity range all frames share.
    pub fn new(first: &Image<'_>, options: &FlowOptions) -> Result<Self> {
        options.check()?;
        let shared = Shared::of(first);
        Ok(Self { options: options.clone(), first: Some(shared.admit(first)?.into_owned()), shared, last: None })
    }
}

impl Engine {
    /// The flow from the last frame of `sequence` to `frame`, which then becomes the last. It equals that of
    /// [`Self::flow`] for the two. A sequence must stay with one engine, and an error leaves it as it was.
    pub fn flow_next(&self, sequence: &mut FlowSequence, frame: &Image<'_>) -> Result<Flow> {
        let earlier = sequence.last.as_ref().map(Earlier::Pyramid).or(sequence.first.as_ref().map(Earlier::Image));
        let (shared, earlier) = (&sequence.shared, earlier.expect("a sequence has a frame"));
        let (flow, levels) = self.advance(shared, earlier, &shared.admit(frame)?, None, &sequence.options)?;
        (sequence.first, sequence.last) = (None, Some(levels));
        Ok(flow)
    }
}

impl std::fmt::Debug for FlowSequence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "FlowSequence({} × {}, {})", self.shared.size[0], self.shared.size[1], self.options.preset)
    }
}
