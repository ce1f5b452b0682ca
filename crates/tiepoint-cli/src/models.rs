//! Printing fitted models.

use std::ops::Range;

use anyhow::Result;
use serde_json::json;
use tiepoint::Model;

use crate::context::Context;

/// With nine decimals, entries of these sizes keep seven digits and fit their column. Others get an exponent.
const PLAIN_SIZES: Range<f64> = 1e-3..1e8;

/// Three aligned rows, with enough digits for map coordinates.
pub fn format_matrix(matrix: [[f64; 3]; 3]) -> String {
    let rows = matrix.map(|row| row.map(format_entry).concat());
    rows.join("\n")
}

fn format_entry(value: f64) -> String {
    if value == 0.0 || PLAIN_SIZES.contains(&value.abs()) {
        format!("{value:>20.9}")
    } else {
        format!("{value:>20.9e}")
    }
}

pub fn report_model(context: &Context, name: &str, model: &Model) -> Result<()> {
    let inliers = model.inlier_count();
    let pairs = model.inliers().len();
    let residual = model.residual();
    let rows = format_matrix(model.matrix());
    context.report(
        format!("{name}\n{rows}\ninliers   {inliers} of {pairs}\nresidual  {residual:.3} px"),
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
