//! A camera's pose from points of space and their images, as a test that the loop takes a model unlike the others:
//! its datum has five numbers and one image point, its parameters are no matrix, and its step has six unknowns.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, f64x8, mask32x16};
use nalgebra::{Matrix2x3, Matrix3, Matrix3x6, Rotation3, SMatrix, SVector, Vector2, Vector3};

use crate::error::{Error, Result};
use crate::geometry::robust::{
    DataBlocks, Linearization, Locus, Loss, LossSums, MinimalSamples, ModelKind, NormalEquations, Parameters, Problem,
    Residual, RobustFit, Weighting, check_count, estimate,
};
use crate::geometry::{Estimator, RobustOptions};
use crate::testing::{cpu, simd_engines};

/// `[X, Y, Z, u, v]`: a point of space, and its image on the plane at depth 1.
type Observation = [f64; 5];

/// From the world to the camera.
#[derive(Clone, Copy)]
struct Pose {
    rotation: Matrix3<f64>,
    translation: Vector3<f64>,
}

impl Pose {
    fn apply(&self, [x, y, z, _, _]: Observation) -> Vector3<f64> {
        self.rotation * Vector3::new(x, y, z) + self.translation
    }
}

impl Parameters for Pose {
    /// The rotation column by column, and then the translation.
    type Hypothesis = [f32; 12];

    fn to_hypothesis(&self) -> [f32; 12] {
        std::array::from_fn(|index| if index < 9 { self.rotation[index] } else { self.translation[index - 9] } as f32)
    }

    fn from_hypothesis(hypothesis: &[f32; 12]) -> Self {
        let values = hypothesis.map(f64::from);
        Self { rotation: Matrix3::from_column_slice(&values[..9]), translation: Vector3::from_row_slice(&values[9..]) }
    }

    fn distance(&self, other: &Self) -> f64 {
        (self.rotation - other.rotation).norm() + (self.translation - other.translation).norm()
    }

    fn is_finite(&self) -> bool {
        (self.rotation.sum() + self.translation.sum()).is_finite()
    }
}

struct Reprojection;

impl Residual for Reprojection {
    type Datum = Observation;
    type Parameters = Pose;
    /// In a small turn and a shift, both in the camera's frame.
    type Equations = NormalEquations<6>;

    const IMAGE_POINTS: &'static [usize] = &[3];
    const LOCUS: Locus = Locus::Point;

    fn squared_error(model: &Pose, datum: Observation) -> f64 {
        let seen = model.apply(datum);
        (seen.xy() / seen.z - Vector2::new(datum[3], datum[4])).norm_squared()
    }

    #[inline(always)]
    fn squared_errors<S: Simd>(m: &[f32x16<S>; 12], [x, y, z, u, v]: [f32x16<S>; 5]) -> f32x16<S> {
        let depth = m[2] * x + m[5] * y + m[8] * z + m[11];
        let across = (m[0] * x + m[3] * y + m[6] * z + m[9]) / depth - u;
        let down = (m[1] * x + m[4] * y + m[7] * z + m[10]) / depth - v;
        across * across + down * down
    }

    fn linearize(
        _: Level,
        data: DataBlocks<'_, Observation, f64, 8>,
        model: &Pose,
        loss: Loss,
    ) -> Linearization<NormalEquations<6>> {
        dispatch!(Level::baseline(), simd => linearize(simd, data, model, loss))
    }
}

