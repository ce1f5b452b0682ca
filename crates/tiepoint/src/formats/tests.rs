//! Round trips and damaged files. `python/tests/test_files.py` reads each format by its own description.

use fastrand::Rng;

use super::bytes::Cause;
use super::{FeatureFormat, feature_file, flow_file, match_file};
use crate::features::{DescriptorKind, DescriptorValues, Descriptors, Element, Features, Keypoint, Normalization};
use crate::flow::Flow;
use crate::matching::Matches;

const FOREIGN: [FeatureFormat; 4] =
    [FeatureFormat::Key, FeatureFormat::VisualSfm, FeatureFormat::SiftGpu, FeatureFormat::Colmap];

/// RootSIFT features in order of falling scale.
fn features(count: usize) -> Features {
    let mut rng = Rng::with_seed(1);
    let keypoint = |row| Keypoint::new(rng.f32() * 900.0, rng.f32() * 600.0, 99.0 - row as f32, rng.f32() * 6.2);
    let keypoints = (0..count).map(keypoint).collect();
    let raw = Descriptors::from_f32(128, (0..count * 128).map(|_| rng.f32().powi(3)).collect()).unwrap();
    let root = raw.with_kind(DescriptorKind::Sift, Normalization::Raw).converted(Normalization::Root, Element::U8);
    Features::new(keypoints, Some(root.unwrap())).unwrap().with_image_size(900, 600)
}

fn bytes(features: &Features, normalization: Normalization) -> Vec<u8> {
    let converted = features.descriptors().unwrap().converted(normalization, Element::U8).unwrap();
    let DescriptorValues::U8(values) = converted.values().unwrap() else { unreachable!() };
    values.to_vec()
}

#[test]
fn npz_keeps_everything() {
    let signed = Keypoint { response: 0.25, sign: -1.0, ..Keypoint::new(1.0, 2.0, 3.0, 4.0) };
    let surf = Descriptors::from_f32(2, vec![0.6, -0.8]).unwrap().with_kind(DescriptorKind::Surf, Normalization::Plain);
    let full = Features::new(vec![signed], Some(surf)).unwrap().with_range(-1.5, 7.0);
    let all = [full.with_covariances(vec![[1.0, 0.5, 2.0]]).unwrap(), features(9), features(0)];
    let folder = tempfile::tempdir().unwrap();
    for original in all.into_iter().chain([Features::new(vec![signed], None).unwrap()]) {
        original.save(folder.path().join("a.npz")).unwrap();
        let copy = Features::open(folder.path().join("a.npz")).unwrap();
        let content = |features: &Features| {
            let values = features.descriptors().map(|descriptors| descriptors.values().unwrap());
            let about = (features.covariances(), features.image_size(), features.range());
            format!("{features:?} {:?} {values:?} {about:?}", features.keypoints().unwrap())
        };
        assert_eq!(content(&copy), content(&original));
    }
}

#[test]
fn foreign_formats_are_recognised_and_keep_what_they_hold() {
    let folder = tempfile::tempdir().unwrap();
    for (format, original) in FOREIGN.into_iter().flat_map(|format| [(format, features(20)), (format, features(0))]) {
        let path = folder.path().join(if format == FeatureFormat::Key { "a.key" } else { "unnamed" });
        original.save_as(&path, format).unwrap();
        assert!(super::is_feature_file(&path));
        let copy = Features::open(&path).unwrap();
        assert_eq!(copy.len(), original.len());
        for (a, b) in copy.keypoints().unwrap().iter().zip(original.keypoints().unwrap()) {
            let gaps = [a.x - b.x, a.y - b.y, a.scale - b.scale, a.angle - b.angle];
            assert!(gaps.iter().all(|gap| gap.abs() < 1e-4), "{format}: {a:?} against {b:?}");
        }
        let stored = copy.descriptors().unwrap().normalization();
        assert_eq!(stored == Normalization::Root, format == FeatureFormat::Colmap);
        assert_eq!(bytes(&copy, stored), bytes(&original, stored), "{format}");
        // Written again, the descriptors are not normalised a second time.
        let again = feature_file::decode(&feature_file::encode(&copy, format).unwrap(), format).unwrap();
        assert_eq!(bytes(&again, stored), bytes(&copy, stored), "{format}");
    }
}

#[test]
fn features_of_two_formats_become_comparable_and_keep_their_image_size() {
    let root_bytes = features(5);
    let dump = feature_file::encode(&root_bytes, FeatureFormat::SiftGpu).unwrap();
    let plain_floats = feature_file::decode(&dump, FeatureFormat::SiftGpu).unwrap();
    for (own, other) in [(&root_bytes, &plain_floats), (&plain_floats, &root_bytes)] {
        let converted = own.comparable_with(other).unwrap();
        let descriptors = converted.descriptors().unwrap();
        assert_eq!(descriptors.normalization(), Normalization::Root);
        assert_eq!(descriptors.element(), Element::F32);
        assert_eq!(converted.image_size(), own.image_size());
    }
}

