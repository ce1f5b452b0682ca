//! Feature files: telling the formats apart, and what the foreign ones share.

use std::f32::consts::TAU;
use std::io::Read;
use std::path::Path;

use super::feature_text::{self, COLMAP, LOWE, SIFTGPU};
use super::npy::ZIP_MAGIC;
use super::{Cause, extension, feature_npz, read_file, sift_binary, text, write_file};
use crate::options::choice;
use crate::{DescriptorKind, Descriptors, Element, Error, Features, Normalization, Result};

choice! {
    /// A format of feature files. Each has its own origin, sense of angles and normalisation.
    pub enum FeatureFormat as "format" {
        /// Our own `.npz`, which keeps everything.
        Npz = "npz",
        /// Lowe's `.key` text, with plain SIFT.
        Key = "key",
        /// VisualSFM's binary `.sift`, with plain SIFT. Features are written in order of falling scale.
        VisualSfm = "visualsfm",
        /// SiftGPU's own binary dump, with plain SIFT as floats. Its text output is read too.
        SiftGpu = "siftgpu",
        /// The `.txt` that COLMAP imports, with RootSIFT.
        Colmap = "colmap",
    }
}

impl FeatureFormat {
    fn from_name(path: &Path) -> Option<Self> {
        match extension(path).as_str() {
            "npz" => Some(Self::Npz),
            "key" => Some(Self::Key),
            "sift" => Some(Self::VisualSfm),
            "txt" => Some(Self::Colmap),
            _ => None,
        }
    }

    /// The binary formats have marks. The text formats all begin alike, so there the name counts too.
    fn recognize(path: &Path, head: &[u8]) -> Option<Self> {
        if head.starts_with(ZIP_MAGIC) {
            return Some(Self::Npz);
        } else if head.starts_with(sift_binary::MAGIC) {
            return Some(Self::VisualSfm);
        }
        let (named, start) = (Self::from_name(path), text(&head[..head.len().min(HEAD)]));
        match (feature_text::first_record_length(&start), named) {
            (Some(_), Some(Self::VisualSfm)) => Some(Self::SiftGpu),
            (_, Some(Self::Key)) | (Some(4), _) => Some(Self::Key),
            (Some(_), _) => Some(Self::Colmap),
            (None, _) if sift_binary::is_dump(head) => Some(Self::SiftGpu),
            (None, named) => named,
        }
    }
}

/// Bytes that are enough to recognise a format.
const HEAD: usize = 4096;

/// Whether `path` looks like a feature file, by its first bytes or its extension, rather than like an image.
pub fn is_feature_file(path: impl AsRef<Path>) -> bool {
    let (path, mut head) = (path.as_ref(), Vec::new());
    // Looking into a pipe would use up its content.
    if path.is_file() {
        _ = std::fs::File::open(path).and_then(|file| file.take(HEAD as u64).read_to_end(&mut head));
    }
    !crate::image::is_image(&head) && FeatureFormat::recognize(path, &head).is_some()
}

impl Features {
    /// Reads a file of any [`FeatureFormat`] into our conventions. The descriptors keep the file's normalisation.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        read_file(path, |file| {
            decode(file, FeatureFormat::recognize(path, file).ok_or("not an .npz, .key, .sift or COLMAP feature file")?)
        })
    }

    /// Reads a file that is known to have `format`, whatever its name.
    pub fn open_as(path: impl AsRef<Path>, format: FeatureFormat) -> Result<Self> {
        read_file(path.as_ref(), |file| decode(file, format))
    }

    /// Writes, whole or not at all, the format that the extension names: `.npz`, `.key`, `.sift` or `.txt`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let unnamed = || Error::format(&path, "the name of a feature file must end in .npz, .key, .sift or .txt");
        self.save_as(&path, FeatureFormat::from_name(path.as_ref()).ok_or_else(unnamed)?)
    }

    /// Writes `format`, whole or not at all, under any name.
    pub fn save_as(&self, path: impl AsRef<Path>, format: FeatureFormat) -> Result<()> {
        write_file(path.as_ref(), encode(self, format))
    }
}

pub(super) fn decode(file: &[u8], format: FeatureFormat) -> Result<Features, Cause> {
    match format {
        FeatureFormat::Npz => feature_npz::read(file),
        FeatureFormat::Key => feature_text::read(&text(file), &LOWE),
        FeatureFormat::Colmap => feature_text::read(&text(file), &COLMAP),
        FeatureFormat::VisualSfm => sift_binary::read_visualsfm(file),
        FeatureFormat::SiftGpu if sift_binary::is_dump(file) => sift_binary::read_dump(file),
        FeatureFormat::SiftGpu => feature_text::read(&text(file), &SIFTGPU),
    }
}

pub(super) fn encode(features: &Features, format: FeatureFormat) -> Result<Vec<u8>, Cause> {
    if format == FeatureFormat::Npz {
        return feature_npz::write(features);
    }
    let normalization = if format == FeatureFormat::Colmap { Normalization::Root } else { Normalization::Plain };
    let element = if format == FeatureFormat::SiftGpu { Element::F32 } else { Element::U8 };
    let descriptors = match features.descriptors().map(|found| (found, found.kind(), found.dimension())) {
        None if format == FeatureFormat::Key => None,
        Some((found, DescriptorKind::Gloh, _)) if format == FeatureFormat::Key => Some(found.clone()),
        Some((found, DescriptorKind::Sift, 128)) => Some(found.clone()),
        // Bytes of unknown origin are taken to be what the format expects.
        Some((found, DescriptorKind::Unknown, 128)) if found.element() == Element::U8 => {
            Some(found.clone().with_kind(DescriptorKind::Sift, normalization))
        }
        _ => return Err(format!("the format {format} holds SIFT descriptors, not {features:?}; use .npz").into()),
    };
    let descriptors = descriptors.map(|found| found.converted(normalization, element)).transpose()?;
    let (keypoints, values) = (features.keypoints()?, descriptors.as_ref().map(Descriptors::values).transpose()?);
    let length = descriptors.as_ref().map_or(0, Descriptors::dimension);
    let bytes = match values {
        Some(crate::DescriptorValues::F32(values)) => return Ok(sift_binary::write_dump(keypoints, values)),
        Some(crate::DescriptorValues::U8(bytes)) => bytes,
        None => &[],
    };
    match format {
        FeatureFormat::Key => feature_text::write(keypoints, bytes, length, &LOWE),
        FeatureFormat::Colmap => feature_text::write(keypoints, bytes, length, &COLMAP),
        _ => Ok(sift_binary::write_visualsfm(keypoints, bytes)),
    }
}

/// An angle of any size, from 0 up to 2π.
pub(super) fn wrap_angle(angle: f32) -> f32 {
    Some(angle.rem_euclid(TAU) + 0.0).filter(|&wrapped| wrapped != TAU).unwrap_or(0.0)
}
