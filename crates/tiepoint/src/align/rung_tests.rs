//! Pairs that plain features do not solve, and what is known beforehand.

use super::tests::{PERSPECTIVE, gap, seen, turn};
use super::{AlignOptions, Alignment, Prepared, Rung};
use crate::device::Device;
use crate::engine::{Engine, EngineOptions};
use crate::error::{Error, Result};
use crate::features::Sift;
use crate::geometry::Transform;
use crate::image::{Georeference, Image, Input};
use crate::matrix::{Matrix, from_rows, inverse, project, scaling, to_rows};
use crate::testing::{cpu, engines, gpu_engines, photo, render, texture};

/// With its grey values mapped by `shade`, from 0 to 1.
fn shaded(image: &Image<'_>, shade: impl Fn(f64) -> f64) -> Image<'static> {
    render(image.width(), image.height(), |x, y| {
        shade(f64::from(image.row::<u8>(y as usize).unwrap()[x as usize]) / 255.0)
    })
}

/// As another sensor sees the photo `seed`: brighter where it is brighter in some ranges, and darker in others.
fn sensed(seed: u64, truth: &Matrix, size: [usize; 2]) -> Image<'static> {
    shaded(&seen(seed, truth, size, 4, 2.0), |grey| 0.5 + 0.45 * (7.0 * grey).cos())
}

fn by_area() -> AlignOptions {
    AlignOptions::default().rungs(vec![Rung::Area])
}

fn is_refused(result: Result<Alignment>) -> bool {
    matches!(result, Err(Error::NoModel(_)))
}

fn shift_of(found: &Alignment) -> [f64; 2] {
    [found.matrix()[0][2], found.matrix()[1][2]].map(f64::round)
}

#[test]
fn another_sensor_is_aligned_on_every_device() {
    let first = photo(1, 160, 130);
    let second = sensed(1, &PERSPECTIVE, [160, 130]);
    for engine in engines() {
        let found = engine.align(&first, &second, &by_area()).unwrap();
        assert!(gap(&found, &PERSPECTIVE, &first) < 0.3, "{engine:?}: {}", gap(&found, &PERSPECTIVE, &first));
        assert_eq!((found.rung(), found.model(), found.alternative()), (Rung::Area, Transform::Homography, None));
    }
}

#[test]
fn area_finds_any_turn_and_scale_within_each_model() {
    let cases = [
        (Transform::Translation, 1.0, 0.0),
        (Transform::Rigid, 1.0, 2.6),
        (Transform::Similarity, 0.27, 4.0),
        (Transform::Similarity, 3.7, 5.3),
        (Transform::Affine, 0.6, 1.5),
    ];
    for (model, scale, angle) in cases {
        let side = if scale < 0.5 { 300 } else { 160 };
        let first = photo(2, side, side);
        let truth = scaling(scale, [103.3, 96.6]) * turn(angle) * scaling(1.0, [side as f64 / -2.0; 2]);
        let found = cpu().align(&first, &sensed(2, &truth, [200, 200]), &by_area().model(model));
        let found = found.unwrap_or_else(|error| panic!("{model} at {scale}: {error}"));
        assert!(gap(&found, &truth, &first) < 0.3 * scale.max(1.0), "{model}: {}", gap(&found, &truth, &first));
        assert_eq!(found.matrix()[2], [0.0, 0.0, 1.0]);
    }
}

#[test]
fn the_corners_that_turning_leaves_are_not_aligned_in_place_of_the_scene() {
    // Both are cut to one outline, which is stronger than anything that they show.
    let framed = |image: Image<'_>| {
        render(200, 200, |x, y| {
            let [u, v] = project(&turn(0.5), [x - 100.0, y - 100.0]);
            let grey = f64::from(image.row::<u8>(y as usize).unwrap()[x as usize]) / 255.0;
            if u.abs() < 78.0 && v.abs() < 62.0 { 0.8 + grey / 8.0 } else { 0.0 }
        })
    };
    let truth = scaling(1.0, [9.0, -6.0]);
    let first = framed(photo(1, 200, 200));
    let options = by_area().model(Transform::Translation);
    for engine in engines() {
        let found = engine.align(&first, &framed(sensed(1, &truth, [200, 200])), &options).unwrap();
        assert!(gap(&found, &truth, &first) < 0.2, "{engine:?}: {:?}", found.matrix());
        assert!(is_refused(engine.align(&first, &framed(photo(2, 200, 200)), &options)));
    }
}

#[test]
fn area_gives_the_same_bytes_at_any_thread_count() {
    let [first, second] = [photo(1, 300, 260), sensed(1, &PERSPECTIVE, [300, 260])];
    let [one, many] = [1, 5].map(|threads| {
        let engine = Engine::with_options(Device::Cpu, &EngineOptions::default().threads(Some(threads))).unwrap();
        engine.align(&first, &second, &by_area().elastic(true)).unwrap()
    });
    assert_eq!(one, many);
}

