//! Finding the photos that were taken near each other.

use nalgebra::Vector3;
use rayon::prelude::*;

use super::pairing::BestPartners;
use super::store::StoredPhoto;
use crate::engine::Engine;
use crate::error::{Error, Result};

/// The mean radius in metres. A sphere is off by at most 0.6% in any distance.
const EARTH_RADIUS: f64 = 6_371_000.0;

/// The nearest `count` photos of each, within `radius` metres along the ground. A photo without GPS has none.
pub(super) fn nearest_by_gps(
    engine: &Engine,
    photos: &[StoredPhoto],
    count: usize,
    radius: Option<f64>,
) -> Result<Vec<Vec<u32>>> {
    let positions: Vec<Option<Vector3<f64>>> = photos.iter().map(|photo| photo.gps.map(on_sphere)).collect();
    if positions.iter().flatten().count() < 2 {
        let cause = "pairing by gps needs positions, and fewer than two photos have one in their EXIF";
        return Err(Error::InvalidInput(cause.into()));
    }
    let squared_radius = radius.map_or(f64::INFINITY, |radius| radius * radius);
    let nearest = |photo: usize| {
        engine.checkpoint()?;
        let Some(own) = positions[photo] else { return Ok(Vec::new()) };
        let mut best = BestPartners::new(count);
        for (other, position) in positions.iter().enumerate() {
            let Some(position) = position else { continue };
            let squared_distance = (own - position).norm_squared();
            if other != photo && squared_distance <= squared_radius {
                best.offer(other, -squared_distance as f32);
            }
        }
        Ok(best.into_places())
    };
    engine.parallel(|| (0..photos.len()).into_par_iter().map(nearest).collect())
}

fn on_sphere([north, east]: [f64; 2]) -> Vector3<f64> {
    let (sin_north, cos_north) = north.to_radians().sin_cos();
    let (sin_east, cos_east) = east.to_radians().sin_cos();
    Vector3::new(cos_north * cos_east, cos_north * sin_east, sin_north) * EARTH_RADIUS
}
