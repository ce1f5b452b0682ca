//! `tiepoint flow`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tiepoint::{AlignOptions, Engine, Flow as Field, FlowOptions, Image, WarpOptions, draw};

use crate::Context;
use crate::align::check_not_input;
use crate::flags::Flags;
use crate::reading::Reading;

/// Find the motion of each pixel from image A to image B
#[derive(Args)]
#[command(after_help = "Examples:
  tiepoint flow a.png b.png --picture flow.png
  tiepoint flow a.png b.png --preset accurate --output flow.flo --confidence mask.png
  tiepoint flow a.png b.png --truth true.flo --json")]
pub struct Flow {
    /// The first frame
    a: PathBuf,
    /// The second frame, of the same size
    b: PathBuf,
    /// A .flo, .png (KITTI) or .npy file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Draw the flow in the Middlebury colours: rightward is red, and rest is white
    #[arg(long, value_name = "FILE")]
    picture: Option<PathBuf>,
    /// The motion that gets full colour [default: the length that 99% of the vectors stay within]
    #[arg(long, value_name = "PIXELS", requires = "picture")]
    max_motion: Option<f32>,
    /// Print the mean endpoint error against this flow file
    #[arg(long, value_name = "FILE")]
    truth: Option<PathBuf>,
    /// Start from this flow file
    #[arg(long, value_name = "FILE")]
    initial: Option<PathBuf>,
    /// Start from the homography that `align` finds, for views that differ by a large turn or zoom
    #[arg(long, conflicts_with = "initial")]
    align: bool,
    /// Write an image that is white where the flow from B to A leads back to the same pixel
    #[arg(long, value_name = "FILE")]
    confidence: Option<PathBuf>,
    /// Write B in the frame of A, with its depth and channels
    #[arg(long, value_name = "FILE")]
    warped: Option<PathBuf>,
    #[command(flatten)]
    options: Flags<FlowOptions>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    warping: Flags<WarpOptions>,
}

impl Flow {
    pub fn run(&self, context: &Context) -> Result<()> {
        let inputs: Vec<_> = [&self.a, &self.b].into_iter().chain(&self.truth).chain(&self.initial).collect();
        let outputs = [&self.output, &self.picture, &self.confidence, &self.warped];
        outputs.into_iter().flatten().try_for_each(|output| check_not_input(output, &inputs))?;
        let (engine, a, b) = (&context.engine, self.reading.open(&self.a)?, self.reading.open(&self.b)?);
        let [truth, initial] = [&self.truth, &self.initial].map(|path| path.as_ref().map(Field::open).transpose());
        let (truth, initial) = (truth?, initial?);
        let flow = self.estimate(engine, &a, &b, initial)?;
        let (width, height, preset, vectors) = (flow.width(), flow.height(), self.options.0.preset, flow.vectors()?);
        let lengths = || vectors.iter().map(|&[u, v]| f64::from(u * u + v * v).sqrt());
        let (mean, longest) = (lengths().sum::<f64>() / vectors.len() as f64, lengths().fold(0.0, f64::max));
        let mut text = format!(
            "{preset} flow of {width} × {height}\nmotion          {mean:.3} px on average, {longest:.3} at most"
        );
        let mut fields = json!({
            "preset": preset.to_string(),
            "width": width,
            "height": height,
            "range": flow.range(),
            "mean_motion": mean,
            "max_motion": longest,
        });
        if let Some(truth) = truth {
            let error = flow.endpoint_error(&truth)?;
            text += &format!("\nendpoint error  {error:.3} px");
            fields["endpoint_error"] = error.into();
        }
        if let Some(path) = &self.picture {
            draw::flow(&flow, self.max_motion)?.save(path)?;
        }
        if let Some(path) = &self.output {
            flow.save(path)?;
        }
        if let Some(path) = &self.confidence {
            let reversed = self.initial.as_ref().map(|_| vectors.iter().map(|&[u, v]| [-u, -v]).collect());
            let start = reversed.map(|vectors| Field::new(width, height, vectors)).transpose()?;
            let mask = flow.consistent(&self.estimate(engine, &b, &a, start)?)?;
            let share = mask.iter().filter(|&&is_sure| is_sure).count() as f64 / mask.len() as f64;
            text += &format!("\nconsistent      {:.1}% of the pixels", 100.0 * share);
            fields["consistent"] = share.into();
            let pixels: Vec<u8> = mask.into_iter().map(|is_sure| 255 * u8::from(is_sure)).collect();
            Image::new(width, height, 1, pixels)?.save(path)?;
        }
        if let Some(path) = &self.warped {
            engine.warp_by_flow(&b, vectors, (width, height), &self.warping.0)?.save(path)?;
        }
        context.report(format!("{text}\ndevice          {}", engine.device()), fields)
    }

    fn estimate(&self, engine: &Engine, from: &Image, to: &Image, mut initial: Option<Field>) -> Result<Field> {
        if self.align {
            let matrix = engine.align(from, to, &AlignOptions::default())?.matrix();
            initial = Some(Field::from_homography(from.width(), from.height(), &matrix)?);
        }
        Ok(match initial {
            Some(initial) => engine.flow_from(from, to, &initial, &self.options.0)?,
            None => engine.flow(from, to, &self.options.0)?,
        })
    }
}
