//! The stages on a GPU. They only list their kernels; the whole flow then runs as one recording.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::pipeline::{Frames, Stages};
use super::plan::{Energy, Robust, Size};
use super::schedule::Step;
use super::search::CELL;
use crate::device::{Buffer, Commands, Kernel, Mirrored, Session, kernel};
use crate::image::{DevicePixels, Grey};
use crate::{Engine, Result};

/// The pixels that a workgroup of the solver holds, of which a rim of one for each step goes stale.
const TILE: Size = [64, 32];
const STEPS_A_LAUNCH: usize = 8;
/// The longest side of a frame; a workgroup of the search covers this many rows or more, 65,535 times at most.
pub(super) const LONGEST_SIDE: usize = 65_535 * CELL;

/// Rows without gaps, of one, two or four floats a pixel.
#[derive(Clone)]
pub(super) struct Plane {
    /// Shared, so that the list of work buffers can tell which are free.
    buffer: Arc<Buffer>,
    size: Size,
}

pub(super) struct GpuStages<'a> {
    engine: &'a Engine,
    session: Session,
    commands: Commands,
    /// Buffers for the finest level, which the coarser ones use too, with their floats a pixel.
    work: Vec<(usize, Arc<Buffer>)>,
    finest: Size,
    /// Pixel steps of the solver in `commands`.
    listed: usize,
}

/// The scalars of every kernel but the solver; see `Grid` in `common.slang`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Grid {
    size: [u32; 2],
    counts: [u32; 2],
    values: [f32; 3],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Launch {
    steps: [Step; STEPS_A_LAUNCH],
    size: [u32; 2],
    count: u32,
    is_first: u32,
    is_last: u32,
}

fn grid(size: Size, counts: [usize; 2], values: &[f32]) -> Grid {
    let values = std::array::from_fn(|index| values.get(index).copied().unwrap_or_default());
    Grid { size: size.map(|side| side as u32), counts: counts.map(|count| count as u32), values }
}

impl<'a> GpuStages<'a> {
    /// Bytes in the largest buffer, and in all: two inputs, three pyramids, three flows, the equations and two
    /// solver states.
    pub fn bytes_needed([width, height]: Size) -> (usize, usize) {
        let plane = (size_of::<f32>() * width).saturating_mul(height);
        (plane.saturating_mul(4), plane.saturating_mul(2 + 4 + 6 + 8 + 8))
    }

    pub fn new(engine: &'a Engine, session: Session, finest: Size) -> Self {
        Self { engine, session, commands: Commands::default(), work: Vec::new(), finest, listed: 0 }
    }

    /// Runs what was listed, and waits for it.
    pub fn run(&mut self) -> Result<()> {
        self.session.run(&std::mem::take(&mut self.commands))?;
        self.session.wait()
    }

    /// Runs what was listed, and leaves `flow` on the device.
    pub fn finish(mut self, flow: &Plane) -> Result<Mirrored<f32>> {
        self.run()?;
        Ok(Mirrored::on_device(&self.session, Buffer::clone(&flow.buffer), 2 * flow.size[0] * flow.size[1]))
    }

    /// Ix, Iy and It, row by row.
    pub fn derivatives(&mut self, frames: &[Grey; 2]) -> Result<[Vec<f32>; 3]> {
        let (first, second) = (self.load(&frames[0], 0.0)?, self.load(&frames[1], 0.0)?);
        let still = self.shift([&first, &second], [0, 0])?;
        let system = self.equations([&first, &second], &still, Energy::Quadratic { alpha: 1.0 })?;
        self.run()?;
        let terms: Vec<[f32; 4]> = self.session.read(&system[0].buffer, 0..first.size[0] * first.size[1])?;
        Ok([0, 1, 2].map(|term| terms.iter().map(|pixel| pixel[term]).collect()))
    }

    /// As [`Stages::load`], for pixels that are on the device already.
    pub fn load_resident(&mut self, frame: DevicePixels, smoothing: f32) -> Result<Plane> {
        self.commands.stage("pyramid");
        let image = self.image([frame.width, frame.height])?;
        let pixels = Plane { buffer: frame.buffer.into(), size: image.size };
        self.each_pixel(kernel!("flow_load"), &[&pixels, &image], [frame.is_bytes.into(), 0], &[smoothing]);
        Ok(image)
    }

