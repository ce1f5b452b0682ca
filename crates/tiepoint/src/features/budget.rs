//! Which features to keep when there are too many.

use std::collections::HashMap;

use super::site::Site;
use crate::options::choice;

choice! {
    /// Which features `max_features` keeps.
    pub enum Budget as "budget" {
        /// Those of highest response.
        Strongest = "strongest",
        /// Those of largest scale.
        Coarsest = "coarsest",
        /// Those of smallest scale.
        Finest = "finest",
        /// An even spread: each region of the image gives its strongest, then its next, and so on.
        Spread = "spread",
    }
}

/// How many features to keep, and which.
#[derive(Clone, Copy)]
pub(super) struct Quota {
    pub count: usize,
    pub budget: Budget,
    /// Regions along the longer side for [`Budget::Spread`].
    pub regions: Option<usize>,
    pub image_size: (usize, usize),
}

impl Quota {
    /// Whether the features to keep are the first in the order of results.
    pub fn takes_strongest(&self) -> bool {
        self.budget == Budget::Strongest || self.count == usize::MAX
    }

    /// How many of the strongest features are enough to choose from.
    pub fn strongest_needed(&self) -> usize {
        if self.takes_strongest() { self.count } else { usize::MAX }
    }

    /// What one tile of the image must offer for this quota to choose from.
    pub fn for_a_part(self) -> Self {
        if self.budget == Budget::Spread { Self { count: usize::MAX, ..self } } else { self }
    }

    /// The rows to keep, in the order of results.
    pub fn rows(&self, sites: &[Site]) -> Vec<usize> {
        let mut rows: Vec<usize> = (0..sites.len()).collect();
        rows.sort_by(|&a, &b| sites[a].order(&sites[b]));
        if rows.len() <= self.count {
            return rows;
        }
        let (width, height) = (self.image_size.0 as f32, self.image_size.1 as f32);
        // By default a region's share is about 16 features.
        let side = self
            .regions
            .map_or((16.0 * width * height / self.count as f32).sqrt(), |count| width.max(height) / count as f32);
        let [across, down] = [width, height].map(|length| (length / side).round().max(1.0) / length);
        let mut given = HashMap::<[u32; 2], u32>::new();
        let mut precedence = |site: &Site| match self.budget {
            Budget::Strongest => 0,
            Budget::Coarsest => !site.keypoint.scale.to_bits(),
            Budget::Finest => site.keypoint.scale.to_bits(),
            Budget::Spread => {
                let region = [(site.keypoint.x + 0.5) * across, (site.keypoint.y + 0.5) * down].map(|at| at as u32);
                *given.entry(region).and_modify(|count| *count += 1).or_default()
            }
        };
        let mut ranked: Vec<(u32, usize)> =
            rows.iter().enumerate().map(|(place, &row)| (precedence(&sites[row]), place)).collect();
        ranked.select_nth_unstable(self.count);
        ranked[..self.count].sort_unstable_by_key(|entry| entry.1);
        ranked[..self.count].iter().map(|entry| rows[entry.1]).collect()
    }

    /// The sites to keep, in the order of results.
    pub fn choose(&self, sites: &[Site]) -> Vec<Site> {
        self.rows(sites).into_iter().map(|row| sites[row]).collect()
    }
}
