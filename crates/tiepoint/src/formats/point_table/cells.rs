//! From text to rows of cells.

use std::collections::BTreeMap;

use super::numbers::is_number;

/// In order of preference. A space stands for any run of white space, and `&` for such a run with commas in it too.
const DELIMITERS: [char; 6] = [';', '\t', '|', ' ', ',', '&'];
/// The delimiter is chosen on this many lines.
const TRIAL_LINES: usize = 400;

pub(super) struct Row<'a> {
    /// Counted from 1.
    pub line: usize,
    /// Trimmed and unquoted, without the empty ones at the end.
    pub cells: Vec<&'a str>,
    /// The whole line is a comment, which may still be the header.
    pub is_comment: bool,
}

impl Row<'_> {
    pub fn numbers(&self) -> usize {
        self.cells.iter().filter(|cell| is_number(cell)).count()
    }

    /// Titles hold few numbers. A damaged row of data must not pass for one, or it would be lost in silence.
    pub fn looks_like_data(&self) -> bool {
        let (numbers, filled) = (self.numbers(), self.cells.iter().filter(|cell| !cell.is_empty()).count());
        !self.is_comment && (numbers >= 4 || numbers >= 2 && 2 * numbers > filled)
    }
}

/// The rows that are not blank, by the delimiter under which the most lines are alike and hold four numbers.
pub(super) fn split(text: &str) -> (Vec<Row<'_>>, char) {
    let regularity = |delimiter: &&char| {
        let mut shapes = BTreeMap::<_, usize>::new();
        for row in rows(text, **delimiter).filter(|row| !row.is_comment).take(TRIAL_LINES) {
            let first_number = row.cells.iter().position(|cell| is_number(cell));
            let gaps = row.cells.iter().skip(first_number.unwrap_or(0)).take(4).filter(|cell| cell.is_empty()).count();
            *shapes.entry((row.numbers().min(4), gaps == 0, row.cells.len())).or_default() += 1;
        }
        shapes.into_iter().map(|((numbers, is_whole, _), lines)| (numbers, lines, is_whole)).max()
    };
    let delimiter = *DELIMITERS.iter().rev().max_by_key(regularity).unwrap_or(&' ');
    (rows(text, delimiter).collect(), delimiter)
}

fn rows(text: &str, delimiter: char) -> impl Iterator<Item = Row<'_>> {
    let lines = text.trim_end_matches('\x1a').lines().flat_map(|line| line.trim_end_matches('\r').split('\r'));
    lines.zip(1..).filter_map(move |(line, number)| {
        let line = line.trim_start_matches('\u{feff}');
        // A spreadsheet that took a row for one cell puts it in quotes.
        let quoted = line.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let line = quoted.filter(|inside| !inside.contains('"')).unwrap_or(line);
        let comment = ["#", "//", "%", "```"].iter().find_map(|mark| line.trim_start().strip_prefix(mark));
        let comment = comment.filter(|rest| !is_spreadsheet_error(rest));
        let cells = cells(comment.unwrap_or(line), delimiter);
        let is_rule = cells.iter().all(|cell| cell.chars().all(|character| "-=:+_".contains(character)));
        (!is_rule).then_some(Row { line: number, cells, is_comment: comment.is_some() })
    })
}

/// Whether the text after a `#` is the rest of `#N/A`, `#DIV/0!`, `#NAME?` or the like: a damaged cell, not a comment.
fn is_spreadsheet_error(text: &str) -> bool {
    let mut words = text.split([' ', '\t', ',', ';']);
    let word = words.next().unwrap_or_default();
    let is_code = matches!(word, "N/A" | "NV") || word.ends_with(['!', '?']) && !word.contains(char::is_lowercase);
    is_code && words.any(is_number)
}

fn cells(line: &str, delimiter: char) -> Vec<&str> {
    let is_run = matches!(delimiter, ' ' | '&');
    let parts = |character: char| match delimiter {
        ' ' => character.is_ascii_whitespace(),
        '&' => character.is_whitespace() || ",()[]".contains(character),
        _ => character == delimiter,
    };
    let (mut cells, mut start, mut end, mut quoted, mut after_space) = (Vec::new(), 0, line.len(), false, false);
    for (at, character) in line.char_indices() {
        quoted ^= character == '"';
        if !quoted && after_space && (line[at..].starts_with('#') || line[at..].starts_with("//")) {
            end = at;
            break;
        }
        if !quoted && parts(character) {
            cells.push(&line[start..at]);
            start = at + character.len_utf8();
        }
        after_space = character.is_whitespace();
    }
    cells.push(&line[start..end]);
    cells.retain(|cell| !(is_run && cell.is_empty()));
    let is_padding = |character: char| character.is_whitespace() || "\"'\u{200b}".contains(character);
    cells.iter_mut().for_each(|cell| *cell = cell.trim_matches(is_padding));
    cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
    cells
}
