//! The stages on the CPU.

use fearless_simd::{Level, dispatch};

use super::pipeline::{Frames, Stages};
use super::plan::{Energy, Plan, Size};
use super::plane::Plane;
use super::schedule::Step;
use super::{equations, median, resample, search, solve};
use crate::image::Grey;
use crate::{Engine, Result};

/// It must be used inside [`Engine::parallel`].
pub(super) struct Cpu<'a>(pub &'a Engine);

impl Cpu<'_> {
    /// The most that a flow of `size` holds at once: two pyramids, two flows, a warped frame and two solver states.
    pub fn bytes_needed([width, height]: Size) -> usize {
        (size_of::<f32>() * Plane::stride(width)).saturating_mul(height).saturating_mul(3 + 4 + 1 + 8)
    }

    /// Ix, Iy and It, row by row.
    pub fn derivatives(&mut self, frames: &[Grey; 2]) -> Result<[Vec<f32>; 3]> {
        let (first, second) = (self.load(&frames[0], 0.0)?, self.load(&frames[1], 0.0)?);
        let terms = Plane::build(first.size(), 4, |band| {
            dispatch!(self.0.simd(), simd => for y in band.rows.clone() {
                equations::quadratic(simd, &first, &second, y, 1.0, band.lines(y));
            });
            Ok(())
        })?;
        Ok([0, 1, 2].map(|term| (0..terms.height as isize).map(|y| terms.pixels(y, term)).collect::<Vec<_>>().concat()))
    }

    /// A guess at the flow as a Laplacian pyramid: what each level adds to the enlarged level above it.
    pub fn details(&self, plan: &Plan, vectors: &[[f32; 2]]) -> Result<Vec<Vec<[f32; 2]>>> {
        let (simd, size @ [width, height]) = (self.0.simd(), plan.levels[0].size);
        // Near its horizon a homography sends pixels arbitrarily far, and those would swamp their neighbours.
        let farthest = 2.0 * width.max(height) as f32;
        let tame = |component: f32| if component.is_nan() { 0.0 } else { component.clamp(-farthest, farthest) };
        let (mut flow, mut details) = (resample::import(size, |x, y| vectors[y * width + x].map(tame))?, Vec::new());
        for level in &plan.levels[1..] {
            let ratio = plan.ratio(level.size, flow.size());
            let reduced = resample::reduce(simd, &flow, 2, level.size, plan.outer_tap())?;
            let rescaled = |x, y| [0, 1].map(|axis| reduced.pixels(y as isize, axis)[x] / ratio[axis]);
            let coarser = resample::import(level.size, rescaled)?;
            let smooth = resample::export(&resample::enlarge(simd, &coarser, flow.size(), ratio)?);
            let pairs = resample::export(&flow).into_iter().zip(smooth);
            details.push(pairs.map(|(vector, smooth)| [vector[0] - smooth[0], vector[1] - smooth[1]]).collect());
            flow = coarser;
        }
        details.push(resample::export(&flow));
        Ok(details)
    }

    fn stage(&self, name: &str, work: impl FnOnce(Level) -> Result<Plane>) -> Result<Plane> {
        self.0.checkpoint()?;
        self.0.stage(name, || work(self.0.simd()))
    }
}

impl Stages for Cpu<'_> {
    type Plane = Plane;

    fn load(&mut self, frame: &Grey, smoothing: f32) -> Result<Plane> {
        self.stage("pyramid", |level| resample::load(level, frame, smoothing))
    }

    fn reduce(&mut self, image: &Plane, size: Size, outer_tap: f32) -> Result<Plane> {
        self.stage("pyramid", |level| resample::reduce(level, image, 1, size, outer_tap))
    }

    fn add(&mut self, flow: &Plane, vectors: &[[f32; 2]]) -> Result<Plane> {
        resample::import(flow.size(), |x, y| {
            [0, 1].map(|axis| flow.pixels(y as isize, axis)[x] + vectors[y * flow.width + x][axis])
        })
    }

    fn enlarge(&mut self, flow: &Plane, size: Size, ratio: [f32; 2]) -> Result<Plane> {
        self.stage("enlarge", |level| resample::enlarge(level, flow, size, ratio))
    }

    fn shift(&mut self, frames: Frames<Plane>, reach: Size) -> Result<Plane> {
        self.stage("shift", |_| search::shift(frames, reach))
    }

    fn scan(&mut self, frames: Frames<Plane>, flow: &Plane, radius: usize) -> Result<Plane> {
        self.stage("scan", |level| search::scan(level, frames, flow, radius))
    }

    fn propagate(&mut self, frames: Frames<Plane>, flow: &Plane, patch: usize) -> Result<Plane> {
        self.stage("propagate", |level| search::propagate(level, frames, flow, patch))
    }

    fn refine(
        &mut self,
        [first, second]: Frames<Plane>,
        flow: &Plane,
        energy: Energy,
        steps: &[Step],
    ) -> Result<Plane> {
        let warped = self.stage("warp", |level| match energy {
            Energy::Quadratic { .. } => resample::warp::<false>(level, second, flow),
            Energy::Robust(_) => resample::warp::<true>(level, second, flow),
        })?;
        self.stage("solve", |_| solve::solve(self.0, [first, &warped, flow], energy, steps))
    }

    fn median(&mut self, flow: &Plane) -> Result<Plane> {
        self.stage("median", |level| median::median(level, flow))
    }

    fn weighted_median(&mut self, [first, second]: Frames<Plane>, flow: &Plane) -> Result<Plane> {
        let warped = self.stage("warp", |level| resample::warp::<true>(level, second, flow))?;
        self.stage("median", |level| median::weighted_median(level, first, &warped, flow))
    }
}
