//! Spreading CPU work over the engine's threads.

use std::sync::Mutex;

use rayon::prelude::*;

use crate::engine::Engine;
use crate::error::Result;
use crate::locks::lock;

/// Maps `jobs` on all threads, with one scratch value for each thread and not for each of rayon's splits.
pub(super) fn in_order<J: Send, S, T: Send>(
    engine: &Engine,
    jobs: Vec<J>,
    new_scratch: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, J) -> T + Sync,
) -> Result<Vec<T>> {
    let workers = engine.threads().min(jobs.len());
    let mut results: Vec<Option<T>> = jobs.iter().map(|_| None).collect();
    let queue = Mutex::new(jobs.into_iter().zip(&mut results));
    let next_job = || lock(&queue).next();
    run_workers(workers, &|| {
        let mut scratch = new_scratch();
        while let Some((job, result)) = next_job() {
            engine.checkpoint()?;
            *result = Some(work(&mut scratch, job));
        }
        Ok(())
    })?;
    drop(queue);
    Ok(results.into_iter().flatten().collect())
}

/// Not generic, so that rayon's plumbing is compiled once.
fn run_workers(count: usize, worker: &(dyn Fn() -> Result<()> + Sync)) -> Result<()> {
    (0..count).into_par_iter().with_max_len(1).try_for_each(|_| worker())
}
