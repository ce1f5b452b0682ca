//! The pages of a file, read one after the other without walking its directories anew.

use std::fs::File;
use std::io::{BufRead, Seek};
use std::path::{Path, PathBuf};

use image::ImageFormat;
use tiff::tags::Tag;

use super::axes::Axes;
use super::file::TiffFile;
use super::layout::{Layout, layout_in};
use super::{check_sample_count, decode_page, page};
use crate::error::{Error, Result};
use crate::image::files::bands::Grouping;
use crate::image::files::decoding::{Cause, Reader, buffered, check_size, without_panic};
use crate::image::files::signature::recognize;
use crate::image::files::{Raster, ReadOptions, decode, finish};
use crate::image::pixels::Image;
use crate::options::Options;

/// A file that is no TIFF has one page.
pub(crate) struct Pages {
    path: PathBuf,
    content: Content,
    /// The directories that are neither masks nor overviews.
    directories: Vec<usize>,
    count: usize,
    /// That of the first page.
    layout: Layout,
}

enum Content {
    Tiff(Box<TiffFile<'static>>),
    Other(Reader<'static>),
}

impl Pages {
    pub fn open(path: &Path) -> Result<Self> {
        let io_error = |error| Error::io(path, error);
        let mut source = buffered(File::open(path).map_err(io_error)?);
        let format = recognize(source.fill_buf().map_err(io_error)?).map_err(|cause| Error::format(path, cause))?;
        if format != ImageFormat::Tiff {
            let content = Content::Other(source);
            return Ok(Self { path: path.into(), content, directories: vec![0], count: 1, layout: Layout::default() });
        }
        let mut file = guarded(path, || TiffFile::open(source))?;
        let (directories, count) = guarded(path, || file.pictures())?;
        let layout = layout_in(&mut file, &ReadOptions::default()).unwrap_or_default();
        Ok(Self { path: path.into(), content: Content::Tiff(Box::new(file)), directories, count, layout })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn axes(&mut self) -> Result<Axes> {
        let Content::Tiff(file) = &mut self.content else { return Ok(Axes::default()) };
        guarded(&self.path, || {
            let first = file.page(0)?;
            let directory = file.directory(0)?.ok_or("the TIFF has no directory")?;
            let tags = &mut file.tags(&directory);
            let mut description = page::text(tags, Tag::ImageDescription);
            // A copy has the bands of a pixel side by side, so tifffile's shape would not hold for it.
            if first.bands > 1 && first.storage.is_planar && description.starts_with('{') {
                description.clear();
            }
            let samples = first.width.saturating_mul(first.height).saturating_mul(first.bands);
            let mut axes = Axes::described_by(description, self.count, samples)?;
            let ratio = |tag| tags.find_tag(tag).ok()??.into_u32_vec().ok()?.try_into().ok();
            axes.resolution = [Tag::XResolution, Tag::YResolution].map(ratio);
            axes.unit = tags.find_tag_unsigned(Tag::ResolutionUnit).ok().flatten();
            Ok(axes)
        })
    }

    pub fn image(&mut self, page: usize, options: &ReadOptions) -> Result<Image<'static>> {
        Ok(self.decode(&self.on_page(page, options), Grouping::Together)?.remove(0))
    }

    /// With all its bands, and the layout of the first page.
    pub fn raster(&mut self, page: usize) -> Result<Raster> {
        self.read_raster(&self.on_page(page, &ReadOptions::default()), self.layout.clone())
    }

    /// All pages as bands if they are the grey channels of one picture, and else all bands of the page of `options`.
    pub fn picture(&mut self, options: &ReadOptions) -> Result<Raster> {
        options.check()?;
        let options = options.clone().bands(None);
        if let Some(channels) = self.channels(&options)? {
            return Ok(channels);
        }
        let layout = self.layout_for(&options);
        self.read_raster(&options, layout)
    }

    fn channels(&mut self, options: &ReadOptions) -> Result<Option<Raster>> {
        if self.count == 1 || !self.axes().is_ok_and(|axes| axes.channels == self.count) {
            return Ok(None);
        }
        let Content::Tiff(file) = &mut self.content else { return Ok(None) };
        let page = guarded(&self.path, || file.page(0))?;
        if page.bands > 1 {
            return Ok(None);
        }
        // The pages are held together, so they have the limit of bands.
        guarded(&self.path, || {
            check_size(page.width, page.height, options)?;
            check_sample_count(&page, self.count, options)
        })?;

        let on_first = self.on_page(0, options);
        let layout = self.layout_for(&on_first);
        let mut channels = self.read_raster(&on_first, layout)?;
        let form_of =
            |image: &Image<'_>| (image.width(), image.height(), image.channels(), image.samples().type_name());
        for index in 1..self.count {
            let channel = self.read_raster(&self.on_page(index, options), self.layout.clone())?;
            if channel.channels() > 1 || form_of(&channel.images[0]) != form_of(&channels.images[0]) {
                return Ok(None);
            }
            channels.images.extend(channel.images);
        }
        channels.layout.has_plain_bands = true;
        channels.layout.palette.clear();
        Ok(Some(channels))
    }

    /// `options` with the directory of `page`.
    fn on_page(&self, page: usize, options: &ReadOptions) -> ReadOptions {
        options.clone().page(self.directories.get(page).copied().unwrap_or(page))
    }

    fn layout_for(&mut self, options: &ReadOptions) -> Layout {
        let Content::Tiff(file) = &mut self.content else { return Layout::default() };
        layout_in(file, options).unwrap_or_default()
    }

    fn read_raster(&mut self, options: &ReadOptions, layout: Layout) -> Result<Raster> {
        let grouping = if layout.has_plain_bands { Grouping::Apart } else { Grouping::Together };
        Ok(Raster::new(self.decode(options, grouping)?, layout))
    }

    fn decode(&mut self, options: &ReadOptions, grouping: Grouping) -> Result<Vec<Image<'static>>> {
        let decoded = guarded(&self.path, || match &mut self.content {
            Content::Tiff(file) => decode_page(file, options, grouping),
            Content::Other(source) => {
                source.rewind()?;
                decode(buffered(source), options, grouping)
            }
        })?;
        finish(&self.path, decoded, options)
    }
}

fn guarded<T>(path: &Path, work: impl FnOnce() -> Result<T, Cause>) -> Result<T> {
    without_panic(work).map_err(|cause| Error::format(path, cause))
}
