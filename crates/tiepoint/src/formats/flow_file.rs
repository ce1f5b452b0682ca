//! Flow as Middlebury's `.flo`, KITTI's PNG and NumPy's `.npy`.

use std::path::Path;

use super::bytes::{Cause, extension, floats, header, put_floats, read_file, write_file};
use super::npy::{self, Array, NPY_MAGIC};
use crate::error::Result;
use crate::flow::{Flow, is_known};
use crate::image::{Image, Samples, decode_bytes};

const UNKNOWN: [f32; 2] = [f32::NAN; 2];

const FLO_MAGIC: &[u8] = b"PIEH";
/// The mark, the width and the height.
const FLO_HEADER_BYTES: usize = 12;
/// The format takes a component larger than this for unknown.
const FLO_LARGEST_KNOWN: f32 = 1e9;
const FLO_UNKNOWN: [f32; 2] = [10.0 * FLO_LARGEST_KNOWN; 2];

const PNG_MAGIC: &[u8] = b"\x89PNG";
/// KITTI stores 64 u + 32768.
const KITTI_SCALE: f32 = 64.0;
const KITTI_ZERO: f32 = 32768.0;

impl Flow {
    /// Reads a `.flo`, KITTI PNG or `.npy` file, known by its content. Unknown vectors become NaN.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        read_file(path.as_ref(), decode)
    }

    /// Writes, whole or not at all, the format that the extension names: `.flo`, `.png` or `.npy`.
    ///
    /// KITTI's PNG rounds to 1/64 pixel, and refuses motion beyond ±512 pixels.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        write_file(path, encode_as(&extension(path), self))
    }
}

pub(super) fn encode_as(extension: &str, flow: &Flow) -> Result<Vec<u8>, Cause> {
    match extension {
        "flo" => write_flo(flow),
        "npy" => npy::encode(&[flow.height(), flow.width(), 2], flow.vectors()?.as_flattened()),
        "png" => write_kitti(flow),
        _ => Err("the name of a flow file must end in .flo, .png or .npy".into()),
    }
}

pub(super) fn decode(file: &[u8]) -> Result<Flow, Cause> {
    if file.starts_with(FLO_MAGIC) {
        read_flo(file)
    } else if file.starts_with(NPY_MAGIC) {
        read_npy(file)
    } else if file.starts_with(PNG_MAGIC) {
        read_kitti(file)
    } else {
        Err("not a .flo, KITTI PNG or .npy flow file".into())
    }
}

fn write_flo(flow: &Flow) -> Result<Vec<u8>, Cause> {
    let mut out = FLO_MAGIC.to_vec();
    out.extend(i32::try_from(flow.width())?.to_le_bytes());
    out.extend(i32::try_from(flow.height())?.to_le_bytes());
    for vector in flow.vectors()? {
        put_floats(&mut out, if is_known(vector) { vector } else { &FLO_UNKNOWN });
    }
    Ok(out)
}

fn read_flo(file: &[u8]) -> Result<Flow, Cause> {
    let [_magic, width, height] = header(file)?;
    let end = FLO_HEADER_BYTES as u128 + size_of::<[f32; 2]>() as u128 * u128::from(width) * u128::from(height);
    if end != file.len() as u128 {
        let length = file.len();
        return Err(format!("the file ends at offset {length}, and {width} × {height} vectors at {end}").into());
    }
    let mut vectors = floats(&file[FLO_HEADER_BYTES..]).as_chunks::<2>().0.to_vec();
    for vector in &mut vectors {
        let is_known = vector.iter().all(|component| component.abs() <= FLO_LARGEST_KNOWN);
        if !is_known {
            *vector = UNKNOWN;
        }
    }
    Ok(Flow::new(width as usize, height as usize, vectors)?)
}

fn read_npy(file: &[u8]) -> Result<Flow, Cause> {
    let array = Array::parse(file)?;
    let [height, width, 2] = array.shape[..] else {
        return Err(format!("a flow is H × W × 2, not {:?}", array.shape).into());
    };
    Ok(Flow::new(width, height, array.floats()?.as_chunks().0.to_vec())?)
}

fn write_kitti(flow: &Flow) -> Result<Vec<u8>, Cause> {
    let mut samples = Vec::new();
    for vector in flow.vectors()? {
        samples.extend(kitti_pixel(vector)?);
    }
    Ok(Image::new(flow.width(), flow.height(), 3, samples)?.to_png()?)
}

/// The stored u and v, and whether they are valid.
fn kitti_pixel(vector: &[f32; 2]) -> Result<[u16; 3], Cause> {
    if !is_known(vector) {
        return Ok([0; 3]);
    }
    let [u, v] = vector.map(|component| (component * KITTI_SCALE).round() + KITTI_ZERO);
    let storable = 0.0..=f32::from(u16::MAX);
    if !storable.contains(&u) || !storable.contains(&v) {
        return Err(format!("KITTI's PNG holds motion up to 512 pixels, not {vector:?}; use .flo").into());
    }
    Ok([u as u16, v as u16, 1])
}

fn read_kitti(file: &[u8]) -> Result<Flow, Cause> {
    let image = decode_bytes(file)?;
    let samples = match image.samples() {
        Samples::U16(samples) if image.channels() == 3 => samples,
        _ => return Err(format!("a KITTI flow is a 16-bit RGB PNG, not an {image:?}").into()),
    };
    let component = |stored: u16| (f32::from(stored) - KITTI_ZERO) / KITTI_SCALE;
    let vector = |&[u, v, is_valid]: &[u16; 3]| if is_valid == 0 { UNKNOWN } else { [component(u), component(v)] };
    Ok(Flow::new(image.width(), image.height(), samples.as_chunks().0.iter().map(vector).collect())?)
}
