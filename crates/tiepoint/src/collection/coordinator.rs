//! Hands out tasks and writes their outcomes.

use std::collections::{HashMap, HashSet, VecDeque};

use super::cameras::Camera;
use super::database::{Database, Entry};
use super::extract::Photo;
use super::folder::{self, Name};
use super::pairing::{self, Pairs, Plan};
use super::task::{Outcome, Task};
use super::{Colmap, ColmapSummary, Pairing, Progress, Stage, retrieval, wire};
use crate::{Engine, Error, Features, Result};

/// Up to this many photos, [`Pairing::Auto`] matches all pairs.
const MOST_FOR_EXHAUSTIVE: usize = 300;
/// Features stay in memory while one of this many next pairs needs them.
const LOOKAHEAD: usize = 1024;

/// What a task that is out will bring.
enum Ticket {
    Photo(Name),
    Pairs(Vec<[u32; 2]>),
}

/// A photo that pairs ahead need.
#[derive(Default)]
struct Held {
    uses: usize,
    /// For each device, since features stay on the one that first matches them.
    copies: HashMap<usize, Features>,
}

/// The writer of a database. Public for the Python package alone, whose workers run the tasks.
///
/// Take tasks while there are any, and give their outcomes back in the same order. When no task is out and there is no
/// next one, the work is done.
pub struct Coordinator {
    job: Colmap,
    database: Database,
    devices: usize,
    pairs_per_task: usize,
    new_photos: VecDeque<Name>,
    listed: Vec<[Name; 2]>,
    entries: Vec<Entry>,
    pairing: Pairing,
    planned: Pairs,
    ahead: VecDeque<[usize; 2]>,
    held: HashMap<usize, Held>,
    tickets: VecDeque<Ticket>,
    blocks: usize,
    progress: Progress,
    new_images: usize,
    skipped: Vec<(String, String)>,
}

impl Coordinator {
    /// Checks the job and opens its database.
    pub fn open(job: &Colmap, devices: usize, pairs_per_task: usize) -> Result<Self> {
        job.check()?;
        let mut job = job.clone();
        let names = folder::photos(&job.folder, job.masks.as_deref(), &job.except)?;
        if names.is_empty() {
            return Err(Error::format(&job.folder, "there are no photos in this folder or below it"));
        }
        let mut listed = Vec::new();
        if let Some(path) = &job.pair_list {
            let pairs = pairing::read_list(path, &names.iter().map(Name::to_string).collect::<Vec<_>>())?;
            listed = pairs.into_iter().map(|pair| pair.map(|place| names[place].clone())).collect();
        }
        // Workers have their own working folders.
        for folder in std::iter::once(&mut job.folder).chain(&mut job.masks) {
            *folder = std::path::absolute(&*folder).map_err(|error| Error::io(&*folder, error))?;
        }
        let database = Database::open(&job.database, &job.settings())?;
        let entries = database.entries()?;
        entries.iter().try_for_each(|entry| check_unchanged(&job, entry))?;
        let known: HashSet<&Name> = entries.iter().map(|entry| &entry.name).collect();
        let new_photos: VecDeque<Name> = names.into_iter().filter(|name| !known.contains(name)).collect();
        Ok(Self {
            progress: Progress { stage: Stage::Extraction, done: 0, total: new_photos.len() },
            pairing: job.options.pairing,
            job,
            database,
            devices,
            pairs_per_task: pairs_per_task.max(1),
            new_photos,
            listed,
            entries,
            planned: Box::new(std::iter::empty()),
            ahead: VecDeque::new(),
            held: HashMap::new(),
            tickets: VecDeque::new(),
            blocks: 0,
            new_images: 0,
            skipped: Vec::new(),
        })
    }

