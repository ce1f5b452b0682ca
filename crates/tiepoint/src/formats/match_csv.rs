//! Matches as CSV. Columns are found by name, under any title rows.

use std::io::Write;

use super::bytes::Cause;
use super::cells::{Delimiter, Splitter};
use crate::geometry::PointPairs;
use crate::matching::Matches;

/// The header shows which one a file has.
const DELIMITERS: [Delimiter; 4] = [Delimiter::COMMA, Delimiter::SEMICOLON, Delimiter::TAB, Delimiter::BAR];

pub(super) fn write(matches: &Matches, points: Option<&PointPairs>) -> Result<Vec<u8>, Cause> {
    let mut out = Vec::new();
    if points.is_some() {
        write!(out, "x1,y1,x2,y2,")?;
    }
    writeln!(out, "index1,index2,distance,ratio")?;
    for (row, [first, second]) in matches.pairs().iter().enumerate() {
        if let Some(points) = points {
            let [x1, y1] = points.first()[row].map(|value| value as f32);
            let [x2, y2] = points.second()[row].map(|value| value as f32);
            write!(out, "{x1},{y1},{x2},{y2},")?;
        }
        writeln!(out, "{first},{second},{},{}", matches.distances()[row], matches.ratios()[row])?;
    }
    Ok(out)
}

pub(super) fn read(text: &str) -> Result<Matches, Cause> {
    let mut lines = text.lines().zip(1..);
    let header = lines.find_map(|(line, _)| Header::parse(line));
    let header = header.ok_or("no line is a header with the columns index1 and index2")?;
    let mut pairs = Vec::new();
    let mut distances = Vec::new();
    let mut ratios = Vec::new();
    for (line, number) in lines {
        let cells = cells(line, header.delimiter);
        if header.is_comment(line) || cells.iter().all(|cell| cell.is_empty()) {
            continue;
        }
        let row = header.read_row(&cells).map_err(|cause| format!("line {number}: {cause}"))?;
        pairs.push(row.pair);
        distances.push(row.distance);
        ratios.push(row.ratio);
    }
    Ok(Matches::new(pairs, distances, ratios)?)
}

/// The row of a feature, if `number` can be one.
pub(super) fn to_index(number: f64) -> Option<u32> {
    let index = number as u32;
    (f64::from(index) == number).then_some(index)
}

/// A distance or a ratio, if `number` can be one.
pub(super) fn to_measure(number: f64) -> Option<f32> {
    let measure = number as f32;
    (0.0..=f32::MAX).contains(&measure).then_some(measure)
}

fn cells(line: &str, delimiter: Delimiter) -> Vec<&str> {
    let padded = Splitter::plain(delimiter).cells(line);
    padded.into_iter().map(|cell| cell.trim().trim_matches('"').trim()).collect()
}

/// Where the columns are.
struct Header {
    delimiter: Delimiter,
    width: usize,
    index1: usize,
    index2: usize,
    distance: Option<usize>,
    ratio: Option<usize>,
}

struct Match {
    pair: [u32; 2],
    distance: f32,
    ratio: f32,
}

impl Header {
    fn parse(line: &str) -> Option<Self> {
        DELIMITERS.into_iter().find_map(|delimiter| {
            let names = cells(line, delimiter);
            let column = |name: &str| names.iter().position(|cell| cell.eq_ignore_ascii_case(name));
            Some(Self {
                delimiter,
                width: names.len(),
                index1: column("index1")?,
                index2: column("index2")?,
                distance: column("distance"),
                ratio: column("ratio"),
            })
        })
    }

    /// A spreadsheet's "#VALUE!" in the first column is no comment.
    fn is_comment(&self, line: &str) -> bool {
        let has_cells = line.contains(|character| self.delimiter.matches(character));
        line.starts_with("# ") || (line.starts_with('#') && !has_cells)
    }

    fn read_row(&self, cells: &[&str]) -> Result<Match, String> {
        if cells.len() < self.width || cells[self.width..].iter().any(|cell| !cell.is_empty()) {
            return Err(format!("there are {} cells, and {} in the header", cells.len(), self.width));
        }
        let refusal = |cell: &str, name: &str| format!("{cell:?} is not a valid {name}");
        let index = |column: usize, name: &str| self.index(cells[column]).ok_or_else(|| refusal(cells[column], name));
        let measure = |column: Option<usize>, name: &str| {
            let cell = column.map_or("0", |column| cells[column]);
            self.number(cell).and_then(to_measure).ok_or_else(|| refusal(cell, name))
        };
        Ok(Match {
            pair: [index(self.index1, "index1")?, index(self.index2, "index2")?],
            distance: measure(self.distance, "distance")?,
            ratio: measure(self.ratio, "ratio")?,
        })
    }

    fn number(&self, cell: &str) -> Option<f64> {
        // Where semicolons divide the cells, a comma is the decimal mark.
        if self.delimiter == Delimiter::SEMICOLON { cell.replace(',', ".").parse().ok() } else { cell.parse().ok() }
    }

    fn index(&self, cell: &str) -> Option<u32> {
        if let Ok(index) = cell.parse() {
            return Some(index);
        }
        // "1.000" may be a thousand, so only plain "1.0" and the long forms of NumPy pass.
        let last_group = cell.rsplit(['.', ',']).next().unwrap_or_default();
        if last_group.len() == 3 { None } else { to_index(self.number(cell)?) }
    }
}
