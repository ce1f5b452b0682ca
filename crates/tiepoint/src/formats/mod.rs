//! Files of features, matches, points and flow: one file for each format.
//!
//! A reader takes the whole file as bytes, and checks each count in a header against what is really there.

mod feature_file;
mod feature_npz;
mod feature_text;
mod flow_file;
mod match_file;
mod normalization;
mod npy;
mod point_table;
mod sift_binary;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::Path;

pub use feature_file::{FeatureFormat, is_feature_file};
pub use point_table::*;

use crate::image::write_whole;
use crate::{Error, Result};

/// Why bytes cannot be read or made: a sentence that follows the name of the file.
type Cause = Box<dyn std::error::Error + Send + Sync>;

fn read_file<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T, Cause>) -> Result<T> {
    parse(&std::fs::read(path).map_err(|error| Error::io(path, error))?).map_err(|cause| Error::format(path, cause))
}

fn write_file(path: &Path, bytes: Result<Vec<u8>, Cause>) -> Result<()> {
    let bytes = bytes.map_err(|cause| Error::format(path, cause))?;
    write_whole(path, |out| out.write_all(&bytes))
}

/// In lower case, without the dot.
fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// UTF-8, or what a byte-order mark says, with `\n` for every kind of line end.
fn text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// Little-endian floats.
fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word))
}

/// The little-endian integers of a header.
fn header<const N: usize>(bytes: &[u8]) -> Result<[u32; N], Cause> {
    let words = bytes.as_chunks().0.first_chunk::<N>();
    Ok(words
        .ok_or_else(|| format!("the file ends inside its header, at offset {}", bytes.len()))?
        .map(u32::from_le_bytes))
}
