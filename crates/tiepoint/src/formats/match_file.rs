//! Matches as a NumPy archive or as CSV.

use std::io::Write;
use std::path::Path;

use super::npy::{Archive, ZIP_MAGIC, encode, encode_archive};
use super::{Cause, extension, read_file, text, write_file};
use crate::{Features, Matches, PointPairs, Result};

const COLUMNS: [&str; 4] = ["index1", "index2", "distance", "ratio"];

impl Matches {
    /// Reads an `.npz` or CSV file of matches.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        read_file(path.as_ref(), decode)
    }

    /// Writes, whole or not at all, the format that the extension names: `.npz` or `.csv`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path.as_ref(), encode_as(&extension(path.as_ref()), self, None))
    }

    /// As [`Self::save`], with the positions of the matched features too. Such a CSV is also a table of points.
    pub fn save_with_points(&self, path: impl AsRef<Path>, first: &Features, second: &Features) -> Result<()> {
        write_file(path.as_ref(), encode_as(&extension(path.as_ref()), self, Some(&self.points(first, second)?)))
    }
}

pub(super) fn encode_as(extension: &str, matches: &Matches, points: Option<&PointPairs>) -> Result<Vec<u8>, Cause> {
    match extension {
        "npz" => write_npz(matches, points),
        "csv" => write_csv(matches, points),
        _ => Err("the name of a file of matches must end in .npz or .csv".into()),
    }
}

pub(super) fn decode(file: &[u8]) -> Result<Matches, Cause> {
    if file.starts_with(ZIP_MAGIC) { read_npz(file) } else { read_csv(&text(file)) }
}

fn write_npz(matches: &Matches, points: Option<&PointPairs>) -> Result<Vec<u8>, Cause> {
    let count = matches.len();
    let mut arrays = vec![
        ("pairs", encode(&[count, 2], matches.pairs().as_flattened().iter().copied())),
        ("distance", encode(&[count], matches.distances().iter().copied())),
        ("ratio", encode(&[count], matches.ratios().iter().copied())),
    ];
    for (name, xy) in points.into_iter().flat_map(|points| [("xy1", points.first()), ("xy2", points.second())]) {
        arrays.push((name, encode(&[count, 2], xy.as_flattened().iter().map(|&value| value as f32))));
    }
    encode_archive(arrays)
}

fn index(number: f64) -> Option<u32> {
    (f64::from(number as u32) == number).then_some(number as u32)
}

fn measure(number: f64) -> Option<f32> {
    (0.0..=f32::MAX).contains(&(number as f32)).then_some(number as f32)
}

fn read_npz(file: &[u8]) -> Result<Matches, Cause> {
    let mut archive = Archive::parse(file)?;
    let indices: Option<Vec<u32>> = archive.required("pairs", &[None, Some(2)])?.numbers()?.map(index).collect();
    let pairs = indices.ok_or("the array pairs holds a number that is no index")?.as_chunks().0.to_vec();
    let mut column = |name| -> Result<Vec<f32>, Cause> {
        let Some(array) = archive.optional(name, &[Some(pairs.len())])? else { return Ok(vec![0.0; pairs.len()]) };
        let values: Option<_> = array.numbers()?.map(measure).collect();
        Ok(values.ok_or_else(|| format!("the array {name} holds a number that is negative or not finite"))?)
    };
    let (distances, ratios) = (column("distance")?, column("ratio")?);
    Ok(Matches::new(pairs, distances, ratios)?)
}

fn write_csv(matches: &Matches, points: Option<&PointPairs>) -> Result<Vec<u8>, Cause> {
    let mut out = format!("{}{}\n", points.map_or("", |_| "x1,y1,x2,y2,"), COLUMNS.join(",")).into_bytes();
    for (row, [first, second]) in matches.pairs().iter().enumerate() {
        for coordinate in points.into_iter().flat_map(|points| [points.first()[row], points.second()[row]]).flatten() {
            write!(out, "{},", coordinate as f32)?;
        }
        writeln!(out, "{first},{second},{},{}", matches.distances()[row], matches.ratios()[row])?;
    }
    Ok(out)
}

/// Columns are found by name, under any title rows. The header shows which character divides them.
fn read_csv(text: &str) -> Result<Matches, Cause> {
    let cells = |line, divider| str::split(line, divider).map(|cell: &str| cell.trim().trim_matches('"').trim());
    let mut lines = (1..).zip(text.lines());
    let header = lines.by_ref().flat_map(|(_, line)| [',', ';', '\t', '|'].map(|divider| (line, divider))).find_map(
        |(line, divider)| {
            let columns = COLUMNS.map(|name| cells(line, divider).position(|cell| cell.eq_ignore_ascii_case(name)));
            (columns[0].is_some() && columns[1].is_some()).then(|| (divider, columns, cells(line, divider).count()))
        },
    );
    let (divider, columns, width) = header.ok_or("no line is a header with the columns index1 and index2")?;
    let (mut pairs, mut distances, mut ratios) = (Vec::new(), Vec::new(), Vec::new());
    // A spreadsheet's "#VALUE!" in the first column is no comment.
    let is_comment = |line: &str| line.starts_with("# ") || (line.starts_with('#') && !line.contains(divider));
    for (number, line) in lines.filter(|(_, line)| !is_comment(line)) {
        let cells: Vec<&str> = cells(line, divider).collect();
        if cells.iter().all(|cell| cell.is_empty()) {
            continue;
        } else if cells.len() < width || cells[width..].iter().any(|cell| !cell.is_empty()) {
            return Err(format!("line {number}: there are {} cells, and {width} in the header", cells.len()).into());
        }
        let cell = |column: usize| columns[column].map_or("0", |at| cells[at]);
        // Where semicolons divide the cells, a comma is the decimal mark.
        let value = |column| cell(column).replace(',', if divider == ';' { "." } else { "," }).parse::<f64>().ok();
        let refusal = |column| format!("line {number}: {:?} is not a valid {}", cell(column), COLUMNS[column]);
        let [first, second] = [0, 1].map(|column| {
            cell(column)
                .parse()
                .ok()
                .or_else(|| {
                    // "1.000" may be a thousand, so only plain "1.0" and the long forms of NumPy pass.
                    value(column)
                        .filter(|_| cell(column).rsplit(['.', ',']).next().is_none_or(|end| end.len() != 3))
                        .and_then(index)
                })
                .ok_or_else(|| refusal(column))
        });
        let [distance, ratio] = [2, 3].map(|column| value(column).and_then(measure).ok_or_else(|| refusal(column)));
        pairs.push([first?, second?]);
        distances.push(distance?);
        ratios.push(ratio?);
    }
    Ok(Matches::new(pairs, distances, ratios)?)
}