    /// The next task with the device that is to run it; none while the outcomes that are out must come first.
    pub(super) fn next(&mut self, engine: &Engine, report: &mut dyn FnMut(Progress)) -> Result<Option<(usize, Task)>> {
        if let Some(name) = self.new_photos.pop_front() {
            // Devices differ in their last bits, so a photo's device follows from its name and not from the run.
            let hash = name.0.iter().fold(0u32, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
            let (photo, mask) = (name.below(&self.job.folder), self.job.masks.as_ref().map(|masks| name.below(masks)));
            self.tickets.push_back(Ticket::Photo(name));
            return Ok(Some(((hash >> 8) as usize % self.devices, Task::Extract { photo, mask })));
        }
        if self.progress.stage == Stage::Extraction {
            if !self.tickets.is_empty() {
                return Ok(None);
            }
            self.plan(engine, report)?;
        }
        self.next_block()
    }

    fn plan(&mut self, engine: &Engine, report: &mut dyn FnMut(Progress)) -> Result<()> {
        self.entries = self.database.entries()?;
        let (entries, options) = (&self.entries, &self.job.options);
        if let (true, Some((name, cause))) = (entries.is_empty(), self.skipped.first()) {
            return Err(Error::format(&self.job.folder, format!("no photo can be used; the first is {name}: {cause}")));
        }
        self.pairing = match options.pairing {
            Pairing::Auto if self.job.pair_list.is_some() => Pairing::List,
            Pairing::Auto if entries.len() > MOST_FOR_EXHAUSTIVE => Pairing::Retrieval,
            Pairing::Auto => Pairing::Exhaustive,
            chosen => chosen,
        };
        let neighbours = |default: usize| options.neighbours.unwrap_or(default);
        let plan = match self.pairing {
            Pairing::Auto | Pairing::Exhaustive => Plan::Exhaustive,
            Pairing::Sequential => Plan::Sequential(neighbours(10)),
            Pairing::Gps => {
                Plan::from_partners(pairing::nearest_by_gps(engine, entries, neighbours(50), options.gps_radius)?)
            }
            Pairing::Retrieval => {
                let mut halves =
                    |done: usize| report(Progress { stage: Stage::Retrieval, done: done / 2, total: entries.len() });
                let similar = || retrieval::most_similar(engine, &self.database, entries, neighbours(30), &mut halves);
                Plan::from_partners(engine.stage("retrieval", similar)?)
            }
            Pairing::List => {
                let places: HashMap<&Name, u32> = entries.iter().map(|entry| &entry.name).zip(0..).collect();
                let mut partners = vec![Vec::new(); entries.len()];
                let known = self.listed.iter().filter_map(|[a, b]| places.get(a).zip(places.get(b)));
                known.for_each(|(&a, &b)| partners[a as usize].push(b));
                Plan::from_partners(partners)
            }
        };
        let mut total = 0;
        for pair in plan.clone().pairs(entries.len()) {
            engine.checkpoint()?;
            total += usize::from(self.if_new(pair)?.is_some());
        }
        self.planned = plan.pairs(entries.len());
        self.progress = Progress { stage: Stage::Matching, done: 0, total };
        report(self.progress);
        Ok(())
    }

    /// The pair with the smaller id first, unless the database has it.
    fn if_new(&self, mut pair: [usize; 2]) -> Result<Option<[usize; 2]>> {
        pair.sort_by_key(|&place| self.entries[place].id);
        Ok((!self.database.has_pair(pair.map(|place| self.entries[place].id))?).then_some(pair))
    }

    fn next_block(&mut self) -> Result<Option<(usize, Task)>> {
        while self.ahead.len() < self.pairs_per_task + LOOKAHEAD
            && let Some(pair) = self.planned.next()
        {
            if let Some(pair) = self.if_new(pair)? {
                pair.iter().for_each(|&place| self.held.entry(place).or_default().uses += 1);
                self.ahead.push_back(pair);
            }
        }
        if self.ahead.is_empty() {
            return Ok(None);
        }
        let block: Vec<[usize; 2]> = self.ahead.drain(..self.pairs_per_task.min(self.ahead.len())).collect();
        let (device, mut images, mut slots) = (self.blocks % self.devices, Vec::new(), HashMap::new());
        for &place in block.as_flattened() {
            let held = self.held.entry(place).or_default();
            if let std::collections::hash_map::Entry::Vacant(slot) = slots.entry(place) {
                let features =
                    held.copies.remove(&device).map_or_else(|| self.database.features(&self.entries[place]), Ok)?;
                slot.insert(images.len() as u32);
                images.push(held.copies.entry(device).or_insert(features).clone());
            }
            held.uses -= 1;
            if held.uses == 0 {
                self.held.remove(&place);
            }
        }
        self.blocks += 1;
        self.tickets
            .push_back(Ticket::Pairs(block.iter().map(|pair| pair.map(|place| self.entries[place].id)).collect()));
        Ok(Some((
            device,
            Task::Match { images, pairs: block.iter().map(|pair| pair.map(|place| slots[&place])).collect() },
        )))
    }

    /// Writes the outcome of the oldest task that is out.
    pub(super) fn accept(&mut self, outcome: Outcome) -> Result<Progress> {
        self.progress.done += match (self.tickets.pop_front(), outcome) {
            (Some(Ticket::Photo(name)), Outcome::Extracted(photo)) => self.add_photo(&name, &photo).map(|()| 1)?,
            (Some(Ticket::Photo(name)), Outcome::Skipped(cause)) => {
                self.skipped.push((name.to_string(), cause));
                1
            }
            (Some(Ticket::Pairs(ids)), Outcome::Matched(views)) if ids.len() == views.len() => {
                self.database.add_pairs(&ids, &views).map(|()| ids.len())?
            }
            _ => return Err(Error::InvalidInput("an outcome came back out of order".into())),
        };
        Ok(self.progress)
    }

    fn add_photo(&mut self, name: &Name, photo: &Photo) -> Result<()> {
        if self.job.camera_params.is_some()
            && let Some([width, height]) = self.database.first_size()?.filter(|size| *size != photo.size)
        {
            let cause = format!("it is {} × {}, and the given camera {width} × {height}", photo.size[0], photo.size[1]);
            self.skipped.push((name.to_string(), cause));
            return Ok(());
        }
        self.new_images += 1;
        self.database.add_photo(name, photo, &Camera::of(&self.job, name, photo))
    }

    /// The next task as bytes for [`run_encoded_task`](super::run_encoded_task). `engine` serves to choose pairs.
    pub fn next_encoded(&mut self, engine: &Engine) -> Result<Option<Vec<u8>>> {
        self.next(engine, &mut drop)?.map(|(_, task)| wire::encode_task(&task, &self.job.options)).transpose()
    }

    /// Writes what [`run_encoded_task`](super::run_encoded_task) made of the oldest task that is out.
    pub fn accept_encoded(&mut self, outcome: &[u8]) -> Result<Progress> {
        self.accept(wire::decode_outcome(outcome)?)
    }

    /// Closes the database.
    pub fn finish(self) -> Result<ColmapSummary> {
        let summary = ColmapSummary::read(&self.database, &self.entries, self.pairing)?;
        Ok(ColmapSummary {
            new_images: self.new_images,
            new_pairs: self.progress.done,
            skipped: self.skipped,
            ..summary
        })
    }
}

/// Refuses to go on with the features of a file that has since been replaced. One that is gone does no harm.
fn check_unchanged(job: &Colmap, entry: &Entry) -> Result<()> {
    let path = entry.name.below(&job.folder);
    match (path.metadata(), entry.file_bytes) {
        (Ok(file), Some(bytes)) if file.len() != bytes => {
            Err(Error::format(path, "it has changed since it went into the database; rename it, or use a new database"))
        }
        _ => Ok(()),
    }
}
