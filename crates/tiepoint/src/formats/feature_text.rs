//! Features as text: the count and the descriptor length, then four numbers and a descriptor for each feature.

use std::f32::consts::{PI, TAU};
use std::io::Write;

use super::Cause;
use super::feature_file::wrap_angle;
use crate::{DescriptorKind, Descriptors, Features, Keypoint, Normalization, Result};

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

pub(super) fn write(keypoints: &[Keypoint], values: &[u8], length: usize, dialect: &Dialect) -> Result<Vec<u8>, Cause> {
    let mut out = format!("{} {length}\n", keypoints.len()).into_bytes();
    for (row, &Keypoint { x, y, scale, mut angle, .. }) in keypoints.iter().enumerate() {
        let [first, second] =
            if dialect.has_lowe_layout { [y, x] } else { [x, y] }.map(|at| at + dialect.origin as f32);
        if dialect.has_y_up_angles {
            angle = wrap_angle(angle);
            angle = if angle > PI { TAU - angle } else { 0.0 - angle };
        }
        write!(out, "{first} {second} {scale} {angle}")?;
        for (index, value) in values[row * length..][..length].iter().enumerate() {
            let gap = if dialect.has_lowe_layout && index % VALUES_IN_LINE == 0 { "\n " } else { " " };
            write!(out, "{gap}{value}")?;
        }
        out.push(b'\n');
    }
    Ok(out)
}

/// The lines that hold anything but a `#` comment, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let content = text.lines().map(|line| line.split('#').next().unwrap_or_default());
    (1..).zip(content).filter(|(_, line)| !line.trim().is_empty())
}

/// How many numbers are on the line after the header, if the text begins with a header.
pub(super) fn first_record_length(text: &str) -> Option<usize> {
    let mut lines = lines(text).map(|(_, line)| line.split_whitespace());
    let header: Vec<usize> = lines.next()?.map(|word| word.parse().ok()).collect::<Option<_>>()?;
    (header.len() == 2).then(|| lines.next().map_or(0, Iterator::count))
}

/// The words of a text in turn.
struct Words<I> {
    words: I,
    /// The line of the last word taken.
    line: usize,
}

impl<'a, I: Iterator<Item = (usize, &'a str)>> Words<I> {
    /// The next word as a number that `is_valid`; `what` names it in an error.
    fn number(&mut self, what: &str, is_valid: impl Fn(f64) -> bool) -> Result<f64, Cause> {
        let (line, word) =
            self.words.next().ok_or_else(|| format!("line {}: the file ends before {what}", self.line))?;
        self.line = line;
        let number = word.parse::<u8>().map(f64::from).or_else(|_| word.parse());
        let refusal = || format!("line {line}: expected {what}, got {:?}", word.chars().take(24).collect::<String>());
        Ok(number.ok().filter(|&number| is_valid(number)).ok_or_else(refusal)?)
    }
}

pub(super) fn read(text: &str, dialect: &Dialect) -> Result<Features, Cause> {
    let words = lines(text).flat_map(|(number, line)| line.split_whitespace().map(move |word| (number, word)));
    let mut words = Words { words: words.peekable(), line: 1 };
    let is_whole = |most: f64| move |number: f64| number.fract() == 0.0 && (0.0..=most).contains(&number);
    let is_finite = |number: f64| (number as f32).is_finite();
    let count = words.number("the number of features", is_whole(u32::MAX.into()))? as usize;
    let length = words.number("the length of a descriptor", is_whole(4096.0))? as usize;
    let (mut keypoints, mut values) = (Vec::new(), Vec::new());
    for row in 0..count {
        // A feature begins a line, so that a value too many or too few is noticed where it is.
        match words.words.peek() {
            Some(&(line, _)) if line == words.line => {
                return Err(format!("line {line}: there are too many values").into());
            }
            None => return Err(format!("line {}: the file ends after {row} of {count} features", words.line).into()),
            Some(_) => {}
        }
        let first = (words.number("a position", is_finite)? - dialect.origin) as f32;
        let start = words.line;
        let second = (words.number("a position", is_finite)? - dialect.origin) as f32;
        let scale = words.number("a scale", is_finite)? as f32;
        let angle = words.number("an angle", is_finite)? as f32;
        let (x, y) = if dialect.has_lowe_layout { (second, first) } else { (first, second) };
        keypoints.push(Keypoint::new(x, y, scale, wrap_angle(if dialect.has_y_up_angles { -angle } else { angle })));
        for _ in 0..length {
            values.push(words.number("a whole descriptor value from 0 to 255", is_whole(255.0))? as u8);
            if !dialect.has_lowe_layout && words.line != start {
                return Err(format!("line {start}: there are fewer than {} values", length + 4).into());
            }
        }
    }
    if let Some((line, _)) = words.words.next() {
        return Err(format!("line {line}: there is more than the {count} features that the header states").into());
    }
    let kind = match length {
        128 => DescriptorKind::Sift,
        272 => DescriptorKind::Gloh,
        _ => DescriptorKind::Unknown,
    };
    let descriptors = (length > 0).then(|| Descriptors::from_u8(length, values)).transpose()?;
    Ok(Features::new(keypoints, descriptors.map(|found| found.with_kind(kind, dialect.normalization)))?)
}
