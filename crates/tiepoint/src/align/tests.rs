use super::{AlignOptions, Alignment, Rung};
use crate::device::Device;
use crate::engine::{Engine, EngineOptions};
use crate::error::Error;
use crate::geometry::Transform;
use crate::image::Image;
use crate::matching::MatchOptions;
use crate::matrix::{Matrix, from_rows, project, scaling};
use crate::testing::{cpu, engines, photo, render, texture};

pub(super) const PERSPECTIVE: Matrix = Matrix::new(0.85, -0.3, 50.0, 0.28, 0.9, -25.0, 3e-4, -2e-4, 1.0);

/// What a camera with square pixels sees of the photo `seed` under `truth`, which maps the photo to the view.
pub(super) fn seen(
    seed: u64,
    truth: &Matrix,
    [width, height]: [usize; 2],
    samples: usize,
    noise: f64,
) -> Image<'static> {
    let back = truth.try_inverse().unwrap();
    render(width, height, |x, y| {
        let offset = |step: usize| (step as f64 + 0.5) / samples as f64 - 0.5;
        let mut sum = 0.0;
        for row in 0..samples {
            for column in 0..samples {
                let [u, v] = project(&back, [x + offset(column), y + offset(row)]);
                sum += texture(seed, u, v);
            }
        }
        let mut random = fastrand::Rng::with_seed(seed ^ ((y * 1e4 + x) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        // The sum of twelve uniform numbers is nearly normal, with variance 1.
        let normal = (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
        sum / (samples * samples) as f64 + normal * noise / 255.0
    })
}

/// The mean distance between two mappings over the first image.
pub(super) fn gap(found: &Alignment, truth: &Matrix, first: &Image<'_>) -> f64 {
    let error = |at: usize| {
        let point = [(at % 10) as f64 * first.width() as f64 / 9.0, (at / 10) as f64 * first.height() as f64 / 9.0];
        let ours = project(&from_rows(&found.matrix()), point);
        let true_place = project(truth, point);
        (ours[0] - true_place[0]).hypot(ours[1] - true_place[1])
    };
    (0..100).map(error).sum::<f64>() / 100.0
}

pub(super) fn turn(angle: f64) -> Matrix {
    let (sin, cos) = angle.sin_cos();
    Matrix::new(cos, -sin, 0.0, sin, cos, 0.0, 0.0, 0.0, 1.0)
}

#[test]
fn a_known_homography_is_found_on_every_device_and_guiding_adds_inliers() {
    let first = photo(1, 200, 160);
    let second = seen(1, &PERSPECTIVE, [200, 160], 1, 6.0);
    let strict = AlignOptions::default().matching(MatchOptions::default().ratio(0.4));
    for engine in engines() {
        let found = engine.align(&first, &second, &strict).unwrap();
        let unguided = engine.align(&first, &second, &strict.clone().guided(false)).unwrap();
        assert!(gap(&found, &PERSPECTIVE, &first) < 0.2 && found.residual() < 1.0, "{engine:?}");
        assert!(found.inliers().len() > unguided.inliers().len());
    }
}

#[test]
fn the_result_does_not_depend_on_the_threads() {
    let first = photo(1, 200, 160);
    let second = seen(1, &PERSPECTIVE, [200, 160], 1, 2.0);
    let [one, many] = [1, 5].map(|threads| {
        let engine = Engine::with_options(Device::Cpu, &EngineOptions::default().threads(Some(threads))).unwrap();
        engine.align(&first, &second, &AlignOptions::default().refine(true)).unwrap()
    });
    assert_eq!(one, many);
}

#[test]
fn quarter_and_half_turns_are_found_within_a_tenth_of_a_pixel() {
    let first = photo(2, 241, 180);
    let quarter = (Matrix::new(0.0, -1.0, 179.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0), [180, 241]);
    for (truth, size) in [quarter, (scaling(-1.0, [240.0, 179.0]), [241, 180])] {
        let found = cpu().align(&first, &seen(2, &truth, size, 1, 0.0), &AlignOptions::default()).unwrap();
        assert!(gap(&found, &truth, &first) < 0.1);
    }
}

#[test]
fn refinement_reaches_a_fiftieth_of_a_pixel_despite_noise_gain_and_a_moved_thing() {
    let rigid = scaling(1.0, [30.3, -20.6]) * turn(0.2);
    let cases = [
        (Transform::Translation, scaling(1.0, [12.3, -7.75])),
        (Transform::Rigid, rigid),
        (Transform::Similarity, scaling(1.3, [-40.0, -30.0]) * rigid),
        (Transform::Affine, Matrix::new(0.8, 0.1, 5.0, -0.05, 0.9, 25.0, 0.0, 0.0, 1.0)),
        (Transform::Homography, PERSPECTIVE),
    ];
    let first = seen(3, &Matrix::identity(), [400, 300], 1, 2.0);
    for (model, truth) in cases {
        let plain = seen(3, &truth, [400, 300], 1, 2.0);
        let moved = seen(3, &(scaling(1.0, [1.5, 0.0]) * truth), [400, 300], 1, 2.0);
        let second = render(400, 300, |x, y| {
            let source = if (100.0..180.0).contains(&x) && (100.0..180.0).contains(&y) { &moved } else { &plain };
            0.1 + 0.7 * f64::from(source.row::<u8>(y as usize).unwrap()[x as usize]) / 255.0
        });
        let found = cpu().align(&first, &second, &AlignOptions::default().model(model).refine(true)).unwrap();
        assert!(found.refined() && gap(&found, &truth, &first) < 0.02, "{model}: {}", gap(&found, &truth, &first));
        assert_eq!(found.matrix()[2] == [0.0, 0.0, 1.0], model != Transform::Homography);
    }
}

#[test]
fn under_heavy_noise_the_uncertainty_of_a_refinement_is_near_its_error() {
    let ratio = |seed: u64| {
        let first = seen(seed, &Matrix::identity(), [300, 240], 1, 25.0);
        let second = seen(seed, &PERSPECTIVE, [300, 240], 1, 25.0);
        let found = cpu().align(&first, &second, &AlignOptions::default().refine(true)).unwrap();
        assert!(found.refined());
        gap(&found, &PERSPECTIVE, &first) / found.uncertainty()
    };
    let ratios = Vec::from_iter((0..8).map(ratio));
    assert!(ratios.iter().all(|ratio| (0.1..1.5).contains(ratio)), "{ratios:?}");
}

#[test]
fn a_tilt_of_six_is_found_at_any_turn_but_not_without_tilts() {
    let first = photo(4, 420, 360);
    for (direction, spin) in [(0.0, 0.0), (0.34, 2.0), (1.2, 4.1), (2.5, 0.7)] {
        let shorten = Matrix::from_diagonal(&[1.0 / 6.0, 1.0, 1.0].into());
        let truth =
            scaling(1.0, [150.0, 150.0]) * turn(spin) * shorten * turn(direction) * scaling(1.0, [-210.0, -180.0]);
        let second = seen(4, &truth, [300, 300], 3, 1.0);
        let options = AlignOptions::default().rungs(vec![Rung::Features, Rung::Tilts]);
        let found = cpu().align(&first, &second, &options).unwrap();
        assert!(gap(&found, &truth, &first) < 1.0, "{direction}: {}", gap(&found, &truth, &first));
        assert!(matches!(cpu().align(&first, &second, &options.tilts(false)), Err(Error::NoModel(_))));
    }
}

#[test]
fn unrelated_flat_and_tiny_images_give_no_model() {
    let options = AlignOptions::default().refine(true);
    let reason = |first: &Image<'_>, second: &Image<'_>| match cpu().align(first, second, &options) {
        Err(Error::NoModel(reason)) => reason,
        other => panic!("{other:?}"),
    };
    for seed in 5..9 {
        // Mirrored, since all textures stand on one lattice, which is something that they have in common.
        reason(&photo(seed, 240, 200), &render(200, 240, |x, y| texture(seed + 10, y, x)));
    }
    assert!(reason(&photo(5, 100, 80), &render(64, 64, |_, _| 0.5)).starts_with("the second image has no features"));
    for (width, height) in [(1, 1), (7, 5), (2, 900), (900, 2)] {
        reason(&photo(5, width, height), &photo(5, width, height));
    }
}

#[test]
fn huge_images_go_coarse_to_fine_and_a_small_part_is_still_found() {
    let options = AlignOptions::default().coarse_above(0.3);
    let truth = scaling(1.0, [60.0, -50.0]) * turn(0.15);
    let first = photo(6, 1000, 800);
    let second = seen(6, &truth, [1000, 800], 1, 2.0);
    let found = cpu().align(&first, &second, &options).unwrap();
    let whole = cpu().align(&first, &second, &AlignOptions::default()).unwrap();
    assert!(gap(&found, &truth, &first) < 0.05, "{}", gap(&found, &truth, &first));
    assert!(3 * found.inliers().len() < whole.inliers().len() && found.residual() < 0.5);
    let place = scaling(1.0, [700.0, 300.0]);
    let part = seen(6, &place.try_inverse().unwrap(), [64, 64], 1, 0.0);
    assert!(gap(&cpu().align(&part, &first, &options.model(Transform::Rigid)).unwrap(), &place, &part) < 0.2);
}

#[test]
fn a_mask_chooses_between_two_motions() {
    let second = render(300, 200, |x, y| texture(7, x + if x < 200.0 { 10.0 } else { -15.0 }, y));
    let mask: Vec<u8> = (0..300 * 200).map(|at| u8::from(at % 300 > 205)).collect();
    let shift = |second: &Image<'_>| {
        cpu().align(&photo(7, 300, 200), second, &AlignOptions::default().model(Transform::Translation))
    };
    assert!((shift(&second).unwrap().matrix()[0][2] + 10.0).abs() < 0.05);
    assert!((shift(&second.with_mask(mask).unwrap()).unwrap().matrix()[0][2] - 15.0).abs() < 0.05);
}
