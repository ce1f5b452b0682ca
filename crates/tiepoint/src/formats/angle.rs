//! Angles as files have them.

use std::f32::consts::TAU;

/// An angle of any size, from 0 up to 2π.
pub(super) fn wrap_angle(angle: f32) -> f32 {
    // Adding 0 turns −0 into 0.
    let wrapped = angle.rem_euclid(TAU) + 0.0;
    // A tiny negative angle rounds up to 2π itself.
    if wrapped == TAU { 0.0 } else { wrapped }
}
