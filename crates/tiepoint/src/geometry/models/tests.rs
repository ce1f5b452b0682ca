//! Each model's derivatives, against differences of its error.

use nalgebra::{Matrix2, SMatrix, Vector2};

use super::{Fundamental, Pair, Sampson, Transfer};
use crate::geometry::Transform;
use crate::geometry::robust::{Loss, ModelKind, NormalEquations, Problem, Residual, Weighting};
use crate::matrix::{Entries, Matrix, from_entries, homogeneous, jacobian, project, to_entries};
use crate::testing::{cpu, simd_engines};

const PERSPECTIVE: Matrix = Matrix::new(0.9, 0.3, 0.1, -0.2, 1.2, -0.3, 0.2, -0.1, 1.0);

trait MatrixResidual: Residual<Datum = Pair, Parameters = Matrix, Equations = NormalEquations<9>> {}
impl MatrixResidual for Transfer {}
impl MatrixResidual for Sampson {}

/// 45 pairs, so that the last block is not full. `partner` gives the second point, from a number in ±1 too.
fn pairs(noise: f64, partner: impl Fn([f64; 2], f64) -> [f64; 2]) -> Vec<Pair> {
    let mut random = fastrand::Rng::with_seed(3);
    let mut draw = || 2.0 * random.f64() - 1.0;
    let pair = |_| {
        let [x, y] = [draw(), draw()];
        let [u, v] = partner([x, y], draw());
        [x, y, u + noise * draw(), v + noise * draw()]
    };
    (0..45).map(pair).collect()
}

/// The projector on the directions in which the kind's steps move `model`.
fn tangent<R: MatrixResidual>(kind: &dyn ModelKind<R>, model: &Matrix) -> SMatrix<f64, 9, 9> {
    let direction = |entry: usize| {
        let equations = NormalEquations { hessian: SMatrix::identity(), gradient: Entries::ith(entry, -1.0) };
        to_entries(&(kind.step(model, &equations).unwrap() - model))
    };
    SMatrix::from_columns(&std::array::from_fn::<_, 9, _>(direction))
}

/// `data` makes pairs that fit `model` but for the noise that it is given.
fn check_derivatives<R: MatrixResidual>(
    kind: &'static dyn ModelKind<R>,
    model: Matrix,
    data: impl Fn(f64) -> Vec<Pair>,
) {
    let name = kind.name();
    let model = kind.retract(model);
    let tangent = tangent(kind, &model);
    assert!((tangent.trace() - kind.degrees_of_freedom() as f64).abs() < 1e-9, "{name}");
    let cost = |problem: &Problem<R>, step: Entries| {
        problem.squared_errors(&kind.retract(model + from_entries(&step))).iter().sum::<f64>() / 2.0
    };
    for engine in simd_engines() {
        let noisy = Problem::new(kind, engine.simd(), data(1e-3), 1.0, Weighting::Equal);
        let exact = Problem::new(kind, engine.simd(), data(0.0), 1.0, Weighting::Equal);
        let sums = noisy.linearize(&model, Loss::SQUARED);
        assert!((sums.squared_error / cost(&noisy, Entries::zeros()) - 2.0).abs() < 1e-9, "{name}");
        let gradient = sums.equations.gradient;
        // Gauss-Newton's Hessian is the true one where the errors vanish.
        let hessian = exact.linearize(&model, Loss::SQUARED).equations.hessian;
        for a in tangent.column_iter() {
            let slope = (cost(&noisy, a * 1e-6) - cost(&noisy, a * -1e-6)) / 2e-6;
            assert!((slope - gradient.dot(&a)).abs() < 1e-5 * gradient.norm(), "{name}: gradient");
            for b in tangent.column_iter() {
                let curvature = (cost(&exact, (a + b) * 1e-6) - cost(&exact, (a - b) * 1e-6)) / 2e-12;
                assert!((curvature - a.dot(&(hessian * b))).abs() < 1e-5 * hessian.norm(), "{name}: Hessian");
            }
        }
    }
}

#[test]
fn the_steps_of_each_transform_follow_the_derivatives_of_its_error() {
    let (sin, cos) = 0.7f64.sin_cos();
    let cases = [
        (Transform::Translation, Matrix::new(1.0, 0.0, 0.2, 0.0, 1.0, -0.4, 0.0, 0.0, 1.0)),
        (Transform::Rigid, Matrix::new(cos, -sin, 0.2, sin, cos, -0.4, 0.0, 0.0, 1.0)),
        (Transform::Similarity, Matrix::new(0.5, -0.9, 0.2, 0.9, 0.5, -0.4, 0.0, 0.0, 1.0)),
        (Transform::Affine, Matrix::new(0.5, -0.3, 0.2, 0.9, 1.4, -0.4, 0.0, 0.0, 1.0)),
        (Transform::Homography, PERSPECTIVE),
    ];
    for (transform, model) in cases {
        check_derivatives(transform.kind(), model, |noise| pairs(noise, |point, _| project(&model, point)));
    }
}

#[test]
fn the_steps_of_a_fundamental_matrix_follow_the_derivatives_of_its_error() {
    let epipole = homogeneous([2.0, 0.5]);
    let with_parallax = |point: [f64; 2], parallax: f64| {
        let seen = PERSPECTIVE * homogeneous(point) + epipole * (0.2 * parallax);
        [seen.x / seen.z, seen.y / seen.z]
    };
    check_derivatives(&Fundamental, epipole.cross_matrix() * PERSPECTIVE, |noise| pairs(noise, with_parallax));
}

#[test]
fn students_loss_weighs_a_transfer_error_by_the_noise_of_both_images() {
    let data = pairs(0.02, |point, _| project(&PERSPECTIVE, point));
    let width = 0.01;
    let floor = 0.05;
    // A step holds each pair's metric fixed, as that of the model that it starts from.
    let squared_error = |model: &Matrix, &[x, y, u, v]: &Pair| {
        let stretch = Matrix2::from_row_slice(jacobian(&PERSPECTIVE, [x, y]).as_flattened());
        let covariance = Matrix2::identity() + stretch * stretch.transpose();
        let residual = Vector2::from(project(model, [x, y])) - Vector2::new(u, v);
        residual.dot(&(covariance.try_inverse().unwrap() * residual)) * covariance.determinant().sqrt()
    };
    // Minus the log-likelihood of the mixture, in the units of half a squared error.
    let cost = |model: Matrix| {
        let density = |pair: &Pair| (1.0 + squared_error(&model, pair) / (width * width)).powi(-2) + floor;
        data.iter().map(|pair| -density(pair).ln()).sum::<f64>() * width * width / 4.0
    };
    let problem = Problem::new(Transform::Homography.kind(), cpu().simd(), data.clone(), 1.0, Weighting::Equal);
    let gradient = problem.linearize(&PERSPECTIVE, Loss::Student { width, floor }).equations.gradient;
    for entry in 0..9 {
        let step = from_entries(&Entries::ith(entry, 1e-7));
        let slope = (cost(PERSPECTIVE + step) - cost(PERSPECTIVE - step)) / 2e-7;
        assert!((slope - gradient[entry]).abs() < 1e-5 * gradient.norm(), "{slope} {}", gradient[entry]);
    }
}
