//! Numbers with either decimal mark, and with their thousands set apart or not.

use super::{DecimalMark, Fault};

/// What may set thousands apart, beside the other one of point and comma.
const GROUPERS: [char; 6] = [' ', '\'', '’', '\u{a0}', '\u{202f}', '\u{2009}'];

/// The value of a cell whose decimal mark is `mark`. Groups of thousands must be well formed.
fn value(cell: &str, mark: char) -> Option<f64> {
    if let Some(plain) = cell.parse().ok().filter(|_| mark == '.' || !cell.contains('.')) {
        return Some(plain);
    }
    let (sign, digits) =
        cell.strip_prefix(['-', '−']).map_or(("", cell.strip_prefix('+').unwrap_or(cell)), |rest| ("-", rest));
    let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, "0"));
    let other = if mark == '.' { ',' } else { '.' };
    let groups: Vec<&str> =
        whole.split(whole.chars().find(|character| GROUPERS.contains(character)).unwrap_or(other)).collect();
    let well_formed = groups.len() == 1
        || (1..=3).contains(&groups[0].len())
            && !groups[0].starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3);
    let has_digits = !fraction.is_empty() && (!whole.is_empty() || digits.contains(mark));
    let all_digits = groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
    (well_formed && has_digits && all_digits).then(|| format!("{sign}{}.{fraction}", groups.concat()).parse().ok())?
}

pub(super) fn is_number(cell: &str) -> bool {
    value(cell, '.').or_else(|| value(cell, ',')).is_some()
}

/// The finite value of each `(line, cell)`. A cell such as 1.234 is read by the mark that the others show.
pub(super) fn parse_all(cells: &[(usize, &str)], delimiter: char, stated: DecimalMark) -> Result<Vec<f64>, Fault> {
    let readings: Vec<_> = cells.iter().map(|(_, cell)| [value(cell, '.'), value(cell, ',')]).collect();
    let shown =
        [0, 1].map(|mark| readings.iter().any(|reading| reading[mark].is_some() && reading[1 - mark].is_none()));
    let uses = |mark: char| cells.iter().filter(|(_, cell)| cell.contains(mark)).count();
    let mark = match (stated, shown) {
        (DecimalMark::Point, _) | (DecimalMark::Auto, [true, false]) => Some(0),
        (DecimalMark::Comma, _) | (DecimalMark::Auto, [false, true]) => Some(1),
        // Semicolons go with decimal commas, and everything else with points.
        (_, [false, false]) if uses(',') == 0 && (delimiter != ';' || uses('.') == cells.len()) => Some(0),
        (_, [false, false]) if uses('.') == 0 && delimiter == ';' => Some(1),
        _ => None,
    };
    let settle = |(&(line, cell), reading): (&(usize, &str), [Option<f64>; 2])| {
        let cause = match (mark.map_or(reading[0].or(reading[1]), |mark| reading[mark]), reading) {
            (Some(value), _) if !value.is_finite() => format!("{cell} is not finite"),
            (_, [Some(one), Some(other)]) if mark.is_none() && one != other => {
                format!("{cell} could be {one} or {other}; set decimal to point or comma")
            }
            (Some(value), _) => return Ok(value),
            (None, [None, None]) => format!("{cell:?} is not a number"),
            (None, _) => format!("{cell} is not a number with a decimal {stated}"),
        };
        Err((line, cause))
    };
    cells.iter().zip(readings).map(settle).collect()
}
