//! COLMAP's list of pairs: a text file with two names in each line.

use std::collections::HashMap;
use std::path::Path;

use crate::collection::PhotoName;
use crate::error::{Error, Result};
use crate::formats::cells::{Delimiter, Splitter};

const SPLITTER: Splitter = Splitter::plain(Delimiter::OneOf(" \t,;"));

/// The pairs of the file, which must all be among `names`.
///
/// Names may hold spaces: a line is split wherever that leaves two known names.
pub(super) fn read_pair_list(path: &Path, names: &[PhotoName]) -> Result<Vec<[PhotoName; 2]>> {
    let by_text: HashMap<String, &PhotoName> = names.iter().map(|name| (name.to_string(), name)).collect();
    let find = |text: &str| {
        let text = text.trim();
        let tidied = || text.trim_matches('"').trim_start_matches("./").replace('\\', "/");
        by_text.get(text).or_else(|| by_text.get(&tidied())).copied()
    };
    let bytes = std::fs::read(path).map_err(|error| Error::io(path, error))?;
    let text = String::from_utf8_lossy(&bytes);
    let mut pairs = Vec::new();
    for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        let line = line.trim();
        let refuse = |cause: &str| Err(Error::format(path, format!("line {}: {line:?} {cause}", index + 1)));
        let both = |[left, right]: [&str; 2]| Some([find(left)?, find(right)?]);
        let mut readings: Vec<[&PhotoName; 2]> = SPLITTER.halves(line).into_iter().filter_map(both).collect();
        readings.dedup();
        match readings[..] {
            [pair] => pairs.push(pair.map(PhotoName::clone)),
            [] if line.is_empty() || line.starts_with('#') => {}
            [] => return refuse("does not name two photos of the folder"),
            _ => return refuse("can be split in two ways; put the names in quotes"),
        }
    }
    Ok(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_may_hold_spaces_and_an_unknown_one_is_refused_with_its_line() {
        let names = ["a 1.jpg", "a 02.jpg", "a 10.jpg", "b/é.png"].map(|name| PhotoName(name.into()));
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}# pairs\r\na 1.jpg a 10.jpg\r\n\r\n\"b\\é.png\"\ta 02.jpg\n").unwrap();
        let expected = [[0, 2], [3, 1]].map(|pair| pair.map(|place| names[place].clone()));
        assert_eq!(read_pair_list(file.path(), &names).unwrap(), expected);
        std::fs::write(&file, "a 1.jpg a 10.jpg\na 1.jpg c.jpg").unwrap();
        assert!(read_pair_list(file.path(), &names).unwrap_err().to_string().contains("line 2"));
    }
}
