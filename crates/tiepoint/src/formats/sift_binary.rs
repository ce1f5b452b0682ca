//! The two binary `.sift` formats. Both put the centre of the top-left pixel at (0.5, 0.5) and hold plain SIFT.
//!
//! VisualSFM: `SIFT`, `V4.0`, the counts N, 5 and 128; N × (x, y, colour, scale, angle); N × 128 bytes; an end mark.
//! SiftGPU's dump: the counts N and 128; N × (y, x, scale, angle, 128 floats).

use super::angle::wrap_angle;
use super::bytes::{Cause, floats, header, put_floats};
use crate::features::{DescriptorKind, Descriptors, Features, Keypoint, Normalization};

pub(super) const MAGIC: &[u8] = b"SIFT";
const END_MARK: &[u8] = b"\xffEOF";
/// Values in a descriptor.
const LENGTH: usize = 128;
/// The position of the centre of the top-left pixel.
const ORIGIN: f32 = 0.5;

const VISUALSFM_HEADER_BYTES: usize = 20;
const VISUALSFM_COLUMNS: usize = 5;
const DUMP_HEADER_BYTES: usize = 8;
const DUMP_COLUMNS: usize = 4 + LENGTH;

pub(super) fn write_visualsfm(keypoints: &[Keypoint], values: &[u8]) -> Vec<u8> {
    // VisualSFM may use only the first features, and wants those to be the coarsest.
    let mut order: Vec<usize> = (0..keypoints.len()).collect();
    order.sort_by(|&a, &b| keypoints[b].scale.total_cmp(&keypoints[a].scale));

    let mut out = [MAGIC, b"V4.0"].concat();
    for count in [keypoints.len(), VISUALSFM_COLUMNS, LENGTH] {
        out.extend((count as u32).to_le_bytes());
    }
    for &row in &order {
        let Keypoint { x, y, scale, angle, .. } = keypoints[row];
        put_floats(&mut out, &[x + ORIGIN, y + ORIGIN, 0.0, scale, angle]);
    }
    for &row in &order {
        out.extend(&values[row * LENGTH..][..LENGTH]);
    }
    out.extend(END_MARK);
    out
}

pub(super) fn read_visualsfm(file: &[u8]) -> Result<Features, Cause> {
    let [_magic, _version, count, columns, length] = header(file)?;
    if !file.starts_with(b"SIFTV4.0") && !file.starts_with(b"SIFTV5.0") {
        return Err("offset 0: expected SIFT and the version V4.0 or V5.0".into());
    }
    if columns as usize != VISUALSFM_COLUMNS || length as usize != LENGTH {
        return Err(format!("offset 12: expected the lengths 5 and {LENGTH}, got {columns} and {length}").into());
    }
    let keypoint_bytes = VISUALSFM_COLUMNS * size_of::<f32>();
    let end = end_of_features(file, VISUALSFM_HEADER_BYTES, count, keypoint_bytes + LENGTH)?;
    if end < file.len() && !file[end..].starts_with(END_MARK) {
        return Err(format!("offset {end}: expected the end mark after {count} features").into());
    }
    let (table, values) = file[VISUALSFM_HEADER_BYTES..end].split_at(keypoint_bytes * count as usize);
    let mut keypoints = Vec::new();
    for &[x, y, _colour, scale, angle] in floats(table).as_chunks().0 {
        keypoints.push(keypoint(x, y, scale, angle));
    }
    features(keypoints, Descriptors::from_u8(LENGTH, values.to_vec())?)
}

/// The dump has no mark but its descriptor length.
pub(super) fn is_dump(head: &[u8]) -> bool {
    header(head).is_ok_and(|[_count, length]| length as usize == LENGTH)
}

pub(super) fn write_dump(keypoints: &[Keypoint], values: &[f32]) -> Vec<u8> {
    let mut out = Vec::new();
    for count in [keypoints.len(), LENGTH] {
        out.extend((count as u32).to_le_bytes());
    }
    for (&Keypoint { x, y, scale, angle, .. }, descriptor) in keypoints.iter().zip(values.chunks(LENGTH)) {
        put_floats(&mut out, &[y + ORIGIN, x + ORIGIN, scale, angle]);
        put_floats(&mut out, descriptor);
    }
    out
}

pub(super) fn read_dump(file: &[u8]) -> Result<Features, Cause> {
    let [count, _length] = header(file)?;
    let end = end_of_features(file, DUMP_HEADER_BYTES, count, DUMP_COLUMNS * size_of::<f32>())?;
    if end < file.len() {
        return Err(format!("offset {end}: there is more than the {count} features that the header states").into());
    }
    let mut keypoints = Vec::new();
    let mut values = Vec::new();
    for &[y, x, scale, angle, ref descriptor @ ..] in floats(&file[DUMP_HEADER_BYTES..]).as_chunks::<DUMP_COLUMNS>().0 {
        keypoints.push(keypoint(x, y, scale, angle));
        values.extend_from_slice(descriptor);
    }
    features(keypoints, Descriptors::from_f32(LENGTH, values)?)
}

/// The offset after `count` features of `size` bytes from `start`, if the file is that long.
fn end_of_features(file: &[u8], start: usize, count: u32, size: usize) -> Result<usize, Cause> {
    let end = start as u64 + u64::from(count) * size as u64;
    if end > file.len() as u64 {
        return Err(format!("the file ends at offset {}, and its {count} features at {end}", file.len()).into());
    }
    Ok(end as usize)
}

fn keypoint(x: f32, y: f32, scale: f32, angle: f32) -> Keypoint {
    Keypoint::new(x - ORIGIN, y - ORIGIN, scale, wrap_angle(angle))
}

fn features(keypoints: Vec<Keypoint>, descriptors: Descriptors) -> Result<Features, Cause> {
    let descriptors = descriptors.with_kind(DescriptorKind::Sift, Normalization::Plain);
    Ok(Features::new(keypoints, Some(descriptors))?)
}
