//! Which columns hold the coordinates.

use super::fault::Fault;
use super::numbers::is_number;
use super::rows::Row;

/// The header is sought among this many rows above the data, since units or comments may stand between.
pub(super) const HEADER_ROWS: usize = 4;
/// Whether a column holds numbers is decided on this many rows, by a majority, so that a damaged one does not matter.
const SAMPLE_ROWS: usize = 64;

/// How headers tell the first image from the second, beside the letter of the axis.
const SIDES: [[&str; 2]; 12] = [
    ["1", "2"],
    ["0", "1"],
    ["a", "b"],
    ["", "2"],
    ["", "'"],
    ["src", "dst"],
    ["source", "target"],
    ["source", "destination"],
    ["first", "second"],
    ["left", "right"],
    ["from", "to"],
    ["query", "train"],
];
/// Columns that rank the pairs, with 1 where higher is better.
const QUALITIES: [(&str, f32); 5] =
    [("quality", 1.0), ("score", 1.0), ("confidence", 1.0), ("ratio", -1.0), ("distance", -1.0)];

/// A column that ranks the pairs.
#[derive(Clone, Copy)]
pub(super) struct QualityColumn {
    pub index: usize,
    /// The factor that makes higher better.
    pub sign: f32,
}

pub(super) struct Layout {
    /// The columns of x1, y1, x2 and y2.
    pub coordinates: [usize; 4],
    pub quality: Option<QualityColumn>,
    /// The most cells that a row may have.
    width: usize,
}

/// Whether the first row is the `0 1 2 3` that pandas writes for unnamed columns, above rows with fractions.
pub(super) fn is_column_numbers(rows: &[Row<'_>]) -> bool {
    let has_fractions = |row: &Row<'_>| row.looks_like_data() && row.cells.iter().any(|cell| cell.contains(['.', ',']));
    let counts_columns = matches!(rows[0].cells[..], ["0", "1", "2", "3"] | ["", "0", "1", "2", "3"]);
    counts_columns && rows.get(1).is_some_and(has_fractions)
}

impl Layout {
    /// `above` are the rows before `data`, which must not be empty.
    pub fn find(above: &[Row<'_>], data: &[&Row<'_>], first_column: Option<usize>) -> Result<Self, Fault> {
        let width = median_width(data);
        let named = above.iter().rev().take(HEADER_ROWS).find_map(|row| Self::named(row, width));
        if let Some(first) = first_column {
            let coordinates = [first - 1, first, first + 1, first + 2];
            let width = named.map_or(width, |named| named.width);
            return Ok(Self { coordinates, quality: None, width });
        }
        if let Some(named) = named {
            return Ok(named);
        }

        let mut columns: Vec<usize> = (0..width).filter(|&column| holds_numbers(data, column)).collect();
        if columns.len() == 5 && counts_rows(data, columns[0]) {
            columns.remove(0);
        }
        if let Ok(coordinates) = columns[..].try_into() {
            let width = above.last().map_or(width, |header| header.cells.len().max(width));
            return Ok(Self { coordinates, quality: None, width });
        }
        let advice = if columns.len() < 4 {
            "x1 y1 x2 y2 need 4"
        } else {
            "no header names x1, y1, x2 and y2; add one, or give first_column"
        };
        Err(Fault {
            line: data[0].line,
            cause: format!("there are {} columns of numbers, and {advice}", columns.len()),
        })
    }

    /// The layout that a header states, if it names the four coordinates.
    fn named(header: &Row<'_>, width: usize) -> Option<Self> {
        let mut names: Vec<String> = header.cells.iter().map(|cell| bare_name(cell)).collect();
        // Between spaces, a unit is a cell of its own.
        if names.len() > width && names.iter().filter(|name| !name.is_empty()).count() == width {
            names.retain(|name| !name.is_empty());
        }
        // A comment such as "columns: x1 y1 x2 y2" does not line up with the data.
        if names.len() < width || (header.is_comment && names.len() != width) {
            return None;
        }
        let column = |axis: &str, side: &str| {
            names.iter().position(|name| name.strip_prefix(axis) == Some(side) || name.strip_suffix(axis) == Some(side))
        };
        let coordinates = SIDES.iter().find_map(|[first, second]| {
            Some([column("x", first)?, column("y", first)?, column("x", second)?, column("y", second)?])
        })?;
        let quality = QUALITIES.iter().find_map(|&(name, sign)| Some(QualityColumn { index: column(name, "")?, sign }));
        Some(Self { coordinates, quality, width: names.len() })
    }

    /// Refuses a row whose cells may have slipped.
    pub fn check(&self, row: &Row<'_>) -> Result<(), Fault> {
        let is_missing = |&column: &usize| row.cells.get(column).is_none_or(|cell| cell.is_empty());
        let cause = match self.coordinates.iter().position(is_missing) {
            Some(_) if row.numbers() == 0 => {
                format!("expected x1 y1 x2 y2, got the text {:?}; begin a comment with #", row.cells.join(" "))
            }
            Some(coordinate) => format!("{} is missing", ["x1", "y1", "x2", "y2"][coordinate]),
            None if row.cells.len() > self.width => {
                format!("it has {} cells, and the other rows {}", row.cells.len(), self.width)
            }
            None => return Ok(()),
        };
        Err(Fault { line: row.line, cause })
    }
}

fn median_width(data: &[&Row<'_>]) -> usize {
    let mut widths: Vec<usize> = data.iter().map(|row| row.cells.len()).collect();
    let (_, median, _) = widths.select_nth_unstable(data.len() / 2);
    *median
}

fn holds_numbers(data: &[&Row<'_>], column: usize) -> bool {
    let sample = &data[..data.len().min(SAMPLE_ROWS)];
    let numbers = sample.iter().filter(|row| row.cells.get(column).is_some_and(|cell| is_number(cell))).count();
    2 * numbers >= sample.len()
}

/// Whether a column numbers the rows from 0 or from 1. Under four rows that could be chance.
fn counts_rows(data: &[&Row<'_>], column: usize) -> bool {
    let number_of = |row: &Row<'_>| row.cells.get(column)?.parse::<usize>().ok();
    let counts_from = |first: usize| data.iter().zip(first..).all(|(row, number)| number_of(row) == Some(number));
    data.len() >= 4 && (counts_from(0) || counts_from(1))
}

/// A column's name in lower case, without its unit and its punctuation: `X_1 (px)` becomes `x1`.
fn bare_name(cell: &str) -> String {
    let before_unit = cell.split(['(', '[']).next().unwrap_or_default().to_lowercase();
    let is_kept = |character: &char| character.is_alphanumeric() || *character == '\'';
    before_unit.trim_end_matches("px").chars().filter(is_kept).collect()
}
