//! Writing a TIFF piece by piece: a stack of pages, or a pyramid of tiles.
//!
//! All samples come first and all directories last, since ImageJ reads a stack as one run of pixels.

use std::io::{BufWriter, Seek, Write};
use std::path::Path;

use rayon::prelude::*;
use tiff::encoder::{DirectoryEncoder, Rational, TiffEncoder, TiffKind};
use tiff::tags::{CompressionMethod, Tag};

use super::axes::Axes;
use super::file::REDUCED_RESOLUTION;
use super::write::{LARGEST_CLASSIC_STRIP, bytes_of, write_form};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::image::FromF64;
use crate::image::files::Raster;
use crate::image::files::decoding::Cause;
use crate::image::files::raster::is_tiff_name;
use crate::whole_file::write_whole;

pub(crate) const TILE_SIDE: usize = 1024;
/// A thread reduces at least this many rows.
const ROWS_A_TASK: usize = 32;
/// More than the tags of a page take, beside its palette.
const DIRECTORY_BYTES: usize = 1024;

/// [`write_whole`] for a writer that draws its content from elsewhere, and passes on the errors from there.
fn write_drawing(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&mut std::fs::File>) -> Result<(), Cause>,
) -> Result<()> {
    let mut own_error = None;
    let written = write_whole(path, |file| {
        let mut out = BufWriter::new(file);
        write(&mut out).map_err(|cause| match cause.downcast::<Error>() {
            Ok(error) => std::io::Error::other(own_error.insert(*error).to_string()),
            Err(cause) => std::io::Error::other(cause),
        })?;
        out.flush()
    });
    own_error.map_or(written, Err)
}

/// `page` gives each in turn. All must have one size and form.
pub(crate) fn save_pages(path: &Path, axes: &Axes, mut page: impl FnMut(usize) -> Result<Raster>) -> Result<()> {
    if !is_tiff_name(path) {
        return Err(Error::format(path, "a stack is written as TIFF; use .tif"));
    }
    let first = page(0)?;
    let page_bytes = bytes_of(&first.images, &first.layout).len() + 2 * first.layout.palette.len() + DIRECTORY_BYTES;
    write_drawing(path, |out| match page_bytes * axes.frames * axes.pages_a_frame() {
        ..LARGEST_CLASSIC_STRIP => write_pages(TiffEncoder::new(out)?, axes, &first, &mut page),
        _ => write_pages(TiffEncoder::new_big(out)?, axes, &first, &mut page),
    })
}

fn write_pages<W: Write + Seek, K: TiffKind>(
    mut file: TiffEncoder<W, K>,
    axes: &Axes,
    first: &Raster,
    page: &mut dyn FnMut(usize) -> Result<Raster>,
) -> Result<(), Cause> {
    let mut directory = file.image_directory()?;
    let bytes = bytes_of(&first.images, &first.layout);
    let mut offsets = vec![directory.write_data(&bytes[..])?];
    for index in 1..axes.frames * axes.pages_a_frame() {
        let raster = page(index)?;
        if raster.form() != first.form() {
            let frame = index / axes.pages_a_frame();
            return Err(Error::InvalidInput(format!(
                "frame {frame} has {}, and the first {}",
                raster.form(),
                first.form()
            ))
            .into());
        }
        offsets.push(directory.write_data(&bytes_of(&raster.images, &first.layout)[..])?);
    }

    let size = [first.images[0].width(), first.images[0].height()];
    let describe = |mut directory: DirectoryEncoder<'_, W, K>, offset: u64| -> Result<(), Cause> {
        write_size(&mut directory, first, size)?;
        directory.write_tag(Tag::RowsPerStrip, size[1] as u32)?;
        directory.write_tag(Tag::StripOffsets, K::convert_offset(offset)?)?;
        directory.write_tag(Tag::StripByteCounts, K::convert_offset(bytes.len() as u64)?)?;
        for (tag, ratio) in [Tag::XResolution, Tag::YResolution].into_iter().zip(axes.resolution) {
            ratio.map_or(Ok(()), |[n, d]| directory.write_tag(tag, Rational { n, d }))?;
        }
        axes.unit.map_or(Ok(()), |unit| directory.write_tag(Tag::ResolutionUnit, unit))?;
        Ok(directory.finish()?)
    };
    directory.write_tag(Tag::ImageDescription, Text(&axes.description()))?;
    describe(directory, offsets[0])?;
    offsets[1..].iter().try_for_each(|&offset| describe(file.image_directory()?, offset))
}

