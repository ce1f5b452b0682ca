//! Finding the photos of a folder.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use super::name::PhotoName;
use crate::error::{Error, Result};

/// Files with these extensions count as photos. Those that cannot be read are then reported, not passed over.
const EXTENSIONS: &str = "jpg jpeg jpe jfif png tif tiff webp bmp gif pbm pgm ppm pnm \
    heic heif avif jxl jp2 exr dng cr2 cr3 nef arw raf orf rw2";

struct Subfolder {
    path: PathBuf,
    /// What the names of its photos start with.
    prefix: Vec<u8>,
}

/// The photos in and below `folder`, in order. Hidden files, the `masks` and the paths `except` are left out.
pub(crate) fn find_photos(folder: &Path, masks: Option<&Path>, except: &[PathBuf]) -> Result<Vec<PhotoName>> {
    // Real paths that are not to be entered or listed. Each folder joins them, since links may lead in a circle.
    let mut excluded: HashSet<PathBuf> = except.iter().filter_map(|path| path.canonicalize().ok()).collect();
    if let Some(masks) = masks {
        let masks = real_path(masks)?;
        if masks == real_path(folder)? {
            return Err(Error::InvalidInput("the masks need a folder of their own".into()));
        }
        excluded.insert(masks);
    }
    let mut photos = Vec::new();
    let mut queue = VecDeque::from([Subfolder { path: folder.to_owned(), prefix: Vec::new() }]);
    while let Some(subfolder) = queue.pop_front() {
        let real_subfolder = real_path(&subfolder.path)?;
        if !excluded.insert(real_subfolder.clone()) {
            continue;
        }
        for entry in visible_entries(&subfolder.path).map_err(|error| Error::io(&subfolder.path, error))? {
            let path = subfolder.path.join(&entry);
            let mut name = [&subfolder.prefix, entry.as_encoded_bytes()].concat();
            if path.is_dir() {
                name.push(b'/');
                queue.push_back(Subfolder { path, prefix: name });
            } else if is_photo(&path) && !excluded.contains(&real_subfolder.join(&entry)) {
                photos.push(PhotoName(name));
            }
        }
    }
    photos.sort_by_cached_key(PhotoName::sort_key);
    Ok(photos)
}

fn real_path(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|error| Error::io(path, error))
}

/// Sorted, so that of two links to one folder the same one is followed on every run.
fn visible_entries(folder: &Path) -> io::Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        let name = entry?.file_name();
        if !name.as_encoded_bytes().starts_with(b".") {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}

fn is_photo(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known)))
}
