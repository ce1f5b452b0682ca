//! Finding the photos of a folder.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// Files with these extensions count as photos. Those that cannot be read are then reported, not passed over.
const EXTENSIONS: &str = "jpg jpeg jpe jfif png tif tiff webp bmp gif pbm pgm ppm pnm \
    heic heif avif jxl jp2 exr dng cr2 cr3 nef arw raf orf rw2";

/// A path below the folder with `/` between its parts, in the bytes that the system has for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Name(pub Vec<u8>);

impl Name {
    pub fn folder(&self) -> &[u8] {
        &self.0[..self.0.iter().rposition(|&byte| byte == b'/').unwrap_or(0)]
    }

    pub fn below(&self, folder: &Path) -> PathBuf {
        folder.join(path_from_bytes(&self.0))
    }

    /// Orders as people do, with `frame9` before `frame10`: each number is led by its length.
    pub fn sort_key(&self) -> (Vec<u8>, Vec<u8>) {
        let mut key = Vec::new();
        for run in self.0.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            let zeros = run.iter().take_while(|&&byte| byte == b'0').count();
            if run[0].is_ascii_digit() {
                key.extend([b'0', (run.len() - zeros).min(255) as u8]);
            }
            key.extend(&run[zeros..]);
        }
        (key, self.0.clone())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        String::from_utf8_lossy(&self.0).fmt(f)
    }
}

#[cfg(unix)]
pub(super) fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

#[cfg(not(unix))]
pub(super) fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// The photos in and below `folder`, in order. Hidden files, the `masks` and the paths `except` are left out.
pub(super) fn photos(folder: &Path, masks: Option<&Path>, except: &[PathBuf]) -> Result<Vec<Name>> {
    let real = |path: &Path| path.canonicalize().map_err(|error| Error::io(path, error));
    let masks = masks.map(real).transpose()?;
    if masks == Some(real(folder)?) {
        return Err(Error::InvalidInput("the masks need a folder of their own".into()));
    }
    // Links may lead in a circle.
    let mut seen: HashSet<PathBuf> = except.iter().filter_map(|path| real(path).ok()).chain(masks).collect();
    let (mut found, mut folders) = (Vec::new(), std::collections::VecDeque::from([(folder.to_owned(), Vec::new())]));
    while let Some((path, prefix)) = folders.pop_front() {
        let real_path = real(&path)?;
        if !seen.insert(real_path.clone()) {
            continue;
        }
        let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut entries: Vec<_> = entries.map_err(|error| Error::io(&path, error))?;
        entries.sort();
        for entry in entries.iter().filter(|entry| !entry.as_encoded_bytes().starts_with(b".")) {
            let (path, name) = (path.join(entry), [&prefix, entry.as_encoded_bytes()].concat());
            let is_photo =
                |extension: &std::ffi::OsStr| EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known));
            if path.is_dir() {
                folders.push_back((path, [&name[..], b"/"].concat()));
            } else if path.extension().is_some_and(is_photo) && !seen.contains(&real_path.join(entry)) {
                found.push(Name(name));
            }
        }
    }
    found.sort_by_cached_key(Name::sort_key);
    Ok(found)
}
