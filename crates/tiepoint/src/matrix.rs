//! 3 × 3 matrices, between their public form and the one that computes.

use nalgebra::{Matrix3, SVector, Vector3};

pub(crate) type Matrix = Matrix3<f64>;
/// The entries of a matrix, row by row.
pub(crate) type Entries = SVector<f64, 9>;

/// A last entry below this share of its row is rounding error: 10⁴ times the precision of `f64`.
const VANISHING_CORNER: f64 = 1e-12;

pub(crate) fn from_rows(rows: &[[f64; 3]; 3]) -> Matrix {
    Matrix::from_row_slice(rows.as_flattened())
}

pub(crate) fn to_rows(matrix: &Matrix) -> [[f64; 3]; 3] {
    matrix.transpose().into()
}

pub(crate) fn from_entries(entries: &Entries) -> Matrix {
    Matrix::from_row_slice(entries.as_slice())
}

pub(crate) fn to_entries(matrix: &Matrix) -> Entries {
    Entries::from_column_slice(matrix.transpose().as_slice())
}

pub(crate) fn homogeneous([x, y]: [f64; 2]) -> Vector3<f64> {
    Vector3::new(x, y, 1.0)
}

/// Where a homography takes a point.
#[inline]
pub(crate) fn project(matrix: &Matrix, point: [f64; 2]) -> [f64; 2] {
    let mapped = matrix * homogeneous(point);
    [mapped.x / mapped.z, mapped.y / mapped.z]
}

/// The derivative of [`project`] at `point`, row by row.
pub(crate) fn jacobian(matrix: &Matrix, point: [f64; 2]) -> [[f64; 2]; 2] {
    let mapped = project(matrix, point);
    let depth = (matrix * homogeneous(point)).z;
    let entry = |row: usize, column: usize| (matrix[(row, column)] - mapped[row] * matrix[(2, column)]) / depth;
    [[entry(0, 0), entry(0, 1)], [entry(1, 0), entry(1, 1)]]
}

/// The factor by which a homography enlarges areas at `point`.
pub(crate) fn area_ratio(matrix: &Matrix, point: [f64; 2]) -> f64 {
    let [[a, b], [c, d]] = jacobian(matrix, point);
    (a * d - b * c).abs()
}

/// The map `p ↦ scale · p + shift`.
pub(crate) fn scaling(scale: f64, shift: [f64; 2]) -> Matrix {
    Matrix::new(scale, 0.0, shift[0], 0.0, scale, shift[1], 0.0, 0.0, 1.0)
}

/// The gradient of the determinant.
pub(crate) fn cofactors(matrix: &Matrix) -> Matrix {
    let column = |index: usize| matrix.column((index + 1) % 3).cross(&matrix.column((index + 2) % 3));
    Matrix::from_columns(&[column(0), column(1), column(2)])
}

/// The inverse times the determinant, which as a homography is the inverse.
pub(crate) fn adjugate(matrix: &Matrix) -> Matrix {
    cofactors(matrix).transpose()
}

/// The inverse, which is not finite for a singular matrix.
pub(crate) fn inverse(matrix: &Matrix) -> Matrix {
    adjugate(matrix) / matrix.determinant()
}

/// Whether the entries and their sum are finite.
pub(crate) fn is_finite(matrix: &Matrix) -> bool {
    matrix.sum().is_finite()
}

/// The same homography with a last entry of 1, or with unit norm where that entry vanishes.
pub(crate) fn with_unit_corner(matrix: &Matrix) -> Matrix {
    let corner = matrix[(2, 2)];
    let divisor = if corner.abs() > VANISHING_CORNER * matrix.row(2).norm() { corner } else { matrix.norm() };
    // Adding zero turns −0 into 0.
    (matrix / divisor).add_scalar(0.0)
}
