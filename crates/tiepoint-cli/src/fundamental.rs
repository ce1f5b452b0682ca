//! `tiepoint fundamental`.

use std::path::PathBuf;

use clap::Args;
use tiepoint::{PointPairs, RobustOptions, TableOptions};

use crate::context::Context;
use crate::flags::Flags;
use crate::models::report_model;

/// Fit a fundamental matrix, with x2' F x1 = 0, to a table of x1 y1 x2 y2
#[derive(Args)]
#[command(after_help = "Examples:
  tiepoint fundamental points.csv
  tiepoint fundamental points.txt --threshold 2 --json")]
pub struct Fundamental {
    /// A text table with one pair of points in each row
    points: PathBuf,
    #[command(flatten)]
    robust: Flags<RobustOptions>,
    #[command(flatten)]
    table: Flags<TableOptions>,
}

impl Fundamental {
    pub fn run(&self, context: &Context) -> anyhow::Result<()> {
        let points = PointPairs::open_with(&self.points, &self.table.options)?;
        let model = context.engine.find_fundamental(&points, &self.robust.options)?;
        report_model(context, "fundamental", &model)
    }
}
