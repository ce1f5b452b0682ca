//! The images of a mosaic, which are read only when they are needed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::collection::find_photos;
use crate::error::{Error, Result};
use crate::image::{Exif, Image, Input, Pages, Raster, ReadOptions};

/// Files and images in memory, in order.
#[derive(Clone, Debug, Default)]
pub struct Images<'a> {
    sources: Vec<Source<'a>>,
    options: ReadOptions,
}

#[derive(Clone, Debug)]
enum Source<'a> {
    File(PathBuf),
    Memory(Image<'a>),
}

impl<'a> FromIterator<Image<'a>> for Images<'a> {
    fn from_iter<I: IntoIterator<Item = Image<'a>>>(images: I) -> Self {
        Self { sources: images.into_iter().map(Source::Memory).collect(), options: ReadOptions::default() }
    }
}

impl<'a> Images<'a> {
    /// Each path is a file, or a folder that stands for the images in it, with `2.tif` before `10.tif`.
    pub fn open(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let mut images = Self::default();
        for path in paths {
            let path = path.as_ref();
            if !path.is_dir() {
                images.push_file(path);
                continue;
            }
            let names = find_photos(path, None, &[])?.photos;
            let count = images.len();
            names.iter().filter(|name| name.folder().is_empty()).for_each(|name| images.push_file(name.below(path)));
            if images.len() == count {
                return Err(Error::format(path, "this folder holds no image"));
            }
        }
        Ok(images)
    }

    /// How the files are read.
    #[must_use]
    pub fn read_options(self, options: ReadOptions) -> Self {
        Self { options, ..self }
    }

    /// Adds a file.
    pub fn push_file(&mut self, path: impl Into<PathBuf>) {
        self.sources.push(Source::File(path.into()));
    }

    /// Adds an image in memory.
    pub fn push(&mut self, image: Image<'a>) {
        self.sources.push(Source::Memory(image));
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.sources.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    /// The files among them.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.sources.iter().filter_map(|source| if let Source::File(path) = source { Some(path) } else { None })
    }

    /// The name of each file, with as many of its folders as tell all apart; and the number of each other image.
    pub fn names(&self) -> Vec<String> {
        let count_at = |parts| BTreeSet::from_iter(self.files().map(|path| last_parts(path, parts))).len();
        let distinct = count_at(usize::MAX);
        let parts = (1..).find(|&parts| count_at(parts) == distinct).unwrap_or(1);
        let name = |(index, source): (usize, &Source<'_>)| match source {
            Source::File(path) => last_parts(path, parts),
            Source::Memory(_) => format!("image {index}"),
        };
        self.sources.iter().enumerate().map(name).collect()
    }

    pub(super) fn input(&self, index: usize) -> Result<Input<'_>> {
        match &self.sources[index] {
            Source::File(path) => Input::open_with(path, &self.options),
            Source::Memory(image) => Ok(image.into()),
        }
    }

    /// With all bands and channels, whichever the options choose for aligning.
    pub(super) fn raster(&self, index: usize) -> Result<Raster> {
        match &self.sources[index] {
            Source::File(path) => Pages::open(path)?.picture(&self.options),
            Source::Memory(image) => Ok(image.clone().into_owned().into()),
        }
    }

    /// In millimetres, if the file says.
    pub(super) fn focal_length(&self, index: usize) -> Option<f64> {
        if let Source::File(path) = &self.sources[index] { Exif::open(path).focal_length } else { None }
    }
}

/// The last `count` components of `path`, joined by slashes.
fn last_parts(path: &Path, count: usize) -> String {
    let parts = Vec::from_iter(path.iter().map(|part| part.to_string_lossy()));
    parts[parts.len().saturating_sub(count)..].join("/")
}
