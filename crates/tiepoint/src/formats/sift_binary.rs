//! The two binary `.sift` formats. Both put the centre of the top-left pixel at (0.5, 0.5) and hold plain SIFT.
//!
//! VisualSFM: `SIFT`, `V4.0`, the counts N, 5 and 128; N × (x, y, colour, scale, angle); N × 128 bytes; an end mark.
//! SiftGPU's dump: the counts N and 128; N × (y, x, scale, angle, 128 floats).

use super::feature_file::wrap_angle;
use super::{Cause, floats, header};
use crate::{DescriptorKind, Descriptors, Features, Keypoint, Normalization, Result};

pub(super) const MAGIC: &[u8] = b"SIFT";
const END_MARK: &[u8] = b"\xffEOF";
const LENGTH: usize = 128;
const ORIGIN: f32 = 0.5;

pub(super) fn write_visualsfm(keypoints: &[Keypoint], values: &[u8]) -> Vec<u8> {
    // VisualSFM may use only the first features, and wants those to be the coarsest.
    let mut order: Vec<usize> = (0..keypoints.len()).collect();
    order.sort_by(|&a, &b| keypoints[b].scale.total_cmp(&keypoints[a].scale));
    let mut out = [MAGIC, b"V4.0"].concat();
    out.extend([keypoints.len(), 5, LENGTH].into_iter().flat_map(|count| (count as u32).to_le_bytes()));
    for Keypoint { x, y, scale, angle, .. } in order.iter().map(|&row| keypoints[row]) {
        out.extend([x + ORIGIN, y + ORIGIN, 0.0, scale, angle].into_iter().flat_map(f32::to_le_bytes));
    }
    order.iter().for_each(|row| out.extend(&values[row * LENGTH..][..LENGTH]));
    out.extend(END_MARK);
    out
}

pub(super) fn read_visualsfm(file: &[u8]) -> Result<Features, Cause> {
    let [_, _, count, columns, length] = header(file)?;
    if !file.starts_with(b"SIFTV4.0") && !file.starts_with(b"SIFTV5.0") {
        return Err("offset 0: expected SIFT and the version V4.0 or V5.0".into());
    } else if (columns, length as usize) != (5, LENGTH) {
        return Err(format!("offset 12: expected the lengths 5 and {LENGTH}, got {columns} and {length}").into());
    }
    let end = check_room(file, 20, count, 20 + LENGTH)?;
    if end < file.len() && !file[end..].starts_with(END_MARK) {
        return Err(format!("offset {end}: expected the end mark after {count} features").into());
    }
    let (places, values) = file[20..end].split_at(20 * count as usize);
    let places: Vec<f32> = floats(places).collect();
    let keypoints = places.as_chunks().0.iter().map(|&[x, y, _, scale, angle]| keypoint(x, y, scale, angle));
    features(keypoints.collect(), Descriptors::from_u8(LENGTH, values.to_vec())?)
}

/// The dump has no mark but its descriptor length.
pub(super) fn is_dump(head: &[u8]) -> bool {
    header(head).is_ok_and(|[_, length]| length as usize == LENGTH)
}

pub(super) fn write_dump(keypoints: &[Keypoint], values: &[f32]) -> Vec<u8> {
    let mut out = [keypoints.len(), LENGTH].map(|count| (count as u32).to_le_bytes()).concat();
    for (&Keypoint { x, y, scale, angle, .. }, descriptor) in keypoints.iter().zip(values.chunks(LENGTH)) {
        out.extend(
            [y + ORIGIN, x + ORIGIN, scale, angle].iter().chain(descriptor).flat_map(|value| value.to_le_bytes()),
        );
    }
    out
}

pub(super) fn read_dump(file: &[u8]) -> Result<Features, Cause> {
    let [count, _] = header(file)?;
    let end = check_room(file, 8, count, 4 * (4 + LENGTH))?;
    if end < file.len() {
        return Err(format!("offset {end}: there is more than the {count} features that the header states").into());
    }
    let numbers: Vec<f32> = floats(&file[8..]).collect();
    let rows = numbers.as_chunks::<{ 4 + LENGTH }>().0;
    let keypoints = rows.iter().map(|&[y, x, scale, angle, ..]| keypoint(x, y, scale, angle));
    features(
        keypoints.collect(),
        Descriptors::from_f32(LENGTH, rows.iter().flat_map(|row| &row[4..]).copied().collect())?,
    )
}

/// The offset after `count` features of `size` bytes from `start`, if the file is that long.
fn check_room(file: &[u8], start: usize, count: u32, size: usize) -> Result<usize, Cause> {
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
    Ok(Features::new(keypoints, Some(descriptors.with_kind(DescriptorKind::Sift, Normalization::Plain)))?)
}