    /// A plane that may outlive this call.
    fn image(&mut self, size: Size) -> Result<Plane> {
        Ok(Plane { buffer: self.session.allocate::<f32>(size[0] * size[1])?.into(), size })
    }

    /// A plane in a work buffer that no other plane is using.
    fn plane(&mut self, size: Size, floats: usize) -> Result<Plane> {
        let free = self.work.iter().position(|(kind, buffer)| *kind == floats && Arc::strong_count(buffer) == 1);
        if free.is_none() {
            self.work.push((floats, self.session.allocate::<f32>(floats * self.finest[0] * self.finest[1])?.into()));
        }
        Ok(Plane { buffer: self.work[free.unwrap_or(self.work.len() - 1)].1.clone(), size })
    }

    /// Lists `kernel` with a thread for each pixel of the last of `planes`.
    fn each_pixel(&mut self, kernel: &'static Kernel, planes: &[&Plane], counts: [usize; 2], values: &[f32]) {
        let size = planes[planes.len() - 1].size;
        self.commands.cover(kernel, [size[0], size[1], 1], &buffers(planes), &grid(size, counts, values));
    }

    fn equations(&mut self, [first, second]: Frames<Plane>, flow: &Plane, energy: Energy) -> Result<Vec<Plane>> {
        self.commands.stage("equations");
        let (kernel, count, values) = match energy {
            Energy::Quadratic { alpha } => (kernel!("flow_quadratic_equations"), 1, [alpha, 0.0, 0.0]),
            Energy::Robust(Robust { alpha, softness, damping }) => {
                (kernel!("flow_robust_equations"), 2, [alpha, softness, damping])
            }
        };
        let system = (0..count).map(|_| self.plane(flow.size, 4)).collect::<Result<Vec<_>>>()?;
        let planes: Vec<_> = [first, second, flow].into_iter().chain(&system).collect();
        let groups = [flow.size[0].div_ceil(32), flow.size[1].div_ceil(16), 1];
        self.commands.dispatch(kernel, groups, &buffers(&planes), &grid(flow.size, [0; 2], &values));
        Ok(system)
    }
}

fn buffers<'p>(planes: &[&'p Plane]) -> Vec<&'p Buffer> {
    planes.iter().map(|plane| &*plane.buffer).collect()
}

