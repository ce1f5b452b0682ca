//! The layers on the CPU. A row of a result never depends on which thread makes it, or with which other rows.

mod attention;
pub(crate) mod lanes;
mod linear;
mod maps;
mod normalize;
pub(crate) mod product;

use rayon::prelude::*;

use super::layers::{Comparison, Finish, Heads, Layers, Role, Shape, Span};
use super::parameters::{Layer, Norm, Parameters};
use crate::engine::Engine;
use crate::error::{Error, Result};

/// Rows in a task. They stay in the second-level cache while a layer's weights pass over them.
const BAND: usize = 96;

pub(crate) struct HostMatrix {
    pub shape: Shape,
    pub values: Vec<f32>,
}

impl HostMatrix {
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.values[row * self.shape.channels..][..self.shape.channels]
    }
}

/// Writes the rows from a first one on. It is not generic, so that rayon's plumbing is compiled once.
type Fill<'a> = &'a (dyn Fn(usize, &mut [f32]) + Sync);

/// It must be used inside [`Engine::parallel`].
pub(crate) struct CpuLayers<'a> {
    pub engine: &'a Engine,
    pub weights: &'a [f32],
}

impl<'a> CpuLayers<'a> {
    pub fn new(engine: &'a Engine, parameters: &'a Parameters) -> Self {
        Self { engine, weights: parameters.on_host() }
    }

    /// Lets `fill` write bands of so many rows in parallel. They start as zeros.
    pub fn build(&self, stage: &str, shape: Shape, band: usize, fill: Fill) -> Result<HostMatrix> {
        let no_memory = |()| Error::OutOfMemory(format!("a layer of {} values does not fit", shape.len()));
        let mut values = bytemuck::try_zeroed_vec(shape.len()).map_err(no_memory)?;
        let fill_band = |(index, rows): (usize, &mut [f32])| {
            fill(index * band, rows);
            self.engine.checkpoint()
        };
        self.engine
            .stage(stage, || values.par_chunks_mut(band * shape.channels).enumerate().try_for_each(fill_band))?;
        Ok(HostMatrix { shape, values })
    }
}

impl Layers for CpuLayers<'_> {
    type Matrix = HostMatrix;

    fn import(&mut self, values: &[f32], shape: Shape, _: Role) -> Result<HostMatrix> {
        Ok(HostMatrix { shape, values: values.to_vec() })
    }

    fn export(&mut self, matrix: &HostMatrix) -> Result<Vec<f32>> {
        Ok(matrix.values.clone())
    }

    fn regroup(&mut self, matrix: HostMatrix, channels: usize) -> HostMatrix {
        HostMatrix { shape: Shape::list(matrix.shape.len() / channels, channels), ..matrix }
    }

    fn linear(&mut self, layer: Layer, inputs: &[&HostMatrix], finish: Finish<HostMatrix>) -> Result<HostMatrix> {
        linear::linear(self, layer, inputs, &finish)
    }

    fn convolve(&mut self, layer: Layer, map: &HostMatrix, finish: Finish<HostMatrix>) -> Result<HostMatrix> {
        linear::convolve(self, layer, map, &finish)
    }

    fn pool(&mut self, map: &HostMatrix, side: usize) -> Result<HostMatrix> {
        maps::pool(self, map, side)
    }

    fn unfold(&mut self, map: &HostMatrix, offsets: Option<&HostMatrix>) -> Result<HostMatrix> {
        maps::unfold(self, map, offsets)
    }

    fn normalize(&mut self, norm: Norm, input: &HostMatrix) -> Result<HostMatrix> {
        normalize::normalize(self, norm, input)
    }

    fn attend(&mut self, input: &HostMatrix, heads: Heads, spans: &[Span]) -> Result<HostMatrix> {
        self.engine.stage("attend", || attention::attend(self.engine, input, heads, spans))
    }

    fn compare(&mut self, states: &HostMatrix, biases: &[f32], spans: &[Span]) -> Result<Vec<Comparison>> {
        self.engine.stage("compare", || attention::compare(self.engine, states, biases, spans))
    }
}
