//! What the tags of one page say about its samples.

use std::io::{Read, Seek};

use tiff::decoder::Decoder;
use tiff::tags::Tag;
use tiff::{TiffError, TiffUnsupportedError};

use crate::image::files::decoding::{Cause, damaged, unreadable};

// Values of PhotometricInterpretation (TIFF 6.0).
pub(super) const MIN_IS_WHITE: u16 = 0;
pub(super) const MIN_IS_BLACK: u16 = 1;
pub(super) const RGB: u16 = 2;
pub(super) const PALETTE: u16 = 3;
pub(super) const CMYK: u16 = 5;
pub(super) const YCBCR: u16 = 6;

// Values of ExtraSamples.
const ASSOCIATED_ALPHA: u16 = 1;
pub(super) const UNASSOCIATED_ALPHA: u16 = 2;

pub(super) struct Page {
    pub width: usize,
    pub height: usize,
    pub bits: usize,
    pub photometric: u16,
    /// Whether the sample after the colours is marked as alpha.
    pub has_alpha: bool,
    /// All reds, then all greens, then all blues, in 16 bits.
    pub palette: Vec<u16>,
    /// The value by which GeoTIFF marks missing data.
    pub no_data: Option<f64>,
}

impl Page {
    pub fn read<R: Read + Seek>(decoder: &mut Decoder<R>) -> Result<Self, TiffError> {
        let (width, height) = decoder.dimensions()?;
        let no_data = decoder.get_tag_ascii_string(Tag::GdalNodata).ok().and_then(|text| text.trim().parse().ok());
        let mut list = |tag| decoder.find_tag_unsigned_vec::<u16>(tag).map(Option::unwrap_or_default);
        Ok(Self {
            width: width as usize,
            height: height as usize,
            bits: list(Tag::BitsPerSample)?.first().map_or(1, |&bits| bits.into()),
            photometric: list(Tag::PhotometricInterpretation)?.first().copied().unwrap_or(MIN_IS_BLACK),
            has_alpha: matches!(list(Tag::ExtraSamples)?.first(), Some(&(ASSOCIATED_ALPHA | UNASSOCIATED_ALPHA))),
            palette: list(Tag::ColorMap)?,
            no_data,
        })
    }
}

/// The `tiff` crate's error in our words.
pub(super) fn explain(error: TiffError) -> Cause {
    match error {
        TiffError::UnsupportedError(TiffUnsupportedError::UnsupportedCompressionMethod(method)) => {
            unreadable(&format!("TIFF with the compression {method:?}"))
        }
        TiffError::UnsupportedError(error) => unreadable(&format!("this kind of TIFF ({error})")),
        error => damaged("TIFF", error),
    }
}