/// UTF-8, as OME has it for µm. The crate's own text takes ASCII alone.
struct Text<'a>(&'a str);

impl tiff::encoder::TiffValue for Text<'_> {
    const BYTE_LEN: u8 = 1;
    const FIELD_TYPE: tiff::tags::Type = tiff::tags::Type::ASCII;

    fn count(&self) -> usize {
        self.0.len() + 1
    }

    fn data(&self) -> std::borrow::Cow<'_, [u8]> {
        [self.0.as_bytes(), &[0]].concat().into()
    }
}

/// With the form of `model`.
fn write_size<W: Write + Seek, K: TiffKind>(
    directory: &mut DirectoryEncoder<'_, W, K>,
    model: &Raster,
    [width, height]: [usize; 2],
) -> Result<(), Cause> {
    directory.write_tag(Tag::ImageWidth, u32::try_from(width)?)?;
    directory.write_tag(Tag::ImageLength, u32::try_from(height)?)?;
    directory.write_tag(Tag::Compression, CompressionMethod::None.to_u16())?;
    write_form(directory, &model.images, &model.layout)
}

/// The corner and the size of each tile of an image, in a Z order: the four that make a reduced one follow each other.
pub(crate) fn tiles_in_order(size: [usize; 2]) -> Vec<([usize; 2], [usize; 2])> {
    let starts = |axis: usize| (0..size[axis]).step_by(TILE_SIDE);
    let mut corners = Vec::from_iter(starts(1).flat_map(|top| starts(0).map(move |left| [left, top])));
    let spread = |at: usize| (0..32).map(|bit| ((at / TILE_SIDE) as u64 >> bit & 1) << (2 * bit)).sum::<u64>();
    corners.sort_by_cached_key(|&[left, top]| spread(left) + 2 * spread(top));
    corners.into_iter().map(|corner| (corner, [0, 1].map(|axis| TILE_SIDE.min(size[axis] - corner[axis])))).collect()
}

/// A BigTIFF with the form of `model`, and with levels of half the size down to one tile.
///
/// `tiles` are the samples of each of [`tiles_in_order`].
pub(crate) fn save_tiles<T: FromF64>(
    engine: &Engine,
    path: &Path,
    model: &Raster,
    size: [usize; 2],
    tiles: &mut dyn Iterator<Item = Result<Vec<T>>>,
) -> Result<()> {
    let halved =
        |size: &[usize; 2]| size.iter().any(|&side| side > TILE_SIDE).then(|| size.map(|side| side.div_ceil(2)));
    let sizes = Vec::from_iter(std::iter::successors(Some(size), halved));
    write_drawing(path, |out| {
        let mut file = TiffEncoder::new_big(out)?;
        let mut directory = file.image_directory()?;
        let mut offsets = Vec::from_iter(
            sizes.iter().map(|size| vec![0; size.iter().map(|side| side.div_ceil(TILE_SIDE)).product()]),
        );
        let mut tile_bytes = 0;
        let mut write = |level: usize, place: usize, samples: Vec<T>| {
            let tile = model.with_samples([TILE_SIDE; 2], samples)?;
            let bytes = bytes_of(&tile.images, &model.layout);
            tile_bytes = bytes.len() as u64;
            offsets[level][place] = directory.write_data(&bytes[..])?;
            Ok(())
        };
        Pyramid { engine, model, sizes: &sizes, tiles, write: &mut write }.descend(sizes.len() - 1, [0; 2])?;

        let describe = |mut directory: DirectoryEncoder<'_, _, _>, level: usize| -> Result<(), Cause> {
            write_size(&mut directory, model, sizes[level])?;
            // Under ImageJ's description, the levels would be taken for frames.
            if let Some(size) = model.layout.pixel_size {
                size.in_coded_unit().scaled(0.5f64.powi(level as i32)).write(&mut directory)?;
            }
            directory.write_tag(Tag::NewSubfileType, if level > 0 { REDUCED_RESOLUTION } else { 0 })?;
            directory.write_tag(Tag::TileWidth, TILE_SIDE as u32)?;
            directory.write_tag(Tag::TileLength, TILE_SIDE as u32)?;
            directory.write_tag(Tag::TileOffsets, &offsets[level][..])?;
            directory.write_tag(Tag::TileByteCounts, &vec![tile_bytes; offsets[level].len()][..])?;
            Ok(directory.finish()?)
        };
        describe(directory, 0)?;
        (1..sizes.len()).try_for_each(|level| describe(file.image_directory()?, level))
    })
}

