//! A run whose tasks go to workers in other processes.

use super::database::Database;
use super::job::Colmap;
use super::summary::ColmapSummary;
use crate::collection::{Progress, Scheduler, decode_outcome, encode_task};
use crate::engine::Engine;
use crate::error::Result;

/// The writer of a database. Public for the Python package alone, whose workers run the tasks.
///
/// Take tasks while there are any, and give their outcomes back in the same order. When no task is out and there is no
/// next one, the work is done.
pub struct Coordinator {
    scheduler: Scheduler<Database>,
}

impl Coordinator {
    /// Checks the job and opens its database.
    pub fn open(job: &Colmap, devices: usize, pairs_per_task: usize) -> Result<Self> {
        Ok(Self { scheduler: job.open(devices, pairs_per_task)? })
    }

    /// The next task as bytes for [`run_encoded_task`](crate::run_encoded_task). `engine` serves to choose pairs.
    pub fn next_encoded(&mut self, engine: &Engine) -> Result<Option<Vec<u8>>> {
        let Some(assignment) = self.scheduler.next(engine, &mut drop)? else { return Ok(None) };
        encode_task(&assignment.task, self.scheduler.options()).map(Some)
    }

    /// Writes what [`run_encoded_task`](crate::run_encoded_task) made of the oldest task that is out.
    pub fn accept_encoded(&mut self, outcome: &[u8]) -> Result<Progress> {
        self.scheduler.accept(decode_outcome(outcome)?)
    }

    /// Closes the database.
    pub fn finish(self) -> Result<ColmapSummary> {
        let (report, _) = self.scheduler.finish()?;
        Ok(ColmapSummary::of(report))
    }
}
