//! Lists of keypoints on a GPU: their counters, their sorting, and their way to a result.
//!
//! Kernels append in whatever order they finish. A sort by a total order then makes the result the same on every
//! run. Counts stay on the device, and the host looks at them once, at the end.

use bytemuck::{Pod, Zeroable};

use super::Stored;
use super::site::Site;
use crate::device::{Buffer, Commands, Mirrored, Session, kernel};
use crate::{Element, Keypoint, Result};

/// The start of the buffer `counts`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Counts {
    pub found: u32,
    /// Set if the sites are not fully sorted.
    pub crowded: u32,
    pub candidates: [u32; 3],
    pub places: [u32; 2],
}

/// Words of `counts` that `site.slang` uses. A detector may use those after them.
const COUNTS_END: usize = 16 + 2 * 4096;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Listing {
    capacity: u32,
    weakest: u32,
    coarseness: u32,
}

/// The sites of one search.
pub(super) struct Sites {
    pub counts: Buffer,
    pub sites: Buffer,
    pub listing: Listing,
    pub keypoints: Buffer,
    grouped: Buffer,
    responses: Buffer,
}

impl Sites {
    /// Bytes for each site of capacity.
    pub const BYTES: usize = 2 * size_of::<Site>() + size_of::<Keypoint>() + 4;

    /// Sorting is quickest if responses lie between `weakest` and 2^`doublings` times that, a power of two itself.
    pub fn new(
        session: &mut Session,
        capacity: usize,
        weakest: f32,
        doublings: u32,
        extra_counts: usize,
    ) -> Result<Self> {
        let listing =
            Listing { capacity: capacity as u32, weakest: weakest.to_bits(), coarseness: 11 + doublings.ilog2() };
        Ok(Self {
            counts: session.allocate::<u32>(COUNTS_END + extra_counts)?,
            sites: session.allocate::<Site>(capacity)?,
            listing,
            keypoints: session.allocate::<Keypoint>(capacity)?,
            grouped: session.allocate::<Site>(capacity)?,
            responses: session.allocate::<f32>(capacity)?,
        })
    }

    pub fn sort(&self, commands: &mut Commands) {
        let capacity = self.listing.capacity as usize;
        let threads = [capacity.min(65536), capacity.div_ceil(65536), 1];
        commands.stage("sort");
        commands.dispatch(kernel!("order_scan"), [1; 3], &[&self.counts], &self.listing);
        commands.cover(
            kernel!("order_scatter"),
            threads,
            &[&self.sites, &self.counts, &self.grouped, &self.responses],
            &self.listing,
        );
        commands.cover(
            kernel!("order_rank"),
            threads,
            &[&self.grouped, &self.responses, &self.counts, &self.sites, &self.keypoints],
            &self.listing,
        );
    }

    /// Waits for the work so far.
    pub fn counts(&self, session: &mut Session) -> Result<Counts> {
        Ok(session.read(&self.counts, 0..1)?[0])
    }

    /// The first `count` keypoints, in a buffer of their own size.
    pub fn keypoints(&self, session: &mut Session, count: usize) -> Result<Mirrored<Keypoint>> {
        keep(session, &self.keypoints, count)
    }
}

/// Copies the start of a working buffer, so that results hold no more memory than they need and the next call
/// finds the same working buffers.
pub(super) fn keep<T: Pod>(session: &mut Session, buffer: &Buffer, len: usize) -> Result<Mirrored<T>> {
    let (kept, mut commands) = (session.allocate::<T>(len)?, Commands::default());
    commands.copy::<T>(buffer, 0, &kept, 0, len);
    session.run(&commands)?;
    Ok(Mirrored::on_device(session, kept, len))
}

/// [`keep`] for `len` values of descriptors.
pub(super) fn keep_descriptors(session: &mut Session, buffer: &Buffer, element: Element, len: usize) -> Result<Stored> {
    Ok(match element {
        Element::U8 => Stored::U8(keep(session, buffer, len)?),
        Element::F32 => Stored::F32(keep(session, buffer, len)?),
    })
}

/// Room for a list that held too few: a quarter more than was wanted.
pub(super) fn grown(capacity: usize, wanted: u32) -> usize {
    if wanted as usize > capacity { wanted as usize + wanted as usize / 4 } else { capacity }
}

/// Workgroups for a kernel in which each strides over a list of about `expected` items.
pub(super) fn groups_for(expected: usize) -> usize {
    expected.clamp(256, 65535)
}
