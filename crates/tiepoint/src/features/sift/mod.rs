//! SIFT (Lowe 2004) and GLOH (Mikolajczyk and Schmid 2005). Each stage's CPU code stands beside its kernel.

mod blur;
mod cpu;
mod describe;
mod extrema;
mod options;
mod orient;
mod plan;
mod pyramid;
mod refine;
mod window;

pub use options::Sift;
pub use pyramid::{Layer, Pyramid};

use super::Stored;
use super::site::Site;
use crate::device::Mirrored;
use crate::image::Grey;
use crate::{DescriptorKind, Descriptors, Engine, Features, Keypoint, Result};
use plan::Plan;

pub(super) fn detect(engine: &Engine, image: &Grey, options: &Sift, kind: DescriptorKind) -> Result<Features> {
    let plan = Plan::new(options, kind, image.width, image.height);
    let (sites, descriptors) = engine.parallel(|| cpu::detect(engine, &plan, image))?;
    let features = features(&plan, keypoints(&sites), descriptors);
    if let Some(counter) = engine.counter() {
        let mut counts = vec![0; plan.octaves.len()];
        features.keypoints()?.iter().for_each(|&keypoint| counts[plan.site(keypoint, 0.0).octave()] += 1);
        for (octave, count) in plan.octaves.iter().zip(counts).skip(plan.first) {
            counter.add_count(&format!("features in octave {}", octave.number), count);
        }
    }
    Ok(features)
}

fn keypoints(sites: &[Site]) -> Mirrored<Keypoint> {
    Mirrored::on_host(sites.iter().map(|site| site.keypoint).collect())
}

fn features(plan: &Plan, keypoints: Mirrored<Keypoint>, descriptors: Option<Stored>) -> Features {
    let describe =
        |stored| Descriptors::from_stored(plan.dimension(), stored).with_kind(plan.kind, plan.options.normalization);
    Features::from_parts(keypoints, descriptors.map(describe), plan.options.sign)
}
