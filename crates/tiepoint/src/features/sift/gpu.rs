//! The GPU pipeline, for a scale space that fits the device in one piece.
//!
//! One list of commands goes from pixels to sorted descriptors, with no wait for the host in between. The chain of
//! ever smaller octaves is bound by latency, so it runs beside the keypoint stages of the two largest.

use super::plan::Plan;
use super::refine::EDGE_SLACK;
use super::space::{Candidates, Extent, Space, stored_levels};
use crate::device::{Buffer, Commands, Limits, Mirrored, Session, kernel};
use crate::features::described::{Columns, Described};
use crate::features::lists::{Sites, groups_for, grown, keep_descriptors};
use crate::features::site::Site;
use crate::{DescriptorKind, Element, Result};

/// Pixels of the scale space for each entry that a list has room for at first. Photos need a fifth of that room.
const AREA_A_CANDIDATE: usize = 80;
const AREA_A_SITE: usize = 180;

/// The largest [`Extent::area`] within `limits`.
pub(super) fn largest_area(plan: &Plan, limits: Limits) -> usize {
    let levels = 4 * stored_levels(plan).len();
    // The source, the next source, and for unfused passes their halfway result.
    let others = if stored_levels(plan).start == 0 { 8 } else { 3 };
    let lists = (4 * size_of::<Site>() + Sites::BYTES + 4 * plan.descriptor_words()).div_ceil(AREA_A_SITE);
    (limits.binding / levels).min(limits.memory / (levels + others + lists))
}

pub(super) fn fits(plan: &Plan, extent: &Extent, limits: Limits) -> bool {
    // Workgroups along an axis are limited too.
    extent.area() <= largest_area(plan, limits) && extent.region.width().max(extent.region.height()) <= 1 << 17
}

/// The sorted sites of a scale space.
pub(super) struct Found {
    sites: Sites,
    count: usize,
    /// Whether the sites are in their final order, and `descriptors` is to be trusted.
    pub is_sorted: bool,
    descriptors: Option<Buffer>,
}

impl Found {
    pub fn download(&self, session: &mut Session) -> Result<Vec<Site>> {
        session.read(&self.sites.sites, 0..self.count)
    }

    /// The strongest features, as many as the plan asks for. Descriptors stay on the device, and keypoints too if
    /// `is_resident`; otherwise their download shares the wait for the last copy.
    pub fn keep(&self, session: &mut Session, plan: &Plan, is_resident: bool) -> Result<Columns> {
        let count = self.count.min(plan.quota.count);
        let keep = |buffer| keep_descriptors(session, buffer, plan.options.element, count * plan.dimension());
        let descriptors = self.descriptors.as_ref().map(keep).transpose()?;
        let keypoints = match is_resident {
            true => self.sites.keypoints(session, count)?,
            false => Mirrored::on_host(session.read(&self.sites.keypoints, 0..count)?),
        };
        Ok((keypoints, descriptors))
    }
}

/// Builds `space` and finds its sites. With `describe`, also describes the strongest.
pub(super) fn search(session: &mut Session, plan: &Plan, space: &Space, describe: bool) -> Result<Found> {
    let area = space.extent.area();
    let [mut candidate_capacity, mut place_capacity, mut capacity] =
        [AREA_A_CANDIDATE, AREA_A_SITE, AREA_A_SITE].map(|each| area / each + 256);
    loop {
        // After the counters comes a bit for each stored sample, set once a fit has ended there.
        let sites = Sites::new(
            session,
            capacity,
            plan.candidate_threshold().max(5e-4),
            8,
            space.levels.bytes().div_ceil(4 * 32),
        )?;
        let (list, places) =
            (session.allocate::<u64>(3 * candidate_capacity)?, session.allocate::<Site>(2 * place_capacity)?);
        let candidates = Candidates { list: &list, counts: &sites.counts, capacity: candidate_capacity };
        let job = Search { plan, space, candidates: &candidates, places: &places, place_capacity, sites: &sites };
        let mut commands = job.commands();
        let limit = capacity.min(plan.quota.count);
        let descriptors = describe.then(|| session.allocate::<u8>(limit * 4 * plan.descriptor_words())).transpose()?;
        if let Some(descriptors) = &descriptors {
            let groups = groups_for(limit.min(capacity / 4));
            list_describe(&mut commands, plan, space, [&sites.sites, &sites.counts, descriptors], limit, groups);
        }
        session.run(&commands)?;
        let counts = sites.counts(session)?;
        let wanted = [
            counts.candidates.into_iter().fold(candidate_capacity, grown),
            counts.places.into_iter().fold(place_capacity, grown),
            grown(capacity, counts.found),
        ];
        if wanted == [candidate_capacity, place_capacity, capacity] {
            return Ok(Found { sites, count: counts.found as usize, is_sorted: counts.crowded == 0, descriptors });
        }
        [candidate_capacity, place_capacity, capacity] = wanted;
    }
}

struct Search<'a> {
    plan: &'a Plan,
    space: &'a Space,
    candidates: &'a Candidates<'a>,
    places: &'a Buffer,
    place_capacity: usize,
    sites: &'a Sites,
}