fn linearize<S: Simd>(
    simd: S,
    data: DataBlocks<'_, Observation, f64, 8>,
    model: &Pose,
    loss: Loss,
) -> Linearization<NormalEquations<6>> {
    let mut equations = NormalEquations { hessian: SMatrix::zeros(), gradient: SVector::zeros() };
    let mut losses = LossSums::new(simd, loss);
    for block in data.iter() {
        let columns: [f64x8<S>; 5] = block.data(simd);
        let data: [Observation; 8] = std::array::from_fn(|lane| columns.map(|column| column[lane]));
        let errors = data.map(|datum| Reprojection::squared_error(model, datum));
        let weights = losses.weigh(f64x8::from_slice(simd, &errors), block.weights(simd));
        for (datum, &weight) in data.into_iter().zip(weights.as_slice()) {
            let seen = model.apply(datum);
            let image = seen.xy() / seen.z;
            let by_point = Matrix2x3::new(1.0, 0.0, -image.x, 0.0, 1.0, -image.y) / seen.z;
            let mut by_motion = Matrix3x6::zeros();
            by_motion.fixed_columns_mut::<3>(0).copy_from(&-seen.cross_matrix());
            by_motion.fixed_columns_mut::<3>(3).fill_with_identity();
            let jacobian = by_point * by_motion;
            equations.hessian += jacobian.transpose() * jacobian * weight;
            equations.gradient += jacobian.transpose() * (image - Vector2::new(datum[3], datum[4])) * weight;
        }
    }
    losses.finish(equations)
}

struct AbsolutePose;

impl ModelKind<Reprojection> for AbsolutePose {
    fn name(&self) -> &'static str {
        "a pose"
    }

    fn degrees_of_freedom(&self) -> usize {
        6
    }

    fn has_one_solution(&self) -> bool {
        false
    }

    fn solve(&self, _: Level, samples: &MinimalSamples<Observation>, hypotheses: &mut Vec<[f32; 12]>) {
        dispatch!(Level::baseline(), simd => {
            let data = [0, 1, 2].map(|k| samples.datum(simd, k));
            let mut models = [f32x16::splat(simd, f32::NAN); 12];
            for lane in 0..16 {
                let sample = data.map(|datum| datum.map(|column| f64::from(column[lane])));
                let Some(pose) = from_three_points(sample) else { continue };
                for (entry, value) in models.iter_mut().zip(pose.to_hypothesis()) {
                    entry[lane] = value;
                }
            }
            let is_solved: mask32x16<_> = models[0].simd_eq(models[0]);
            samples.keep(&models, is_solved, hypotheses);
        });
    }

    fn initial_estimate(&self, problem: &Problem<Reprojection>) -> Option<Pose> {
        let total_error = |pose: &Pose| problem.squared_errors(pose).iter().sum::<f64>();
        let poses = problem.data().as_chunks().0.iter().filter_map(|&sample| from_three_points(sample));
        poses.min_by(|a, b| total_error(a).total_cmp(&total_error(b)))
    }

    fn step(&self, model: &Pose, equations: &NormalEquations<6>) -> Option<Pose> {
        let motion = -equations.hessian.cholesky()?.solve(&equations.gradient);
        Some(moved(model, &motion))
    }

    fn retract(&self, model: Pose) -> Pose {
        let rotation = frame(model.rotation.column(0).into(), model.rotation.column(1).into());
        Pose { rotation, ..model }
    }
}

fn moved(model: &Pose, motion: &SVector<f64, 6>) -> Pose {
    let turn = Rotation3::new(motion.fixed_rows::<3>(0).into_owned());
    Pose { rotation: turn * model.rotation, translation: turn * model.translation + motion.fixed_rows::<3>(3) }
}

/// The orthonormal frame whose first axis is along `a`, and whose second is in the plane of `a` and `b`.
fn frame(a: Vector3<f64>, b: Vector3<f64>) -> Matrix3<f64> {
    let first = a.normalize();
    let third = a.cross(&b).normalize();
    Matrix3::from_columns(&[first, third.cross(&first), third])
}

