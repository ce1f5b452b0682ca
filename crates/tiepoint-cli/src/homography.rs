//! `tiepoint homography`, and the report that it shares with `fundamental` and `align`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tiepoint::{Model, PointPairs, RobustOptions, TableOptions, Transform};

use crate::Context;
use crate::flags::Flags;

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
    #[command(flatten, next_help_heading = "Reading the table")]
    table: Flags<TableOptions>,
}

impl Homography {
    pub fn run(&self, context: &Context) -> Result<()> {
        let points = PointPairs::open_with(&self.points, &self.table.0)?;
        report_model(
            context,
            &self.model.to_string(),
            &context.engine.find_transform(&points, self.model, &self.robust.0)?,
        )
    }
}

/// Three aligned rows, with enough digits for map coordinates.
pub fn format_matrix(matrix: [[f64; 3]; 3]) -> String {
    let entry = |value: f64| {
        if value == 0.0 || (1e-3..1e8).contains(&value.abs()) {
            format!("{value:>20.9}")
        } else {
            format!("{value:>20.9e}")
        }
    };
    matrix.map(|row| row.map(entry).concat()).join("\n")
}

pub fn report_model(context: &Context, name: &str, model: &Model) -> Result<()> {
    let (inliers, pairs, residual) = (model.inlier_count(), model.inliers().len(), model.residual());
    let matrix = format_matrix(model.matrix());
    context.report(
        format!("{name}\n{matrix}\ninliers   {inliers} of {pairs}\nresidual  {residual:.3} px"),
        json!({
            "model": name,
            "matrix": model.matrix(),
            "inliers": inliers,
            "independent_inliers": model.independent_inliers(),
            "pairs": pairs,
            "residual": residual,
            "threshold": model.threshold(),
            "iterations": model.iterations(),
            "inlier_mask": model.inliers(),
        }),
    )
}
