//! Hands out tasks and stores their outcomes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::PathBuf;

use super::gps::nearest_by_gps;
use super::name::PhotoName;
use super::pair_queue::{PairQueue, if_new};
use super::pairing::PairSet;
use super::progress::{Progress, Stage};
use super::retrieval::most_similar;
use super::store::{Admission, Store, StoredPhoto};
use super::task::{Outcome, Task};
use super::view_graph::ViewGraph;
use super::{ColmapOptions, Pairing};
use crate::engine::Engine;
use crate::error::{Error, Result};

/// Up to this many photos, [`Pairing::Auto`] matches all pairs: 45,000 of them, or seconds on a GPU.
const MOST_FOR_EXHAUSTIVE: usize = 300;
/// The default partners of a photo. The first two are COLMAP's.
const SEQUENTIAL_NEIGHBOURS: usize = 10;
const GPS_NEIGHBOURS: usize = 50;
/// Fewer than by GPS, since photos that look alike more often overlap than those that are merely near.
const RETRIEVAL_NEIGHBOURS: usize = 30;

/// The photos of a run.
pub(crate) struct Inputs {
    /// Absolute if workers elsewhere are to find it, like `masks`.
    pub folder: PathBuf,
    pub masks: Option<PathBuf>,
    /// In the order to add them in.
    pub names: Vec<PhotoName>,
    /// The pairs to match, if the user gave them.
    pub listed_pairs: Option<Vec<[PhotoName; 2]>>,
}

/// A photo that cannot be used.
pub(crate) struct SkippedPhoto {
    pub name: PhotoName,
    pub cause: String,
}

/// What a run did, and what the store holds after it.
pub(crate) struct RunReport {
    pub new_photos: usize,
    pub skipped: Vec<SkippedPhoto>,
    /// Never [`Pairing::Auto`] once pairs have been chosen.
    pub pairing: Pairing,
    pub new_pairs: usize,
    pub view_graph: ViewGraph,
}

/// A task, and the index of the device that is to run it.
pub(crate) struct Assignment {
    pub device: usize,
    pub task: Task,
}

/// What a task that is out is about.
enum PendingTask {
    Photo(PhotoName),
    Pairs(Vec<[u32; 2]>),
}

/// Take tasks while there are any, and give their outcomes back in the same order. When no task is out and there is no
/// next one, the work is done.
pub(crate) struct Scheduler<S> {
    store: S,
    inputs: Inputs,
    options: ColmapOptions,
    devices: usize,
    pairs_per_task: usize,
    to_extract: VecDeque<PhotoName>,
    /// The store's, in the order of their names.
    photos: Vec<StoredPhoto>,
    pairing: Pairing,
    /// Once every photo is in and pairs have been chosen.
    to_match: Option<PairQueue>,
    blocks_handed_out: usize,
    /// The oldest first.
    pending: VecDeque<PendingTask>,
    progress: Progress,
    new_photos: usize,
    skipped: Vec<SkippedPhoto>,
}

impl<S: Store> Scheduler<S> {
    /// Continues what `store` holds. `options` must have been checked.
    pub fn new(
        store: S,
        inputs: Inputs,
        options: ColmapOptions,
        devices: usize,
        pairs_per_task: usize,
    ) -> Result<Self> {
        let photos = sorted_photos(&store)?;
        for photo in &photos {
            check_unchanged(&inputs, photo)?;
        }
        let stored: HashSet<&PhotoName> = photos.iter().map(|photo| &photo.name).collect();
        let to_extract: VecDeque<PhotoName> =
            inputs.names.iter().filter(|name| !stored.contains(name)).cloned().collect();
        Ok(Self {
            progress: Progress { stage: Stage::Extraction, done: 0, total: to_extract.len() },
            pairing: options.pairing,
            store,
            inputs,
            options,
            devices: devices.max(1),
            pairs_per_task: pairs_per_task.max(1),
            to_extract,
            photos,
            to_match: None,
            blocks_handed_out: 0,
            pending: VecDeque::new(),
            new_photos: 0,
            skipped: Vec::new(),
        })
    }

    /// What its tasks are to be run with.
    pub fn options(&self) -> &ColmapOptions {
        &self.options
    }

    /// The next task; none while the outcomes that are out must come first. `engine` serves to choose pairs.
    pub fn next(&mut self, engine: &Engine, report: &mut dyn FnMut(Progress)) -> Result<Option<Assignment>> {
        if let Some(name) = self.to_extract.pop_front() {
            // Devices differ in their last bits, so a photo's device follows from its name and not from the run.
            let device = name.stable_hash() as usize % self.devices;
            let photo = name.below(&self.inputs.folder);
            let mask = self.inputs.masks.as_ref().map(|masks| name.below(masks));
            self.pending.push_back(PendingTask::Photo(name));
            return Ok(Some(Assignment { device, task: Task::Extract { photo, mask } }));
        }
        if self.to_match.is_none() && self.pending.is_empty() {
            self.begin_matching(engine, report)?;
        }
        let Some(queue) = &mut self.to_match else { return Ok(None) };
        let device = self.blocks_handed_out % self.devices;
        let Some(block) = queue.next_block(&self.store, &self.photos, self.pairs_per_task, device)? else {
            return Ok(None);
        };
        self.blocks_handed_out += 1;
        self.pending.push_back(PendingTask::Pairs(block.ids));
        Ok(Some(Assignment { device, task: Task::Match { features: block.features, pairs: block.pairs } }))
    }

