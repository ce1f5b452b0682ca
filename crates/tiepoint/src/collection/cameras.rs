//! COLMAP's cameras, from EXIF or from the user.

use super::extract::Photo;
use super::folder::Name;
use super::{CameraModel, CameraSharing, Colmap};
use crate::image::Exif;
use crate::{Error, Result};

/// The diagonal of 35 mm film, in millimetres.
const FILM_DIAGONAL: f64 = 43.27;
/// COLMAP's focal length where nothing is known, in longer sides.
const GUESSED_FOCAL: f64 = 1.2;

pub(super) struct Camera {
    /// Photos with the same key share one camera.
    pub key: Vec<u8>,
    pub model: i64,
    pub params: Vec<f64>,
    pub has_focal_prior: bool,
}

impl CameraModel {
    /// COLMAP's number for the model, its count of focal lengths, and its count of distortion parameters.
    fn layout(self) -> (i64, usize, usize) {
        match self {
            Self::SimplePinhole => (0, 1, 0),
            Self::Pinhole => (1, 2, 0),
            Self::SimpleRadial => (2, 1, 1),
            Self::Radial => (3, 1, 2),
            Self::Opencv => (4, 2, 4),
            Self::OpencvFisheye => (5, 2, 4),
            Self::FullOpencv => (6, 2, 8),
            Self::SimpleRadialFisheye => (8, 1, 1),
            Self::RadialFisheye => (9, 1, 2),
        }
    }

    pub(super) fn check(self, params: &[f64]) -> Result<()> {
        let (_, focals, distortions) = self.layout();
        let count = focals + 2 + distortions;
        if params.len() == count
            && params.iter().all(|value| value.is_finite())
            && params[..focals].iter().all(|&focal| focal > 0.0)
        {
            return Ok(());
        }
        Err(Error::option(
            "camera_params",
            format!("{params:?}"),
            format!("{count} numbers for {self}, with a positive focal length first"),
        ))
    }
}

/// The focal length in pixels that EXIF implies for a photo of this size.
pub(super) fn focal_prior(exif: &Exif, [width, height]: [usize; 2]) -> Option<f64> {
    let (width, height) = (width as f64, height as f64);
    let by_film = exif.focal_length_35mm.map(|focal| focal / FILM_DIAGONAL * width.hypot(height));
    let resized = exif.recorded_width.map_or(1.0, |recorded| width / recorded);
    let by_sensor =
        exif.focal_length.zip(exif.focal_plane_resolution).map(|(focal, resolution)| focal * resolution * resized);
    // Beyond this range, which COLMAP's mapper rejects, the tags are wrong.
    [by_film, by_sensor].into_iter().flatten().find(|focal| (0.1..10.0).contains(&(focal / width.max(height))))
}

/// What tells one camera and zoom from another; empty where EXIF does not say.
pub(super) fn identity(exif: &Exif) -> String {
    match (&exif.make, &exif.model, exif.focal_length.or(exif.focal_length_35mm)) {
        (Some(make), Some(model), Some(focal)) => {
            format!("{make}/{model}/{focal}/{}", exif.focal_length_35mm.unwrap_or(0.0))
        }
        _ => String::new(),
    }
}

impl Camera {
    pub fn of(job: &Colmap, name: &Name, photo: &Photo) -> Self {
        let ([width, height], (model, focals, distortions)) = (photo.size, job.options.camera_model.layout());
        let sharing = match job.options.cameras {
            CameraSharing::Exif if job.camera_params.is_some() => CameraSharing::All,
            CameraSharing::Exif if photo.camera.is_empty() => CameraSharing::Each,
            sharing => sharing,
        };
        let group = match sharing {
            CameraSharing::Exif => photo.camera.as_bytes(),
            CameraSharing::Folder => name.folder(),
            CameraSharing::All => &[],
            CameraSharing::Each => &name.0,
        };
        let params = job.camera_params.clone().unwrap_or_else(|| {
            let focal = photo.focal.unwrap_or(GUESSED_FOCAL * width.max(height) as f64);
            [vec![focal; focals], vec![width as f64 / 2.0, height as f64 / 2.0], vec![0.0; distortions]].concat()
        });
        let key = [format!("{sharing} {width}x{height} ").as_bytes(), group].concat();
        Self { key, model, params, has_focal_prior: job.camera_params.is_some() || photo.focal.is_some() }
    }
}
