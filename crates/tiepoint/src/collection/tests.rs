use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rusqlite::types::Value;

use super::folder::Name;
use super::pairing::{Plan, read_list};
use super::*;
use crate::testing::{cpu, engines, render, texture};
use crate::{Device, EngineOptions, Image, Keypoint, Sift};

/// Views of one texture, each 50 pixels further along, so that a view overlaps the two on either side.
fn strip(folder: &Path, seed: u64, count: usize) {
    std::fs::create_dir_all(folder).unwrap();
    for step in 0..count {
        let image = render(160, 120, |x, y| texture(seed, x + 50.0 * step as f64, y));
        image.save(folder.join(format!("view{seed}-{step}.png"))).unwrap();
    }
}

fn contents(database: &Path) -> Vec<Vec<Value>> {
    let connection = rusqlite::Connection::open(database).unwrap();
    let rows = |table: &str| -> Vec<Vec<Value>> {
        let mut statement = connection.prepare(&format!("SELECT * FROM {table}")).unwrap();
        let columns = statement.column_count();
        statement
            .query_map([], |row| (0..columns).map(|at| row.get(at)).collect())
            .unwrap()
            .map(Result::unwrap)
            .collect()
    };
    ["cameras", "images", "keypoints", "descriptors", "matches", "two_view_geometries"]
        .into_iter()
        .flat_map(rows)
        .collect()
}

fn run(job: &Colmap) -> Result<ColmapSummary> {
    job.run(&[cpu().clone()], drop)
}

#[test]
fn overlapping_views_connect_on_every_device_and_the_rest_is_named() {
    let scratch = tempfile::tempdir().unwrap();
    let photos = scratch.path().join("photos");
    [(1, 3), (2, 2), (3, 1)].into_iter().for_each(|(seed, count)| strip(&photos, seed, count));
    std::fs::write(photos.join("broken.JPG"), "not a photo").unwrap();
    for (index, engine) in engines().enumerate() {
        let job = Colmap::new(&photos, scratch.path().join(format!("{index}.db")));
        let summary = job.run(std::slice::from_ref(engine), drop).unwrap();
        assert_eq!((summary.images, summary.pairs, summary.verified_pairs), (6, 15, 4), "{engine:?}");
        assert_eq!(
            summary.groups,
            [&["view1-0.png", "view1-1.png", "view1-2.png"][..], &["view2-0.png", "view2-1.png"]]
        );
        assert_eq!(
            (&summary.unmatched[..], &summary.skipped[0].0[..]),
            (&["view3-0.png".to_string()][..], "broken.JPG")
        );
    }
}

#[test]
fn contents_do_not_depend_on_interruptions_threads_devices_or_the_wire() {
    let scratch = tempfile::tempdir().unwrap();
    let (photos, database) = (scratch.path().join("photos"), |name: &str| scratch.path().join(name));
    strip(&photos, 4, 7);
    run(&Colmap::new(&photos, database("whole"))).unwrap();

    let mut runs = 0;
    loop {
        let writes = Arc::new(AtomicUsize::new(0));
        let seen = writes.clone();
        let engine = cpu().interruptible(move || seen.load(Ordering::Relaxed) >= 3);
        runs += 1;
        match Colmap::new(&photos, database("resumed")).run(&[engine], |_| _ = writes.fetch_add(1, Ordering::Relaxed)) {
            Err(Error::Interrupted) => {}
            result => break drop(result.unwrap()),
        }
    }
    assert!(runs > 2);

    let open = |threads| Engine::with_options(Device::Cpu, &EngineOptions::default().threads(Some(threads))).unwrap();
    Colmap::new(&photos, database("shared")).run(&[open(1), open(7)], drop).unwrap();

    let mut coordinator = Coordinator::open(&Colmap::new(&photos, database("remote")), 1, 5).unwrap();
    while let Some(task) = coordinator.next_encoded(cpu()).unwrap() {
        assert!(run_encoded_task(cpu(), &task[..task.len() - 1]).is_err());
        coordinator.accept_encoded(&run_encoded_task(cpu(), &task).unwrap()).unwrap();
    }
    coordinator.finish().unwrap();

    for name in ["resumed", "shared", "remote"] {
        assert!(contents(&database(name)) == contents(&database("whole")), "{name}");
    }
}

#[test]
fn other_settings_a_second_writer_a_replaced_photo_and_a_foreign_file_are_refused() {
    let scratch = tempfile::tempdir().unwrap();
    let (photos, database) = (scratch.path().join("photos"), scratch.path().join("database.db"));
    strip(&photos, 5, 2);
    let (job, refusal) = (Colmap::new(&photos, &database), |job: &Colmap| run(job).unwrap_err().to_string());
    job.run(&[cpu().clone()], |_| assert!(refusal(&job).contains("another run is writing"))).unwrap();
    let before = contents(&database);
    let other =
        ColmapOptions::default().detector(Sift::default().contrast(0.02).max_features(Some(100)).orientations(2));
    assert!(refusal(&job.clone().options(other)).contains("max_features 8192, not 100"));
    assert_eq!(run(&job.clone().options(ColmapOptions::default().pairing(Pairing::Sequential))).unwrap().new_pairs, 0);
    render(50, 50, |x, _| x / 50.0).save(photos.join("view5-1.png")).unwrap();
    assert!(refusal(&job).contains("view5-1.png: it has changed"));
    assert!(contents(&database) == before);

    let (photo, bytes) = (photos.join("view5-0.png"), std::fs::read(photos.join("view5-0.png")).unwrap());
    assert!(refusal(&Colmap::new(&photos, &photo)).contains("not a database"));
    assert_eq!(std::fs::read(photo).unwrap(), bytes);
}

