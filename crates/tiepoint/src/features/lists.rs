//! Lists of keypoints on a GPU: their counters and their sorting. Kernels: `lists.slang`.
//!
//! Kernels append in whatever order they finish. A sort by a total order then makes the result the same on every
//! run. Counts stay on the device, and the host looks at them once, at the end.

use super::kernels::{self, Listing, OrderRank, OrderScan, OrderScatter};
use super::set::Keypoint;
use super::site::Site;
use crate::device::{Buffer, Commands, Session};
use crate::error::Result;

/// Entries that every list has room for, beyond its share of the image's area.
pub(super) const SPARE_ENTRIES: usize = 256;
/// Given sites are described this many at a time, which bounds the memory of their descriptors.
pub(super) const MOST_GIVEN_SITES: usize = 1 << 18;

/// How many entries each list was offered, which may be more than it took.
pub(super) struct Counts {
    pub found: usize,
    pub is_sorted: bool,
    /// Of the fullest of the lists of candidates.
    pub candidates: usize,
    /// Of the fullest of the lists of extrema.
    pub extrema: usize,
}

/// The responses for which sorting is quickest: from `weakest` to 2^`doublings` times that.
pub(super) struct Responses {
    pub weakest: f32,
    /// A power of two.
    pub doublings: u32,
}

/// The sites of one search.
pub(super) struct SiteList {
    pub counts: Buffer<u32>,
    pub sites: Buffer<Site>,
    pub listing: Listing,
    /// The keypoints of `sites`, once these are sorted.
    pub keypoints: Buffer<Keypoint>,
    grouped: Buffer<Site>,
    responses: Buffer<f32>,
}

impl SiteList {
    /// Bytes for each site of capacity.
    pub const BYTES: usize = 2 * size_of::<Site>() + size_of::<Keypoint>() + size_of::<f32>();

    /// `counts` gets `extra_counts` more words, for the detector's own use.
    pub fn new(session: &mut Session, capacity: usize, responses: Responses, extra_counts: usize) -> Result<Self> {
        // A doubling spans the 2²³ values of a mantissa.
        let span_bits = f32::MANTISSA_DIGITS - 1 + responses.doublings.ilog2();
        let listing = Listing {
            capacity: capacity as u32,
            weakest: responses.weakest.to_bits(),
            bucket_shift: span_bits - kernels::BUCKETS.ilog2(),
        };
        Ok(Self {
            counts: session.allocate(kernels::COUNTS_END as usize + extra_counts)?,
            sites: session.allocate(capacity)?,
            listing,
            keypoints: session.allocate(capacity)?,
            grouped: session.allocate(capacity)?,
            responses: session.allocate(capacity)?,
        })
    }

    pub fn sort(&self, commands: &mut Commands) {
        let Self { counts, sites, keypoints, grouped, responses, listing: parameters } = self;
        let parameters = *parameters;
        let threads = thread_for_each(sites.len());
        let quads = &counts.view(0..kernels::COUNTS_END as usize).cast();
        commands.stage("sort");
        commands.dispatch(&kernels::ORDER_SCAN, [1; 3], OrderScan { counts: quads, parameters });
        commands.cover(
            &kernels::ORDER_SCATTER,
            threads,
            OrderScatter { sites, counts, grouped, responses, parameters },
        );
        let ranking = OrderRank { grouped, responses, counts, sites, keypoints, parameters };
        commands.cover(&kernels::ORDER_RANK, threads, ranking);
    }

    /// Waits for the work so far.
    pub fn read_counts(&self, session: &mut Session) -> Result<Counts> {
        let words = session.read(&self.counts.view(0..kernels::SIZES as usize))?;
        let count = |word: u32| words[word as usize] as usize;
        Ok(Counts {
            found: count(kernels::FOUND),
            is_sorted: count(kernels::CROWDED) == 0,
            candidates: (kernels::CANDIDATES..kernels::EXTREMA).map(count).fold(0, usize::max),
            extrema: count(kernels::EXTREMA).max(count(kernels::EXTREMA + 1)),
        })
    }
}

/// A buffer `counts` that tells a kernel of `found` sites.
pub(super) fn upload_count(session: &mut Session, found: usize) -> Result<Buffer<u32>> {
    let mut counts = [0; kernels::FOUND as usize + 1];
    counts[kernels::FOUND as usize] = found as u32;
    session.upload(&counts)
}

/// Room for a list that was offered `wanted` entries: a quarter more than that, if it had too little.
pub(super) fn grown(capacity: usize, wanted: usize) -> usize {
    if wanted > capacity { wanted + wanted / 4 } else { capacity }
}

/// The threads of a kernel that has one for each of `count` sites.
pub(super) fn thread_for_each(count: usize) -> [usize; 3] {
    let row = kernels::SITES_A_ROW as usize;
    [count.min(row), count.div_ceil(row), 1]
}

/// Workgroups for a kernel in which each strides over a list of about `expected` items: enough to fill a GPU if
/// there are more items, and no more than an axis allows.
pub(super) fn workgroups_for(expected: usize) -> usize {
    expected.clamp(256, 65_535)
}
