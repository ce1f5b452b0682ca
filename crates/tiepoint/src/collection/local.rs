//! Running a collection's tasks on the devices of this machine.
//!
//! Several threads serve each device, so that while one decodes or verifies on the CPU another has the GPU, and the
//! calling thread writes.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use super::task::{Outcome, Task};
use super::{Colmap, ColmapSummary, Coordinator, Progress};
use crate::device::lock;
use crate::{Device, Engine, Error, Result};

type Job = (Task, Sender<Result<Outcome>>);

fn is_gpu(engine: &Engine) -> bool {
    engine.device().device != Device::Cpu
}

/// On the CPU one photo already fills the cores, and the others only hide its serial parts.
fn workers(engine: &Engine) -> usize {
    if is_gpu(engine) { engine.threads().clamp(4, 16) } else { engine.threads().div_ceil(2).clamp(2, 8) }
}

pub(super) fn run(job: &Colmap, engines: &[Engine], report: &mut dyn FnMut(Progress)) -> Result<ColmapSummary> {
    let pairs_per_task = if engines.iter().any(is_gpu) { 32 } else { engines[0].threads().max(4) };
    let mut coordinator = Coordinator::open(job, engines.len(), pairs_per_task)?;
    let (queues, inboxes): (Vec<_>, Vec<_>) = engines.iter().map(|_| mpsc::channel::<Job>()).unzip();
    let (inboxes, ended): (Vec<_>, _) = (inboxes.into_iter().map(Mutex::new).collect(), AtomicBool::new(false));
    let work = |engine: &Engine, inbox: &Mutex<Receiver<Job>>| {
        let jobs = std::iter::from_fn(|| lock(inbox).recv().ok());
        // After a failure the tasks that wait are dropped, so that every reply is still settled.
        jobs.filter(|_| !ended.load(Ordering::Relaxed))
            .for_each(|(task, reply)| _ = reply.send(task.run(engine, &job.options)));
    };
    std::thread::scope(|scope| {
        for (engine, inbox) in engines.iter().zip(&inboxes) {
            (0..workers(engine)).for_each(|_| drop(scope.spawn(|| work(engine, inbox))));
        }
        let result = drive(&mut coordinator, engines, queues, report);
        ended.store(true, Ordering::Relaxed);
        result
    })?;
    coordinator.finish()
}

/// Keeps a bounded number of tasks out, and writes their outcomes in order.
fn drive(
    coordinator: &mut Coordinator,
    engines: &[Engine],
    queues: Vec<Sender<Job>>,
    report: &mut dyn FnMut(Progress),
) -> Result<()> {
    let (engine, most) = (&engines[0], engines.iter().map(|engine| 2 * workers(engine)).sum());
    let mut pending = VecDeque::new();
    loop {
        while pending.len() < most
            && let Some((device, task)) = engine.stage("load", || coordinator.next(engine, report))?
        {
            let (reply, outcome) = mpsc::channel();
            _ = queues[device].send((task, reply));
            pending.push_back(outcome);
        }
        let Some(oldest) = pending.pop_front() else { return Ok(()) };
        let outcome = loop {
            engine.checkpoint()?;
            match oldest.recv_timeout(Duration::from_millis(20)) {
                Ok(outcome) => break outcome?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(Error::Interrupted),
            }
        };
        report(engine.stage("write", || coordinator.accept(outcome))?);
    }
}
