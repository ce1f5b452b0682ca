//! How far each small tile of one rendered view lies from the same tile of another.
//!
//! In a tile, `gain · source + offset ≈ target + ∇target · d` is solved for the displacement d by least squares (Lucas
//! and Kanade 1981). Twin: `displacements.slang`.

use nalgebra::{Matrix2, Matrix5, Vector2, Vector5};
use rayon::prelude::*;

use super::kernels::{self, ALIGN_MOMENTS, AlignMoments};
use super::view::View;
use crate::device::{Commands, Session};
use crate::engine::Engine;
use crate::error::Result;
use crate::image::kernels::Extent;
use crate::image::{DevicePixels, Grey, GreyPixels, Pixels};
use crate::matrix::{Matrix, project};

/// The side of a tile: pixels enough for four unknowns after smoothing, and small enough for the light to be even.
const TILE: usize = kernels::TILE as usize;
/// A tile whose two images correlate less than this, with either sign, shows mostly noise, or different things.
const LEAST_CORRELATION: f64 = 0.5;
/// A tile whose sum of squared deviations is below this is flat to within the rounding of `f32`.
const LEAST_VARIATION: f64 = 1e-9;
/// This share of its trace makes the structure tensor of a straight edge invertible.
const RIDGE: f64 = 1e-3;
/// Half of a residual's variance is the target's noise. After the blur, each of its two derivatives has 0.3 of that.
const NOISE_GRADIENT: f64 = 0.3;
/// A residual may be misfit and no noise, so the correction for it is bounded.
const LEAST_SIGNAL_SHARE: f64 = 0.6;
/// The blur reaches two pixels, and the gradient one more.
const BORDER: usize = kernels::BORDER as usize;
/// A thread takes at least this many tiles.
const TILES_A_TASK: usize = 128;

/// The rows of a tile's moments.
const CONSTANT: usize = 0;
const SOURCE: usize = 1;
const TARGET: usize = 2;
/// And the next.
const GRADIENT: usize = 3;

/// What one tile says, once what gain and offset explain has been taken out.
#[derive(Clone, Copy)]
pub(super) struct Displacement {
    /// In the pixels of the target's image.
    pub centre: [f64; 2],
    /// `Σ ∇t ∇tᵀ`, less the share of noise.
    pub structure: Matrix2<f64>,
    /// d, for which `structure · d = Σ ∇t · residual`.
    pub shift: Vector2<f64>,
    /// The mean squared residual that is left after the displacement.
    pub noise: f64,
}

/// The target, as [`measure_tiles`] takes it.
pub(super) enum Rendered {
    Host(Smoothed),
    /// The kernel smooths it on the way.
    Device(DevicePixels),
}

/// Under a binomial blur of σ = 1, which leaves little of the frequencies that interpolation shifts.
pub(super) struct Smoothed {
    pixels: Vec<f32>,
    valid: Vec<u8>,
}

impl Rendered {
    pub fn new(engine: &Engine, view: &View, image: &Pixels<'_>) -> Result<Self> {
        Ok(match view.render(engine, image)? {
            Pixels::Host(grey) => Self::Host(smoothed(grey)),
            Pixels::Device { pixels, .. } => Self::Device(pixels),
        })
    }
}

fn smoothed(view: Grey<'_>) -> Smoothed {
    let Grey { width, height, pixels: GreyPixels::F32(pixels), mask: Some(valid), .. } = view else {
        unreachable!("a view has floats and a mask")
    };
    let mut valid = valid.into_owned();
    for (y, row) in valid.chunks_mut(width).enumerate() {
        let is_border_row = y < BORDER || y + BORDER >= height;
        let border = if is_border_row { width } else { width.min(BORDER) };
        row[..border].fill(0);
        row[width - border..].fill(0);
    }
    Smoothed { pixels: blur(&blur(&pixels, 1), width), valid }
}

/// The filter 1 4 6 4 1 over values that are `step` apart. The first and last two steps stay as they are.
fn blur(values: &[f32], step: usize) -> Vec<f32> {
    let mut blurred = values.to_vec();
    let length = values.len().saturating_sub(4 * step);
    let taps = [0, 1, 2, 3, 4].map(|tap| &values[(tap * step).min(values.len())..][..length]);
    for (index, value) in blurred.iter_mut().skip(2 * step).take(length).enumerate() {
        let outer = taps[0][index] + taps[4][index];
        let inner = taps[1][index] + taps[3][index];
        *value = (outer + 4.0 * inner + 6.0 * taps[2][index]) / 16.0;
    }
    blurred
}

/// What `keep` makes of each displacement that a tile of `window` shows, against `source` brought there by `to_source`.
pub(super) fn measure_tiles<T: Send>(
    engine: &Engine,
    window: &View,
    target: &Rendered,
    source: &Pixels<'_>,
    to_source: &Matrix,
    keep: impl Fn(Displacement) -> T + Sync,
) -> Result<Vec<T>> {
    let columns = window.width / TILE;
    let corner = |tile: usize| [tile % columns * TILE, tile / columns * TILE];
    let measure_all = |moments_of: &(dyn Fn(usize) -> Matrix5<f64> + Sync)| {
        let tiles = (0..columns * (window.height / TILE)).into_par_iter().with_min_len(TILES_A_TASK);
        let measure = |tile: usize| measure_tile(window, &moments_of(tile), corner(tile)).map(&keep);
        engine.parallel(|| Ok(tiles.filter_map(measure).collect()))
    };
    let view = window.through(to_source);
    let size = [view.width, view.height];
    if let (Rendered::Device(target), Some(source)) = (target, source.on_device_with_room(engine, size)?) {
        let mut session = engine.own_session()?;
        let source = source.view(&mut session, &view.to_image, size)?;
        let products = moments_on_device(&mut session, target, &source)?;
        drop(session);
        return measure_all(&|tile| symmetric(&products[tile]));
    }
    let on_host = |pixels: Pixels<'_>| pixels.on_host(engine).map(smoothed);
    let target = match target {
        Rendered::Host(target) => target,
        Rendered::Device(pixels) => &on_host(pixels.clone().into())?,
    };
    let source = &on_host(view.render(engine, source)?)?;
    measure_all(&|tile| moments(window.width, target, source, corner(tile)))
}

