//! Detection over many images, with decoding, upload, compute and download overlapped.

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::features::{Detector, Features};
use crate::image::Image;
use crate::options::Options;
use crate::workers::{thread_count, with_workers};

/// Jobs beyond one for each thread, so that no thread idles while the caller deals with a result.
const SPARE_JOBS: usize = 3;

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
        let detect = |engine: &Engine, source: S| {
            engine.checkpoint()?;
            let features = engine.detect(&load(source)?, &detector)?;
            // Reading them downloads them, here on the worker's thread.
            features.keypoints()?;
            if let Some(descriptors) = features.descriptors() {
                descriptors.values()?;
            }
            Ok(features)
        };
        let capacity = thread_count(self) + SPARE_JOBS;
        with_workers(std::slice::from_ref(self), capacity, detect, |workers| {
            for source in sources {
                workers.submit(0, source);
                if workers.is_full()
                    && let Some(result) = workers.take_oldest()?
                {
                    receive(result)?;
                }
            }
            while let Some(result) = workers.take_oldest()? {
                receive(result)?;
            }
            Ok(())
        })
    }
}
