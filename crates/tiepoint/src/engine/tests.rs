//! Every computing call gives its lone result beside any others, on each back end.

use std::sync::Barrier;

use super::Engine;
use crate::align::AlignOptions;
use crate::features::{Angles, Descriptors, Detector, Features, Keypoint, Layer, Pyramid, Sift};
use crate::flow::{Flow, FlowOptions, FlowSequence, Preset};
use crate::geometry::{Placement, PointPairs, RobustOptions, Transform};
use crate::image::{Image, WarpOptions};
use crate::matching::{Guide, MatchOptions};
use crate::testing::{cpu, engines, photo, render, texture};

const THREADS: usize = 8;
const SHIFT: [[f64; 3]; 3] = [[1.0, 0.0, 3.0], [0.0, 1.0, -2.0], [0.0, 0.0, 1.0]];

/// What the threads share. Whatever was computed is left unread, so that its first download is shared too.
struct Inputs {
    images: [Image<'static>; 2],
    detected: [Features; 2],
    /// These start on the host, so that the first upload is shared.
    stored: [Features; 2],
    keypoints: Vec<Keypoint>,
    points: PointPairs,
    pyramid: Pyramid<'static>,
    flow: Flow,
}

impl Inputs {
    fn new(engine: &Engine) -> Self {
        let images = [photo(1, 120, 90), render(120, 90, |x, y| texture(1, x - 3.0, y + 2.0))];
        let detect_on = |engine: &Engine| images.each_ref().map(|image| engine.detect(image, Sift::default()).unwrap());
        let stored = detect_on(cpu());
        let matches = cpu().match_features(&stored[0], &stored[1], &MatchOptions::default()).unwrap();
        Self {
            detected: detect_on(engine),
            keypoints: stored[0].keypoints().unwrap().to_vec(),
            points: matches.points(&stored[0], &stored[1]).unwrap(),
            pyramid: engine.pyramid(&images[0], Sift::default()).unwrap(),
            flow: engine.flow(&images[0], &images[1], &brief(Preset::Fast)).unwrap(),
            stored,
            images,
        }
    }
}

fn brief(preset: Preset) -> FlowOptions {
    FlowOptions::default().preset(preset).warps(Some(1)).iterations(Some(4))
}

// Results are compared as text, in which every float has enough digits to tell it from its neighbours.

fn of_features(features: &Features) -> String {
    let descriptors = features.descriptors().unwrap().values().unwrap();
    format!("{:?} {descriptors:?} {:?}", features.keypoints().unwrap(), features.covariances())
}

fn of_flow(flow: &Flow) -> String {
    format!("{:?}", flow.vectors().unwrap())
}

fn of_floats(image: &Image) -> String {
    format!("{:?}", (0..image.height()).map(|y| image.row::<f32>(y).unwrap()).collect::<Vec<_>>())
}

fn of_bytes(image: &Image) -> String {
    format!("{:?}", (0..image.height()).map(|y| image.row::<u8>(y).unwrap()).collect::<Vec<_>>())
}

fn descriptors(features: &[Features; 2]) -> [&Descriptors; 2] {
    features.each_ref().map(|features| features.descriptors().unwrap())
}

fn detect(engine: &Engine, inputs: &Inputs, detector: impl Into<Detector>) -> String {
    of_features(&engine.detect(&inputs.images[0], detector).unwrap())
}

fn flow(engine: &Engine, Inputs { images: [first, second], .. }: &Inputs, preset: Preset) -> String {
    of_flow(&engine.flow(first, second, &brief(preset)).unwrap())
}

type Call = fn(&Engine, &Inputs) -> String;

const CALLS: &[(&str, Call)] = &[
    ("match_features", |engine, Inputs { stored: [first, second], .. }| {
        format!("{:?}", engine.match_features(first, second, &MatchOptions::default()).unwrap())
    }),
    ("reading features", |_, inputs| of_features(&inputs.detected[1])),
    ("match_descriptors", |engine, inputs| {
        let [first, second] = descriptors(&inputs.detected);
        format!("{:?}", engine.match_descriptors(first, second, &MatchOptions::default()).unwrap())
    }),
    ("match_guided", |engine, Inputs { detected: [first, second], .. }| {
        let guide = Guide::homography(SHIFT, 4.0);
        format!("{:?}", engine.match_guided(first, second, &guide, &MatchOptions::default()).unwrap())
    }),
    ("match_many", |engine, Inputs { stored, detected, .. }| {
        let pairs = [(&stored[0], &detected[1]), (&detected[0], &stored[1])];
        format!("{:?}", engine.match_many(&pairs, &MatchOptions::default()).unwrap())
    }),
    ("nearest_two", |engine, inputs| {
        let [first, second] = descriptors(&inputs.stored);
        format!("{:?}", engine.nearest_two(first, second).unwrap())
    }),
    ("sift", |engine, inputs| detect(engine, inputs, Sift::default())),
    ("gloh", |engine, inputs| detect(engine, inputs, Detector::Gloh(Sift::default()))),
    #[cfg(feature = "surf")]
    ("surf", |engine, inputs| detect(engine, inputs, crate::features::Surf::default())),
    #[cfg(feature = "surf")]
    ("hessian_maps", |engine, inputs| {
        of_floats(&engine.hessian_maps(&inputs.images[0], &Default::default(), 0, 1).unwrap().response)
    }),
    ("detect_many", |engine, inputs| {
        let mut all = String::new();
        let receive =
            |features: crate::error::Result<Features>| features.map(|features| all += &of_features(&features));
        engine.detect_many(&inputs.images, |image| Ok(image.view()), Sift::default(), receive).unwrap();
        all
    }),
    ("describe", |engine, inputs| {
        of_features(&engine.describe(&inputs.images[0], &inputs.keypoints, Angles::Computed, Sift::default()).unwrap())
    }),
    ("a pyramid's describe", |_, inputs| {
        of_features(&inputs.pyramid.describe(&inputs.keypoints, Angles::Given).unwrap())
    }),
    ("a pyramid's layer", |_, inputs| of_floats(&inputs.pyramid.layer(Layer::Difference, 1, 2).unwrap())),
    ("find_homography", |engine, inputs| {
        let place = if engine.gpu().unwrap().is_some() { Placement::Gpu } else { Placement::Cpu };
        let model = engine.find_homography(&inputs.points, &RobustOptions::default().hypotheses(place)).unwrap();
        format!("{:?} {:?}", model.matrix(), model.inliers())
    }),
    ("find_transform", |engine, inputs| {
        let model = engine.find_transform(&inputs.points, Transform::Similarity, &RobustOptions::default()).unwrap();
        format!("{:?} {:?}", model.matrix(), model.inliers())
    }),
    // A shift has many fundamental matrices, so a refusal is as good a result.
    ("find_fundamental", |engine, inputs| {
        let model = engine.find_fundamental(&inputs.points, &RobustOptions::default());
        format!("{:?}", model.map(|model| model.matrix()))
    }),
    ("align", |engine, Inputs { images: [first, second], .. }| {
        format!("{:?}", engine.align(first, second, &AlignOptions::default().refine(true)).unwrap().matrix())
    }),
    ("warp", |engine, inputs| {
        of_bytes(&engine.warp(&inputs.images[0], &SHIFT, (99, 77), &WarpOptions::default()).unwrap())
    }),
    ("warp_by_flow", |engine, inputs| {
        let vectors = inputs.flow.vectors().unwrap();
        of_bytes(&engine.warp_by_flow(&inputs.images[1], vectors, (120, 90), &WarpOptions::default()).unwrap())
    }),
    ("classic flow", |engine, inputs| flow(engine, inputs, Preset::Classic)),
    ("accurate flow", |engine, inputs| flow(engine, inputs, Preset::Accurate)),
    ("flow_from", |engine, Inputs { images: [first, second], flow, .. }| {
        of_flow(&engine.flow_from(first, second, flow, &brief(Preset::Fast)).unwrap())
    }),
    ("flow_next", |engine, Inputs { images: [first, second], .. }| {
        let mut sequence = FlowSequence::new(first, &brief(Preset::Fast)).unwrap();
        [second, first].map(|frame| of_flow(&engine.flow_next(&mut sequence, frame).unwrap())).concat()
    }),
    ("flow_derivatives", |engine, Inputs { images: [first, second], .. }| {
        engine.flow_derivatives(first, second).unwrap().each_ref().map(of_floats).concat()
    }),
    ("release_memory", |engine, inputs| {
        engine.release_memory().unwrap();
        of_flow(&inputs.flow)
    }),
];

/// Runs `work(thread)` on all threads, started together.
fn together(work: impl Fn(usize) + Sync) {
    let start = Barrier::new(THREADS);
    std::thread::scope(|scope| {
        for thread in 0..THREADS {
            let start = &start;
            let work = &work;
            scope.spawn(move || {
                start.wait();
                work(thread);
            });
        }
    });
}

#[test]
fn every_call_gives_its_lone_result_from_eight_threads_on_shared_inputs() {
    for engine in engines() {
        let lone_inputs = Inputs::new(engine);
        let lone: Vec<String> = CALLS.iter().map(|(_, call)| call(engine, &lone_inputs)).collect();
        // With a stride of 0 all threads make the same call at once, and with 3 each makes another.
        let strides = if engine.device().software { vec![0, 3] } else { [0, 3].repeat(4) };
        for stride in strides {
            let inputs = Inputs::new(engine);
            together(|thread| {
                for turn in 0..CALLS.len() {
                    let index = (turn + stride * thread) % CALLS.len();
                    let (name, call) = CALLS[index];
                    assert!(call(engine, &inputs) == lone[index], "{engine:?}: {name}");
                }
            });
        }
    }
}

/// Each set is uploaded by whichever threads first need it, and two engines take it from each other.
#[test]
fn sets_that_threads_and_engines_upload_at_once_are_matched_rightly() {
    const SETS: usize = 6;
    const ROUNDS: usize = 60;
    let mut random = fastrand::Rng::with_seed(1);
    let tables: Vec<Vec<u8>> = (0..SETS).map(|_| (0..64 * 128).map(|_| random.u8(1..)).collect()).collect();
    let fresh_sets = || -> Vec<Descriptors> {
        tables.iter().map(|table| Descriptors::from_u8(128, table.clone()).unwrap()).collect()
    };
    let options = MatchOptions::default().ratio(1.0);
    let match_with_next = |engine: &Engine, sets: &[Descriptors], first: usize| {
        engine.match_descriptors(&sets[first], &sets[(first + 1) % SETS], &options).unwrap()
    };
    let truth: Vec<_> = (0..SETS).map(|first| match_with_next(cpu(), &fresh_sets(), first)).collect();
    for engine in engines() {
        let both = [engine.clone(), Engine::new(engine.device().device).unwrap()];
        let rounds: Vec<_> = (0..ROUNDS).map(|_| fresh_sets()).collect();
        together(|thread| {
            for (round, sets) in rounds.iter().enumerate() {
                let engine = &both[round % 2 * (thread % 2)];
                for first in (thread % 2..SETS).step_by(2) {
                    assert!(match_with_next(engine, sets, first) == truth[first], "{engine:?}, round {round}");
                }
            }
        });
    }
}

#[test]
fn the_check_for_a_stop_may_itself_use_the_engine() {
    let image = photo(2, 395, 301);
    for shared in engines() {
        let options = super::EngineOptions::default().memory_budget(Some(2));
        let engine = Engine::with_options(shared.device().device, &options).unwrap();
        let set = Descriptors::from_u8(4, vec![1; 4]).unwrap();
        let inner = engine.clone();
        let watched = engine.interruptible(move || inner.nearest_two(&set, &set).is_err());
        let detect = |engine: &Engine| of_features(&engine.detect(&image, Sift::default().first_octave(0)).unwrap());
        assert!(detect(&watched) == detect(&engine), "{engine:?}");
    }
}