#[test]
fn damage_is_reported_with_its_line_or_offset() {
    let cause = |file: &[u8], format| feature_file::decode(file, format).unwrap_err().to_string();
    assert_eq!(
        cause(b"4000000000 2\n1 2 3 0\n 5 6\n", FeatureFormat::Key),
        "line 3: the file ends after 1 of 4000000000 features"
    );
    assert!(cause(b"1 2\n1 2 3 0\n 5 256\n", FeatureFormat::Key).starts_with("line 3: expected a whole"));
    assert!(cause(b"2 2\n1 2 3 0 5\n1 2 3 0 5 6 7\n", FeatureFormat::Colmap).starts_with("line 2: there are fewer"));
    assert!(cause(b"1 2\n1 nan 3 0 5 6\n", FeatureFormat::Colmap).starts_with("line 2: expected a position"));
    let forged = [&b"SIFTV4.0"[..], &[255; 4], &[5, 0, 0, 0, 128, 0, 0, 0]].concat();
    assert!(cause(&forged, FeatureFormat::VisualSfm).starts_with("the file ends at offset 20"));
}

#[test]
fn matches_survive_both_formats_and_a_spreadsheet() {
    let matches = Matches::new(vec![[0, 2], [1, 0]], vec![12.5, 0.1], vec![0.5, 0.75]).unwrap();
    let points = matches.points(&features(3), &features(3)).unwrap();
    for (extension, points) in [("npz", None), ("csv", None), ("npz", Some(&points)), ("csv", Some(&points))] {
        assert_eq!(match_file::decode(&match_file::encode_as(extension, &matches, points).unwrap()).unwrap(), matches);
    }
    let saved = "\u{feff}Matches\r\n\"Ratio\";index1;index2;distance\r\n0,5;0;2;12,5\r\n;;;\r\n0,75;1;0;0,1\r\n";
    assert_eq!(match_file::decode(saved.as_bytes()).unwrap(), matches);
    assert!(
        match_file::decode(b"index1,index2\n# one, two\n#VALUE!,1\n").unwrap_err().to_string().starts_with("line 3")
    );
    let refusal = match_file::decode(b"index1,index2\n0,1\n2,-3\n").unwrap_err().to_string();
    assert_eq!(refusal, "line 3: \"-3\" is not a valid index2");
}

fn flow() -> Flow {
    Flow::new(3, 2, vec![[0.0, 0.25], [-3.5, 400.0], [f32::NAN; 2], [1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]).unwrap()
}

#[test]
fn flow_survives_each_format_with_its_unknown_vectors() {
    for extension in ["flo", "png", "npy"] {
        let copy = flow_file::decode(&flow_file::encode_as(extension, &flow()).unwrap()).unwrap();
        assert_eq!(format!("{copy:?} {:?}", copy.vectors()), format!("{:?} {:?}", flow(), flow().vectors()));
    }
    let far = Flow::new(1, 1, vec![[600.0, 0.0]]).unwrap();
    assert!(flow_file::encode_as("png", &far).unwrap_err().to_string().contains("512"));
}

/// `file` after a few edits of the kinds that break parsers, half of them in its header.
fn mutate(file: &[u8], rng: &mut Rng) -> Vec<u8> {
    const TOKENS: [&[u8]; 12] =
        [b"-", b"nan", b"1e999", b"\n", b" ", b"(", b",", b"0", b"99999999999999999999", b"\xc3", &[255; 4], &[0; 4]];
    let mut file = file.to_vec();
    for _ in 0..rng.usize(1..4) {
        let reach = if rng.bool() { file.len().min(80) } else { file.len() };
        let at = rng.usize(..=reach);
        let token = TOKENS[rng.usize(..TOKENS.len())];
        let end = |length: usize| (at + length).min(file.len());
        match rng.u8(..6) {
            0 => file.truncate(at),
            1 => drop(file.drain(at..end(rng.usize(..20)))),
            2 => drop(file.splice(at..at, token.iter().copied())),
            3 => drop(file.splice(at..end(token.len()), token.iter().copied())),
            _ => drop(file.splice(at..end(1), [rng.u8(..)])),
        }
    }
    file
}

/// Set `TIEPOINT_FUZZ_ROUNDS` for a longer search.
#[test]
fn no_mutated_file_panics_and_what_is_accepted_can_be_written_again() {
    let rounds = std::env::var("TIEPOINT_FUZZ_ROUNDS").map_or(2000, |rounds| rounds.parse().unwrap());
    let fuzz = |name: &str, file: Result<Vec<u8>, Cause>, rewrite: &dyn Fn(&[u8]) -> Result<bool, Cause>| {
        let file = file.unwrap();
        let mut rng = Rng::with_seed(7);
        let outcomes = (0..rounds).map(|_| rewrite(&mutate(&file, &mut rng)));
        let accepted: Vec<bool> = outcomes.flatten().collect();
        assert!(accepted.len() < rounds * 3 / 4 && !accepted.contains(&false), "{name}");
    };
    for format in FOREIGN.into_iter().chain([FeatureFormat::Npz]) {
        fuzz(&format.to_string(), feature_file::encode(&features(2), format), &|file| {
            Ok(feature_file::encode(&feature_file::decode(file, format)?, FeatureFormat::Npz).is_ok())
        });
    }
    let matches = Matches::new(vec![[0, 2], [1, 0]], vec![12.5, 0.1], vec![0.5, 0.75]).unwrap();
    for extension in ["npz", "csv"] {
        fuzz(extension, match_file::encode_as(extension, &matches, None), &|file| {
            Ok(match_file::encode_as("csv", &match_file::decode(file)?, None).is_ok())
        });
    }
    for extension in ["flo", "png", "npy"] {
        fuzz(extension, flow_file::encode_as(extension, &flow()), &|file| {
            Ok(flow_file::encode_as("flo", &flow_file::decode(file)?).is_ok())
        });
    }
}
