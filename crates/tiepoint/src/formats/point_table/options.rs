//! What a caller can say about a table of points.

use crate::options::{choice, options};

choice! {
    /// What separates a number's whole part from its fraction.
    pub enum DecimalMark as "decimal" {
        /// As the numbers of the file show.
        Auto = "auto",
        /// As in 1,234.5.
        Point = "point",
        /// As in 1.234,5.
        Comma = "comma",
    }
}

options! {
    /// Settles what a table of points leaves ambiguous.
    pub struct TableOptions {
        group "Reading tables":
        /// The decimal mark.
        #[common = true]
        decimal: DecimalMark = DecimalMark::Auto,
        /// The column of x1, counted from 1, which y1, x2 and y2 follow. None means as the header names them, or the
        /// only four columns of numbers.
        #[common = true]
        first_column: Option<usize> = None; 1..=1 << 20,
    }
}
