//! SIFT (Lowe 2004) and GLOH (Mikolajczyk and Schmid 2005). Each stage's CPU code stands beside its kernel.

mod blur;
mod cpu;
mod describe;
mod extrema;
mod gpu;
mod options;
mod orient;
mod plan;
mod pyramid;
mod refine;
mod space;
#[cfg(test)]
mod tests;
mod tiles;
mod window;

pub use options::Sift;
pub use pyramid::{Layer, Pyramid};

use super::described::{Columns, Described};
use crate::device::Session;
use crate::image::{DevicePixels, Grey};
use crate::{DescriptorKind, Descriptors, Engine, Features, Result};
pub(super) use plan::Plan;
use space::{Extent, Space};

pub(super) fn detect(engine: &Engine, image: &Grey, options: &Sift, kind: DescriptorKind) -> Result<Features> {
    let plan = &Plan::new(options, kind, image.width, image.height);
    let from_host = |described: Described| features(plan, described.into_columns(plan.element()));
    let features = match engine.gpu()? {
        None => from_host(engine.parallel(|| cpu::detect(engine, plan, image))?),
        Some(gpu) => {
            let session = &mut engine.session(&gpu)?;
            let at_once =
                image.mask.is_none().then(|| run_at_once(session, plan, false, |session| image.upload(session)));
            match at_once.transpose()?.flatten() {
                Some(features) => features,
                None => from_host(tiles::detect(engine, session, plan, image)?),
            }
        }
    };
    if let Some(counter) = engine.counter() {
        let mut counts = vec![0; plan.octaves.len()];
        features.keypoints()?.iter().for_each(|&keypoint| counts[plan.site(keypoint, 0.0).octave()] += 1);
        for (octave, count) in plan.octaves.iter().zip(counts).skip(plan.first) {
            counter.add_count(&format!("features in octave {}", octave.number), count);
        }
    }
    Ok(features)
}

/// The features, unless the image needs tiles or the host must choose among them.
pub(super) fn run_at_once(
    session: &mut Session,
    plan: &Plan,
    is_resident: bool,
    pixels: impl FnOnce(&mut Session) -> Result<DevicePixels>,
) -> Result<Option<Features>> {
    let whole = Extent::rest(plan, 0);
    if !plan.quota.takes_strongest() || !gpu::fits(plan, &whole, session.limits()) {
        return Ok(None);
    }
    let pixels = pixels(session)?;
    let space = Space::new(session, plan, whole, pixels)?;
    let found = gpu::search(session, plan, &space, plan.options.descriptors)?;
    found.is_sorted.then(|| Ok(features(plan, found.keep(session, plan, is_resident)?))).transpose()
}

fn features(plan: &Plan, (keypoints, descriptors): Columns) -> Features {
    let describe =
        |stored| Descriptors::from_stored(plan.dimension(), stored).with_kind(plan.kind, plan.options.normalization);
    Features::from_parts(keypoints, descriptors.map(describe), plan.options.sign)
}
