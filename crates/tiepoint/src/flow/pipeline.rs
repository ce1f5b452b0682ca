//! The coarse-to-fine loop, written once for the CPU and the GPUs.

use super::options::Preset;
use super::plan::{Energy, FlowPlan, Size, TINY_AREA};
use super::schedule::Step;
use crate::device::Mirrored;
use crate::error::Result;
use crate::image::Pixels;

/// One level of the first frame and of the second.
pub(super) type Frames<'a, I> = [&'a I; 2];

/// `accurate` takes its costly median after the last warp of a level, and after every this many before that.
const WARPS_A_MEDIAN: usize = 3;

/// The stages as a back end runs them. Each is explained at its CPU function, which has the same name.
pub(super) trait Stages {
    type Image;
    type Flow;

    fn load(&mut self, frame: &Pixels, smoothing: f32) -> Result<Self::Image>;
    fn reduce(&mut self, image: &Self::Image, size: Size, outer_tap: f32) -> Result<Self::Image>;
    fn import(&mut self, vectors: &[[f32; 2]], size: Size) -> Result<Self::Flow>;
    fn export(&mut self, flow: &Self::Flow) -> Result<Mirrored<f32>>;
    /// Ix, Iy and It of the quadratic energy, row by row.
    fn derivatives(&mut self, frames: Frames<Self::Image>) -> Result<[Vec<f32>; 3]>;
    fn prewarp(&mut self, frames: Frames<Self::Image>, guess: &Self::Flow) -> Result<Self::Image>;
    fn compose(&mut self, rest: &Self::Flow, guess: &Self::Flow) -> Result<Self::Flow>;
    fn enlarge(&mut self, flow: &Self::Flow, size: Size, ratio: [f32; 2]) -> Result<Self::Flow>;
    fn shift(&mut self, frames: Frames<Self::Image>, reach: Size) -> Result<Self::Flow>;
    fn scan(&mut self, frames: Frames<Self::Image>, flow: &Self::Flow, radius: usize) -> Result<Self::Flow>;
    fn propagate(&mut self, frames: Frames<Self::Image>, flow: &Self::Flow, patch: usize) -> Result<Self::Flow>;
    /// Warps the second frame, linearises `energy` there, and solves.
    fn refine(
        &mut self,
        frames: Frames<Self::Image>,
        flow: &Self::Flow,
        energy: Energy,
        steps: &[Step],
    ) -> Result<Self::Flow>;
    fn median(&mut self, flow: &Self::Flow) -> Result<Self::Flow>;
    fn weighted_median(&mut self, frames: Frames<Self::Image>, flow: &Self::Flow) -> Result<Self::Flow>;
}

/// The frame that a flow starts from.
pub(super) enum Earlier<'a, I> {
    Pixels(&'a Pixels<'a>),
    Pyramid(&'a [I]),
}

/// The flow to a frame, and the levels of that frame, from which the next flow of a sequence starts.
pub(super) struct Advanced<I> {
    pub field: Mirrored<f32>,
    pub pyramid: Vec<I>,
}

pub(super) fn advance<S: Stages>(
    stages: &mut S,
    plan: &FlowPlan,
    earlier: Earlier<S::Image>,
    frame: &Pixels,
    guess: Option<&[[f32; 2]]>,
) -> Result<Advanced<S::Image>> {
    let first = match earlier {
        Earlier::Pixels(pixels) => &pyramid(stages, plan, pixels)?,
        Earlier::Pyramid(levels) => levels,
    };
    let second = pyramid(stages, plan, frame)?;
    let flow = match guess {
        Some(guess) => from_guess(stages, plan, first, &second, guess)?,
        None => coarse_to_fine(stages, plan, first, &second)?,
    };
    Ok(Advanced { field: stages.export(&flow)?, pyramid: second })
}

/// [`Stages::derivatives`] of the frames as they are.
pub(super) fn derivatives(stages: &mut impl Stages, [first, second]: &[Pixels; 2]) -> Result<[Vec<f32>; 3]> {
    let first = stages.load(first, 0.0)?;
    let second = stages.load(second, 0.0)?;
    stages.derivatives([&first, &second])
}

/// The levels of a frame, the finest first.
fn pyramid<S: Stages>(stages: &mut S, plan: &FlowPlan, frame: &Pixels) -> Result<Vec<S::Image>> {
    let finest = stages.load(frame, plan.smoothing())?;
    pyramid_over(stages, plan, finest)
}

fn pyramid_over<S: Stages>(stages: &mut S, plan: &FlowPlan, finest: S::Image) -> Result<Vec<S::Image>> {
    let mut levels = vec![finest];
    for (finer, level) in plan.levels[1..].iter().enumerate() {
        levels.push(stages.reduce(&levels[finer], level.size, plan.outer_tap())?);
    }
    Ok(levels)
}

/// The second frame is first warped by the guess, so that what remains to be found is small and smooth even where
/// the guess turns or scales the view.
fn from_guess<S: Stages>(
    stages: &mut S,
    plan: &FlowPlan,
    first: &[S::Image],
    second: &[S::Image],
    guess: &[[f32; 2]],
) -> Result<S::Flow> {
    let guess = stages.import(guess, plan.levels[0].size)?;
    let warped = stages.prewarp([&first[0], &second[0]], &guess)?;
    let warped = pyramid_over(stages, plan, warped)?;
    let rest = coarse_to_fine(stages, plan, first, &warped)?;
    stages.compose(&rest, &guess)
}

fn coarse_to_fine<S: Stages>(
    stages: &mut S,
    plan: &FlowPlan,
    first: &[S::Image],
    second: &[S::Image],
) -> Result<S::Flow> {
    let top = plan.levels.len() - 1;
    let [width, height] = plan.levels[top].size;
    // A shift of a third of each side leaves nearly half of the frames to compare.
    let searches = !plan.is_classic() && width * height <= TINY_AREA;
    let reach = if searches { [width / 3, height / 3] } else { [0, 0] };
    let mut flow = stages.shift([&first[top], &second[top]], reach)?;
    for (index, level) in plan.levels.iter().enumerate().rev() {
        let frames = [&first[index], &second[index]];
        if let Some(coarser) = plan.levels.get(index + 1) {
            flow = stages.enlarge(&flow, level.size, plan.ratio(coarser.size, level.size))?;
        }
        if level.scan_radius > 0 {
            flow = stages.scan(frames, &flow, level.scan_radius)?;
        }
        for warp in 0..level.warps {
            if warp < level.propagations {
                flow = stages.propagate(frames, &flow, level.patch)?;
            }
            flow = stages.refine(frames, &flow, plan.energy, &level.steps)?;
            let warps_left = level.warps - 1 - warp;
            flow = match plan.preset {
                Preset::Accurate if warps_left % WARPS_A_MEDIAN == 0 => stages.weighted_median(frames, &flow)?,
                Preset::Fast if warps_left == 0 => stages.median(&flow)?,
                _ => flow,
            };
        }
    }
    Ok(flow)
}
