//! The weights of a network in one array, in the one layout that every back end reads.
//!
//! A layer's outputs are cut into *panels* of 16. A panel holds, for each input in turn, its weight in each of them.

use std::sync::{Arc, OnceLock};

use half::f16;
use half::vec::HalfFloatVecExt;

use crate::device::{Buffer, Constant, Gpu};
use crate::error::Result;

pub(crate) const PANEL: usize = super::kernels::PANEL as usize;

/// y = W·x + b, while it is being prepared.
pub(crate) struct Dense {
    /// A row for each output.
    pub rows: Vec<Vec<f32>>,
    pub biases: Vec<f32>,
}

impl Dense {
    /// Without biases.
    pub fn new(weights: &[f32], inputs: usize) -> Self {
        let rows: Vec<Vec<f32>> = weights.chunks(inputs).map(<[f32]>::to_vec).collect();
        Self { biases: vec![0.0; rows.len()], rows }
    }

    /// Multiplies one output.
    pub fn scale(&mut self, output: usize, factor: f32) {
        for weight in &mut self.rows[output] {
            *weight *= factor;
        }
        self.biases[output] *= factor;
    }
}

/// Where a layer lies among the parameters.
#[derive(Clone, Copy)]
pub(crate) struct Layer {
    pub inputs: usize,
    /// Filled up with zeros to a multiple of four.
    pub outputs: usize,
    pub start: usize,
    /// They are filled up to whole panels.
    pub biases_start: usize,
}

impl Layer {
    pub fn panels(self) -> usize {
        self.outputs.div_ceil(PANEL)
    }
}

/// Where the gains of a layer norm lie. As many biases follow them.
#[derive(Clone, Copy)]
pub(crate) struct Norm {
    pub start: usize,
}

pub(crate) struct Parameters {
    values: Constant<f32>,
    halves: OnceLock<Constant<u16>>,
}

/// Gathers layers.
#[derive(Default)]
pub(crate) struct Builder(Vec<f32>);

impl Builder {
    pub fn layer(&mut self, dense: &Dense) -> Layer {
        let inputs = dense.rows[0].len();
        let padded = dense.rows.len().next_multiple_of(PANEL);
        let start = self.0.len();
        let biases_start = start + padded * inputs;
        self.0.resize(biases_start + padded, 0.0);
        for (output, row) in dense.rows.iter().enumerate() {
            let first = start + output / PANEL * PANEL * inputs + output % PANEL;
            for (input, &weight) in row.iter().enumerate() {
                self.0[first + input * PANEL] = weight;
            }
            self.0[biases_start + output] = dense.biases[output];
        }
        Layer { inputs, outputs: dense.rows.len().next_multiple_of(4), start, biases_start }
    }

    /// Both have a multiple of 16 values.
    pub fn norm(&mut self, gains: &[f32], biases: &[f32]) -> Norm {
        let start = self.0.len();
        self.0.extend(gains);
        self.0.extend(biases);
        Norm { start }
    }

    pub fn finish(self) -> Parameters {
        Parameters { values: Constant::new(self.0), halves: OnceLock::new() }
    }
}

impl Parameters {
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(super) fn on_host(&self) -> &[f32] {
        self.values.host()
    }

    pub(super) fn on_device(&self, gpu: &Arc<Gpu>) -> Result<Buffer<f32>> {
        self.values.device(gpu)
    }

    pub(super) fn halves_on_device(&self, gpu: &Arc<Gpu>) -> Result<Buffer<u16>> {
        self.halves.get_or_init(|| Constant::new(to_halves(self.on_host()))).device(gpu)
    }
}

/// The bits of each value in half precision.
pub(super) fn to_halves(values: &[f32]) -> Vec<u16> {
    Vec::<f16>::from_f32_slice(values).reinterpret_into()
}
