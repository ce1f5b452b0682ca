//! Running a collection's tasks on the devices of this machine. The calling thread loads and stores.

use super::progress::Progress;
use super::scheduler::{Assignment, Scheduler};
use super::store::Store;
use super::task::Task;
use crate::device::Device;
use crate::engine::Engine;
use crate::error::Result;
use crate::workers::{thread_count, with_workers};

/// About as many pairs of 8,192 features as the matcher takes in one launch.
const GPU_PAIRS_PER_TASK: usize = 32;
/// On the CPU a task has a pair for each thread, and at least this many, so that one write serves several.
const FEWEST_PAIRS_PER_TASK: usize = 4;
/// One task at work and one in waiting, so that no thread idles while an outcome is stored.
const TASKS_A_THREAD: usize = 2;

/// How many pairs a task should have on `engines`, which must not be empty.
pub(crate) fn local_pairs_per_task(engines: &[Engine]) -> usize {
    let has_gpu = engines.iter().any(|engine| engine.device().device != Device::Cpu);
    if has_gpu { GPU_PAIRS_PER_TASK } else { engines[0].threads().max(FEWEST_PAIRS_PER_TASK) }
}

/// Runs every task of a scheduler that was made for as many devices as there are `engines`.
pub(crate) fn run_locally<S: Store>(
    scheduler: &mut Scheduler<S>,
    engines: &[Engine],
    report: &mut dyn FnMut(Progress),
) -> Result<()> {
    let engine = &engines[0];
    let options = scheduler.options().clone();
    let capacity = TASKS_A_THREAD * engines.iter().map(thread_count).sum::<usize>();
    let work = |engine: &Engine, task: Task| task.run(engine, &options);
    with_workers(engines, capacity, work, |workers| {
        loop {
            while !workers.is_full()
                && let Some(Assignment { device, task }) = engine.stage("load", || scheduler.next(engine, report))?
            {
                workers.submit(device, task);
            }
            let Some(outcome) = workers.take_oldest()? else { return Ok(()) };
            report(engine.stage("write", || scheduler.accept(outcome?))?);
        }
    })
}