impl Search<'_> {
    fn commands(&self) -> Commands {
        let (mut commands, Self { plan, space, candidates, .. }) = (Commands::default(), self);
        commands.stage("first octave");
        commands.clear(&self.sites.counts);
        space.build_octave(&mut commands, plan, &space.layouts[0], candidates);
        let (large, small) = space.layouts.split_at(space.layouts.len().min(2));
        commands.stage("later octaves");
        large[1..].iter().for_each(|layout| space.build_octave(&mut commands, plan, layout, candidates));
        commands.fork(|commands| {
            small.iter().for_each(|layout| space.build_octave(commands, plan, layout, candidates));
            if !small.is_empty() {
                self.refine(commands, 2);
                self.orient(commands, 1);
            }
        });
        (0..large.len()).for_each(|list| self.refine(&mut commands, list));
        self.orient(&mut commands, 0);
        commands.join();
        self.sites.sort(&mut commands);
        commands
    }

    /// The candidates of the lists 0 and 1 become the places of list 0, and those of list 2 the places of list 1.
    fn refine(&self, commands: &mut Commands, list: usize) {
        let Self { plan, space, candidates, places, sites, .. } = self;
        let (options, first_index) = (&plan.options, space.extent.octaves.start);
        let groups = groups_for(candidates.capacity / (10 << list));
        let words = [
            list,
            candidates.capacity,
            self.place_capacity,
            groups,
            first_index,
            options.levels,
            stored_levels(plan).end - 1,
            space.tap_stride,
        ];
        let octave = &plan.octaves[first_index + list];
        let refining = Refining {
            taps: [0, options.levels + 1, options.levels + 2].map(|level| octave.filters[level].padded()),
            words: words.map(|word| word as u32),
            switches: [options.subpixel, options.darkness_adaptation, options.sign].map(u32::from),
            numbers: [plan.threshold(), plan.edge_bound(EDGE_SLACK), plan.edge_bound(1.0), options.sigma],
        };
        commands.stage("refine");
        let buffers = [
            &space.octaves,
            &space.taps,
            &space.pixels,
            &space.bases,
            &space.levels,
            candidates.list,
            &sites.counts,
            places,
        ];
        let kernel = if octave.shift() == 1 { kernel!("sift_refine_doubled") } else { kernel!("sift_refine") };
        commands.dispatch(kernel, [groups, 1, 1], &buffers, &refining);
    }

    fn orient(&self, commands: &mut Commands, list: usize) {
        let Self { plan, space, places, sites, .. } = self;
        let (options, first_index) = (&plan.options, space.extent.octaves.start);

        let (groups, most) = (
            groups_for(self.place_capacity / (6 << (2 * list))),
            if options.upright { 0 } else { options.orientations },
        );
        let orienting = Orienting {
            listing: sites.listing,
            ..Orienting::new(plan, [list, self.place_capacity, groups, first_index, most])
        };
        commands.stage("orient");
        commands.dispatch(
            kernel!("sift_orient"),
            [groups, 1, 1],
            &[&space.octaves, &space.levels, places, &sites.counts, &sites.sites],
            &orienting,
        );
    }
}

/// As in `refine.slang`.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Refining {
    taps: [[f32; 20]; 3],
    words: [u32; 8],
    switches: [u32; 3],
    numbers: [f32; 4],
}

/// As in `orient.slang`.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Orienting {
    words: [u32; 5],
    radius: f32,
    peak_ratio: f32,
    listing: crate::features::lists::Listing,
}

impl Orienting {
    fn new(plan: &Plan, words: [usize; 5]) -> Self {
        let (radius, peak_ratio) = (plan.options.orientation_window, plan.options.peak_ratio);
        Self { words: words.map(|word| word as u32), radius, peak_ratio, listing: bytemuck::Zeroable::zeroed() }
    }
}

fn list_describe(
    commands: &mut Commands,
    plan: &Plan,
    space: &Space,
    [sites, counts, descriptors]: [&Buffer; 3],
    limit: usize,
    groups: usize,
) {
    let (options, is_float) = (&plan.options, plan.options.element == Element::F32);
    let words = [
        limit,
        groups,
        space.extent.octaves.start,
        options.normalization as usize,
        is_float.into(),
        options.descriptor_window.to_bits() as usize,
    ];
    let kernel = if plan.kind == DescriptorKind::Gloh { kernel!("gloh_describe") } else { kernel!("sift_describe") };
    commands.stage("describe");
    commands.dispatch(
        kernel,
        [groups, 1, 1],
        &[&space.octaves, &space.levels, sites, counts, descriptors],
        &words.map(|word| word as u32),
    );
}

/// Describes `sites` in a built space, first giving each its strongest direction if `orient` is set.
pub(super) fn describe(
    session: &mut Session,
    plan: &Plan,
    space: &Space,
    mut sites: Vec<Site>,
    orient: bool,
) -> Result<Described> {
    let (words, mut values) = (plan.descriptor_words(), Vec::new());
    for sites in sites.chunks_mut((session.limits().binding / (4 * words)).min(1 << 18)) {
        let (groups, mut commands) = (groups_for(sites.len()), Commands::default());
        let (mut given, counts) = (session.upload(sites)?, session.upload(&[sites.len() as u32])?);
        if orient {
            let oriented = session.allocate::<Site>(sites.len())?;
            let orienting = Orienting::new(plan, [0, sites.len(), groups, space.extent.octaves.start, 1]);
            commands.stage("orient");
            commands.dispatch(
                kernel!("sift_orient_given"),
                [groups, 1, 1],
                &[&space.octaves, &space.levels, &given, &oriented],
                &orienting,
            );
            given = oriented;
        }
        let count = if plan.options.descriptors { sites.len() } else { 0 };
        let descriptors = session.allocate::<u32>(count * words)?;
        list_describe(&mut commands, plan, space, [&given, &counts, &descriptors], count, groups);
        session.run(&commands)?;
        values.extend(session.read::<u32>(&descriptors, 0..count * words)?);
        if orient {
            sites.copy_from_slice(&session.read(&given, 0..sites.len())?);
        }
    }
    Ok(Described { sites, words: values })
}
