//! Splitting a line of a text table into cells.

use std::ops::Range;

/// What stands between two cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delimiter {
    /// Any one of these characters. Two in a row enclose an empty cell.
    OneOf(&'static str),
    /// A run of ASCII white space.
    Spaces,
    /// A run of any white space, commas and brackets, as in `(1, 2) (3, 4)`.
    SpacesAndPunctuation,
}

impl Delimiter {
    pub const COMMA: Self = Self::OneOf(",");
    pub const SEMICOLON: Self = Self::OneOf(";");
    pub const TAB: Self = Self::OneOf("\t");
    pub const BAR: Self = Self::OneOf("|");

    pub fn matches(self, character: char) -> bool {
        match self {
            Self::OneOf(characters) => characters.contains(character),
            Self::Spaces => character.is_ascii_whitespace(),
            Self::SpacesAndPunctuation => character.is_whitespace() || ",()[]".contains(character),
        }
    }
}

/// How a kind of table is split.
#[derive(Clone, Copy)]
pub(crate) struct Splitter {
    delimiter: Delimiter,
    /// Whether double quotes protect what is between them, and `#` or `//` after white space ends the line.
    has_quotes_and_comments: bool,
}

impl Splitter {
    /// Splits at every delimiter.
    pub const fn plain(delimiter: Delimiter) -> Self {
        Self { delimiter, has_quotes_and_comments: false }
    }

    /// Splits only outside double quotes, and leaves out a comment at the end of the line.
    pub const fn with_quotes_and_comments(delimiter: Delimiter) -> Self {
        Self { delimiter, has_quotes_and_comments: true }
    }

    /// The cells of `line`, with any padding and quotes still on them.
    pub fn cells(self, line: &str) -> Vec<&str> {
        let mut cells: Vec<&str> = self.spans(line).into_iter().map(|span| &line[span]).collect();
        if !matches!(self.delimiter, Delimiter::OneOf(_)) {
            cells.retain(|cell| !cell.is_empty());
        }
        cells
    }

    /// Each way to cut `line` in two at a delimiter, for cells that may hold delimiters themselves.
    #[cfg(feature = "colmap")]
    pub fn halves(self, line: &str) -> Vec<[&str; 2]> {
        let spans = self.spans(line);
        let end = spans.last().map_or(0, |last| last.end);
        spans.windows(2).map(|around| [&line[..around[0].end], &line[around[1].start..end]]).collect()
    }

    /// The bytes before, between and after the delimiting characters.
    fn spans(self, line: &str) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        let mut start = 0;
        let mut end = line.len();
        let mut is_quoted = false;
        let mut follows_space = false;
        for (at, character) in line.char_indices() {
            if self.has_quotes_and_comments {
                is_quoted ^= character == '"';
                if !is_quoted && follows_space && (character == '#' || line[at..].starts_with("//")) {
                    end = at;
                    break;
                }
                follows_space = character.is_whitespace();
            }
            if !is_quoted && self.delimiter.matches(character) {
                spans.push(start..at);
                start = at + character.len_utf8();
            }
        }
        spans.push(start..end);
        spans
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_comments_count_only_where_asked() {
        let line = r#"1,"2,5",,3 # a, b"#;
        assert_eq!(Splitter::plain(Delimiter::COMMA).cells(line), ["1", "\"2", "5\"", "", "3 # a", " b"]);
        assert_eq!(Splitter::with_quotes_and_comments(Delimiter::COMMA).cells(line), ["1", "\"2,5\"", "", "3 "]);
    }

    #[test]
    fn a_run_is_one_delimiter() {
        assert_eq!(Splitter::plain(Delimiter::SpacesAndPunctuation).cells(" (1, 2)\t[3]"), ["1", "2", "3"]);
    }

    #[test]
    fn a_line_is_cut_at_each_delimiter_in_turn() {
        assert_eq!(Splitter::plain(Delimiter::OneOf(" ;")).halves("a b;c"), [["a", "b;c"], ["a b", "c"]]);
    }
}
