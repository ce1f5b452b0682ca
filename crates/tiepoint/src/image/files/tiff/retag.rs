//! Changing tags in a copy of the file, so that the `tiff` crate reads what it would otherwise refuse or misread.

use std::io::{Read, Seek};

use tiff::decoder::{ChunkType, Decoder};
use tiff::tags::{ByteOrder, Tag};

use super::page::{MIN_IS_BLACK, PALETTE, Page};
use crate::image::files::decoding::{Cause, damaged, unreadable};

/// The type of an entry that holds 32 bits.
const LONG: u64 = 4;

pub(super) struct Change {
    tag: Tag,
    value: u32,
}

pub(super) fn workarounds<R: Read + Seek>(page: &Page, decoder: &mut Decoder<R>) -> Result<Vec<Change>, Cause> {
    // Each of these tags has the default 1: one sample, no predictor, unsigned, interleaved.
    let mut is_default = |tag| decoder.find_tag_unsigned::<u16>(tag).is_ok_and(|value| value.unwrap_or(1) == 1);
    let is_plain_grey = is_default(Tag::SamplesPerPixel) && is_default(Tag::Predictor) && is_default(Tag::SampleFormat);
    let is_planar = !is_default(Tag::PlanarConfiguration);
    let is_packed = (9..16).contains(&page.bits);
    let (tile_width, tile_height) = decoder.chunk_dimensions();

    let mut changes = Vec::new();
    // The crate reads a palette's indices as grey, and never inverts what is not marked min-is-white.
    if page.photometric == PALETTE || is_packed {
        changes.push(Change { tag: Tag::PhotometricInterpretation, value: MIN_IS_BLACK.into() });
    }
    // It reads rows of 12-bit samples as longer rows of bytes.
    if is_packed {
        if !is_plain_grey {
            return Err(unreadable(&format!("{}-bit TIFF other than plain grey", page.bits)));
        }
        let bytes = |pixels: usize| (pixels * page.bits).div_ceil(8) as u32;
        changes.push(Change { tag: Tag::ImageWidth, value: bytes(page.width) });
        changes.push(Change { tag: Tag::TileWidth, value: bytes(tile_width as usize) });
        changes.push(Change { tag: Tag::BitsPerSample, value: 8 });
    }
    // It crops the lowest tiles in the first plane only, so let it crop none.
    if is_planar && !is_plain_grey && decoder.get_chunk_type() == ChunkType::Tile {
        let padded = (page.height as u32).checked_next_multiple_of(tile_height);
        let padded = padded.ok_or_else(|| damaged("TIFF", "its tiles are too tall"))?;
        changes.push(Change { tag: Tag::ImageLength, value: padded });
    }
    Ok(changes)
}

/// The whole file, with new values for those of the tags that the current page has.
pub(super) fn apply<R: Read + Seek>(mut decoder: Decoder<R>, changes: &[Change]) -> Result<Vec<u8>, Cause> {
    let directory = decoder.ifd_pointer().map_or(0, |pointer| pointer.0) as usize;
    let entry_count = decoder.image_ifd().directory().len();
    let byte_order = decoder.byte_order();
    let mut file = Vec::new();
    decoder.inner().rewind()?;
    decoder.inner().read_to_end(&mut file)?;

    let stored = |value: u64, size: usize| match byte_order {
        ByteOrder::LittleEndian => value.to_le_bytes()[..size].to_vec(),
        ByteOrder::BigEndian => value.to_be_bytes()[8 - size..].to_vec(),
    };
    // A directory is a count and the entries. An entry is a tag and a type of 2 bytes each, then a count and a value
    // of one word each.
    let is_big_tiff = file[2..4].contains(&b'+');
    let count_bytes = if is_big_tiff { 8 } else { 2 };
    let word_bytes = if is_big_tiff { 8 } else { 4 };
    let entries = file.get_mut(directory + count_bytes..).unwrap_or_default();
    for entry in entries.chunks_exact_mut(4 + 2 * word_bytes).take(entry_count) {
        let (tag, rest) = entry.split_at_mut(2);
        if let Some(change) = changes.iter().find(|change| *tag == stored(change.tag.to_u16().into(), 2)) {
            let padding = vec![0; word_bytes - 4];
            let one_long = [stored(LONG, 2), stored(1, word_bytes), stored(change.value.into(), 4), padding];
            rest.copy_from_slice(&one_long.concat());
        }
    }
    Ok(file)
}
