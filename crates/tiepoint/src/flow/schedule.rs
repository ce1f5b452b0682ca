//! The coefficients that make one solver kernel serve every preset.
//!
//! A Jacobi step is x ← M x + b, where M has real eigenvalues from −1 to 1. The kernel runs the more general
//! xₖ₊₁ = `neighbours` · M xₖ + `constant` · b + `previous` · xₖ₋₁, which can build any Chebyshev series in M.

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub neighbours: f32,
    pub constant: f32,
    pub previous: f32,
}

impl Step {
    fn new(neighbours: f64, constant: f64, previous: f64) -> Self {
        Self { neighbours: neighbours as f32, constant: constant as f32, previous: previous as f32 }
    }
}

/// Steps from zero that end where `iterations` plain Jacobi steps do, in about 4.5 √`iterations` of them.
///
/// Those steps give p(M) b with p(x) = 1 + x + … + xⁿ⁻¹. As x Tₖ = (Tₖ₋₁ + Tₖ₊₁) / 2, the coefficient of the Chebyshev
/// polynomial Tₖ in xʲ is the chance that a random walk of j steps ends k from its start. So the coefficients of p
/// fall off like a Gaussian of variance n (Sachdeva and Vishnoi 2014, theorem 3.3), and the series can be cut short.
/// Clenshaw's recurrence sums it.
pub(super) fn jacobi(iterations: usize) -> Vec<Step> {
    /// The sum of the coefficients left out, as a share of p(1).
    const TOLERANCE: f64 = 1e-6;
    // Beyond six standard deviations of the walk, no coefficient counts.
    let reach = (6 * iterations.isqrt() + 8).min(iterations);
    let mut chances = vec![0.0; 2 * reach + 1];
    let mut series = vec![0.0; reach];
    chances[reach] = 1.0;
    for walked in 0..iterations {
        // A walk alternates between even and odd places, so it can be updated in place.
        for distance in (walked % 2..reach).step_by(2) {
            series[distance] += chances[reach + distance] * if distance > 0 { 2.0 } else { 1.0 };
        }
        for place in (1 + (reach + walked) % 2..2 * reach).step_by(2) {
            chances[place] = 0.5 * (chances[place - 1] + chances[place + 1]);
        }
    }
    let mut dropped = 0.0;
    let kept = series.into_iter().enumerate().rev().skip_while(|(_, coefficient)| {
        dropped += coefficient;
        dropped < TOLERANCE * iterations as f64
    });
    kept.map(|(degree, coefficient)| Step::new(if degree > 0 { 2.0 } else { 1.0 }, coefficient, -1.0)).collect()
}

/// Chebyshev's semi-iteration (Golub and Varga 1961), which converges about as fast as red-black over-relaxation
/// but updates all pixels alike.
pub(super) fn accelerated(iterations: usize) -> Vec<Step> {
    /// Errors along eigenvalues up to this shrink fastest. Smoother errors are left to the coarser levels.
    const RADIUS: f64 = 0.985;
    let later = std::iter::successors(Some(2.0), |weight| Some(1.0 / (1.0 - RADIUS * RADIUS * weight / 4.0))).skip(1);
    [1.0].into_iter().chain(later).take(iterations).map(|weight| Step::new(weight, weight, 1.0 - weight)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_short_series_equals_plain_jacobi_at_every_eigenvalue() {
        for iterations in [1, 2, 3, 10, 77, 500, 3000] {
            let steps = super::jacobi(iterations);
            assert!(steps.len() as f64 <= 4.6 * (iterations as f64).sqrt());
            for eigenvalue in (0..=400).map(|step| (f64::from(step) * std::f64::consts::PI / 400.0).cos()) {
                let plain = (0..iterations).fold(0.0, |x, _| eigenvalue * x + 1.0);
                let (short, _) = steps.iter().fold((0.0, 0.0), |(x, before), step| {
                    let [neighbours, constant, previous] =
                        [step.neighbours, step.constant, step.previous].map(f64::from);
                    (neighbours * eigenvalue * x + constant + previous * before, x)
                });
                assert!((short - plain).abs() < 1.2e-6 * iterations as f64, "{iterations} at {eigenvalue}");
            }
        }
    }
}
