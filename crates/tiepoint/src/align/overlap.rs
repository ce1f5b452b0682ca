//! Where two roughly aligned images can be compared pixel for pixel.

use super::view::View;
use crate::PointPairs;
use crate::geometry::matrix::{Matrix, cofactors, homogeneous, jacobian, project, scaling};
use crate::image::Grey;

/// A large overlap is sampled by this many windows along each side.
const WINDOWS_A_SIDE: usize = 4;
/// The overlap is found on a grid with this many steps along each side.
const PROBES: usize = 64;

/// Windows on the image that shows the overlap in fewer pixels. The other is resampled onto it, so neither is enlarged.
pub(super) struct Overlap {
    /// The image that the windows are cut from: 0 or 1.
    pub target: usize,
    /// From that image to the other.
    pub to_source: Matrix,
    pub windows: Vec<View>,
}

impl Overlap {
    /// Windows of about `budget` pixels in all, under `matrix`, whose `inliers` must not be empty.
    pub fn new(greys: [&Grey<'_>; 2], matrix: &Matrix, inliers: &PointPairs, budget: usize) -> Self {
        let magnifies = |point: &&[f64; 2]| {
            let [[a, b], [c, d]] = jacobian(matrix, **point);
            (a * d - b * c).abs() > 1.0
        };
        let target = usize::from(2 * inliers.first().iter().filter(magnifies).count() <= inliers.len());
        let to_source = if target == 0 { *matrix } else { cofactors(matrix).transpose().normalize() };
        let anchors = if target == 0 { inliers.first() } else { inliers.second() };
        let [low, high] = bounds(greys[target], greys[1 - target], &to_source, anchors);
        let size = [high[0] - low[0], high[1] - low[1]];
        let window = |corner: [usize; 2], [width, height]: [usize; 2]| View {
            to_image: scaling(1.0, corner.map(|at| at as f64)),
            width,
            height,
        };
        if size[0] * size[1] <= budget {
            return Self { target, to_source, windows: vec![window(low, size)] };
        }
        // In each cell of a grid, a window goes to the inlier nearest the centre, since there is texture there.
        let side = budget.isqrt() / WINDOWS_A_SIDE;
        let cell_size = size.map(|length| (length / WINDOWS_A_SIDE).max(1));
        let window_size = cell_size.map(|length| length.min(side).max(1));
        let place = |cell: usize| {
            let start = [low[0] + cell % WINDOWS_A_SIDE * cell_size[0], low[1] + cell / WINDOWS_A_SIDE * cell_size[1]];
            let offset = |point: &[f64; 2]| {
                (0..2)
                    .map(|axis| ((point[axis] - start[axis] as f64) / cell_size[axis] as f64 - 0.5).abs())
                    .fold(0.0, f64::max)
            };
            let anchor =
                anchors.iter().filter(|point| offset(point) <= 0.5).min_by(|a, b| offset(a).total_cmp(&offset(b)))?;
            let corner = [0, 1].map(|axis| {
                let centred = (anchor[axis] as usize).saturating_sub(window_size[axis] / 2);
                centred.clamp(start[axis], start[axis] + cell_size[axis] - window_size[axis])
            });
            Some(window(corner, window_size))
        };
        Self { target, to_source, windows: (0..WINDOWS_A_SIDE * WINDOWS_A_SIDE).filter_map(place).collect() }
    }

    /// The frames of a window over the first image and over the second.
    pub fn views(&self, window: &View) -> [View; 2] {
        let source = window.through(&self.to_source);
        if self.target == 0 { [*window, source] } else { [source, *window] }
    }
}

/// The first and the past-the-end pixel of the box around the anchors and the part of `target` that `source` shows.
fn bounds(target: &Grey<'_>, source: &Grey<'_>, to_source: &Matrix, anchors: &[[f64; 2]]) -> [[usize; 2]; 2] {
    let size = [target.width as f64, target.height as f64];
    let step = size.map(|length| length / PROBES as f64);
    let depth = |point: [f64; 2]| (to_source * homogeneous(point)).z;
    let is_shown = |point: &[f64; 2]| {
        let [x, y] = project(to_source, *point);
        depth(*point) * depth(anchors[0]) > 0.0
            && (0.0..source.width as f64).contains(&x)
            && (0.0..source.height as f64).contains(&y)
    };
    let probes =
        (0..PROBES * PROBES).map(|at| [((at % PROBES) as f64 + 0.5) * step[0], ((at / PROBES) as f64 + 0.5) * step[1]]);
    let (mut low, mut high) = (size, [0.0f64; 2]);
    for point in probes.filter(is_shown).chain(anchors.iter().copied()) {
        low = [0, 1].map(|axis| low[axis].min(point[axis] - step[axis]));
        high = [0, 1].map(|axis| high[axis].max(point[axis] + step[axis]));
    }
    let low = [0, 1].map(|axis| low[axis].clamp(0.0, size[axis] - 1.0) as usize);
    [low, [0, 1].map(|axis| (high[axis].ceil().min(size[axis]) as usize).max(low[axis] + 1))]
}