/// One of the poses that fit three points: Newton's method finds depths at which the triangle has its true sides.
fn from_three_points(sample: [Observation; 3]) -> Option<Pose> {
    let points = sample.map(|[x, y, z, _, _]| Vector3::new(x, y, z));
    let rays = sample.map(|[_, _, _, u, v]| Vector3::new(u, v, 1.0));
    let mut depths = Vector3::repeat((points[0] - points[1]).norm() / (rays[0] - rays[1]).norm());
    for _ in 0..12 {
        let mut misfits = Vector3::zeros();
        let mut jacobian = Matrix3::zeros();
        for from in 0..3 {
            let to = (from + 1) % 3;
            let side = rays[to] * depths[to] - rays[from] * depths[from];
            misfits[from] = side.norm_squared() - (points[to] - points[from]).norm_squared();
            jacobian[(from, to)] = 2.0 * side.dot(&rays[to]);
            jacobian[(from, from)] = -2.0 * side.dot(&rays[from]);
        }
        depths -= jacobian.try_inverse()? * misfits;
    }
    let seen = [0, 1, 2].map(|k| rays[k] * depths[k]);
    let frame_of = |corners: [Vector3<f64>; 3]| frame(corners[1] - corners[0], corners[2] - corners[0]);
    let rotation = frame_of(seen) * frame_of(points).transpose();
    let pose = Pose { rotation, translation: seen[0] - rotation * points[0] };
    (pose.is_finite() && depths.min() > 0.0).then_some(pose)
}

fn truth() -> Pose {
    Pose { rotation: Rotation3::new(Vector3::new(0.4, -1.1, 0.7)).into(), translation: Vector3::new(0.3, -0.2, 4.0) }
}

/// The inliers come first. Their noise is up to `noise` on each axis.
fn observations(inliers: usize, outliers: usize, noise: f64) -> Vec<Observation> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut within = |bound: f64| bound * (2.0 * random.f64() - 1.0);
    let mut data = Vec::new();
    for row in 0..inliers + outliers {
        let ray = Vector3::new(within(1.0), within(1.0), 1.0);
        let point = truth().rotation.transpose() * (ray * (4.0 + within(1.0)) - truth().translation);
        let [u, v] =
            if row < inliers { [ray.x + within(noise), ray.y + within(noise)] } else { [within(1.0), within(1.0)] };
        data.push([point.x, point.y, point.z, u, v]);
    }
    data
}

fn find_pose(simd: Level, data: Vec<Observation>, method: Estimator) -> Result<RobustFit<Pose>> {
    check_count(&AbsolutePose, data.len())?;
    let problem = Problem::new(&AbsolutePose, simd, data, 0.004, Weighting::of(method));
    estimate(cpu(), problem, None, &RobustOptions::default().method(method).max_iterations(2000))
}

#[test]
fn each_estimator_finds_a_pose_from_points_of_space_and_their_images() {
    for engine in simd_engines() {
        for (method, outliers) in [(Estimator::Ransac, 400), (Estimator::Lmeds, 100), (Estimator::LeastSquares, 0)] {
            let fit = find_pose(engine.simd(), observations(200, outliers, 0.001), method).unwrap();
            let error = fit.parameters.distance(&truth());
            assert!(error < 0.002, "{method}: {error}");
            assert!(fit.inliers[..200].iter().all(|&is_inlier| is_inlier), "{method}");
            assert!(fit.inliers[200..].iter().all(|&is_inlier| !is_inlier), "{method}");
        }
    }
}

#[test]
fn a_pose_is_refused_for_random_points_and_for_three() {
    let reason = |data| match find_pose(cpu().simd(), data, Estimator::Ransac) {
        Err(Error::NoModel(reason)) => reason,
        _ => panic!("expected no model"),
    };
    assert!(reason(observations(0, 300, 0.0)).ends_with("could be chance"));
    assert_eq!(reason(observations(3, 0, 0.0)), "a pose needs 4 pairs, got 3");
}

#[test]
fn the_gradient_of_a_pose_is_that_of_its_squared_errors() {
    let problem = Problem::new(&AbsolutePose, cpu().simd(), observations(30, 0, 0.01), 1.0, Weighting::Equal);
    let gradient = problem.linearize(&truth(), Loss::SQUARED).equations.gradient;
    for unknown in 0..6 {
        let cost = |length: f64| {
            let model = moved(&truth(), &SVector::ith(unknown, length));
            problem.squared_errors(&model).iter().sum::<f64>() / 2.0
        };
        let numeric = (cost(1e-6) - cost(-1e-6)) / 2e-6;
        assert!((numeric - gradient[unknown]).abs() < 1e-6 * gradient.norm());
    }
}
