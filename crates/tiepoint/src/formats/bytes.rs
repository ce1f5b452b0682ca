//! The bytes of a file, and the text and numbers in them.

use std::io::Write;
use std::path::Path;

use crate::error::{Error, Result};
use crate::whole_file::write_whole;

/// Why bytes cannot be read or made: a sentence that follows the name of the file.
pub(super) type Cause = Box<dyn std::error::Error + Send + Sync>;

pub(super) fn read_file<T>(path: &Path, decode: impl FnOnce(&[u8]) -> Result<T, Cause>) -> Result<T> {
    let bytes = std::fs::read(path).map_err(|error| Error::io(path, error))?;
    decode(&bytes).map_err(|cause| Error::format(path, cause))
}

pub(super) fn write_file(path: &Path, encoded: Result<Vec<u8>, Cause>) -> Result<()> {
    let bytes = encoded.map_err(|cause| Error::format(path, cause))?;
    write_whole(path, |out| out.write_all(&bytes))
}

/// In lower case, without the dot.
pub(super) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// UTF-8, or what a byte-order mark says, with `\n` for every kind of line end.
pub(super) fn text(bytes: &[u8]) -> String {
    let (decoded, ..) = encoding_rs::UTF_8.decode(bytes);
    decoded.replace("\r\n", "\n").replace('\r', "\n")
}

/// Little-endian floats.
pub(super) fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)).collect()
}

/// Appends little-endian floats.
pub(super) fn put_floats(out: &mut Vec<u8>, values: &[f32]) {
    for value in values {
        out.extend(value.to_le_bytes());
    }
}

/// The little-endian integers of a header.
pub(super) fn header<const N: usize>(bytes: &[u8]) -> Result<[u32; N], Cause> {
    match bytes.as_chunks().0.first_chunk::<N>() {
        Some(words) => Ok(words.map(u32::from_le_bytes)),
        None => Err(format!("the file ends inside its header, at offset {}", bytes.len()).into()),
    }
}
