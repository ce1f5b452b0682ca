//! The flags that say how images are read.

use std::path::Path;

use clap::Args;
use tiepoint::{Error, Image, ReadOptions, Result, Sample};

use crate::flags::Flags;

#[derive(Args)]
pub struct Reading {
    /// The sample values of black and white [default: from the image's type and content]
    #[arg(long, num_args = 2, value_names = ["BLACK", "WHITE"], allow_negative_numbers = true)]
    range: Vec<f64>,
    #[command(flatten)]
    options: Flags<ReadOptions>,
}

impl Reading {
    pub fn open(&self, path: &Path) -> Result<Image<'static>> {
        let image = Image::open_with(path, &self.options.0)?;
        match self.range[..] {
            [.., black, white] => image.with_range(black, white),
            _ => Ok(image),
        }
    }
}

/// The pixels of an image file that are neither black nor transparent.
pub struct Mask {
    size: (usize, usize),
    allowed: Vec<u8>,
}

impl Mask {
    pub fn open(path: &Path) -> Result<Self> {
        fn allowed<T: Sample>(image: &Image) -> Option<Vec<u8>> {
            let colours = if image.channels() < 3 { 1 } else { 3 };
            let is_set = |sample: &T| (*sample).into().abs() > 0.0;
            let allows = |pixel: &[T]| pixel[..colours].iter().any(is_set) && pixel[colours..].iter().all(is_set);
            let rows: Vec<&[T]> = (0..image.height()).map(|y| image.row(y)).collect::<Option<_>>()?;
            Some(
                rows.into_iter()
                    .flat_map(|row| row.chunks(image.channels()))
                    .map(|pixel| u8::from(allows(pixel)))
                    .collect(),
            )
        }
        let image = Image::open(path)?;
        let readers = [allowed::<u8>, allowed::<u16>, allowed::<i16>, allowed::<f32>, allowed::<f64>];
        let allowed = readers.iter().find_map(|read| read(&image)).unwrap_or_default();
        Ok(Self { size: (image.width(), image.height()), allowed })
    }

    /// `path` names `image` in the error.
    pub fn apply<'a>(&'a self, image: Image<'a>, path: &Path) -> Result<Image<'a>> {
        let ((width, height), own) = (self.size, (image.width(), image.height()));
        if own != self.size {
            return Err(Error::format(path, format!("it is {} × {}, and the mask {width} × {height}", own.0, own.1)));
        }
        image.with_mask(&self.allowed[..])
    }
}
