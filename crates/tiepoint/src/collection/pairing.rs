//! Which pairs to match, in an order that keeps few photos in memory at a time.
//!
//! Photos are known here by their places in the order of names.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::database::Entry;
use crate::{Engine, Error, Result};

/// Exhaustive pairs go in squares of this many photos a side.
const BLOCK: usize = 32;
const EARTH_RADIUS: f64 = 6_371_000.0;

#[derive(Clone)]
pub(super) enum Plan {
    Exhaustive,
    /// Each photo with this many that follow.
    Sequential(usize),
    Listed(Arc<[[u32; 2]]>),
}

pub(super) type Pairs = Box<dyn Iterator<Item = [usize; 2]> + Send>;

impl Plan {
    /// The pairs among `count` photos, each once.
    pub fn pairs(self, count: usize) -> Pairs {
        match self {
            Self::Exhaustive => {
                let starts = move |from: usize| (from..count).step_by(BLOCK);
                let end = move |start: usize| (start + BLOCK).min(count);
                let square = move |top: usize, left: usize| {
                    (top..end(top)).flat_map(move |a| (left.max(a + 1)..end(left)).map(move |b| [a, b]))
                };
                Box::new(starts(0).flat_map(move |top| starts(top).flat_map(move |left| square(top, left))))
            }
            Self::Sequential(reach) => {
                Box::new((0..count).flat_map(move |a| (a + 1..count.min(a + 1 + reach)).map(move |b| [a, b])))
            }
            Self::Listed(pairs) => Box::new((0..pairs.len()).map(move |at| pairs[at].map(|place| place as usize))),
        }
    }

    /// Each photo with its `partners`. The graph is walked breadth first, so that near pairs have photos in common.
    pub fn from_partners(mut partners: Vec<Vec<u32>>) -> Self {
        for photo in 0..partners.len() {
            partners[photo].clone().into_iter().for_each(|other| partners[other as usize].push(photo as u32));
        }
        let (mut pairs, mut queued, mut done) = (Vec::new(), vec![false; partners.len()], vec![false; partners.len()]);
        for root in 0..partners.len() {
            let mut queue = VecDeque::from([root]);
            while let Some(photo) = queue.pop_front() {
                done[photo] = true;
                let mut own = std::mem::take(&mut partners[photo]);
                own.sort_unstable();
                own.dedup();
                for other in own.into_iter().filter(|&other| !done[other as usize]) {
                    pairs.push([photo as u32, other]);
                    if !std::mem::replace(&mut queued[other as usize], true) {
                        queue.push_back(other as usize);
                    }
                }
            }
        }
        Self::Listed(pairs.into())
    }
}

/// The nearest `count` photos of each, along the ground. A photo without GPS has none.
pub(super) fn nearest_by_gps(
    engine: &Engine,
    entries: &[Entry],
    count: usize,
    radius: Option<f64>,
) -> Result<Vec<Vec<u32>>> {
    let on_sphere = |[north, east]: [f64; 2]| {
        let ((up, out), (sin, cos)) = (north.to_radians().sin_cos(), east.to_radians().sin_cos());
        nalgebra::Vector3::new(out * cos, out * sin, up) * EARTH_RADIUS
    };
    let places: Vec<_> = entries.iter().map(|entry| entry.gps.map(on_sphere)).collect();
    if places.iter().flatten().count() < 2 {
        return Err(Error::InvalidInput(
            "pairing by gps needs positions, and fewer than two photos have one in their EXIF".into(),
        ));
    }
    let farthest = radius.map_or(f64::INFINITY, |radius| radius * radius);
    let nearest = |photo: usize| {
        engine.checkpoint()?;
        let distance = |(other, place): (usize, &Option<nalgebra::Vector3<f64>>)| {
            Some(((places[photo]? - (*place)?).norm_squared(), other as u32))
        };
        let mut best = Best::new(count);
        let others = places.iter().enumerate().filter(|(other, _)| *other != photo).filter_map(distance);
        others
            .filter(|&(squared, _)| squared <= farthest)
            .for_each(|(squared, other)| best.offer(-squared as f32, other));
        Ok(best.into_photos())
    };
    engine.parallel(|| (0..places.len()).into_par_iter().map(nearest).collect())
}

/// The photos of highest merit so far; of equals, the lower place.
#[derive(Clone)]
pub(super) struct Best {
    count: usize,
    ranked: Vec<(f32, u32)>,
}

impl Best {
    pub fn new(count: usize) -> Self {
        Self { count, ranked: Vec::new() }
    }

    #[inline]
    pub fn offer(&mut self, merit: f32, photo: u32) {
        if self.ranked.get(self.count - 1).is_none_or(|last| merit >= last.0) {
            let place = self.ranked.partition_point(|known| known.0 > merit || known.0 == merit && known.1 < photo);
            self.ranked.insert(place, (merit, photo));
            self.ranked.truncate(self.count);
        }
    }

    pub fn into_photos(self) -> Vec<u32> {
        self.ranked.into_iter().map(|(_, photo)| photo).collect()
    }
}

/// The pairs of a text file with two names in each line, as places in `names`.
///
/// Names may hold spaces: a line is split wherever that leaves two known names.
pub(super) fn read_list(path: &Path, names: &[String]) -> Result<Vec<[usize; 2]>> {
    let places: HashMap<&str, usize> = names.iter().map(String::as_str).zip(0..).collect();
    let bytes = std::fs::read(path).map_err(|error| Error::io(path, error))?;
    let place = |name: &str| {
        let name = name.trim();
        let tidied = || name.trim_matches('"').trim_start_matches("./").replace('\\', "/");
        places.get(name).or_else(|| places.get(tidied().as_str())).copied()
    };
    let mut pairs = Vec::new();
    for (line, number) in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..)
    {
        let splits = line.match_indices([' ', '\t', ',', ';']);
        let mut readings: Vec<_> =
            splits.filter_map(|(at, _)| Some([place(&line[..at])?, place(&line[at + 1..])?])).collect();
        readings.dedup();
        match readings[..] {
            [pair] => pairs.push(pair),
            [] if line.is_empty() || line.starts_with('#') => {}
            [] => {
                return Err(Error::format(
                    path,
                    format!("line {number}: {line:?} does not name two photos of the folder"),
                ));
            }
            _ => {
                return Err(Error::format(
                    path,
                    format!("line {number}: {line:?} can be split in two ways; put the names in quotes"),
                ));
            }
        }
    }
    Ok(pairs)
}