    fn begin_matching(&mut self, engine: &Engine, report: &mut dyn FnMut(Progress)) -> Result<()> {
        self.photos = sorted_photos(&self.store)?;
        if self.photos.is_empty()
            && let Some(SkippedPhoto { name, cause }) = self.skipped.first()
        {
            let cause = format!("no photo can be used; the first is {name}: {cause}");
            return Err(Error::format(&self.inputs.folder, cause));
        }
        self.pairing = match self.options.pairing {
            Pairing::Auto if self.inputs.listed_pairs.is_some() => Pairing::List,
            Pairing::Auto if self.photos.len() > MOST_FOR_EXHAUSTIVE => Pairing::Retrieval,
            Pairing::Auto => Pairing::Exhaustive,
            chosen => chosen,
        };
        let chosen = self.choose_pairs(engine, report)?;

        let mut total = 0;
        for pair in chosen.clone().pairs(self.photos.len()) {
            engine.checkpoint()?;
            if if_new(&self.store, &self.photos, pair)?.is_some() {
                total += 1;
            }
        }
        self.to_match = Some(PairQueue::new(chosen.pairs(self.photos.len())));
        self.progress = Progress { stage: Stage::Matching, done: 0, total };
        report(self.progress);
        Ok(())
    }

    fn choose_pairs(&mut self, engine: &Engine, report: &mut dyn FnMut(Progress)) -> Result<PairSet> {
        let neighbours = self.options.neighbours;
        let partners = match self.pairing {
            Pairing::Auto | Pairing::Exhaustive => return Ok(PairSet::Exhaustive),
            Pairing::Sequential => return Ok(PairSet::Sequential(neighbours.unwrap_or(SEQUENTIAL_NEIGHBOURS))),
            Pairing::Gps => {
                nearest_by_gps(engine, &self.photos, neighbours.unwrap_or(GPS_NEIGHBOURS), self.options.gps_radius)?
            }
            Pairing::Retrieval => {
                let count = neighbours.unwrap_or(RETRIEVAL_NEIGHBOURS);
                engine.stage("retrieval", || most_similar(engine, &mut self.store, &self.photos, count, report))?
            }
            Pairing::List => self.listed_partners(),
        };
        Ok(PairSet::from_partners(partners))
    }

    /// A listed pair with a photo that was skipped is left out.
    fn listed_partners(&self) -> Vec<Vec<u32>> {
        let places: HashMap<&PhotoName, u32> = self.photos.iter().map(|photo| &photo.name).zip(0..).collect();
        let mut partners = vec![Vec::new(); self.photos.len()];
        for [first, second] in self.inputs.listed_pairs.as_deref().unwrap_or_default() {
            if let Some(&first) = places.get(first)
                && let Some(&second) = places.get(second)
            {
                partners[first as usize].push(second);
            }
        }
        partners
    }

    /// Stores the outcome of the oldest task that is out.
    pub fn accept(&mut self, outcome: Outcome) -> Result<Progress> {
        match (self.pending.pop_front(), outcome) {
            (Some(PendingTask::Photo(name)), Outcome::Extracted(photo)) => {
                match self.store.add_photo(&name, *photo)? {
                    Admission::Added => self.new_photos += 1,
                    Admission::Refused(cause) => self.skipped.push(SkippedPhoto { name, cause }),
                }
                self.progress.done += 1;
            }
            (Some(PendingTask::Photo(name)), Outcome::Skipped(cause)) => {
                self.skipped.push(SkippedPhoto { name, cause });
                self.progress.done += 1;
            }
            (Some(PendingTask::Pairs(ids)), Outcome::Matched(geometries)) if ids.len() == geometries.len() => {
                self.store.add_pairs(&ids, geometries)?;
                self.progress.done += ids.len();
            }
            _ => return Err(Error::InvalidInput("an outcome came back out of order".into())),
        }
        Ok(self.progress)
    }

    /// Ends the run, and gives the store back.
    pub fn finish(self) -> Result<(RunReport, S)> {
        let report = RunReport {
            view_graph: ViewGraph::read(&self.store, &self.photos)?,
            new_photos: self.new_photos,
            skipped: self.skipped,
            pairing: self.pairing,
            new_pairs: if self.to_match.is_some() { self.progress.done } else { 0 },
        };
        Ok((report, self.store))
    }
}

fn sorted_photos(store: &dyn Store) -> Result<Vec<StoredPhoto>> {
    let mut photos = store.photos()?;
    photos.sort_by_cached_key(|photo| photo.name.sort_key());
    Ok(photos)
}

/// Refuses to go on with the features of a file that has since been replaced. One that is gone does no harm.
fn check_unchanged(inputs: &Inputs, photo: &StoredPhoto) -> Result<()> {
    let path = photo.name.below(&inputs.folder);
    if let Ok(file) = path.metadata()
        && photo.file_bytes.is_some_and(|bytes| bytes != file.len())
    {
        let cause = "it has changed since it went into the database; rename it, or use a new database";
        return Err(Error::format(path, cause));
    }
    Ok(())
}