type Products = [f32; kernels::PRODUCTS as usize];

fn moments_on_device(session: &mut Session, target: &DevicePixels, source: &DevicePixels) -> Result<Vec<Products>> {
    let tiles = [target.width / TILE, target.height / TILE, 1];
    let moments = session.allocate::<Products>(tiles[0] * tiles[1])?;
    let arguments = AlignMoments {
        source: &source.words.cast(),
        source_valid: source.mask.as_ref().expect("a view has a mask"),
        target: &target.words.cast(),
        target_valid: target.mask.as_ref().expect("a view has a mask"),
        moments: &moments.cast(),
        parameters: Extent { width: target.width as u32, height: target.height as u32 },
    };
    let mut commands = Commands::default();
    commands.stage("moments");
    commands.dispatch(&ALIGN_MOMENTS, tiles, arguments);
    session.run(commands)?;
    session.read(&moments)
}

/// From its lower triangle, row by row.
fn symmetric(products: &Products) -> Matrix5<f64> {
    Matrix5::from_fn(|row, column| products[row.max(column) * (row.max(column) + 1) / 2 + row.min(column)].into())
}

fn measure_tile(window: &View, moments: &Matrix5<f64>, corner: [usize; 2]) -> Option<Displacement> {
    let count = moments[(CONSTANT, CONSTANT)];
    let centred = regress_out(moments, CONSTANT);
    let correlation = centred[(SOURCE, TARGET)] / (centred[(SOURCE, SOURCE)] * centred[(TARGET, TARGET)]).sqrt();
    let is_half_valid = count >= (TILE * TILE / 2) as f64;
    let both_vary = centred[(SOURCE, SOURCE)] > LEAST_VARIATION && centred[(TARGET, TARGET)] > LEAST_VARIATION;
    if !(is_half_valid && both_vary && correlation.abs() >= LEAST_CORRELATION) {
        return None;
    }
    let rest = regress_out(&centred, SOURCE);
    let structure: Matrix2<f64> = rest.fixed_view::<2, 2>(GRADIENT, GRADIENT).into();
    let mismatch: Vector2<f64> = -rest.fixed_view::<2, 1>(GRADIENT, TARGET);
    let invertible = structure + Matrix2::identity() * (RIDGE * structure.trace());
    let shift = invertible.try_inverse()? * mismatch;
    let explained = mismatch.dot(&shift);
    let noise = (rest[(TARGET, TARGET)] - explained).max(0.0) / count;
    // Noise in the gradients adds to the tensor, and so shortens the shift. A tile would then seem to fit any model.
    let signal_share = (1.0 - NOISE_GRADIENT * noise * count / invertible.trace()).max(LEAST_SIGNAL_SHARE);
    let centre = project(&window.to_image, corner.map(|start| start as f64 + (TILE as f64 - 1.0) / 2.0));
    Some(Displacement { centre, structure: invertible * signal_share, shift: shift / signal_share, noise })
}

/// The sums of products of 1, the source, the target and the target's gradient, over the valid pixels of a tile.
fn moments(width: usize, target: &Smoothed, source: &Smoothed, [left, top]: [usize; 2]) -> Matrix5<f64> {
    let mut moments = Matrix5::zeros();
    for y in top..top + TILE {
        for index in y * width + left..y * width + left + TILE {
            if target.valid[index] == 0 || source.valid[index] == 0 {
                continue;
            }
            let across = (target.pixels[index + 1] - target.pixels[index - 1]) / 2.0;
            let down = (target.pixels[index + width] - target.pixels[index - width]) / 2.0;
            let values = Vector5::from([1.0, source.pixels[index], target.pixels[index], across, down].map(f64::from));
            moments += values * values.transpose();
        }
    }
    moments
}

/// The moments of what is left of each variable once the best multiple of `variable` is taken from it.
fn regress_out(moments: &Matrix5<f64>, variable: usize) -> Matrix5<f64> {
    moments - moments.column(variable) * moments.row(variable) / moments[(variable, variable)]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::texture;

    #[test]
    fn a_tile_that_is_flat_in_either_image_shows_no_displacement() {
        const SIDE: usize = 3 * TILE;
        let window = View::window([0, 0], [SIDE; 2]);
        let image = |pixels| Smoothed { pixels, valid: vec![1; SIDE * SIDE] };
        let grey_at = |index: usize| texture(1, (index % SIDE) as f64, (index / SIDE) as f64) as f32;
        let textured = image((0..SIDE * SIDE).map(grey_at).collect());
        let measure = |target, source| measure_tile(&window, &moments(SIDE, target, source, [TILE; 2]), [TILE; 2]);
        assert!(measure(&textured, &textured).unwrap().shift.norm() < 1e-6);

        // Rounding leaves some greys a covariance without a variance, which is an infinite correlation.
        let flats = Vec::from_iter((0..=255).map(|grey| image(vec![grey as f32 / 255.0; SIDE * SIDE])));
        for flat in &flats {
            assert!(measure(&textured, flat).is_none() && measure(flat, &textured).is_none());
        }
    }
}
