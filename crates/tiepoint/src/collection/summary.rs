//! What a run tells people: its progress, and how well the photos hang together.

use std::collections::HashMap;
use std::fmt;

use super::Pairing;
use super::database::{Database, Entry};
use crate::Result;
use crate::options::choice;

/// The match matrix has at most this many cells a side.
const MATRIX_SIDE: usize = 1024;
/// The text of a summary gives this many names of a kind.
const NAMES_SHOWN: usize = 20;

choice! {
    /// A part of a run.
    pub enum Stage as "stage" {
        /// Photos are read and their features found.
        Extraction = "extraction",
        /// Photos are compared as wholes, to choose pairs.
        Retrieval = "retrieval",
        /// Pairs are matched and verified.
        Matching = "matching",
    }
}

/// How far a run has come. What an earlier run did is not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The present stage.
    pub stage: Stage,
    /// The photos or pairs that it has done.
    pub done: usize,
    /// All that it has to do.
    pub total: usize,
}

/// What a database holds after a run. As text it is a report for people.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ColmapSummary {
    /// The photos in the database.
    pub images: usize,
    /// Those of them that this run added.
    pub new_images: usize,
    /// The photos that could not be used, each with the cause.
    pub skipped: Vec<(String, String)>,
    /// How pairs were chosen; never [`Pairing::Auto`].
    pub pairing: Pairing,
    /// The pairs in the database, verified or not.
    pub pairs: usize,
    /// Those of them that this run matched.
    pub new_pairs: usize,
    /// Those of them that have a geometry.
    pub verified_pairs: usize,
    /// The photos that are in no verified pair.
    pub unmatched: Vec<String>,
    /// The other photos, in groups that no verified pair connects, the largest first.
    pub groups: Vec<Vec<String>>,
    /// For each cell of the square match matrix: 0 if no pair was tried, else 1 + the most inliers of a pair in it.
    pub(crate) matrix: Vec<u32>,
}

impl ColmapSummary {
    /// The state of the database; the caller adds what the run did.
    pub(super) fn read(database: &Database, entries: &[Entry], pairing: Pairing) -> Result<Self> {
        let places: HashMap<u32, usize> = entries.iter().map(|entry| entry.id).zip(0..).collect();
        let (side, mut parents) = (entries.len().min(MATRIX_SIDE), (0..entries.len()).collect::<Vec<_>>());
        let (mut matrix, mut pairs, mut verified_pairs) = (vec![0u32; side * side], 0, 0);
        database.each_pair(|ids, inliers| {
            let [Some(&a), Some(&b)] = ids.map(|id| places.get(&id)) else { return };
            let [row, column] = [a, b].map(|place| place * side / entries.len());
            for cell in [row * side + column, column * side + row] {
                matrix[cell] = matrix[cell].max(inliers.saturating_add(1));
            }
            pairs += 1;
            if inliers > 0 {
                verified_pairs += 1;
                let roots = [a, b].map(|place| root(&mut parents, place));
                parents[roots[0].max(roots[1])] = roots[0].min(roots[1]);
            }
        })?;
        let mut groups = vec![Vec::new(); entries.len()];
        entries
            .iter()
            .enumerate()
            .for_each(|(place, entry)| groups[root(&mut parents, place)].push(entry.name.to_string()));
        let (mut groups, alone): (Vec<_>, Vec<_>) = groups.into_iter().partition(|group| group.len() > 1);
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        let (images, unmatched) = (entries.len(), alone.concat());
        Ok(Self {
            images,
            new_images: 0,
            skipped: Vec::new(),
            pairing,
            pairs,
            new_pairs: 0,
            verified_pairs,
            unmatched,
            groups,
            matrix,
        })
    }
}

/// The representative of a set in a union-find forest, with the path halved on the way.
fn root(parents: &mut [usize], mut place: usize) -> usize {
    while parents[place] != place {
        parents[place] = parents[parents[place]];
        place = parents[place];
    }
    place
}

fn some_names(names: &[String], most: usize) -> String {
    let rest = if names.len() > most { format!(" and {} more", names.len() - most) } else { String::new() };
    names[..names.len().min(most)].join(", ") + &rest
}

impl fmt::Display for ColmapSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "images    {} ({} new, {} skipped)", self.images, self.new_images, self.skipped.len())?;
        write!(f, "\npairing   {}", self.pairing)?;
        write!(f, "\npairs     {} ({} new), {} verified", self.pairs, self.new_pairs, self.verified_pairs)?;
        for (name, cause) in &self.skipped {
            write!(f, "\nskipped   {name}: {cause}")?;
        }
        if !self.unmatched.is_empty() {
            write!(f, "\nunmatched {}", some_names(&self.unmatched, NAMES_SHOWN))?;
        }
        if self.groups.len() > 1 {
            write!(f, "\ngroups    {} that do not connect", self.groups.len())?;
            for group in self.groups.iter().take(NAMES_SHOWN) {
                write!(f, "\n          {} images: {}", group.len(), some_names(group, 4))?;
            }
        }
        Ok(())
    }
}
