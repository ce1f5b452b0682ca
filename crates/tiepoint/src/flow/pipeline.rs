//! The coarse-to-fine loop, written once for the CPU and the GPUs.

use super::Preset;
use super::plan::{Energy, Plan, Size, TINY_AREA};
use super::schedule::Step;
use crate::Result;
use crate::image::Grey;

/// One level of the first frame and of the second.
pub(super) type Frames<'a, P> = [&'a P; 2];

/// The stages as a back end runs them. Each is explained at its CPU function, which has the same name.
pub(super) trait Stages {
    /// An image, or a flow.
    type Plane;

    fn load(&mut self, frame: &Grey, smoothing: f32) -> Result<Self::Plane>;
    fn reduce(&mut self, image: &Self::Plane, size: Size, outer_tap: f32) -> Result<Self::Plane>;
    fn import(&mut self, vectors: &[[f32; 2]], size: Size) -> Result<Self::Plane>;
    fn prewarp(&mut self, frames: Frames<Self::Plane>, guess: &Self::Plane) -> Result<Self::Plane>;
    fn compose(&mut self, rest: &Self::Plane, guess: &Self::Plane) -> Result<Self::Plane>;
    fn enlarge(&mut self, flow: &Self::Plane, size: Size, ratio: [f32; 2]) -> Result<Self::Plane>;
    fn shift(&mut self, frames: Frames<Self::Plane>, reach: Size) -> Result<Self::Plane>;
    fn scan(&mut self, frames: Frames<Self::Plane>, flow: &Self::Plane, radius: usize) -> Result<Self::Plane>;
    fn propagate(&mut self, frames: Frames<Self::Plane>, flow: &Self::Plane, patch: usize) -> Result<Self::Plane>;
    /// Warps the second frame, linearises `energy` there, and solves.
    fn refine(
        &mut self,
        frames: Frames<Self::Plane>,
        flow: &Self::Plane,
        energy: Energy,
        steps: &[Step],
    ) -> Result<Self::Plane>;
    fn median(&mut self, flow: &Self::Plane) -> Result<Self::Plane>;
    fn weighted_median(&mut self, frames: Frames<Self::Plane>, flow: &Self::Plane) -> Result<Self::Plane>;
}

/// The levels of a frame, the finest first.
pub(super) fn pyramid<B: Stages>(stages: &mut B, plan: &Plan, frame: &Grey) -> Result<Vec<B::Plane>> {
    let finest = stages.load(frame, plan.smoothing())?;
    pyramid_over(stages, plan, finest)
}

pub(super) fn pyramid_over<B: Stages>(stages: &mut B, plan: &Plan, finest: B::Plane) -> Result<Vec<B::Plane>> {
    let mut levels = vec![finest];
    for (finer, level) in plan.levels[1..].iter().enumerate() {
        levels.push(stages.reduce(&levels[finer], level.size, plan.outer_tap())?);
    }
    Ok(levels)
}

/// The flow between two pyramids. With a guess, the second frame is first warped by it, so that what remains to be
/// found is small and smooth even where the guess turns or scales the view.
pub(super) fn estimate<B: Stages>(
    stages: &mut B,
    plan: &Plan,
    [first, second]: [&[B::Plane]; 2],
    guess: Option<&[[f32; 2]]>,
) -> Result<B::Plane> {
    let Some(guess) = guess else { return coarse_to_fine(stages, plan, first, second) };
    let guess = stages.import(guess, plan.levels[0].size)?;
    let warped = stages.prewarp([&first[0], &second[0]], &guess)?;
    let warped = pyramid_over(stages, plan, warped)?;
    let rest = coarse_to_fine(stages, plan, first, &warped)?;
    stages.compose(&rest, &guess)
}

fn coarse_to_fine<B: Stages>(stages: &mut B, plan: &Plan, first: &[B::Plane], second: &[B::Plane]) -> Result<B::Plane> {
    let top = plan.levels.len() - 1;
    let [width, height] = plan.levels[top].size;
    let searches = !plan.is_classic() && width * height <= TINY_AREA;
    let mut flow =
        stages.shift([&first[top], &second[top]], if searches { [width / 3, height / 3] } else { [0, 0] })?;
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
                Preset::Accurate if warps_left % 3 == 0 => stages.weighted_median(frames, &flow)?,
                Preset::Fast if warps_left == 0 => stages.median(&flow)?,
                _ => flow,
            };
        }
    }
    Ok(flow)
}
