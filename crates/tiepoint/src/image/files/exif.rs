//! What a photo says about its camera and its place.
#![cfg(feature = "colmap")]

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use exif::{In, Reader, Tag, Value};

/// EXIF tags in plain units. A tag that is absent, zero or damaged is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Exif {
    pub make: Option<String>,
    pub model: Option<String>,
    /// Millimetres.
    pub focal_length: Option<f64>,
    /// The focal length that gives the same view on 35 mm film, in millimetres.
    pub focal_length_35mm: Option<f64>,
    /// Pixels a millimetre across the sensor, at the width that the camera recorded.
    pub focal_plane_resolution: Option<f64>,
    /// The width in pixels that the camera recorded, which a resized file may no longer have.
    pub recorded_width: Option<f64>,
    /// Signed degrees north and east.
    pub latitude_longitude: Option<(f64, f64)>,
    /// Metres above sea level.
    pub altitude: Option<f64>,
    /// From 1 to 8.
    pub orientation: Option<u8>,
}

impl Exif {
    /// The tags of a JPEG, TIFF, PNG or WebP file; none if it has none or cannot be read.
    pub fn open(path: &Path) -> Self {
        let read = || {
            let found =
                Reader::new().continue_on_error(true).read_from_container(&mut BufReader::new(File::open(path)?));
            found.or_else(|error| error.distill_partial_result(drop))
        };
        read().map_or_else(|_| Self::default(), |tags| Self::from_tags(&tags))
    }

    fn from_tags(tags: &exif::Exif) -> Self {
        let value = |tag| tags.get_field(tag, In::PRIMARY).map(|field| &field.value);
        let text = |tag| match value(tag)? {
            Value::Ascii(lines) => Some(String::from_utf8_lossy(lines.first()?).trim().to_owned()),
            _ => None,
        };
        let number = |tag, index: usize| {
            let number = match value(tag)? {
                Value::Rational(values) => values.get(index)?.to_f64(),
                Value::SRational(values) => values.get(index)?.to_f64(),
                other => other.get_uint(index)?.into(),
            };
            number.is_finite().then_some(number)
        };
        let positive = |tag| number(tag, 0).filter(|&number| number > 0.0);
        let degrees = |tag, side, negative: &str, limit: f64| {
            let [minutes, seconds] = [1, 2].map(|index| number(tag, index).unwrap_or(0.0));
            let size = Some(number(tag, 0)? + minutes / 60.0 + seconds / 3600.0).filter(|size| size.abs() <= limit)?;
            Some(if text(side).is_some_and(|side| side.eq_ignore_ascii_case(negative)) { -size } else { size })
        };
        let millimetres_in_unit = match number(Tag::FocalPlaneResolutionUnit, 0).map_or(2, |unit| unit as u32) {
            2 => Some(25.4),
            3 => Some(10.0),
            4 => Some(1.0),
            5 => Some(1e-3),
            _ => None,
        };
        let latitude = degrees(Tag::GPSLatitude, Tag::GPSLatitudeRef, "S", 90.0);
        let is_below_sea = number(Tag::GPSAltitudeRef, 0) == Some(1.0);
        Self {
            make: text(Tag::Make).filter(|text| !text.is_empty()),
            model: text(Tag::Model).filter(|text| !text.is_empty()),
            focal_length: positive(Tag::FocalLength),
            focal_length_35mm: positive(Tag::FocalLengthIn35mmFilm),
            focal_plane_resolution: positive(Tag::FocalPlaneXResolution)
                .zip(millimetres_in_unit)
                .map(|(pixels, millimetres)| pixels / millimetres),
            recorded_width: positive(Tag::PixelXDimension),
            latitude_longitude: latitude.zip(degrees(Tag::GPSLongitude, Tag::GPSLongitudeRef, "W", 180.0)),
            altitude: number(Tag::GPSAltitude, 0).map(|metres| if is_below_sea { -metres } else { metres }),
            orientation: positive(Tag::Orientation).filter(|&value| value <= 8.0).map(|value| value as u8),
        }
    }
}
