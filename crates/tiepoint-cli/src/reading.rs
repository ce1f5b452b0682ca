//! The flags that say how images are read.

use std::path::Path;

use clap::Args;
use tiepoint::{Image, ReadOptions, Result};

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