impl Stages for GpuStages<'_> {
    type Plane = Plane;

    fn load(&mut self, frame: &Grey, smoothing: f32) -> Result<Plane> {
        let pixels = frame.upload(&mut self.session)?;
        self.load_resident(pixels, smoothing)
    }

    fn reduce(&mut self, image: &Plane, size: Size, outer_tap: f32) -> Result<Plane> {
        let reduced = self.image(size)?;
        self.each_pixel(kernel!("flow_reduce"), &[image, &reduced], image.size, &[outer_tap]);
        Ok(reduced)
    }

    fn import(&mut self, vectors: &[[f32; 2]], size: Size) -> Result<Plane> {
        Ok(Plane { buffer: self.session.upload(vectors)?.into(), size })
    }

    fn prewarp(&mut self, [first, second]: Frames<Plane>, guess: &Plane) -> Result<Plane> {
        let warped = self.image(first.size)?;
        self.each_pixel(kernel!("flow_prewarp"), &[first, second, guess, &warped], [0; 2], &[]);
        Ok(warped)
    }

    fn compose(&mut self, rest: &Plane, guess: &Plane) -> Result<Plane> {
        let flow = self.plane(rest.size, 2)?;
        self.each_pixel(kernel!("flow_compose"), &[rest, guess, &flow], [0; 2], &[]);
        Ok(flow)
    }

    fn enlarge(&mut self, flow: &Plane, size: Size, ratio: [f32; 2]) -> Result<Plane> {
        self.commands.stage("enlarge");
        let enlarged = self.plane(size, 2)?;
        self.each_pixel(kernel!("flow_enlarge"), &[flow, &enlarged], flow.size, &ratio);
        Ok(enlarged)
    }

    fn shift(&mut self, [first, second]: Frames<Plane>, reach: Size) -> Result<Plane> {
        self.commands.stage("shift");
        let (flow, scalars) = (self.plane(first.size, 2)?, grid(first.size, reach, &[]));
        if reach == [0, 0] {
            self.commands.clear(&flow.buffer);
            return Ok(flow);
        }
        let costs = self.image(reach.map(|reach| 2 * reach + 1))?;
        let groups = [costs.size[0], costs.size[1], 1];
        self.commands.dispatch(kernel!("flow_shift_costs"), groups, &buffers(&[first, second, &costs]), &scalars);
        self.commands.dispatch(kernel!("flow_shift"), [1; 3], &buffers(&[&costs, &flow]), &scalars);
        Ok(flow)
    }

    fn scan(&mut self, [first, second]: Frames<Plane>, flow: &Plane, radius: usize) -> Result<Plane> {
        self.commands.stage("scan");
        let (chosen, [across, down]) = (self.plane(flow.size, 2)?, flow.size.map(|side| side.div_ceil(CELL)));
        let (planes, scalars) = ([first, second, flow, &chosen], grid(flow.size, [radius, 0], &[]));
        self.commands.dispatch(kernel!("flow_scan"), [across, down, 1], &buffers(&planes), &scalars);
        Ok(chosen)
    }

    fn propagate(&mut self, [first, second]: Frames<Plane>, flow: &Plane, patch: usize) -> Result<Plane> {
        self.commands.stage("propagate");
        let chosen = self.plane(flow.size, 2)?;
        let kernel = if patch == 4 { kernel!("flow_propagate_4") } else { kernel!("flow_propagate_8") };
        self.each_pixel(kernel, &[first, second, flow, &chosen], [0; 2], &[]);
        Ok(chosen)
    }

    fn refine(&mut self, frames: Frames<Plane>, flow: &Plane, energy: Energy, steps: &[Step]) -> Result<Plane> {
        /// Work is sent off in pieces of about this many pixel steps, so that a long call can be interrupted.
        const LONG_WORK: usize = 1 << 33;
        let (system, size) = (self.equations(frames, flow, energy)?, flow.size);
        self.commands.stage("solve");
        let kernel = match energy {
            Energy::Quadratic { .. } => kernel!("flow_quadratic_solve"),
            Energy::Robust(_) => kernel!("flow_robust_solve"),
        };
        let (result, mut state) = (self.plane(size, 2)?, self.plane(size, 4)?);
        let launches = steps.len().div_ceil(STEPS_A_LAUNCH);
        for (index, steps) in steps.chunks(STEPS_A_LAUNCH).enumerate() {
            let (count, next) = (steps.len(), self.plane(size, 4)?);
            let mut launch = Launch {
                size: size.map(|side| side as u32),
                count: count as u32,
                is_first: (index == 0).into(),
                is_last: (index + 1 == launches).into(),
                ..Launch::zeroed()
            };
            launch.steps[..count].copy_from_slice(steps);
            let [across, down] = [0, 1].map(|axis| size[axis].div_ceil(TILE[axis] - 2 * count));
            let planes: Vec<_> = system.iter().chain([flow, &state, &next, &result]).collect();
            self.commands.dispatch(kernel, [across, down, 1], &buffers(&planes), &launch);
            state = next;
        }
        self.listed += steps.len() * (size[0] * size[1]).max(1 << 19);
        if self.listed > LONG_WORK {
            self.listed = 0;
            self.run()?;
            self.engine.checkpoint()?;
        }
        Ok(result)
    }

    fn median(&mut self, flow: &Plane) -> Result<Plane> {
        self.commands.stage("median");
        let filtered = self.plane(flow.size, 2)?;
        self.each_pixel(kernel!("flow_median"), &[flow, &filtered], [0; 2], &[]);
        Ok(filtered)
    }

    fn weighted_median(&mut self, [first, second]: Frames<Plane>, flow: &Plane) -> Result<Plane> {
        self.commands.stage("median");
        let (samples, filtered) = (self.plane(flow.size, 4)?, self.plane(flow.size, 2)?);
        self.each_pixel(kernel!("flow_visibility"), &[first, second, flow, &samples], [0; 2], &[]);
        self.each_pixel(kernel!("flow_weighted_median"), &[&samples, &filtered], [0; 2], &[]);
        Ok(filtered)
    }
}
