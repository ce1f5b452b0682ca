//! Tables of `x1 y1 x2 y2`, as people and spreadsheets save them.

mod cells;
mod header;
mod numbers;
#[cfg(test)]
mod tests;

use std::path::Path;

use self::cells::Row;
use self::header::Layout;
use crate::options::{choice, options};
use crate::{Error, Options, PointPairs, Result};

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
        /// The decimal mark.
        decimal: DecimalMark = DecimalMark::Auto,
        /// The column of x1, counted from 1, which y1, x2 and y2 follow. None means as the header names them, or the
        /// only four columns of numbers.
        first_column: Option<usize> = None; 1..=1 << 20,
    }
}

/// A fault of a table: its line, counted from 1, and a sentence.
type Fault = (usize, String);

impl PointPairs {
    /// Reads a text table with the columns x1, y1, x2 and y2.
    ///
    /// Spaces, tabs, commas or semicolons part the cells. Titles, a header, comments and blank rows are passed over.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &TableOptions::default())
    }

    /// As [`Self::open`], for a table that is ambiguous.
    pub fn open_with(path: impl AsRef<Path>, options: &TableOptions) -> Result<Self> {
        options.check()?;
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|error| Error::io(path, error))?;
        parse(&bytes, options).map_err(|cause| Error::format(path, cause))
    }
}

fn parse(bytes: &[u8], options: &TableOptions) -> Result<PointPairs, String> {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return Err("not a text table; save it as CSV in UTF-8, or in UTF-16 with a byte-order mark".into());
    }
    let (rows, delimiter) = cells::split(&text);
    let Some(start) = rows.iter().position(Row::looks_like_data) else {
        return Err(if rows.is_empty() { "the file is empty" } else { "no line has the numbers x1 y1 x2 y2" }.into());
    };
    read_rows(&rows, start, delimiter, options).map_err(|(line, cause)| format!("line {line}: {cause}"))
}

fn read_rows(rows: &[Row<'_>], mut start: usize, delimiter: char, options: &TableOptions) -> Result<PointPairs, Fault> {
    start += usize::from(header::is_column_numbers(&rows[start..]));
    let (above, below) = rows.split_at(start);
    // Joined files repeat their header.
    let repeats = |row: &&Row<'_>| above.iter().rev().take(4).any(|known| known.cells == row.cells);
    let data: Vec<&Row<'_>> =
        below.iter().filter(|row| row.looks_like_data() || !(row.is_comment || repeats(row))).collect();
    let layout = Layout::find(above, &data, options.first_column)?;
    let mut cells = Vec::with_capacity(4 * data.len());
    for row in &data {
        layout.check(row)?;
        cells.extend(layout.coordinates.map(|column| (row.line, row.cells[column])));
    }
    let values = numbers::parse_all(&cells, delimiter, options.decimal)?;
    let (first, second) = values.as_chunks().0.iter().map(|&[x, y, u, v]| ([x, y], [u, v])).unzip();
    let fault = |error: Error| (rows[start].line, error.to_string());
    let pairs = PointPairs::new(first, second).map_err(fault)?;
    // Quality only guides the sampling, so a column of it with gaps is left out.
    let quality = layout.quality.and_then(|(column, sign)| {
        let cells: Option<Vec<_>> = data.iter().map(|row| Some((row.line, *row.cells.get(column)?))).collect();
        Some(numbers::parse_all(&cells?, delimiter, options.decimal).ok()?.iter().map(|&q| sign * q as f32).collect())
    });
    quality.into_iter().try_fold(pairs, PointPairs::with_quality).map_err(fault)
}
