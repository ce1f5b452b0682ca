//! Detection over many images, with decoding, upload, compute and download overlapped.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::device::lock;
use crate::{Detector, Device, Engine, Error, Features, Image, Options, Result};

impl Engine {
    /// Detects in each of `sources`, several at a time, and hands the results to `receive` in order.
    ///
    /// `load` turns a source into an image on a worker thread, so decoding overlaps too. Sources are drawn only a
    /// few ahead of `receive`, which bounds memory. An image that fails reaches `receive` as an error; the first
    /// error that `receive` returns ends the call. Features arrive already downloaded.
    pub fn detect_many<'a, S: Send, E: From<Error>>(
        &self,
        sources: impl IntoIterator<Item = S>,
        load: impl Fn(S) -> Result<Image<'a>> + Sync,
        detector: impl Into<Detector>,
        mut receive: impl FnMut(Result<Features>) -> Result<(), E>,
    ) -> Result<(), E> {
        let detector = detector.into();
        detector.check()?;
        let work = |source: S| {
            self.checkpoint()?;
            let features = self.detect(&load(source)?, &detector)?;
            features.keypoints()?;
            features.descriptors().map(|descriptors| descriptors.values()).transpose()?;
            Ok(features)
        };
        // On the CPU one image already fills the cores, and the others only hide decoding.
        let workers = if self.device().device == Device::Cpu {
            self.threads().div_ceil(2).clamp(2, 8)
        } else {
            self.threads().clamp(4, 16)
        };
        let (jobs, queue) = mpsc::channel::<(S, mpsc::Sender<Result<Features>>)>();
        let queue = Mutex::new(queue);
        let next_job = || lock(&queue).recv().ok();
        std::thread::scope(|scope| {
            let (jobs, mut pending) = (jobs, VecDeque::new());
            for (index, source) in sources.into_iter().enumerate() {
                if index < workers {
                    scope.spawn(|| {
                        std::iter::from_fn(next_job).for_each(|(source, reply)| _ = reply.send(work(source)))
                    });
                }
                let (reply, result) = mpsc::channel();
                _ = jobs.send((source, reply));
                pending.push_back(result);
                if pending.len() > workers + 2 {
                    pending.drain(..1).try_for_each(|result| receive(self.await_result(&result)?))?;
                }
            }
            pending.iter().try_for_each(|result| receive(self.await_result(result)?))
        })
    }

    fn await_result<T>(&self, result: &Receiver<T>) -> Result<T> {
        loop {
            self.checkpoint()?;
            match result.recv_timeout(Duration::from_millis(20)) {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(Error::Interrupted),
            }
        }
    }
}