#[test]
fn a_gpu_that_tries_poses_side_by_side_gives_what_one_thread_gives() {
    // Only an unlikely pass has this scale.
    let truth = scaling(0.4, [40.3, 38.6]) * turn(4.0) * scaling(1.0, [-100.0; 2]);
    let [first, second] = [photo(2, 200, 200), sensed(2, &truth, [80, 80])];
    let options = AlignOptions::default().rungs(vec![Rung::Area, Rung::Tilts]);
    for shared in gpu_engines() {
        let [one, many] = [1, 8].map(|threads| {
            let engine = Engine::with_options(shared.device().device, &EngineOptions::default().threads(Some(threads)));
            engine.unwrap().align(&first, &second, &options).unwrap()
        });
        assert!(one.rung() == Rung::Area && gap(&one, &truth, &first) < 1.0, "{}", gap(&one, &truth, &first));
        assert_eq!(one, many);
    }
}

#[test]
fn a_noisy_template_is_found_either_way_round_and_a_foreign_one_is_not() {
    let whole = photo(3, 240, 200);
    for (side, place) in [(24, [150.4, 31.7]), (40, [12.0, 140.5])] {
        let truth = scaling(1.0, place);
        let template = seen(3, &inverse(&truth), [side; 2], 1, 5.0);
        assert!(gap(&cpu().align(&template, &whole, &by_area()).unwrap(), &truth, &template) < 0.3);
        let back = cpu().align(&whole, &template, &by_area()).unwrap();
        assert!(back.transform(place).iter().all(|at| at.abs() < 0.5));
        assert!(is_refused(cpu().align(&photo(4, side, side), &whole, &by_area())));
    }
}

#[test]
fn a_narrow_overlap_is_found_and_not_extrapolated() {
    let truth = scaling(1.0, [-270.4, 5.3]);
    let first = seen(5, &Matrix::identity(), [300, 300], 1, 12.0);
    for options in [AlignOptions::default(), by_area()] {
        let found = cpu().align(&first, &seen(5, &truth, [300, 300], 1, 12.0), &options).unwrap();
        assert!(found.model() != Transform::Homography && gap(&found, &truth, &first) < 1.0, "{:?}", found.matrix());
    }
}

#[test]
fn a_dim_image_is_aligned_by_its_faint_features() {
    let dim = |image| shaded(&image, |grey| 0.1 + grey / 12.0);
    let [first, second] = [photo(6, 200, 160), seen(6, &PERSPECTIVE, [200, 160], 1, 0.0)].map(dim);
    let found = cpu().align(&first, &second, &AlignOptions::default()).unwrap();
    assert!(found.rung() == Rung::Faint && gap(&found, &PERSPECTIVE, &first) < 0.3);
    assert!(is_refused(cpu().align(&first, &second, &AlignOptions::default().rungs(vec![Rung::Features]))));
}

#[test]
fn sparse_star_fields_align_and_different_ones_do_not() {
    let sky = |seed: u64, count: usize, pose: &Matrix| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut star = |_| (project(pose, [200.0 * random.f64(), 200.0 * random.f64()]), 0.2 + 0.7 * random.f64());
        let stars = Vec::from_iter((0..count).map(&mut star));
        render(200, 200, |x, y| {
            let light = |([u, v], peak): &([f64; 2], f64)| peak * (-((x - u).powi(2) + (y - v).powi(2)) / 4.5).exp();
            0.05 + 0.01 * texture(seed + pose.m13 as u64, 9.0 * x, 9.0 * y) + stars.iter().map(light).sum::<f64>()
        })
    };
    let truth = scaling(1.0, [104.0, 97.0]) * turn(2.0) * scaling(1.0, [-100.0; 2]);
    for (seed, count) in [(1, 14), (2, 30)] {
        let first = sky(seed, count, &Matrix::identity());
        let options = AlignOptions::default().model(Transform::Rigid).rungs(vec![Rung::Stars]);
        assert!(gap(&cpu().align(&first, &sky(seed, count, &truth), &options).unwrap(), &truth, &first) < 0.1);
        assert!(is_refused(cpu().align(&first, &sky(seed + 9, count, &truth), &AlignOptions::default())));
    }
}

