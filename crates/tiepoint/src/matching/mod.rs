//! Exact nearest neighbours between sets of descriptors.
//!
//! One pass over all distances keeps the two nearest of each row and the nearest of each column, which is all that
//! the ratio and mutual tests need. Memory is linear in the input.

mod dense;
mod gpu;
mod guide;
mod guided;
mod matches;
mod neighbours;
mod options;
#[cfg(test)]
mod tests;

pub use guide::Guide;
pub use matches::Matches;
pub use neighbours::Neighbour;
pub use options::{MatchOptions, Stereo};

use rayon::prelude::*;

use crate::{DescriptorKind, Descriptors, Engine, Error, Features, Options, Result};
use guide::Gate;
use neighbours::Nearest;

/// One side of a match.
#[derive(Clone, Copy)]
struct Set<'a> {
    descriptors: &'a Descriptors,
    /// Set if the keypoints have signs.
    signed: Option<&'a Features>,
}

impl<'a> Set<'a> {
    fn of(features: &'a Features) -> Result<Self> {
        let missing = || Error::InvalidInput("features without descriptors cannot be matched".into());
        Ok(Self {
            descriptors: features.descriptors().ok_or_else(missing)?,
            signed: features.signed.then_some(features),
        })
    }

    fn unsigned(descriptors: &'a Descriptors) -> Self {
        Self { descriptors, signed: None }
    }

    fn len(&self) -> usize {
        self.descriptors.len()
    }

    /// −1, 0 or 1 for each row.
    fn signs(&self) -> Result<Vec<i32>> {
        let Some(features) = self.signed else { return Ok(vec![0; self.len()]) };
        Ok(features.keypoints()?.iter().map(|at| i32::from(at.sign > 0.0) - i32::from(at.sign < 0.0)).collect())
    }
}

impl Engine {
    /// Matches each feature of `first` to its nearest in `second`, where that passes the tests of `options`.
    ///
    /// A tie takes the lower index. A descriptor of zeros matches nothing.
    pub fn match_features(&self, first: &Features, second: &Features, options: &MatchOptions) -> Result<Matches> {
        self.match_one([Set::of(first)?, Set::of(second)?], None, options)
    }

    /// As [`Self::match_features`], for descriptors alone.
    pub fn match_descriptors(
        &self,
        first: &Descriptors,
        second: &Descriptors,
        options: &MatchOptions,
    ) -> Result<Matches> {
        self.match_one([first, second].map(Set::unsigned), None, options)
    }

    /// As [`Self::match_features`], among only the pairs of keypoints that `guide` allows.
    pub fn match_guided(
        &self,
        first: &Features,
        second: &Features,
        guide: &Guide,
        options: &MatchOptions,
    ) -> Result<Matches> {
        let gate = guide.gate(first.keypoints()?, second.keypoints()?)?;
        self.match_one([Set::of(first)?, Set::of(second)?], Some(&gate), options)
    }

    /// [`Self::match_features`] for each pair. A GPU takes many pairs in one launch.
    pub fn match_many(&self, pairs: &[(&Features, &Features)], options: &MatchOptions) -> Result<Vec<Matches>> {
        let sets = pairs.iter().map(|(first, second)| Ok([Set::of(first)?, Set::of(second)?]));
        self.match_sets(&sets.collect::<Result<Vec<_>>>()?, None, options)
    }

    /// The two nearest in `second` of each descriptor of `first`, the nearer first, with no test applied.
    pub fn nearest_two(&self, first: &Descriptors, second: &Descriptors) -> Result<Vec<[Option<Neighbour>; 2]>> {
        let finish = |rows: &[Nearest], element| rows.iter().map(|row| row.neighbours(element)).collect();
        Ok(self.search(&[[first, second].map(Set::unsigned)], None, finish)?.remove(0))
    }

    fn match_one(&self, sets: [Set; 2], gate: Option<&Gate>, options: &MatchOptions) -> Result<Matches> {
        Ok(self.match_sets(&[sets], gate, options)?.remove(0))
    }

    fn match_sets(&self, pairs: &[[Set; 2]], gate: Option<&Gate>, options: &MatchOptions) -> Result<Vec<Matches>> {
        options.check()?;
        self.search(pairs, gate, |rows, element| Matches::select(rows, element, options))
    }

    /// What `finish` makes of the nearest neighbours of each pair. A gate goes with a single pair.
    fn search<T: Send>(
        &self,
        pairs: &[[Set; 2]],
        gate: Option<&Gate>,
        finish: impl Fn(&[Nearest], crate::Element) -> T + Sync,
    ) -> Result<Vec<T>> {
        pairs.iter().try_for_each(|[first, second]| check_compatible(first.descriptors, second.descriptors))?;
        if let Some(gpu) = self.gpu()? {
            return gpu::search(self, &gpu, pairs, gate, finish);
        }
        let one = |&sets: &[Set; 2]| {
            let rows = gate.map_or_else(|| dense::search(self, sets), |gate| guided::search(self, sets, gate))?;
            Ok(finish(&rows, sets[0].descriptors.element()))
        };
        self.stage("match", || self.parallel(|| pairs.par_iter().map(one).collect()))
    }
}

fn check_compatible(first: &Descriptors, second: &Descriptors) -> Result<()> {
    let known = first.kind() != DescriptorKind::Unknown && second.kind() != DescriptorKind::Unknown;
    if (first.dimension(), first.element()) != (second.dimension(), second.element())
        || known && (first.kind(), first.normalization()) != (second.kind(), second.normalization())
    {
        return Err(Error::InvalidInput(format!("descriptors of {first} cannot match descriptors of {second}")));
    }
    Ok(())
}
