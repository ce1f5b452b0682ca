//! How large a pixel is, as the resolution tags say with their own unit or ImageJ's, or as OME says.

use std::io::{Seek, Write};

use tiff::decoder::IfdDecoder;
use tiff::encoder::{DirectoryEncoder, Rational, TiffKind};
use tiff::tags::Tag;

use super::page;
use crate::image::files::decoding::Cause;

#[derive(Clone, Copy, Debug)]
struct Unit {
    /// The first is the one that is written.
    names: &'static [&'static str],
    centimetres: f64,
    /// Its value of ResolutionUnit.
    code: u16,
}

/// The code of a unit that TIFF does not know.
const UNCODED: u16 = 1;
const INCH: Unit = Unit { names: &["inch"], centimetres: 2.54, code: 2 };
const CENTIMETRE: Unit = Unit { names: &["cm"], centimetres: 1.0, code: 3 };
/// ImageJ escapes what is not ASCII. Others write µ in UTF-8, or in Latin-1, which is read as U+FFFD.
const UNITS: [Unit; 7] = [
    INCH,
    CENTIMETRE,
    Unit { names: &["m", "meter"], centimetres: 100.0, code: UNCODED },
    Unit { names: &["mm"], centimetres: 0.1, code: UNCODED },
    Unit {
        names: &["um", "micron", "microns", "\\u00B5m", "µm", "μm", "\u{fffd}m"], centimetres: 1e-4, code: UNCODED
    },
    Unit { names: &["nm"], centimetres: 1e-7, code: UNCODED },
    Unit { names: &["\\u00C5", "Å", "angstrom"], centimetres: 1e-8, code: UNCODED },
];

#[derive(Clone, Copy, Debug)]
pub(in crate::image::files) struct PixelSize {
    /// Pixels for each unit, along x and y.
    pub(super) resolution: [f64; 2],
    unit: Unit,
}

impl PixelSize {
    /// None unless the page states one, in a unit of length.
    pub(super) fn read(tags: &mut IfdDecoder<'_>) -> Option<Self> {
        let description = page::text(tags, Tag::ImageDescription);
        if let Some(size) = Self::of_ome(&description) {
            return Some(size);
        }
        let name = between(&description, "\nunit=", '\n').filter(|_| description.starts_with("ImageJ="));
        let code = tags.find_tag_unsigned(Tag::ResolutionUnit).ok()?.unwrap_or(INCH.code);
        let unit = match name {
            Some(name) => unit_named(name)?,
            None => [INCH, CENTIMETRE].into_iter().find(|unit| unit.code == code)?,
        };
        let mut ratio = |tag| match tags.find_tag(tag).ok()??.into_u32_vec().ok()?[..] {
            [pixels, units] => Some(f64::from(pixels) / f64::from(units)),
            _ => None,
        };
        Some(Self { resolution: [ratio(Tag::XResolution)?, ratio(Tag::YResolution)?], unit })
    }

    fn of_ome(description: &str) -> Option<Self> {
        let attribute = |name: &str| between(description, &format!(" PhysicalSize{name}=\""), '"');
        let unit_of = |axis: &str| unit_named(attribute(&format!("{axis}Unit")).unwrap_or("um"));
        let unit = unit_of("X")?;
        let along = |axis: &str| {
            let length: f64 = attribute(axis)?.parse().ok()?;
            Some(unit.centimetres / unit_of(axis)?.centimetres / length)
        };
        Some(Self { resolution: [along("X")?, along("Y")?], unit })
    }

    /// That of the image with its sides multiplied by `scale`.
    pub fn scaled(self, scale: f64) -> Self {
        Self { resolution: self.resolution.map(|pixels| pixels * scale), ..self }
    }

    /// The same in a unit that needs no description.
    pub(super) fn in_coded_unit(self) -> Self {
        if self.unit.code != UNCODED {
            return self;
        }
        Self { unit: CENTIMETRE, ..self.scaled(self.unit.centimetres.recip()) }
    }

    /// Writes nothing if a tag cannot hold it.
    pub(super) fn write<W: Write + Seek, K: TiffKind>(
        &self,
        page: &mut DirectoryEncoder<'_, W, K>,
    ) -> Result<(), Cause> {
        let [Some(across), Some(down)] = self.resolution.map(rational) else { return Ok(()) };
        page.write_tag(Tag::XResolution, across)?;
        page.write_tag(Tag::YResolution, down)?;
        page.write_tag(Tag::ResolutionUnit, self.unit.code)?;
        if self.unit.code == UNCODED {
            page.write_tag(Tag::ImageDescription, format!("ImageJ=1.11a\nunit={}\n", self.unit.names[0]).as_str())?;
        }
        Ok(())
    }
}

fn unit_named(name: &str) -> Option<Unit> {
    UNITS.into_iter().find(|unit| unit.names.contains(&name.trim()))
}

/// What follows `key`, up to `end`.
fn between<'a>(text: &'a str, key: &str, end: char) -> Option<&'a str> {
    text.split_once(key)?.1.split(end).next()
}

/// With as many decimals as fit. None if that leaves nothing of it.
fn rational(value: f64) -> Option<Rational> {
    let largest = f64::from(u32::MAX);
    let denominator = (0..10).rev().map(|power| 10u32.pow(power)).find(|&d| value * f64::from(d) <= largest)?;
    let numerator = (value * f64::from(denominator)).round() as u32;
    (numerator > 0).then_some(Rational { n: numerator, d: denominator })
}