struct Pyramid<'a, T> {
    engine: &'a Engine,
    model: &'a Raster,
    sizes: &'a [[usize; 2]],
    tiles: &'a mut dyn Iterator<Item = Result<Vec<T>>>,
    /// Takes a level, the place of a tile in it, and the samples of the whole square.
    write: &'a mut dyn FnMut(usize, usize, Vec<T>) -> Result<(), Cause>,
}

impl<T: FromF64> Pyramid<'_, T> {
    /// Writes a tile after all that it is reduced from, and gives it at half the size.
    fn descend(&mut self, level: usize, tile: [usize; 2]) -> Result<Vec<T>, Cause> {
        let channels = self.model.channels();
        let [width, height] = [0, 1].map(|axis| TILE_SIDE.min(self.sizes[level][axis] - tile[axis] * TILE_SIDE));
        let mut square = vec![T::nearest_to(self.model.fill()); TILE_SIDE * TILE_SIDE * channels];
        let mut paste = |part: &[T], part_width: usize, [left, top]: [usize; 2]| {
            for (row, part) in square.chunks_mut(TILE_SIDE * channels).skip(top).zip(part.chunks(part_width * channels))
            {
                row[left * channels..][..part.len()].copy_from_slice(part);
            }
        };
        if level == 0 {
            paste(&self.tiles.next().ok_or("a tile is missing")??, width, [0; 2]);
        } else {
            for quarter in [[0, 0], [1, 0], [0, 1], [1, 1]] {
                let finer = [0, 1].map(|axis| 2 * tile[axis] + quarter[axis]);
                if (0..2).all(|axis| finer[axis] * TILE_SIDE < self.sizes[level - 1][axis]) {
                    paste(&self.descend(level - 1, finer)?, TILE_SIDE / 2, quarter.map(|half| half * TILE_SIDE / 2));
                }
            }
        }
        let half = self.halved(&square, [width, height])?;
        (self.write)(level, tile[1] * self.sizes[level][0].div_ceil(TILE_SIDE) + tile[0], square)?;
        Ok(half)
    }

    /// The mean of each four pixels, of which `size` are the image's. Indices and no-data values take the first.
    fn halved(&self, square: &[T], [width, height]: [usize; 2]) -> Result<Vec<T>> {
        let channels = self.model.channels();
        let reach = usize::from(!self.model.has_palette() && self.model.images[0].no_data_value().is_none());
        let halve_row = |(y, half): (usize, &mut [T])| {
            let [upper, lower] = [2 * y, (2 * y + reach).min(height - 1)].map(|y| &square[y * TILE_SIDE * channels..]);
            for (x, pixel) in half.chunks_exact_mut(channels).enumerate() {
                let [left, right] = [2 * x, (2 * x + reach).min(width - 1)].map(|x| x * channels);
                for (channel, sample) in pixel.iter_mut().enumerate() {
                    let sum = |row: &[T]| row[left + channel].into() + row[right + channel].into();
                    *sample = T::nearest_to((sum(upper) + sum(lower)) / 4.0);
                }
            }
        };
        let mut half = vec![T::nearest_to(0.0); square.len() / 4];
        let rows = half.par_chunks_mut(TILE_SIDE / 2 * channels).enumerate().with_min_len(ROWS_A_TASK);
        self.engine.parallel(|| {
            rows.for_each(halve_row);
            Ok(())
        })?;
        Ok(half)
    }
}
