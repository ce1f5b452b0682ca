//! Features as text: the count and the descriptor length, then four numbers and a descriptor for each feature.

use std::f32::consts::{PI, TAU};
use std::io::Write;
use std::iter::Peekable;

use super::angle::wrap_angle;
use super::bytes::Cause;
use crate::features::{DescriptorKind, Descriptors, Features, Keypoint, Normalization};

/// How one program writes a feature.
pub(super) struct Dialect {
    /// Whether y comes before x, and the descriptor on lines of its own.
    has_lowe_layout: bool,
    /// The position of the centre of the top-left pixel.
    origin: f64,
    /// Whether angles turn the other way, from −π to π.
    has_y_up_angles: bool,
    normalization: Normalization,
}

pub(super) const LOWE: Dialect =
    Dialect { has_lowe_layout: true, origin: 0.0, has_y_up_angles: true, normalization: Normalization::Plain };
pub(super) const SIFTGPU: Dialect = Dialect { origin: 0.5, has_y_up_angles: false, ..LOWE };
pub(super) const COLMAP: Dialect = Dialect { has_lowe_layout: false, normalization: Normalization::Root, ..SIFTGPU };

/// Lowe's program breaks a descriptor into lines of this many values.
const VALUES_IN_LINE: usize = 20;
/// The most values that [`Descriptors::from_u8`] takes.
const LONGEST_DESCRIPTOR: u32 = 4096;
/// An error quotes this many letters of a word, which in a binary file may be very long.
const QUOTED_LETTERS: usize = 24;

pub(super) fn write(keypoints: &[Keypoint], values: &[u8], length: usize, dialect: &Dialect) -> Result<Vec<u8>, Cause> {
    let mut out = format!("{} {length}\n", keypoints.len()).into_bytes();
    for (row, keypoint) in keypoints.iter().enumerate() {
        let x = keypoint.x + dialect.origin as f32;
        let y = keypoint.y + dialect.origin as f32;
        let angle = if dialect.has_y_up_angles { to_y_up(keypoint.angle) } else { keypoint.angle };
        if dialect.has_lowe_layout {
            write!(out, "{y} {x} {} {angle}", keypoint.scale)?;
        } else {
            write!(out, "{x} {y} {} {angle}", keypoint.scale)?;
        }
        for (index, value) in values[row * length..][..length].iter().enumerate() {
            if dialect.has_lowe_layout && index % VALUES_IN_LINE == 0 {
                out.push(b'\n');
            }
            write!(out, " {value}")?;
        }
        out.push(b'\n');
    }
    Ok(out)
}

fn to_y_up(angle: f32) -> f32 {
    let angle = wrap_angle(angle);
    // Unlike a negation, subtracting from 0 never gives −0.
    if angle > PI { TAU - angle } else { 0.0 - angle }
}

/// How many numbers are on the line after the header, if the text begins with a header.
pub(super) fn first_record_length(text: &str) -> Option<usize> {
    let mut lines = lines(text).map(|(_, line)| line.split_whitespace());
    let header: Vec<&str> = lines.next()?.collect();
    if header.len() != 2 || header.iter().any(|word| word.parse::<usize>().is_err()) {
        return None;
    }
    Some(lines.next().map_or(0, Iterator::count))
}

pub(super) fn read(text: &str, dialect: &Dialect) -> Result<Features, Cause> {
    let mut words = Words { rest: words(text).peekable(), line: 1 };
    let count = words.whole_number("the number of features", u32::MAX)? as usize;
    let length = words.whole_number("the length of a descriptor", LONGEST_DESCRIPTOR)? as usize;
    let mut keypoints = Vec::new();
    let mut values = Vec::new();
    for row in 0..count {
        let Some(first_line) = words.next_line() else {
            return Err(format!("line {}: the file ends after {row} of {count} features", words.line).into());
        };
        // A feature begins a line, so that a value too many or too few is noticed where it is.
        if first_line == words.line {
            return Err(format!("line {first_line}: there are too many values").into());
        }
        keypoints.push(words.keypoint(dialect)?);
        for _ in 0..length {
            values.push(words.whole_number("a whole descriptor value from 0 to 255", u8::MAX.into())? as u8);
            if !dialect.has_lowe_layout && words.line != first_line {
                return Err(format!("line {first_line}: there are fewer than {} values", length + 4).into());
            }
        }
    }
    if let Some(line) = words.next_line() {
        return Err(format!("line {line}: there is more than the {count} features that the header states").into());
    }
    let kind = match length {
        0 => return Ok(Features::new(keypoints, None)?),
        128 => DescriptorKind::Sift,
        272 => DescriptorKind::Gloh,
        _ => DescriptorKind::Unknown,
    };
    let descriptors = Descriptors::from_u8(length, values)?.with_kind(kind, dialect.normalization);
    Ok(Features::new(keypoints, Some(descriptors))?)
}

/// The lines that hold anything but a `#` comment, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let content = text.lines().map(|line| line.split('#').next().unwrap_or_default());
    (1..).zip(content).filter(|(_, line)| !line.trim().is_empty())
}

struct Word<'a> {
    line: usize,
    text: &'a str,
}

fn words(text: &str) -> impl Iterator<Item = Word<'_>> {
    lines(text).flat_map(|(line, content)| content.split_whitespace().map(move |text| Word { line, text }))
}

/// The words of a text in turn. `what` names the expected number in an error.
struct Words<I: Iterator> {
    rest: Peekable<I>,
    /// The line of the last word taken.
    line: usize,
}

impl<'a, I: Iterator<Item = Word<'a>>> Words<I> {
    /// The line of the next word.
    fn next_line(&mut self) -> Option<usize> {
        self.rest.peek().map(|word| word.line)
    }

    fn number(&mut self, what: &str, is_valid: impl Fn(f64) -> bool) -> Result<f64, Cause> {
        let word = self.rest.next().ok_or_else(|| format!("line {}: the file ends before {what}", self.line))?;
        self.line = word.line;
        // Nearly all words are bytes, which parse faster as such.
        match word.text.parse::<u8>().map(f64::from).or_else(|_| word.text.parse()) {
            Ok(number) if is_valid(number) => Ok(number),
            _ => {
                let start: String = word.text.chars().take(QUOTED_LETTERS).collect();
                Err(format!("line {}: expected {what}, got {start:?}", word.line).into())
            }
        }
    }

    fn whole_number(&mut self, what: &str, largest: u32) -> Result<u32, Cause> {
        let is_valid = |number: f64| number.fract() == 0.0 && (0.0..=largest.into()).contains(&number);
        Ok(self.number(what, is_valid)? as u32)
    }

    fn finite_number(&mut self, what: &str) -> Result<f64, Cause> {
        self.number(what, |number| (number as f32).is_finite())
    }

    fn keypoint(&mut self, dialect: &Dialect) -> Result<Keypoint, Cause> {
        let first = (self.finite_number("a position")? - dialect.origin) as f32;
        let second = (self.finite_number("a position")? - dialect.origin) as f32;
        let scale = self.finite_number("a scale")? as f32;
        let stored_angle = self.finite_number("an angle")? as f32;
        let (x, y) = if dialect.has_lowe_layout { (second, first) } else { (first, second) };
        let angle = if dialect.has_y_up_angles { -stored_angle } else { stored_angle };
        Ok(Keypoint::new(x, y, scale, wrap_angle(angle)))
    }
}
