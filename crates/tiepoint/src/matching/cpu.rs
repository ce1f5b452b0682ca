//! Matching on the CPU.

use rayon::prelude::*;

use super::guide::Gate;
use super::set::Set;
use super::{Finish, dense, guided};
use crate::engine::Engine;
use crate::error::Result;

pub(super) fn search<T: Send>(
    engine: &Engine,
    pairs: &[[Set; 2]],
    gate: Option<&Gate>,
    finish: Finish<T>,
) -> Result<Vec<T>> {
    let search_one = |&sets: &[Set; 2]| {
        let rows = match gate {
            Some(gate) => guided::search(engine, sets, gate)?,
            None => dense::search(engine, sets)?,
        };
        Ok(finish(&rows, sets[0].descriptors.element()))
    };
    engine.stage("match", || engine.parallel(|| pairs.par_iter().map(search_one).collect()))
}
