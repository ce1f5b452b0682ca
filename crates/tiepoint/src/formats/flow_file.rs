//! Flow as Middlebury's `.flo`, KITTI's PNG and NumPy's `.npy`.

use std::path::Path;

use super::npy::{self, Array, NPY_MAGIC};
use super::{Cause, extension, floats, header, read_file, write_file};
use crate::flow::is_known;
use crate::{Flow, Image, Result, Samples};

const FLO_MAGIC: &[u8] = b"PIEH";
/// A `.flo` component larger than this is unknown; ten times this is written.
const FLO_UNKNOWN: f32 = 1e9;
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
        write_file(path.as_ref(), encode_as(&extension(path.as_ref()), self))
    }
}

pub(super) fn encode_as(extension: &str, flow: &Flow) -> Result<Vec<u8>, Cause> {
    let (width, height, vectors) = (flow.width(), flow.height(), flow.vectors()?);
    match extension {
        "flo" => {
            let mut out =
                [FLO_MAGIC, &i32::try_from(width)?.to_le_bytes(), &i32::try_from(height)?.to_le_bytes()].concat();
            let marked =
                vectors.iter().flat_map(|vector| if is_known(vector) { *vector } else { [10.0 * FLO_UNKNOWN; 2] });
            out.extend(marked.flat_map(f32::to_le_bytes));
            Ok(out)
        }
        "npy" => Ok(npy::encode(&[height, width, 2], vectors.as_flattened().iter().copied())),
        "png" => {
            let pixels: Vec<[u16; 3]> = vectors.iter().map(kitti_pixel).collect::<Result<_, _>>()?;
            Ok(Image::new(width, height, 3, pixels.into_flattened())?.to_png()?)
        }
        _ => Err("the name of a flow file must end in .flo, .png or .npy".into()),
    }
}

fn kitti_pixel(vector: &[f32; 2]) -> Result<[u16; 3], Cause> {
    let [u, v] = vector.map(|component| (component * KITTI_SCALE).round() + KITTI_ZERO);
    if !is_known(vector) {
        Ok([0; 3])
    } else if (0.0..=65535.0).contains(&u) && (0.0..=65535.0).contains(&v) {
        Ok([u as u16, v as u16, 1])
    } else {
        Err(format!("KITTI's PNG holds motion up to 512 pixels, not {vector:?}; use .flo").into())
    }
}

pub(super) fn decode(file: &[u8]) -> Result<Flow, Cause> {
    const UNKNOWN: [f32; 2] = [f32::NAN; 2];
    if file.starts_with(FLO_MAGIC) {
        let [_, width, height] = header(file)?;
        let end = 12 + 8 * u128::from(width) * u128::from(height);
        if end != file.len() as u128 {
            return Err(
                format!("the file ends at offset {}, and {width} × {height} vectors at {end}", file.len()).into()
            );
        }
        let components: Vec<f32> = floats(&file[12..]).collect();
        let known =
            |&[u, v]: &[f32; 2]| if u.abs() <= FLO_UNKNOWN && v.abs() <= FLO_UNKNOWN { [u, v] } else { UNKNOWN };
        Ok(Flow::new(width as usize, height as usize, components.as_chunks().0.iter().map(known).collect())?)
    } else if file.starts_with(NPY_MAGIC) {
        let array = Array::parse(file)?;
        let [height, width, 2] = array.shape[..] else {
            return Err(format!("a flow is H × W × 2, not {:?}", array.shape).into());
        };
        Ok(Flow::new(width, height, array.floats()?.as_chunks().0.to_vec())?)
    } else if file.starts_with(b"\x89PNG") {
        let image = crate::image::decode_bytes(file)?;
        let (Samples::U16(samples), 3) = (image.samples(), image.channels()) else {
            return Err(format!("a KITTI flow is a 16-bit RGB PNG, not an {image:?}").into());
        };
        let vector = |&[u, v, is_valid]: &[u16; 3]| match is_valid {
            0 => UNKNOWN,
            _ => [u, v].map(|stored| (f32::from(stored) - KITTI_ZERO) / KITTI_SCALE),
        };
        Ok(Flow::new(image.width(), image.height(), samples.as_chunks().0.iter().map(vector).collect())?)
    } else {
        Err("not a .flo, KITTI PNG or .npy flow file".into())
    }
}
