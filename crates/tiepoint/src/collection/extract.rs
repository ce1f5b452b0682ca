//! From a photo's file to what the database keeps of it.

use std::path::Path;

use super::{ColmapOptions, cameras};
use crate::image::resample::resize;
use crate::image::{Exif, Grey, each_sample_type};
use crate::{DescriptorValues, Engine, Error, Image, Keypoint, ReadOptions, Result, Sample};

#[derive(Debug, PartialEq)]
pub(super) struct Photo {
    /// The length of the file, by which a replaced photo is noticed.
    pub file_bytes: u64,
    pub size: [usize; 2],
    /// See [`cameras::identity`].
    pub camera: String,
    pub focal: Option<f64>,
    /// Degrees north and east, and metres or NaN.
    pub gps: Option<[f64; 3]>,
    /// As COLMAP has them: x and y with the first pixel's centre at 0.5, then the 2 × 2 frame.
    pub keypoints: Vec<[f32; 6]>,
    pub dimension: usize,
    /// Bytes, or the bytes of floats.
    pub descriptors: Vec<u8>,
}

pub(super) fn extract(engine: &Engine, path: &Path, mask: Option<&Path>, options: &ColmapOptions) -> Result<Photo> {
    let file = std::fs::metadata(path).map_err(|error| Error::io(path, error))?;
    if !file.is_file() {
        return Err(Error::format(path, "not a regular file"));
    }
    let stored = ReadOptions::default().stored_grid(true);
    let mut image = engine.stage("decode", || Image::open_with(path, &stored))?;
    let size = [image.width(), image.height()];
    if let Some(mask) = mask {
        image = image.with_mask(read_mask(mask, size, &stored)?)?;
    }
    if let Some(side) = options.max_image_side.filter(|&side| side < size[0].max(size[1])) {
        let reduced = size.map(|length| (length * side / size[0].max(size[1])).max(1));
        image = engine.stage("reduce", || resize(&Grey::new(&image), reduced[0], reduced[1]))?;
    }
    let features = engine.detect(&image, &options.detector)?;
    let zoom = [size[0] as f32 / image.width() as f32, size[1] as f32 / image.height() as f32];
    let convert = |keypoint: &Keypoint| {
        let (sin, cos) = keypoint.angle.sin_cos();
        let ([x, y], [across, down]) = ([keypoint.x + 0.5, keypoint.y + 0.5], zoom.map(|zoom| zoom * keypoint.scale));
        [x * zoom[0], y * zoom[1], across * cos, -across * sin, down * sin, down * cos]
    };
    let descriptors = features.descriptors().ok_or_else(|| Error::option("descriptors", false, "true for matching"))?;
    let exif = Exif::open(path);
    Ok(Photo {
        file_bytes: file.len(),
        size,
        camera: cameras::identity(&exif),
        focal: cameras::focal_prior(&exif, size),
        gps: exif.latitude_longitude.map(|(north, east)| [north, east, exif.altitude.unwrap_or(f64::NAN)]),
        keypoints: features.keypoints()?.iter().map(convert).collect(),
        dimension: descriptors.dimension(),
        descriptors: match descriptors.values()? {
            DescriptorValues::U8(values) => values.to_vec(),
            DescriptorValues::F32(values) => bytemuck::cast_slice(values).to_vec(),
        },
    })
}

/// `name` is where the photo would lie in the folder of masks.
fn read_mask(name: &Path, [width, height]: [usize; 2], options: &ReadOptions) -> Result<Vec<u8>> {
    fn allowed<T: Sample>(values: &[T], channels: usize) -> Vec<u8> {
        let (colours, is_set) = (if channels < 3 { 1 } else { 3 }, |value: &T| (*value).into().abs() > 0.0);
        let allows = |pixel: &[T]| pixel[..colours].iter().any(is_set) && pixel[colours..].iter().all(is_set);
        values.chunks_exact(channels).map(|pixel| allows(pixel).into()).collect()
    }
    let mut appended = name.as_os_str().to_owned();
    appended.push(".png");
    let Some(path) = [appended.clone().into(), name.with_extension("png")].into_iter().find(|path| path.is_file())
    else {
        return Err(Error::InvalidInput(format!("it has no mask {}", appended.display())));
    };
    let mask = Image::open_with(&path, options).map_err(|error| Error::InvalidInput(format!("its mask {error}")))?;
    if (mask.width(), mask.height()) != (width, height) {
        return Err(Error::InvalidInput(format!(
            "it is {width} × {height}, and its mask {} × {}",
            mask.width(),
            mask.height()
        )));
    }
    Ok(each_sample_type!(mask.samples(), values => allowed(values, mask.channels())))
}
