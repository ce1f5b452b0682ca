//! One block of the picture, from the layers that show in it. Twin: `block.slang`.
//!
//! Blending in bands (Burt and Adelson 1983) is linear, so its result is the plain composite C plus the blend of the
//! differences Iᵢ − C. Those are zero wherever images agree, and outside an image they are continued from within, so
//! that its edge leaves no halo. The finest band is each pixel's own, so all else is done at half the resolution.

use rayon::prelude::*;

use super::super::plane::Plane;
use super::layer::{Layer, Window};
use super::seams::Chosen;
use crate::image::FromF64;

/// Of a pixel that no layer covers.
const NOBODY: u16 = u16::MAX;

/// What a block is made from on either device, beside its layers.
pub(super) struct Plan<'a> {
    /// With the margin that blending reads, on multiples of the coarsest band's step.
    pub window: Window,
    /// Without it.
    pub inner: Window,
    /// Where an image does not cover a pixel that it is chosen for, the first that does has it.
    pub chosen: Chosen,
    /// For each image and channel.
    pub gains: &'a [Vec<f32>],
    pub channels: usize,
    /// Zero, or two or more.
    pub bands: usize,
    /// The value of a pixel that no image covers.
    pub fill: f64,
}

impl Plan<'_> {
    /// The part of the window that the levels of a layer span.
    pub fn pyramid_window(&self, layer: &Window) -> Window {
        layer.grown(margin(self.bands) / 2).aligned(1 << self.bands).within(&self.window).expect("it holds the layer")
    }
}

pub(super) struct Block<'a, T> {
    plan: &'a Plan<'a>,
    layers: &'a [Layer<T>],
    /// For each pixel, the place of a layer.
    owners: Vec<u16>,
}

/// A layer at half the resolution and below.
struct Pyramids {
    /// In canvas pixels.
    window: Window,
    /// For each level, the share of the pixels that the layer owns.
    weights: Vec<Plane>,
    /// For each channel and level, the mean of Iᵢ − C over the pixels that it covers.
    differences: Vec<Vec<Plane>>,
}

/// The pixels around a block that `bands` read.
pub(super) fn margin(bands: usize) -> isize {
    4 << bands
}

impl<'a, T: FromF64> Block<'a, T> {
    pub fn new(plan: &'a Plan<'a>, layers: &'a [Layer<T>]) -> Self {
        let window = &plan.window;
        let mut owners = vec![NOBODY; window.area()];
        for (place, layer) in (0..NOBODY).zip(layers) {
            let columns = &layer.window.columns;
            for (y, depths) in layer.window.rows.clone().zip(layer.depths.chunks(columns.len())) {
                let row = &mut owners[window.place(columns.start, y)..];
                let [left, _] = window.corner_of(&layer.window);
                let chosen = plan.chosen.row((y - window.rows.start) as usize).skip(left);
                for ((owner, &depth), chosen) in row.iter_mut().zip(depths).zip(chosen) {
                    if depth > 0.0 && (*owner == NOBODY || chosen == layer.image) {
                        *owner = place;
                    }
                }
            }
        }
        Self { plan, layers, owners }
    }

