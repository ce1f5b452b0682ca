//! Spreading CPU work over the engine's threads.

use rayon::prelude::*;

use crate::{Engine, Result};

/// Maps `jobs` on all threads, with one scratch value for each thread and not for each of rayon's splits.
pub(super) fn in_order<J: Send, S, T: Send>(
    engine: &Engine,
    jobs: Vec<J>,
    scratch: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, J) -> T + Sync,
) -> Result<Vec<T>> {
    let workers = engine.threads().min(jobs.len());
    let queue = std::sync::Mutex::new(jobs.into_iter().enumerate());
    let worker = |_| {
        let mut scratch = scratch();
        let jobs = std::iter::from_fn(|| crate::device::lock(&queue).next());
        jobs.map(|(index, job)| engine.checkpoint().map(|()| (index, work(&mut scratch, job)))).collect()
    };
    let done: Vec<Vec<_>> = (0..workers).into_par_iter().with_max_len(1).map(worker).collect::<Result<_>>()?;
    let mut done: Vec<_> = done.into_iter().flatten().collect();
    done.sort_unstable_by_key(|result| result.0);
    Ok(done.into_iter().map(|result| result.1).collect())
}