#[test]
fn a_pattern_that_repeats_has_an_alternative_and_a_prior_chooses() {
    let tiled = |shift: f64| render(200, 150, move |x, y| texture(7, (x + shift).rem_euclid(30.0), y));
    let options = AlignOptions::default().model(Transform::Translation);
    let align = |options: AlignOptions| cpu().align(&tiled(0.0), &tiled(12.0), &options);
    let found = align(options.clone().rungs(vec![Rung::Area])).unwrap();
    let period = found.alternative().unwrap()[0][2] - found.matrix()[0][2];
    assert!(period.abs() > 29.0 && (period / 30.0 - (period / 30.0).round()).abs() < 0.02, "{period}");

    let near = align(options.clone().initial(Some(to_rows(&scaling(1.0, [45.0, 2.0]))))).unwrap();
    assert_eq!(shift_of(&near), [48.0, 0.0]);
    let bounded = align(options.clone().max_shift(Some(14.0))).unwrap();
    assert_eq!((shift_of(&bounded), bounded.alternative()), ([-12.0, 0.0], None));
    assert!(is_refused(align(options.clone().max_shift(Some(3.0)))));
    assert!(matches!(align(options.initial(Some([[1.0; 3]; 3]))), Err(Error::InvalidOption { .. })));
}

#[test]
fn two_motions_of_equal_support_give_an_alternative_and_one_gives_none() {
    let options = AlignOptions::default().model(Transform::Translation);
    let split = render(200, 150, |x, y| texture(7, x + if y < 75.0 { 10.0 } else { -15.0 }, y));
    let found = cpu().align(&photo(7, 200, 150), &split, &options).unwrap();
    assert_eq!((found.matrix()[0][2] + found.alternative().unwrap()[0][2]).round(), 5.0);
    let plain = seen(7, &scaling(1.0, [9.0, 4.0]), [200, 150], 1, 3.0);
    assert_eq!(cpu().align(&photo(7, 200, 150), &plain, &options).unwrap().alternative(), None);
}

#[test]
fn maps_of_different_resolution_give_their_shift_in_map_units() {
    // The first has pixels of 10 m and the second of 60. The first claims to lie 45 m too far west and 30 m north.
    let truth = scaling(1.0 / 6.0, [19.5 + 1.0 / 12.0, 9.5 + 1.0 / 12.0]);
    let images = [photo(8, 480, 420), shaded(&seen(8, &truth, [120, 100], 6, 1.0), |grey| 1.0 - grey)];
    let maps = [[1200.0 - 45.0, 10.0, 0.0, 8400.0 + 30.0, 0.0, -10.0], [0.0, 60.0, 0.0, 9000.0, 0.0, -60.0]];
    let [first, second] =
        [0, 1].map(|side| Input::from(&images[side]).with_georeference(Georeference::new(maps[side]).ok()));
    let found = cpu().align_inputs(&first, &second, &AlignOptions::default().model(Transform::Translation)).unwrap();
    let [east, north] = found.map_shift().unwrap();
    assert!((east - 45.0).abs() < 3.0 && (north + 30.0).abs() < 3.0, "{east}, {north}");
    assert!((from_rows(&found.matrix()).m11 - 1.0 / 6.0).abs() < 1e-12);
}

#[test]
fn features_give_what_their_images_give() {
    let images = [photo(1, 200, 160), seen(1, &PERSPECTIVE, [200, 160], 1, 2.0)];
    let [first, second] = images.each_ref().map(|image| cpu().detect(image, Sift::default()).unwrap());
    let options = AlignOptions::default();
    assert_eq!(
        cpu().align_features(&first, &second, &options).unwrap(),
        cpu().align(&images[0], &images[1], &options).unwrap()
    );
    assert!(matches!(cpu().align_features(&first, &second, &options.elastic(true)), Err(Error::InvalidInput(_))));
}

#[test]
fn a_prepared_image_serves_several_neighbours_within_their_expected_overlaps() {
    let tile = |place: [f64; 2]| Input::from(seen(9, &inverse(&scaling(1.0, place)), [256, 256], 1, 8.0));
    let centre = tile([0.0; 2]);
    let centre = Prepared::new(cpu(), &centre).unwrap();
    for (place, expected) in [([226.3, -4.6], [230.0, 0.0]), ([5.5, -233.2], [0.0, -230.0])] {
        let neighbour = tile(place);
        let options = by_area().model(Transform::Translation).initial(Some(to_rows(&scaling(1.0, expected))));
        let images = [&Prepared::new(cpu(), &neighbour).unwrap(), &centre];
        let found = cpu().align_prepared(images, &options.max_shift(Some(12.0))).unwrap().transform([0.0; 2]);
        assert!((0..2).all(|axis| (found[axis] - place[axis]).abs() < 0.1), "{found:?}");
    }
}

#[test]
fn refinement_works_where_brightness_is_inverted() {
    let first = seen(3, &Matrix::identity(), [300, 240], 1, 2.0);
    let second = shaded(&seen(3, &PERSPECTIVE, [300, 240], 1, 2.0), |grey| 0.9 - 0.7 * grey);
    let found = cpu().align(&first, &second, &by_area().refine(true)).unwrap();
    assert!(found.refined() && gap(&found, &PERSPECTIVE, &first) < 0.02, "{}", gap(&found, &PERSPECTIVE, &first));
}