#[test]
fn a_reduced_photo_has_its_keypoints_in_colmaps_pixels_of_the_original() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("blob.png");
    render(301, 200, |x, y| 0.9 * (-((x - 200.3).powi(2) + (y - 80.6).powi(2)) / 128.0).exp()).save(&path).unwrap();
    for side in [None, Some(170)] {
        let photo = extract::extract(cpu(), &path, None, &ColmapOptions::default().max_image_side(side)).unwrap();
        let [x, y, a, _, c, _] = photo.keypoints[0];
        assert!(
            (x - 200.8).hypot(y - 81.1) < 0.15 && (a.hypot(c) / 8.0 - 0.9).abs() < 0.05,
            "{:?}",
            photo.keypoints[0]
        );
        assert_eq!(photo.size, [301, 200]);
    }
}

#[test]
fn neighbours_drop_a_match_that_slid_along_its_line_and_find_the_missing_ones() {
    let mut random = fastrand::Rng::with_seed(1);
    let places: Vec<[f32; 2]> = (0..600).map(|_| [400.0 * random.f32(), 300.0 * random.f32()]).collect();
    let values: Vec<u8> = (0..600 * 16).map(|_| random.u8(..)).collect();
    let view = |baseline: f32| {
        let keypoints =
            places.iter().map(|&[x, y]| Keypoint::new(x + baseline * (x / 150.0).sin(), y, 1.0, 0.0)).collect();
        crate::Features::new(keypoints, Some(crate::Descriptors::from_u8(16, values.clone()).unwrap())).unwrap()
    };
    let slid = (400..600)
        .find(|&row| (places[row][1] - places[0][1]).abs() < 3.0 && (places[row][0] - places[0][0]).abs() > 60.0);
    let inliers: Vec<[u32; 2]> = (0..400).map(|row| [row, if row == 0 { slid.unwrap() as u32 } else { row }]).collect();
    let revised = neighbourhood::revise([&view(0.0), &view(20.0)], &inliers, None).unwrap();
    assert!(revised.len() > 580 && revised.iter().all(|[a, b]| a == b), "{}", revised.len());
}

#[test]
fn each_plan_gives_each_of_its_pairs_once() {
    let sorted = |plan: Plan, count: usize| {
        let mut pairs: Vec<_> = plan.pairs(count).map(|[a, b]| [a.min(b), a.max(b)]).collect();
        pairs.sort_unstable();
        pairs
    };
    let within = |count: usize, reach: usize| -> Vec<_> {
        (0..count * count).map(|at| [at / count, at % count]).filter(|[a, b]| a < b && b - a <= reach).collect()
    };
    let mut random = fastrand::Rng::with_seed(2);
    for count in [1, 2, 32, 33, 101] {
        assert_eq!(sorted(Plan::Exhaustive, count), within(count, count));
        assert_eq!(sorted(Plan::Sequential(3), count), within(count, 3));
        let partners: Vec<Vec<u32>> =
            (0..count).map(|_| (0..2).map(|_| random.u32(..count as u32)).collect()).collect();
        let asked = partners
            .iter()
            .enumerate()
            .flat_map(|(a, own)| own.iter().map(move |&b| [a.min(b as usize), a.max(b as usize)]));
        let expected: BTreeSet<_> = asked.filter(|[a, b]| a != b).collect();
        assert_eq!(sorted(Plan::from_partners(partners), count), Vec::from_iter(expected));
    }
}

#[test]
fn retrieval_finds_the_overlapping_views() {
    let scratch = tempfile::tempdir().unwrap();
    let photos = scratch.path().join("photos");
    (10..20).for_each(|seed| strip(&photos, seed, 2));
    Image::new(9, 9, 1, vec![0u8; 81]).unwrap().save(photos.join("black.png")).unwrap();
    let options = ColmapOptions::default().pairing(Pairing::Retrieval).neighbours(Some(1));
    let summary = run(&Colmap::new(&photos, scratch.path().join("database.db")).options(options)).unwrap();
    assert_eq!((summary.pairs, summary.verified_pairs, summary.groups.len()), (11, 10, 10));
}

#[test]
fn names_sort_by_the_value_of_their_numbers_and_may_hold_spaces_in_a_list() {
    let names = ["a 1.jpg", "a 02.jpg", "a 10.jpg", "b/é.png"].map(String::from);
    assert!(names.is_sorted_by_key(|name| Name(name.clone().into()).sort_key()));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{feff}# pairs\r\na 1.jpg a 10.jpg\r\n\r\n\"b\\é.png\"\ta 02.jpg\n").unwrap();
    assert_eq!(read_list(file.path(), &names).unwrap(), [[0, 2], [3, 1]]);
    std::fs::write(&file, "a 1.jpg a 10.jpg\na 1.jpg c.jpg").unwrap();
    assert!(read_list(file.path(), &names).unwrap_err().to_string().contains("line 2"));
}
