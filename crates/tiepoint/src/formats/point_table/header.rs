//! Which columns hold the coordinates.

use super::Fault;
use super::cells::Row;
use super::numbers::is_number;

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

pub(super) struct Layout {
    /// The columns of x1, y1, x2 and y2.
    pub coordinates: [usize; 4],
    /// A column that ranks the pairs, and the sign that makes higher better.
    pub quality: Option<(usize, f32)>,
    /// The most cells that a row may have.
    width: usize,
}

/// Whether the first row is the `0 1 2 3` that pandas writes for unnamed columns, above rows with fractions.
pub(super) fn is_column_numbers(rows: &[Row<'_>]) -> bool {
    let has_fractions = |row: &Row<'_>| row.looks_like_data() && row.cells.iter().any(|cell| cell.contains(['.', ',']));
    matches!(rows[0].cells[..], ["0", "1", "2", "3"] | ["", "0", "1", "2", "3"])
        && rows.get(1).is_some_and(has_fractions)
}

impl Layout {
    /// `above` are the rows before the data, which must not be empty.
    pub fn find(above: &[Row<'_>], data: &[&Row<'_>], first_column: Option<usize>) -> Result<Self, Fault> {
        let mut widths: Vec<usize> = data.iter().map(|row| row.cells.len()).collect();
        let width = *widths.select_nth_unstable(data.len() / 2).1;
        let header = above.iter().rev().take(4).find_map(|row| Self::named(row, width));
        if let Some(first) = first_column {
            let width = header.map_or(width, |header| header.width);
            return Ok(Self { coordinates: [0, 1, 2, 3].map(|step| first - 1 + step), quality: None, width });
        }
        if let Some(header) = header {
            return Ok(header);
        }
        let is_numeric = |&column: &usize| {
            let sample = &data[..data.len().min(64)];
            2 * sample.iter().filter(|row| row.cells.get(column).is_some_and(|cell| is_number(cell))).count()
                >= sample.len()
        };
        let mut columns: Vec<usize> = (0..width).filter(is_numeric).collect();
        let counts_rows = |column: usize| {
            let value = |at: usize| data[at].cells.get(column)?.parse::<usize>().ok()?.checked_sub(at);
            data.len() >= 4
                && value(0).is_some_and(|first| first <= 1)
                && (1..data.len()).all(|at| value(at) == value(0))
        };
        if columns.len() == 5 && counts_rows(columns[0]) {
            columns.remove(0);
        }
        let cause = match columns[..] {
            [x, y, u, v] => {
                let width = above.last().map_or(width, |header| header.cells.len().max(width));
                return Ok(Self { coordinates: [x, y, u, v], quality: None, width });
            }
            _ if columns.len() < 4 => "x1 y1 x2 y2 need 4".into(),
            _ => "no header names x1, y1, x2 and y2; add one, or give first_column".to_string(),
        };
        Err((data[0].line, format!("there are {} columns of numbers, and {cause}", columns.len())))
    }

    /// The layout that a header states, if it names the four coordinates.
    fn named(header: &Row<'_>, width: usize) -> Option<Self> {
        let simplify = |cell: &str| -> String {
            let name = cell.split(['(', '[']).next().unwrap_or_default().to_lowercase();
            name.trim_end_matches("px")
                .chars()
                .filter(|&character| character.is_alphanumeric() || character == '\'')
                .collect()
        };
        let mut names: Vec<String> = header.cells.iter().map(|cell| simplify(cell)).collect();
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
        let quality = QUALITIES.iter().find_map(|&(name, sign)| Some((column(name, "")?, sign)));
        Some(Self { coordinates, quality, width: names.len() })
    }

    /// Refuses a row whose cells may have slipped.
    pub fn check(&self, row: &Row<'_>) -> Result<(), Fault> {
        let missing =
            self.coordinates.iter().position(|&column| row.cells.get(column).is_none_or(|cell| cell.is_empty()));
        let cause = match missing {
            Some(_) if row.numbers() == 0 => {
                format!("expected x1 y1 x2 y2, got the text {:?}; begin a comment with #", row.cells.join(" "))
            }
            Some(at) => format!("{} is missing", ["x1", "y1", "x2", "y2"][at]),
            None if row.cells.len() > self.width => {
                format!("it has {} cells, and the other rows {}", row.cells.len(), self.width)
            }
            None => return Ok(()),
        };
        Err((row.line, cause))
    }
}