    #[inline]
    fn pixel(&self, layer: &'a Layer<T>, x: isize, y: isize) -> &'a [T] {
        &layer.samples[layer.window.place(x, y) * self.plan.channels..][..self.plan.channels]
    }

    /// The samples of the block without its margin.
    pub fn finish(&self) -> Vec<T> {
        let Plan { ref inner, bands, fill, .. } = *self.plan;
        let is_plain = |layer: &Layer<T>| self.plan.gains[layer.image].iter().all(|&gain| gain == 1.0);
        let corrections = if bands > 0 && self.layers.len() > 1 { self.corrections(bands) } else { Vec::new() };
        let mut samples = vec![T::nearest_to(fill); self.plan.channels * inner.area()];
        let rows = samples.par_chunks_mut(self.plan.channels * inner.columns.len()).zip(inner.rows.clone());
        rows.for_each(|(row, y)| {
            let owners = &self.owners[self.plan.window.place(inner.columns.start, y)..][..inner.columns.len()];
            let mut start = inner.columns.start;
            for run in owners.chunk_by(|one, other| one == other) {
                let out = &mut row[(start - inner.columns.start) as usize * self.plan.channels..]
                    [..run.len() * self.plan.channels];
                if let Some(layer) = self.layers.get(usize::from(run[0])) {
                    out.copy_from_slice(
                        &layer.samples[layer.window.place(start, y) * self.plan.channels..][..out.len()],
                    );
                    let correction = corrections.get(usize::from(run[0]));
                    if correction.is_some() || !is_plain(layer) {
                        correct(out, &self.plan.gains[layer.image], correction, [start, y]);
                    }
                }
                start += run.len() as isize;
            }
        });
        samples
    }

    /// For each layer a window, and for each channel what its own pixels there get added, at half the resolution.
    fn corrections(&self, bands: usize) -> Vec<(Window, Vec<Plane>)> {
        let pyramids: Vec<Pyramids> =
            (0..self.layers.len()).into_par_iter().map(|place| self.pyramids(place, bands)).collect();
        let sum_at = |level: usize, term: &dyn Fn(&Pyramids) -> Plane| {
            let mut sum = Plane::zeros(self.plan.window.size().map(|length| length >> (level + 1)));
            for each in &pyramids {
                let term = term(each);
                let [left, top] = self.offset(&each.window, level);
                for y in 0..term.height {
                    sum.row_mut(top + y)[left..].iter_mut().zip(term.row(y)).for_each(|(sum, value)| *sum += value);
                }
            }
            sum
        };
        let totals = Vec::from_iter((0..bands).map(|level| sum_at(level, &|each| each.weights[level].clone())));
        let blend = |channel: usize| {
            let mut blended: Option<Plane> = None;
            for level in (0..bands).rev() {
                let weighted =
                    sum_at(level, &|each| each.band(channel, level).combined(&each.weights[level], |a, b| a * b));
                let band = weighted.combined(&totals[level], quotient);
                blended = Some(match blended {
                    Some(coarser) => coarser.doubled(band.size()).combined(&band, |low, high| low + high),
                    None => band,
                });
            }
            blended
        };
        let blended: Vec<Plane> = (0..self.plan.channels).into_par_iter().filter_map(blend).collect();

        let of_layer = |Pyramids { window, differences, .. }: Pyramids| {
            let [left, top] = self.offset(&window, 0);
            let mut planes = Vec::from_iter(differences.into_iter().map(|mut levels| levels.swap_remove(0)));
            for (own, blended) in planes.iter_mut().zip(&blended) {
                for y in 0..own.height {
                    own.row_mut(y)
                        .iter_mut()
                        .zip(&blended.row(top + y)[left..])
                        .for_each(|(own, all)| *own = all - *own);
                }
            }
            (window, planes)
        };
        pyramids.into_iter().map(of_layer).collect()
    }

    /// Of the corner of `part`, in the pixels of a level.
    fn offset(&self, part: &Window, level: usize) -> [usize; 2] {
        self.plan.window.corner_of(part).map(|at| at >> (level + 1))
    }

    fn pyramids(&self, place: usize, bands: usize) -> Pyramids {
        let layer = &self.layers[place];
        let window = self.plan.pyramid_window(&layer.window);
        let empty = Plane::zeros(window.size().map(|length| length / 2));
        let (mut owned, mut covered, mut sums) = (empty.clone(), empty.clone(), vec![empty; self.plan.channels]);
        let columns = &layer.window.columns;
        for (y, depths) in layer.window.rows.clone().zip(layer.depths.chunks(columns.len())) {
            let owners = &self.owners[self.plan.window.place(columns.start, y)..];
            let row_start = (y - window.rows.start) as usize / 2 * owned.width;
            for ((x, &owner), _) in columns.clone().zip(owners).zip(depths).filter(|(_, depth)| **depth > 0.0) {
                let cell = row_start + (x - window.columns.start) as usize / 2;
                covered.values[cell] += 1.0;
                if usize::from(owner) == place {
                    owned.values[cell] += 1.0;
                    continue;
                }
                let other = &self.layers[usize::from(owner)];
                let [own, theirs] =
                    [layer, other].map(|each| self.pixel(each, x, y).iter().zip(&self.plan.gains[each.image]));
                let evened = |(&sample, gain): (&T, &f32)| sample.into() as f32 * gain;
                for ((sum, own), theirs) in sums.iter_mut().zip(own).zip(theirs) {
                    sum.values[cell] += evened(own) - evened(theirs);
                }
            }
        }
        let levels =
            |plane: Plane| Vec::from_iter(std::iter::successors(Some(plane), |finer| Some(finer.halved())).take(bands));
        let covered = levels(covered);
        let means =
            |sums| levels(sums).into_iter().zip(&covered).map(|(sum, count)| sum.combined(count, quotient)).collect();
        let mut differences: Vec<Vec<Plane>> = sums.into_iter().map(means).collect();
        // Interpolation reads one cell beyond the edge of the layer.
        for levels in &mut differences {
            let continued = levels[1].doubled(levels[0].size());
            let cells = levels[0].values.iter_mut().zip(continued.values).zip(&covered[0].values);
            cells.filter(|(_, count)| **count == 0.0).for_each(|((own, coarser), _)| *own = coarser);
        }
        Pyramids { window, weights: levels(owned), differences }
    }
}

impl Pyramids {
    /// What a level has and the next lacks.
    fn band(&self, channel: usize, level: usize) -> Plane {
        let own = &self.differences[channel][level];
        match self.differences[channel].get(level + 1) {
            Some(coarser) => coarser.doubled(own.size()).combined(own, |low, value| value - low),
            None => own.clone(),
        }
    }
}

fn quotient(sum: f32, weight: f32) -> f32 {
    if weight > 0.0 { sum / weight } else { 0.0 }
}

/// Applies the gains and the correction to a run of pixels, of which the first is at `[x, y]`.
fn correct<T: FromF64>(run: &mut [T], gains: &[f32], correction: Option<&(Window, Vec<Plane>)>, [x, y]: [isize; 2]) {
    let count = run.len() / gains.len();
    let mut added = vec![0.0; count];
    for (channel, &gain) in gains.iter().enumerate() {
        if let Some((window, planes)) = correction {
            let [left, y] = [x - window.columns.start, y - window.rows.start].map(|at| at as usize);
            // A pixel is a quarter of a cell from the centre of its own, toward the next.
            let plane = &planes[channel];
            let cells = |at: usize, length: usize| [at / 2, ((at / 2 + 2 * (at % 2)).max(1) - 1).min(length - 1)];
            let [near, far] = cells(y, plane.height).map(|y| plane.row(y));
            for (value, x) in added.iter_mut().zip(left..) {
                let [own, next] = cells(x, plane.width).map(|x| 0.75 * near[x] + 0.25 * far[x]);
                *value = 0.75 * own + 0.25 * next;
            }
        }
        for (sample, &value) in run[channel..].iter_mut().step_by(gains.len()).zip(&added) {
            *sample = T::nearest_to((*sample).into() * f64::from(gain) + f64::from(value));
        }
    }
}
