//! Guided matching on the CPU: the geometry is tested for all pairs, and distances only for the few that pass.

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::Set;
use super::guide::{Gate, Test};
use super::neighbours::{Columns, Nearest};
use crate::{DescriptorValues, Engine, Result};

const BAND: usize = 256;
/// Columns are padded to the widest vector.
const LANES: usize = 16;

/// The two nearest of each row of the first set. Call it on the engine's threads.
pub(super) fn search(engine: &Engine, sets: [Set; 2], gate: &Gate) -> Result<Vec<Nearest>> {
    let (values, length) = (super::dense::values(sets)?, sets[0].descriptors.dimension());
    let signs = [sets[0].signs()?, sets[1].signs()?];
    let padded = sets[1].len().next_multiple_of(LANES);
    // NaN fails every test, and so stands for padding and for zero descriptors.
    let mut probes = [(); 4].map(|()| vec![f32::NAN; padded]);
    for (column, probe) in gate.probes[1].iter().enumerate().filter(|&(column, _)| !is_zero(values.1, length, column)) {
        probes.iter_mut().zip(probe).for_each(|(entries, &entry)| entries[column] = entry);
    }
    let mut nearest = vec![Nearest::NONE; sets[0].len()];
    let bands = nearest.par_chunks_mut(BAND).enumerate().try_fold(
        || Columns::new(padded),
        |mut best, (band, nearest)| {
            engine.checkpoint()?;
            let mut allowed = Vec::new();
            for (row, nearest) in (band * BAND..).zip(nearest).filter(|&(row, _)| !is_zero(values.0, length, row)) {
                dispatch!(engine.simd(), simd => {
                    list_allowed(simd, gate, gate.probes[0][row], &probes, &mut allowed);
                    for &column in &allowed {
                        if signs[0][row] * signs[1][column] >= 0 {
                            let rank = rank(values, length, row, column);
                            nearest.offer(column as u32, rank);
                            if (rank as i32) < best.rank[column] {
                                (best.rank[column], best.row[column]) = (rank as i32, row as i32);
                            }
                        }
                    }
                });
            }
            Ok(best)
        },
    );
    let best = bands.try_reduce_with(|earlier, later| Ok(earlier.merge(later))).transpose()?;
    best.inspect(|best| best.mark_mutual(&mut nearest));
    Ok(nearest)
}

fn is_zero(values: DescriptorValues, length: usize, row: usize) -> bool {
    match values {
        DescriptorValues::U8(values) => values[row * length..][..length].iter().all(|&value| value == 0),
        DescriptorValues::F32(values) => values[row * length..][..length].iter().all(|&value| value == 0.0),
    }
}

#[inline(always)]
fn list_allowed<S: Simd>(simd: S, gate: &Gate, own: [f32; 4], probes: &[Vec<f32>; 4], allowed: &mut Vec<usize>) {
    allowed.clear();
    let (lanes, bounds) = (S::f32s::LEN, gate.bounds);
    let [xs, ys, zs, ws] = probes.each_ref().map(|entries| entries.chunks_exact(lanes));
    for (chunk, ((x, y), (z, w))) in xs.zip(ys).zip(zs.zip(ws)).enumerate() {
        let (x, y) = (S::f32s::from_slice(simd, x), S::f32s::from_slice(simd, y));
        let (dx, dy) = (S::f32s::splat(simd, own[0]) - x, y - own[1]);
        let passes = match gate.test {
            Test::Distance => dx.mul_add(dx, dy * dy).simd_le(bounds[0]),
            Test::Sampson => {
                let residual = x.mul_add(own[0], y.mul_add(own[1], own[2]));
                (residual * residual).simd_le((S::f32s::from_slice(simd, w) + own[3]) * bounds[0])
            }
            Test::Stereo => {
                let scale = S::f32s::from_slice(simd, z);
                let is_alike = scale.min(own[2]).simd_ge(scale.max(own[2]) * bounds[3]);
                dy.abs().simd_le(bounds[0]) & dx.simd_ge(bounds[1]) & dx.simd_le(bounds[2]) & is_alike
            }
        };
        let mut bits = passes.to_bitmask();
        while bits != 0 {
            allowed.push(chunk * lanes + bits.trailing_zeros() as usize);
            bits &= bits - 1;
        }
    }
}

#[inline(always)]
fn rank(values: (DescriptorValues, DescriptorValues), length: usize, row: usize, column: usize) -> u32 {
    let (row, column) = (row * length..(row + 1) * length, column * length..(column + 1) * length);
    match values {
        (DescriptorValues::U8(first), DescriptorValues::U8(second)) => {
            let differences =
                first[row].iter().zip(&second[column]).map(|(&a, &b)| i32::from(i16::from(a) - i16::from(b)));
            differences.map(|difference| difference * difference).sum::<i32>() as u32
        }
        (DescriptorValues::F32(first), DescriptorValues::F32(second)) => {
            let mut sums = [0.0; LANES];
            for (first, second) in first[row].chunks(LANES).zip(second[column].chunks(LANES)) {
                sums.iter_mut().zip(first.iter().zip(second)).for_each(|(sum, (a, b))| *sum += (a - b) * (a - b));
            }
            sums.iter().sum::<f32>().to_bits()
        }
        _ => unreachable!("the element types were checked"),
    }
}
