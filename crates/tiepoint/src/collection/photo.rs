//! What a collection keeps of a photo.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::features::Features;
use crate::image::Exif;

/// The diagonal of 35 mm film, in millimetres.
const FILM_DIAGONAL: f64 = 43.27;
/// Focal lengths in longer sides. Beyond this range, which COLMAP's mapper rejects, the tags are wrong.
const PLAUSIBLE_FOCAL: Range<f64> = 0.1..10.0;

pub(crate) struct Photo {
    pub metadata: PhotoMetadata,
    /// In the pixels of the image that they were detected in, and on the host.
    pub features: Features,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PhotoMetadata {
    /// The length of the file, by which a replaced photo is noticed.
    pub file_bytes: u64,
    /// Width and height.
    pub size: [usize; 2],
    /// Those of the image that features were detected in, which may be reduced.
    pub detected_size: [usize; 2],
    /// What tells one camera and zoom from another, where EXIF says.
    pub camera: Option<String>,
    /// In pixels.
    pub focal_length: Option<f64>,
    /// Degrees north and east, and metres or NaN.
    pub gps: Option<[f64; 3]>,
}

impl PhotoMetadata {
    pub(super) fn new(file_bytes: u64, size: [usize; 2], detected_size: [usize; 2], exif: &Exif) -> Self {
        let gps = exif.latitude_longitude.map(|(north, east)| [north, east, exif.altitude.unwrap_or(f64::NAN)]);
        let camera = camera_identity(exif);
        Self { file_bytes, size, detected_size, camera, focal_length: focal_length(exif, size), gps }
    }

    /// The photo's pixels in one of the image that features were detected in, along x and y.
    pub fn reduction(&self) -> [f32; 2] {
        [0, 1].map(|axis| self.size[axis] as f32 / self.detected_size[axis] as f32)
    }

    /// A position in that image as one in the photo, measured from the photo's corner.
    pub fn position_from_corner(&self, x: f32, y: f32) -> [f32; 2] {
        let [across, down] = self.reduction();
        [(x + 0.5) * across, (y + 0.5) * down]
    }
}

fn camera_identity(exif: &Exif) -> Option<String> {
    let make = exif.make.as_ref()?;
    let model = exif.model.as_ref()?;
    let focal = exif.focal_length.or(exif.focal_length_35mm)?;
    Some(format!("{make}/{model}/{focal}/{}", exif.focal_length_35mm.unwrap_or(0.0)))
}

/// From the 35 mm equivalent, or else from the focal length and the sensor's resolution.
fn focal_length(exif: &Exif, size: [usize; 2]) -> Option<f64> {
    let [width, height] = size.map(|length| length as f64);
    let by_film = exif.focal_length_35mm.map(|focal| focal / FILM_DIAGONAL * width.hypot(height));
    let resized = exif.recorded_width.map_or(1.0, |recorded| width / recorded);
    let on_sensor = exif.focal_length.zip(exif.focal_plane_resolution);
    let by_sensor = on_sensor.map(|(focal, resolution)| focal * resolution * resized);
    [by_film, by_sensor].into_iter().flatten().find(|focal| PLAUSIBLE_FOCAL.contains(&(focal / width.max(height))))
}

/// The same features, sharing nothing with a device.
pub(super) fn copy_on_host(features: &Features) -> Result<Features> {
    features.select(&Vec::from_iter(0..features.len()))
}
