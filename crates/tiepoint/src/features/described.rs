//! Features on the host, on their way to a result.

use super::Stored;
use super::budget::Quota;
use super::set::gather;
use super::site::Site;
use crate::device::Mirrored;
use crate::{Element, Keypoint};

/// Sites, and the same number of 32-bit words of descriptor for each, which may be none.
#[derive(Default)]
pub(super) struct Described {
    pub sites: Vec<Site>,
    pub words: Vec<u32>,
}

/// Keypoints and descriptors, on either side.
pub(super) type Columns = (Mirrored<Keypoint>, Option<Stored>);

impl Described {
    pub fn append(&mut self, other: Self) {
        self.sites.extend(other.sites);
        self.words.extend(other.words);
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        let length = self.words.len().checked_div(self.sites.len()).unwrap_or(0);
        Self { sites: gather(&self.sites, 1, rows), words: gather(&self.words, length, rows) }
    }

    /// Those that `quota` keeps, in the order of results.
    pub fn within(self, quota: &Quota) -> Self {
        let rows = quota.rows(&self.sites);
        if rows.iter().copied().eq(0..self.sites.len()) { self } else { self.select(&rows) }
    }

    /// `element` is that of the descriptors, if there are any.
    pub fn into_columns(self, element: Option<Element>) -> Columns {
        let stored = element.map(|element| match element {
            Element::U8 => Stored::U8(Mirrored::on_host(bytemuck::cast_slice(&self.words).to_vec())),
            Element::F32 => Stored::F32(Mirrored::on_host(bytemuck::cast_vec(self.words))),
        });
        (Mirrored::on_host(self.sites.iter().map(|site| site.keypoint).collect()), stored)
    }
}
