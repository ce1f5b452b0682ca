//! Running a collection's tasks on the devices of this machine.

use super::task::Task;
use super::{Colmap, ColmapSummary, Coordinator, Progress};
use crate::workers::{thread_count, with_workers};
use crate::{Device, Engine, Result};

pub(super) fn run(job: &Colmap, engines: &[Engine], report: &mut dyn FnMut(Progress)) -> Result<ColmapSummary> {
    let engine = &engines[0];
    let has_gpu = engines.iter().any(|engine| engine.device().device != Device::Cpu);
    let pairs_per_task = if has_gpu { 32 } else { engine.threads().max(4) };
    let mut coordinator = Coordinator::open(job, engines.len(), pairs_per_task)?;
    let capacity = engines.iter().map(|engine| 2 * thread_count(engine)).sum();
    let work = |engine: &Engine, task: Task| task.run(engine, &job.options);
    with_workers(engines, capacity, work, |workers| -> Result<()> {
        loop {
            while !workers.is_full()
                && let Some((device, task)) = engine.stage("load", || coordinator.next(engine, report))?
            {
                workers.submit(device, task);
            }
            let Some(outcome) = workers.take_oldest()? else { return Ok(()) };
            report(engine.stage("write", || coordinator.accept(outcome?))?);
        }
    })?;
    coordinator.finish()
}
