use super::{Orientation, Surf};
use crate::features::tests::{agreement, rows};
use crate::features::{Angles, Keypoint};
use crate::image::{Image, Samples};
use crate::testing::{cpu, engines, gpu_engines, photo, render, texture};

#[test]
fn the_maps_equal_sums_over_boxes_with_real_sides() {
    let image = photo(1, 90, 80);
    let options = Surf::default().initial_scale(2.0).edge_scale(0.81);
    let Samples::U8(pixels) = image.samples() else { unreachable!() };
    // The share of each pixel that lies in the box.
    let overlap = |at: usize, centre: f64, half: f64| {
        ((at as f64 + 0.5).min(centre + half) - (at as f64 - 0.5).max(centre - half)).max(0.0)
    };
    let sum = |x, y, across, down| {
        (0..90 * 80)
            .map(|at| f64::from(pixels[at]) / 255.0 * overlap(at % 90, x, across) * overlap(at / 90, y, down))
            .sum::<f64>()
    };
    for (octave, interval, f) in [(0, 0, 1.5), (0, 2, 3.5), (1, 1, 5.0)] {
        let maps = cpu().hessian_maps(&image, &options, octave, interval).unwrap();
        let [x, y] = [44.0, 38.0];
        let xx = (sum(x, y, 3.0 * f, 5.0 * f / 3.0) - 3.0 * sum(x, y, f, 5.0 * f / 3.0)) / (f * f);
        let yy = (sum(x, y, 5.0 * f / 3.0, 3.0 * f) - 3.0 * sum(x, y, 5.0 * f / 3.0, f)) / (f * f);
        let square =
            |across: f64, down: f64| across * down * sum(x + across * 4.0 * f / 3.0, y + down * 4.0 * f / 3.0, f, f);
        let xy = (square(1.0, 1.0) + square(-1.0, -1.0) + square(1.0, -1.0) + square(-1.0, 1.0)) / (f * f);
        for (map, truth) in
            [(&maps.dxx, xx), (&maps.dyy, yy), (&maps.dxy, xy), (&maps.response, xx * yy - 1.265_625 * xy * xy)]
        {
            let value = f64::from(map.row::<f32>(38 / maps.step).unwrap()[44 / maps.step]);
            assert!((value - truth).abs() < 0.01 * truth.abs().max(0.5), "size {f}: {value} for {truth}");
        }
    }
}

#[test]
fn a_wide_area_far_above_white_has_no_features() {
    let pixels = Vec::from_iter((0..1100 * 1100).map(|at| 40.0 + (at % 1100) as f32 / 50.0));
    let image = Image::new(1100, 1100, 1, pixels).unwrap().with_range(0.0, 1.0).unwrap();
    for engine in engines() {
        assert_eq!(engine.detect(&image, Surf::default().octaves(5)).unwrap().len(), 0, "{engine:?}");
    }
}

#[test]
fn a_patch_gives_the_same_features_where_the_sums_have_wrapped() {
    let patch = |x: f64, y: f64| {
        if (100.0..200.0).contains(&x) && (100.0..200.0).contains(&y) { texture(2, x, y) } else { 1.0 }
    };
    let scene = |side: usize| {
        let shift = side as f64 - 320.0;
        let pixels: Vec<f32> =
            (0..side * side).map(|at| patch((at % side) as f64 - shift, (at / side) as f64 - shift) as f32).collect();
        Image::new(side, side, 1, pixels).unwrap().with_range(0.0, 1.0).unwrap()
    };
    for engine in engines() {
        let [near, far] = [320, 1344].map(|side| engine.detect(&scene(side), Surf::default().octaves(2)).unwrap());
        assert!(near.len() > 50 && near.covariances() == far.covariances(), "{engine:?}");
        for (a, b) in near.keypoints().unwrap().iter().zip(far.keypoints().unwrap()) {
            assert!((b.x - a.x - 1024.0).abs() < 1e-3 && (a.response, a.scale) == (b.response, b.scale), "{engine:?}");
        }
    }
}

#[test]
fn gpu_features_agree_with_the_cpu_under_every_option() {
    let image = photo(3, 250, 190);
    let default = Surf::default;
    let variants = [
        default(),
        default().extended(true).weighted(true).orientation(Orientation::Fast).sign(false),
        default().intervals(6).octaves(3).initial_scale(2.5).initial_step(2).upright(true).subpixel(false),
        default().intervals(3).lobe_length(1.5).lobe_width(2.5).square_side(1.5).square_gap(0.0).edge_scale(1.2),
    ];
    for (engine, options) in
        gpu_engines().iter().flat_map(|engine| variants.iter().map(move |options| (engine, options)))
    {
        let twin = cpu().detect(&image, options).unwrap();
        let found = engine.detect(&image, options).unwrap();
        assert!(
            twin.len() > 40 && agreement(&twin, &found) >= 0.98,
            "{engine:?}: {} under {options:?}",
            agreement(&twin, &found)
        );
        let [a, b] = [twin, found].map(|features| features.covariances().unwrap()[0]);
        assert!(a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-3 * a.abs().max(1.0)));
    }
}

#[test]
fn a_long_blob_is_less_certain_along_its_length() {
    let image =
        render(121, 121, |x, y| 0.9 * (-((x - 60.0) / 6.0).powi(2) / 2.0 - ((y - 60.0) / 3.0).powi(2) / 2.0).exp());
    for engine in engines() {
        let [xx, xy, yy] = engine.detect(&image, Surf::default()).unwrap().covariances().unwrap()[0];
        assert!(xx > 1.5 * yy && yy > 0.0 && xy.abs() < 0.01 * yy, "{engine:?}: {xx}, {xy}, {yy}");
    }
}

#[test]
fn a_ramp_gives_its_direction_and_a_descriptor_of_that_slope_alone() {
    let image = render(100, 100, |x, y| 0.8 + (x * 2f64.cos() - y * 2f64.sin()) / 180.0);
    for (engine, orientation) in
        engines().flat_map(|engine| [Orientation::Window, Orientation::Fast].map(|each| (engine, each)))
    {
        let features = engine
            .describe(
                &image,
                &[Keypoint::new(50.0, 50.0, 3.0, 0.0)],
                Angles::Computed,
                Surf::default().orientation(orientation),
            )
            .unwrap();
        assert!((features.keypoints().unwrap()[0].angle - (std::f32::consts::TAU - 2.0)).abs() < 0.02, "{engine:?}");
        // Σdx and Σ|dx| of 16 cells share the unit length.
        assert!(
            rows(&features)[0]
                .iter()
                .enumerate()
                .all(|(at, value)| (value - if at % 4 < 2 { 32f32.sqrt().recip() } else { 0.0 }).abs() < 0.02)
        );
    }
}
