//! From text to rows of cells.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::numbers::is_number;
use crate::formats::cells::{Delimiter, Splitter};

/// In order of preference.
const DELIMITERS: [Delimiter; 6] = [
    Delimiter::SEMICOLON,
    Delimiter::TAB,
    Delimiter::BAR,
    Delimiter::Spaces,
    Delimiter::COMMA,
    Delimiter::SpacesAndPunctuation,
];
/// The delimiter is chosen on this many lines: far more than any title has, and few enough to try each delimiter.
const TRIAL_LINES: usize = 400;
/// Those of shells, C, MATLAB, and the fence of a Markdown block.
const COMMENT_MARKS: [&str; 4] = ["#", "//", "%", "```"];
/// DOS ends a text file with it.
const END_OF_FILE: char = '\x1a';
const BYTE_ORDER_MARK: char = '\u{feff}';
const ZERO_WIDTH_SPACE: char = '\u{200b}';

pub(super) struct Row<'a> {
    /// Counted from 1.
    pub line: usize,
    /// Trimmed and unquoted, without the empty ones at the end.
    pub cells: Vec<&'a str>,
    /// The whole line is a comment, which may still be the header.
    pub is_comment: bool,
}

impl<'a> Row<'a> {
    /// None for a line that is blank, or a rule such as `---|---`.
    fn parse(text: &'a str, line: usize, delimiter: Delimiter) -> Option<Self> {
        let text = unquoted(text.trim_start_matches(BYTE_ORDER_MARK));
        let comment = comment_in(text);
        let is_padding =
            |character: char| character.is_whitespace() || matches!(character, '"' | '\'' | ZERO_WIDTH_SPACE);
        let mut cells = Splitter::with_quotes_and_comments(delimiter).cells(comment.unwrap_or(text));
        for cell in &mut cells {
            *cell = cell.trim_matches(is_padding);
        }
        while cells.last().is_some_and(|cell| cell.is_empty()) {
            cells.pop();
        }
        let is_rule = cells.iter().all(|cell| cell.chars().all(|character| "-=:+_".contains(character)));
        if is_rule { None } else { Some(Self { line, cells, is_comment: comment.is_some() }) }
    }

    pub fn numbers(&self) -> usize {
        self.cells.iter().filter(|cell| is_number(cell)).count()
    }

    /// Titles hold few numbers. A damaged row of data must not pass for one, or it would be lost in silence.
    pub fn looks_like_data(&self) -> bool {
        let numbers = self.numbers();
        let filled = self.cells.iter().filter(|cell| !cell.is_empty()).count();
        let is_mostly_numbers = numbers >= 2 && 2 * numbers > filled;
        !self.is_comment && (numbers >= 4 || is_mostly_numbers)
    }

    fn shape(&self) -> Shape {
        let first_number = self.cells.iter().position(|cell| is_number(cell)).unwrap_or(0);
        let has_gap = self.cells.iter().skip(first_number).take(4).any(|cell| cell.is_empty());
        Shape { numbers: self.numbers().min(4), is_unbroken: !has_gap, cells: self.cells.len() }
    }
}

/// What the rows of one table have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    /// Up to the four that are needed.
    numbers: usize,
    /// Whether no empty cell stands among those.
    is_unbroken: bool,
    cells: usize,
}

/// How well a delimiter suits a text, by its best shape of row. The fields count in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Regularity {
    numbers: usize,
    lines: usize,
    is_unbroken: bool,
}

/// The delimiter under which the most lines are alike and hold four numbers.
pub(super) fn choose_delimiter(text: &str) -> Delimiter {
    // Of equal ones, `min_by_key` takes the first.
    DELIMITERS.into_iter().min_by_key(|&delimiter| Reverse(regularity(text, delimiter))).unwrap_or(Delimiter::Spaces)
}

fn regularity(text: &str, delimiter: Delimiter) -> Option<Regularity> {
    let mut counts = BTreeMap::new();
    for row in rows(text, delimiter).filter(|row| !row.is_comment).take(TRIAL_LINES) {
        *counts.entry(row.shape()).or_default() += 1;
    }
    let rate =
        |(shape, lines): (Shape, usize)| Regularity { numbers: shape.numbers, lines, is_unbroken: shape.is_unbroken };
    counts.into_iter().map(rate).max()
}

/// The rows that are not blank.
pub(super) fn rows(text: &str, delimiter: Delimiter) -> impl Iterator<Item = Row<'_>> {
    let lines = text.trim_end_matches(END_OF_FILE).lines();
    // A carriage return alone ends a line too.
    let lines = lines.flat_map(|line| line.trim_end_matches('\r').split('\r'));
    lines.zip(1..).filter_map(move |(text, line)| Row::parse(text, line, delimiter))
}

/// A spreadsheet that took a row for one cell puts it in quotes.
fn unquoted(line: &str) -> &str {
    match line.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inside) if !inside.contains('"') => inside,
        _ => line,
    }
}

/// The text after the mark, if the whole line is a comment.
fn comment_in(line: &str) -> Option<&str> {
    let rest = COMMENT_MARKS.iter().find_map(|mark| line.trim_start().strip_prefix(mark))?;
    if is_spreadsheet_error(rest) { None } else { Some(rest) }
}

/// Whether the text after a `#` is the rest of `#N/A`, `#DIV/0!`, `#NAME?` or the like: a damaged cell, not a comment.
fn is_spreadsheet_error(text: &str) -> bool {
    let mut words = text.split([' ', '\t', ',', ';']);
    let word = words.next().unwrap_or_default();
    let is_shouted = word.ends_with(['!', '?']) && !word.contains(char::is_lowercase);
    let is_code = is_shouted || matches!(word, "N/A" | "NV");
    is_code && words.any(is_number)
}
