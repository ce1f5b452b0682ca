//! LightGlue (Lindenberger, Sarlin and Pollefeys 2023): a transformer over the features of both images, which then
//! says which of them match. It always runs the layers that it is asked for, on all points.

mod model;
mod options;
mod pipeline;
mod turns;

pub use options::LightGlue;
pub(crate) use turns::TurnableImage;
#[cfg(feature = "colmap")]
pub(crate) use turns::{TRIAL_FEATURES, Turnable};

use std::f32::consts::FRAC_PI_2;

use self::model::{DIMENSION, Model};
use self::pipeline::{Batch, Partner, partners};
use super::Matches;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::features::{DescriptorKind, DescriptorValues, Features};
use crate::network::{Cache, CpuLayers, GpuLayers, LIGHTGLUE, Span};
use crate::options::Options;

/// Floats that are held at once for a point, in units of the state's width, and those of the largest matrix.
const WIDTHS_A_POINT: usize = 12;
const WIDTHS_IN_LARGEST: usize = 3;
/// More points at once than this make a large GPU no faster, and a call slow to interrupt.
const MOST_POINTS: usize = 1 << 15;

static MODEL: Cache<Model> = Cache::new();

impl Engine {
    /// Matches features of ALIKED by LightGlue. Both must know the size of their image.
    ///
    /// [`Matches::scores`] has the network's confidence in each. The images must be within about 45° of the same way
    /// up; see [`Aliked::turns`](crate::Aliked).
    pub fn match_lightglue(&self, first: &Features, second: &Features, options: &LightGlue) -> Result<Matches> {
        Ok(self.match_many_lightglue(&[(first, second)], options)?.remove(0))
    }

    /// [`Self::match_lightglue`] for each pair. A GPU takes many pairs in one launch, with the same results.
    pub fn match_many_lightglue(&self, pairs: &[(&Features, &Features)], options: &LightGlue) -> Result<Vec<Matches>> {
        options.check()?;
        let model = MODEL.get(LIGHTGLUE, options.weights.as_deref(), Model::load)?;
        let depth = options.layers.unwrap_or(usize::MAX).min(model.transformers.len());
        let most_points = self.most_points(&model)?;
        let mut matches = Vec::with_capacity(pairs.len());
        let mut batch = Batch::default();
        // For each pair of the batch, its place among the results.
        let mut places = Vec::new();
        for (place, &(first, second)) in pairs.iter().enumerate() {
            let points = first.len() + second.len();
            if points > most_points {
                let cause = format!("LightGlue has room for {most_points} features in a pair, and this has {points}");
                return Err(Error::OutOfMemory(format!("{cause}; lower max_features")));
            }
            matches.push(Matches::default());
            if batch.add(first, second)? {
                places.push(place);
            }
            let next_points = pairs.get(place + 1).map_or(usize::MAX, |(first, second)| first.len() + second.len());
            if !places.is_empty() && next_points > most_points.min(MOST_POINTS).saturating_sub(batch.positions.len()) {
                let found = self.run_lightglue(&model, depth, &batch)?;
                for (place, span) in places.drain(..).zip(batch.spans.iter().step_by(2)) {
                    matches[place] = batch.mutual_matches(span, &found, options.min_score)?;
                }
                batch = Batch::default();
            }
        }
        Ok(matches)
    }

    fn most_points(&self, model: &Model) -> Result<usize> {
        let state_bytes = size_of::<f32>() * model.width;
        let largest_buffer = self.gpu()?.map_or(usize::MAX, |gpu| gpu.limits().binding);
        Ok((self.memory_budget() / WIDTHS_A_POINT).min(largest_buffer / WIDTHS_IN_LARGEST) / state_bytes)
    }

    fn run_lightglue(&self, model: &Model, depth: usize, batch: &Batch) -> Result<Vec<Partner>> {
        self.checkpoint()?;
        match self.gpu()? {
            Some(_) => partners(&mut GpuLayers::new(self, &model.parameters)?, model, depth, batch),
            None => self.parallel(|| partners(&mut CpuLayers::new(self, &model.parameters), model, depth, batch)),
        }
    }
}

/// Refuses descriptors that the network was not trained on.
fn descriptors_of(features: &Features) -> Result<&[f32]> {
    let Some(descriptors) = features.descriptors() else {
        return Err(Error::InvalidInput("features without descriptors cannot be matched".into()));
    };
    let may_be_aliked = matches!(descriptors.kind(), DescriptorKind::Aliked | DescriptorKind::Unknown);
    match descriptors.values()? {
        DescriptorValues::F32(values) if may_be_aliked && descriptors.dimension() == DIMENSION => Ok(values),
        _ => Err(Error::InvalidInput(format!("LightGlue matches the features of ALIKED, and these are {descriptors}"))),
    }
}

impl Batch {
    /// Returns whether the pair was added, which needs a point on each side.
    fn add(&mut self, first: &Features, second: &Features) -> Result<bool> {
        let descriptors = [descriptors_of(first)?, descriptors_of(second)?];
        if first.is_empty() || second.is_empty() {
            return Ok(false);
        }
        let start = self.positions.len();
        let middle = start + first.len();
        let end = middle + second.len();
        self.spans.push(Span { queries: start..middle, keys: middle..end });
        self.spans.push(Span { queries: middle..end, keys: start..middle });
        for (features, descriptors) in [first, second].into_iter().zip(descriptors) {
            self.descriptors.extend_from_slice(descriptors);
            self.add_positions(features)?;
        }
        Ok(true)
    }

    /// They are taken in the frame that ALIKED saw, whose turn is the angle of its keypoints.
    fn add_positions(&mut self, features: &Features) -> Result<()> {
        let Some((width, height)) = features.image_size() else {
            return Err(Error::InvalidInput("LightGlue needs features that know the size of their image".into()));
        };
        let keypoints = features.keypoints()?;
        let quarters = (keypoints[0].angle / FRAC_PI_2).round().rem_euclid(4.0) as usize;
        let unit = width.max(height).max(1) as f32 / 2.0;
        for keypoint in keypoints {
            let x = (keypoint.x - width as f32 / 2.0) / unit;
            let y = (keypoint.y - height as f32 / 2.0) / unit;
            let [x, y] = [[x, y], [y, -x], [-x, -y], [-y, x]][quarters % 4];
            self.positions.push([x, y, 0.0, 0.0]);
        }
        Ok(())
    }

    fn mutual_matches(&self, Span { queries, keys }: &Span, partners: &[Partner], min_score: f32) -> Result<Matches> {
        let descriptor = |row: usize| &self.descriptors[row * DIMENSION..][..DIMENSION];
        let mut pairs = Vec::new();
        let mut distances = Vec::new();
        let mut ratios = Vec::new();
        for row in queries.clone() {
            let Partner { row: other, score } = partners[row];
            if keys.contains(&other) && partners[other].row == row && score > min_score {
                let squares = descriptor(row).iter().zip(descriptor(other)).map(|(a, b)| (a - b) * (a - b));
                pairs.push([(row - queries.start) as u32, (other - keys.start) as u32]);
                distances.push(squares.sum::<f32>().sqrt());
                ratios.push(1.0 - score);
            }
        }
        Matches::new(pairs, distances, ratios)
    }
}
