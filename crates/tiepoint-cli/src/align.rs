//! `tiepoint align`.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use tiepoint::{AlignOptions, WarpOptions, draw};

use crate::Context;
use crate::flags::{DetectorFlags, Flags};
use crate::homography::format_matrix;
use crate::reading::{Mask, Reading};

/// Find the transform that maps image A to image B
#[derive(Args)]
#[command(after_help = "Examples:
  tiepoint align a.jpg b.jpg --picture matches.png
  tiepoint align scan1.tif scan2.tif --model rigid --refine --warped aligned.tif
  tiepoint align a.jpg b.jpg --json")]
pub struct Align {
    /// The first image
    a: PathBuf,
    /// The second image
    b: PathBuf,
    /// Draw both images with their inliers, and the outline of A on B
    #[arg(long, value_name = "FILE")]
    picture: Option<PathBuf>,
    /// Write A in the frame of B, with its depth and channels
    #[arg(long, value_name = "FILE")]
    warped: Option<PathBuf>,
    /// An image that is black where A is not to be used
    #[arg(long, value_name = "FILE")]
    mask_a: Option<PathBuf>,
    /// Likewise for B
    #[arg(long, value_name = "FILE")]
    mask_b: Option<PathBuf>,
    #[command(flatten)]
    options: Flags<AlignOptions>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    warping: Flags<WarpOptions>,
    #[command(flatten)]
    detector: DetectorFlags,
}

/// Refuses an output that is one of the inputs, by whatever path.
pub fn check_not_input(output: &Path, inputs: &[&PathBuf]) -> anyhow::Result<()> {
    let is_input = |output: PathBuf| inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == output));
    anyhow::ensure!(
        !output.canonicalize().is_ok_and(is_input),
        "{}: this is an input; name another file to write",
        output.display()
    );
    Ok(())
}

impl Align {
    pub fn run(&self, context: &Context) -> anyhow::Result<()> {
        let inputs: Vec<&PathBuf> = [&self.a, &self.b].into_iter().chain(&self.mask_a).chain(&self.mask_b).collect();
        self.picture.iter().chain(&self.warped).try_for_each(|output| check_not_input(output, &inputs))?;
        let (engine, options) = (&context.engine, self.options.0.clone().detector(&self.detector.0));
        let (a, b) = (self.reading.open(&self.a)?, self.reading.open(&self.b)?);
        let [mask_a, mask_b] = [&self.mask_a, &self.mask_b].map(|path| path.as_deref().map(Mask::open).transpose());
        let (mask_a, mask_b) = (mask_a?, mask_b?);
        let first = mask_a.iter().try_fold(a.view(), |image, mask| mask.apply(image, &self.a))?;
        let second = mask_b.iter().try_fold(b.view(), |image, mask| mask.apply(image, &self.b))?;
        let alignment = engine.align(&first, &second, &options)?;
        let (matrix, inliers, residual) = (alignment.matrix(), alignment.inliers().len(), alignment.residual());
        if let Some(path) = &self.picture {
            draw::alignment(&a, &b, &alignment)?.save(path)?;
        }
        if let Some(path) = &self.warped {
            engine.warp(&a, &matrix, (b.width(), b.height()), &self.warping.0)?.save(path)?;
        }
        if options.refine && !alignment.refined() {
            eprintln!("tiepoint: the pixels do not support a refinement, so the model rests on the matches alone");
        }
        let (model, rows, device) = (options.model, format_matrix(matrix), engine.device());
        context.report(
            format!("{model}\n{rows}\ninliers   {inliers}\nresidual  {residual:.3} px\ndevice    {device}"),
            json!({
                "model": model.to_string(),
                "matrix": matrix,
                "inliers": inliers,
                "independent_inliers": alignment.independent_inliers(),
                "residual": residual,
                "refined": alignment.refined(),
            }),
        )
    }
}
