//! From a candidate to a keypoint: the test against all neighbours, the iterated fit, and the contrast and edge
//! tests (Lowe 2004, section 4). Twin: `refine.slang`.

use super::plan::{BORDER, DARKEST_SHARE, SiftPlan};
use crate::features::fit::{Cube, Patch, curvature};
use crate::features::set::Keypoint;
use crate::features::site::Site;

/// A fit that has not settled by then rarely does. OpenCV allows as many.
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

fn difference(upper: &Patch, lower: &Patch) -> Patch {
    [0, 1, 2].map(|row| [0, 1, 2].map(|column| upper[row][column] - lower[row][column]))
}

/// trace² / determinant < `bound`, with a positive determinant.
fn is_corner(patch: &Patch, bound: f32) -> bool {
    let [xx, xy, yy] = curvature(patch);
    (xx + yy) * (xx + yy) < bound * (xx * yy - xy * xy)
}

/// `gaussian(x, y, level)` gives the values around a pixel. The result depends only on the sample where the fit
/// ends, so candidates that end on the same one give equal sites.
pub(super) fn refine(
    plan: &SiftPlan,
    octave_index: usize,
    [mut x, mut y, mut level]: [i32; 3],
    mut gaussian: impl FnMut(i32, i32, usize) -> Patch,
) -> Option<Site> {
    let options = &plan.options;
    let levels = options.levels as i32;
    let octave = &plan.octaves[octave_index];
    let inside = octave.bounds().grown(-BORDER);
    let mut moves = 0;
    loop {
        // Only the candidate itself must be an extremum. A level may cost a blur, so the cheap tests come first.
        let is_candidate = moves == 0;
        let lower = gaussian(x, y, level as usize);
        let upper = gaussian(x, y, level as usize + 1);
        let here = difference(&upper, &lower);
        if is_candidate && !is_corner(&here, plan.edge_bound(EDGE_SLACK)) {
            return None;
        }
        let below = difference(&lower, &gaussian(x, y, level as usize - 1));
        if is_candidate && !Cube([below, here, [[0.0; 3]; 3]]).is_extremum() {
            return None;
        }
        let above = difference(&gaussian(x, y, level as usize + 2), &upper);
        let discount = if level == levels { SEAM_DISCOUNT } else { 1.0 };
        if is_candidate && !Cube([below, here, above.map(|row| row.map(|value| discount * value))]).is_extremum() {
            return None;
        }

        let cube = Cube([below, here, above]);
        let mut offset = [0.0; 3];
        let mut peak = cube.centre();
        if options.subpixel {
            let fit = cube.fit();
            offset = fit.offset;
            peak = fit.value;
        }
        let step = offset.map(|offset| i32::from(offset > MOVE_BEYOND) - i32::from(offset < -MOVE_BEYOND));
        let next = [x + step[0], y + step[1], (level + step[2]).clamp(1, levels)];
        if next != [x, y, level] && moves < MOST_MOVES && inside.contains(next[0], next[1]) {
            [x, y, level] = next;
            moves += 1;
            continue;
        }

        // As in SiftGPU, the threshold grows with the brightness, and is whole from about mid-grey on.
        let mut threshold = plan.threshold();
        if options.darkness_adaptation {
            threshold *= (2.0 * lower[1][1] + DARKEST_SHARE).clamp(DARKEST_SHARE, 1.0);
        }
        let is_settled = offset.iter().all(|offset| offset.abs() < LARGEST_OFFSET);
        if !(is_settled && peak.abs() > threshold && is_corner(&here, plan.edge_bound(1.0))) {
            return None;
        }
        let sigma = options.sigma * ((level as f32 + offset[2]) / levels as f32).exp2();
        let keypoint = Keypoint {
            x: (x as f32 + offset[0]) * octave.pixel_size(),
            y: (y as f32 + offset[1]) * octave.pixel_size(),
            scale: sigma * octave.pixel_size(),
            angle: 0.0,
            response: peak.abs(),
            sign: if options.sign { peak.signum() } else { 0.0 },
        };
        return Some(Site::on_level(keypoint, octave_index, level as usize));
    }
}
