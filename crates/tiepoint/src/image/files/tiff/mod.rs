//! TIFF. The `tiff` crate parses directories, and other crates decompress.
//!
//! | step | file |
//! |---|---|
//! | the chain of directories, masks and ImageJ's frames | `file` |
//! | what the tags of a page say | `page`, `palette` |
//! | from strips or tiles to stored samples | `chunks`, `compression`, `row` |
//! | from those to the types of an image, with its missing data | `samples`, `stored` |
//! | from bands to grey or RGB | `colour` |
//! | what a resampled copy keeps, and writing | `layout`, `geo`, `pixel_size`, `write` |
//! | stacks, and files too large for memory | `pages`, `axes`, `write_large` |

#[cfg(feature = "mosaic")]
mod axes;
mod chunks;
mod colour;
mod compression;
mod file;
mod geo;
mod layout;
mod page;
#[cfg(feature = "mosaic")]
mod pages;
mod palette;
mod pixel_size;
mod row;
mod samples;
mod stored;
mod write;
#[cfg(feature = "mosaic")]
mod write_large;

#[cfg(feature = "mosaic")]
pub(crate) use self::axes::Axes;
use self::file::TiffFile;
pub(super) use self::layout::{Layout, layout_of};
use self::page::Page;
#[cfg(feature = "mosaic")]
pub(crate) use self::pages::Pages;
use self::stored::Stored;
pub(super) use self::write::encode;
#[cfg(feature = "mosaic")]
pub(crate) use self::write_large::{TILE_SIDE, save_pages, save_tiles, tiles_in_order};
use super::bands::{self, Grouping};
use super::decoding::{Cause, Decoded, Reader, check_size};
use super::options::ReadOptions;
use crate::image::pixels::Image;

/// `max_pixels` allows as many samples as that many pixels of RGBA have.
const SAMPLES_A_PIXEL: u64 = 4;

pub(super) fn decode(source: Reader<'_>, options: &ReadOptions, grouping: Grouping) -> Result<Vec<Decoded>, Cause> {
    decode_page(&mut TiffFile::open(source)?, options, grouping)
}

fn decode_page(file: &mut TiffFile<'_>, options: &ReadOptions, grouping: Grouping) -> Result<Vec<Decoded>, Cause> {
    let page = file.page(options.page)?;
    check_size(page.width, page.height, options)?;
    let mask = read_mask(file, options.page, &page)?;

    let images = if bands::are_usual(options, grouping) {
        vec![read_colours(file, &page, mask)?]
    } else if page.has_coded_colours() {
        bands::of_image(&read_colours(file, &page, mask)?, options, grouping)?
    } else {
        let chosen = bands::chosen(page.bands, options)?;
        check_sample_count(&page, chosen.len(), options)?;
        let mut stored = read_stored(file, &page, &chosen, mask)?;
        let places: Vec<usize> = (0..chosen.len()).collect();
        stored.hide_transparent(&page);
        match grouping {
            Grouping::Together => vec![stored.into_image(&places)?],
            Grouping::Apart => places.iter().map(|&place| stored.image(&[place])).collect::<Result<_, _>>()?,
        }
    };
    Ok(images.into_iter().map(|image| Decoded { image, orientation: page.orientation }).collect())
}

/// The page as grey or RGB, with or without alpha.
fn read_colours(file: &mut TiffFile<'_>, page: &Page, mask: Option<Vec<u8>>) -> Result<Image<'static>, Cause> {
    let bands = colour::usual_bands(page)?;
    let mut stored = read_stored(file, page, &bands, mask)?;
    if page.alpha.is_some_and(|alpha| !colour::has_alpha_channel(page, &bands, alpha)) {
        stored.hide_transparent(page);
    }
    colour::convert(page, stored, bands.len())
}

/// The `chosen` bands, followed by alpha if the page has it and they do not.
fn read_stored(file: &mut TiffFile<'_>, page: &Page, chosen: &[usize], mask: Option<Vec<u8>>) -> Result<Stored, Cause> {
    let mut bands = chosen.to_vec();
    bands.extend(page.alpha.filter(|alpha| !chosen.contains(alpha)));
    let mut stored = samples::read(file, page, bands)?;
    if let Some(mask) = mask {
        stored.keep_valid(mask.iter().map(|&value| value != 0));
    }
    Ok(stored)
}

/// The validity that another directory holds for page `index`, if one does.
fn read_mask(file: &mut TiffFile<'_>, index: usize, page: &Page) -> Result<Option<Vec<u8>>, Cause> {
    let Some(mask) = file.mask_of(index, page)? else { return Ok(None) };
    Ok(Some(chunks::read::<u8>(file, &mask, &[0])?.words))
}

fn check_sample_count(page: &Page, bands: usize, options: &ReadOptions) -> Result<(), Cause> {
    let samples = ((page.width * page.height) as u64).saturating_mul(bands as u64);
    if samples <= options.max_pixels.saturating_mul(SAMPLES_A_PIXEL) {
        return Ok(());
    }
    let size = format!("{bands} bands of {} × {} pixels", page.width, page.height);
    Err(format!("{size} are over the limit; choose fewer bands, or raise max_pixels").into())
}
