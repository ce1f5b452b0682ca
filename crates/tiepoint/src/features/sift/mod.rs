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

use super::Stored;
use super::site::Site;
use crate::device::{Mirrored, Session};
use crate::image::Grey;
use crate::{Budget, DescriptorKind, Descriptors, Engine, Features, Keypoint, Result};
use plan::Plan;
use space::{Extent, Space};

pub(super) fn detect(engine: &Engine, image: &Grey, options: &Sift, kind: DescriptorKind) -> Result<Features> {
    let plan = Plan::new(options, kind, image.width, image.height);
    let (keypoints, descriptors) = match engine.gpu()? {
        Some(gpu) => detect_on_gpu(engine, &mut engine.session(&gpu)?, &plan, image)?,
        None => {
            engine.parallel(|| cpu::detect(engine, &plan, image)).map(|(sites, stored)| (keypoints(&sites), stored))?
        }
    };
    let features = features(&plan, keypoints, descriptors);
    if let Some(counter) = engine.counter() {
        let mut counts = vec![0; plan.octaves.len()];
        features.keypoints()?.iter().for_each(|&keypoint| counts[plan.site(keypoint, 0.0).octave()] += 1);
        for (octave, count) in plan.octaves.iter().zip(counts).skip(plan.first) {
            counter.add_count(&format!("features in octave {}", octave.number), count);
        }
    }
    Ok(features)
}

fn detect_on_gpu(
    engine: &Engine,
    session: &mut Session,
    plan: &Plan,
    image: &Grey,
) -> Result<(Mirrored<Keypoint>, Option<Stored>)> {
    let whole = Extent::rest(plan, 0);
    let takes_strongest = plan.quota.budget == Budget::Strongest || plan.options.max_features.is_none();
    if takes_strongest && image.mask.is_none() && gpu::fits(plan, &whole, session.limits()) {
        let pixels = image.upload(session)?;
        let space = Space::new(session, plan, whole, pixels)?;
        let found = gpu::search(session, plan, &space, plan.options.descriptors)?;
        if found.is_sorted {
            return found.keep(session, plan);
        }
    }
    // Otherwise the host chooses among the sites, between finding and describing them.
    let (sites, words) = tiles::detect(engine, session, plan, image)?;
    Ok((keypoints(&sites), gpu::stored(plan, &words)))
}

fn keypoints(sites: &[Site]) -> Mirrored<Keypoint> {
    Mirrored::on_host(sites.iter().map(|site| site.keypoint).collect())
}

fn features(plan: &Plan, keypoints: Mirrored<Keypoint>, descriptors: Option<Stored>) -> Features {
    let describe =
        |stored| Descriptors::from_stored(plan.dimension(), stored).with_kind(plan.kind, plan.options.normalization);
    Features::from_parts(keypoints, descriptors.map(describe), plan.options.sign)
}
