//! From a candidate to a keypoint: the test against all neighbours, the iterated fit, and the contrast and edge
//! tests. Twin: `refine.slang`.

use super::plan::{BORDER, Plan};
use crate::Keypoint;
use crate::features::fit::{Cube, curvature};
use crate::features::site::Site;

pub(super) const MOST_MOVES: i32 = 4;
/// The fit moves to the next sample beyond this offset. Above ½, it does not swing between two samples.
const MOVE_BEYOND: f32 = 0.6;
/// The largest offset that is accepted when the fit cannot or may not move on.
const LARGEST_OFFSET: f32 = 1.0;
/// Candidates whose ratio of curvatures is over this times `edge_ratio` are dropped before the fit.
pub(super) const EDGE_SLACK: f32 = 2.0;
/// The level above an octave's last counts for this much. A blob between two octaves is sampled differently by
/// each, and both could leave it to the other; this makes them overlap by a twentieth of a level.
const SEAM_DISCOUNT: f32 = 0.994;

type Patch = [[f32; 3]; 3];

fn difference(upper: &Patch, lower: &Patch) -> Patch {
    [0, 1, 2].map(|row| [0, 1, 2].map(|column| upper[row][column] - lower[row][column]))
}

/// trace² / determinant < `bound`, with a positive determinant.
fn is_corner(plane: &Patch, bound: f32) -> bool {
    let [xx, xy, yy] = curvature(plane);
    (xx + yy) * (xx + yy) < bound * (xx * yy - xy * xy)
}

/// `gaussian(x, y, level)` gives the values around a pixel. The result depends only on the sample where the fit
/// ends, so candidates that end on the same one give equal sites.
pub(super) fn refine(
    plan: &Plan,
    octave_index: usize,
    [mut x, mut y, mut level]: [i32; 3],
    mut gaussian: impl FnMut(i32, i32, usize) -> Patch,
) -> Option<Site> {
    let (options, octave) = (&plan.options, &plan.octaves[octave_index]);
    let (inside, levels) = (octave.bounds().grown(-BORDER), options.levels as i32);
    for moves in 0.. {
        let (lower, upper) = (gaussian(x, y, level as usize), gaussian(x, y, level as usize + 1));
        let here = difference(&upper, &lower);
        if moves == 0 && !is_corner(&here, plan.edge_bound(EDGE_SLACK)) {
            break;
        }
        let below = difference(&lower, &gaussian(x, y, level as usize - 1));
        // The level above may cost a blur of its own, so the others are tested first.
        if moves == 0 && !Cube([below, here, [[0.0; 3]; 3]]).is_extremum() {
            break;
        }
        let cube = Cube([below, here, difference(&gaussian(x, y, level as usize + 2), &upper)]);
        let discount = if level == levels { SEAM_DISCOUNT } else { 1.0 };
        if moves == 0 && !Cube([below, here, cube.0[2].map(|row| row.map(|value| discount * value))]).is_extremum() {
            break;
        }
        let (offset, value) =
            options.subpixel.then(|| cube.fit()).map_or(([0.0; 3], cube.centre()), |fit| (fit.offset, fit.value));
        let step = offset.map(|offset| i32::from(offset > MOVE_BEYOND) - i32::from(offset < -MOVE_BEYOND));
        let next = [x + step[0], y + step[1], (level + step[2]).clamp(1, levels)];
        if next != [x, y, level] && moves < MOST_MOVES && inside.contains(next[0], next[1]) {
            [x, y, level] = next;
            continue;
        }
        let darkness = if options.darkness_adaptation { (2.0 * lower[1][1] + 0.1).clamp(0.1, 1.0) } else { 1.0 };
        let is_settled = offset.iter().all(|offset| offset.abs() < LARGEST_OFFSET);
        if !(is_settled && value.abs() > plan.threshold() * darkness && is_corner(&here, plan.edge_bound(1.0))) {
            break;
        }
        let scale = options.sigma * ((level as f32 + offset[2]) / levels as f32).exp2();
        let [x, y, scale] =
            [x as f32 + offset[0], y as f32 + offset[1], scale].map(|length| length * octave.pixel_size());
        let keypoint = Keypoint {
            x,
            y,
            scale,
            angle: 0.0,
            response: value.abs(),
            sign: if options.sign { value.signum() } else { 0.0 },
        };
        return Some(Site { keypoint, origin: (octave_index as u32) << 8 | level as u32, aspect: 0.0 });
    }
    None
}
