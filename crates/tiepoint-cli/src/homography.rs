//! `tiepoint homography`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tiepoint::{PointPairs, RobustOptions, TableOptions, Transform};

use crate::context::Context;
use crate::flags::Flags;
use crate::models::report_model;

/// Fit a homography, or a simpler transform, to a table of x1 y1 x2 y2
#[derive(Args)]
#[command(after_help = "Examples:
  tiepoint homography points.csv
  tiepoint homography points.txt --model similarity --method lmeds --json")]
pub struct Homography {
    /// A text table with one pair of points in each row
    points: PathBuf,
    /// The transform: translation, rigid, similarity, affine or homography
    #[arg(long, default_value = "homography")]
    model: Transform,
    #[command(flatten)]
    robust: Flags<RobustOptions>,
    #[command(flatten)]
    table: Flags<TableOptions>,
}

impl Homography {
    pub fn run(&self, context: &Context) -> Result<()> {
        let points = PointPairs::open_with(&self.points, &self.table.options)?;
        let model = context.engine.find_transform(&points, self.model, &self.robust.options)?;
        report_model(context, &self.model.to_string(), &model)
    }
}
