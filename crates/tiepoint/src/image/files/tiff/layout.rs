//! What a page says besides its pixels, and that a resampled copy keeps.

use std::fs::File;
use std::path::Path;

use super::file::TiffFile;
use super::geo;
use super::page::{MIN_IS_BLACK, MIN_IS_WHITE, PALETTE, RGB, SampleFormat};
use super::pixel_size::PixelSize;
use crate::image::Georeference;
use crate::image::files::decoding::{buffered, without_panic};
use crate::image::files::options::ReadOptions;

#[derive(Clone, Debug, Default)]
pub(in crate::image::files) struct Layout {
    pub georeference: Option<Georeference>,
    pub pixel_size: Option<PixelSize>,
    /// Whether the page's picture would leave out bands, or turn indices into colours.
    pub has_plain_bands: bool,
    /// Whether the first three of those bands are red, green and blue.
    pub(super) starts_with_colours: bool,
    /// All reds, then all greens, then all blues.
    pub palette: Vec<u16>,
    /// The no-data value of floats, which stands as NaN in an image.
    pub float_no_data: Option<f64>,
    /// The type of the stored samples, if an image has none like it.
    pub(super) integers: Option<Integers>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Integers {
    pub is_signed: bool,
    pub bytes: usize,
}

/// None unless `path` is a TIFF that can be read again, which a pipe cannot. Reading the pixels reports any damage.
pub(in crate::image::files) fn layout_of(path: &Path, options: &ReadOptions) -> Option<Layout> {
    if !path.is_file() {
        return None;
    }
    let source = buffered(File::open(path).ok()?);
    layout_in(&mut without_panic(|| TiffFile::open(source)).ok()?, options)
}

/// That of a file that is open.
pub(super) fn layout_in(file: &mut TiffFile<'_>, options: &ReadOptions) -> Option<Layout> {
    without_panic(|| Ok(read(file, options))).ok()?
}

fn read(file: &mut TiffFile<'_>, options: &ReadOptions) -> Option<Layout> {
    let page = file.page(options.page).ok()?;
    let mut georeference = file.directory(options.page).ok()?.and_then(|tags| geo::read(&mut file.tags(&tags)));
    // ImageJ and OME describe all pages on the first. A page of another size, such as an overview, has other pixels.
    let is_like_first = file.page(0).is_ok_and(|first| first.width == page.width);
    let describing = file.directory(if is_like_first { 0 } else { options.page }).ok()?;
    let mut pixel_size = describing.and_then(|tags| PixelSize::read(&mut file.tags(&tags)));
    if page.orientation != 1 && !options.stored_grid {
        georeference = None;
        // The orientations from 5 on swap the axes.
        if let Some(size) = pixel_size.as_mut().filter(|_| page.orientation >= 5) {
            size.resolution.reverse();
        }
    }
    let colours = page.bands - usize::from(page.alpha.is_some());
    let has_palette =
        page.photometric == PALETTE && matches!(page.bits, 8 | 16) && page.palette.len() == 3 << page.bits;
    let integers = match (page.format, page.bits) {
        (SampleFormat::Signed, 8 | 32 | 64) => Some(Integers { is_signed: true, bytes: page.bits / 8 }),
        (SampleFormat::Unsigned, 32 | 64) => Some(Integers { is_signed: false, bytes: page.bits / 8 }),
        _ => None,
    };
    Some(Layout {
        georeference,
        pixel_size,
        has_plain_bands: match page.photometric {
            MIN_IS_BLACK | MIN_IS_WHITE => colours > 1,
            RGB => colours > 3,
            _ => has_palette,
        },
        starts_with_colours: page.photometric == RGB && options.bands.is_none(),
        palette: if has_palette { page.palette } else { Vec::new() },
        float_no_data: page.no_data.filter(|_| page.format == SampleFormat::Float),
        integers,
    })
}
