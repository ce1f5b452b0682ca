//! One image, resampled onto a part of the canvas on a GPU. Kernels: `layer.slang`.

use nalgebra::Vector3;

use super::super::layout::Projection;
use super::super::view::MosaicView;
use super::kernels::{Gathering, MOSAIC_GATHER, MOSAIC_TRACE, MosaicGather, MosaicTrace, Tracing};
use super::layer::{Resampler, Window};
use crate::device::{Buffer, Commands, Session};
use crate::error::Result;
use crate::image::{Image, Raster, WarpOptions, warp_by_device_flow};
use crate::matrix::scaling;

/// Interpolation reads up to this many pixels around a position, and a filter this many times the shrinking more.
const REACH: f64 = 3.0;
const FILTER_REACH: f64 = 1.2;

/// What the host makes ready of a layer, before it takes a session.
pub(super) struct Source {
    pub image: usize,
    pub window: Window,
    /// Only the part that the window sees, since a photo is much larger than a block.
    pub bands: Vec<Image<'static>>,
    columns: Vec<[f32; 4]>,
    rows: Vec<[f32; 4]>,
    tracing: Tracing,
    shrinking: f64,
    options: WarpOptions,
}

pub(super) struct DeviceLayer {
    /// A plane of floats for each channel.
    pub values: Buffer<u32>,
    /// Zero where the image does not cover a pixel, or has no data.
    pub covered: Buffer<u32>,
}

impl Source {
    /// For a `resampler` whose cells are the pixels of the canvas.
    pub fn new(resampler: &Resampler<'_>, image: usize, raster: &Raster, window: Window) -> Result<Self> {
        let layout = resampler.layout;
        let view = layout.views()[image].as_ref().expect("it has a window");
        let columns = Vec::from_iter(window.columns.clone().map(|x| layout.column_terms(x as f64)));
        let rows = Vec::from_iter(window.rows.clone().map(|y| layout.row_terms(y as f64)));
        let shrinking = resampler.pixels_a_cell(image);
        let [corner, size] = part_seen(view, &columns, &rows, REACH + FILTER_REACH * shrinking);

        // Far from the origin of a plane, the terms of a column and of a row are large and cancel. Floats would lose
        // the fraction, so the columns take what the first row has. On a sphere no term is large.
        let first_row = if layout.projection() == Projection::Sphere { 0.0 } else { rows[0].0 };
        let centre = view.centre();
        let to_centred = scaling(1.0, centre.map(|at| -at)) * view.to_pixels;
        let terms = |ray: Vector3<f64>, level: f64| (to_centred * ray).push(level).cast::<f32>().into();
        let column_terms = |&(right, ahead): &(f64, f64)| terms(Vector3::new(right, first_row, ahead), 0.0);
        let row_terms = |&(down, level): &(f64, f64)| terms(Vector3::new(0.0, down - first_row, 0.0), level);
        Ok(Self {
            image,
            bands: raster.images().iter().map(|band| band.part(corner, size)).collect::<Result<_>>()?,
            columns: columns.iter().map(column_terms).collect(),
            rows: rows.iter().map(row_terms).collect(),
            tracing: Tracing {
                size: window.size().map(|length| length as u32),
                half_sides: view.size.map(|length| length as f32 / 2.0),
                centre: [0, 1].map(|axis| (centre[axis] - corner[axis] as f64) as f32),
                bend: view.bend_factor() as f32,
                padding: 0,
            },
            window,
            shrinking,
            options: WarpOptions::default().interpolation(resampler.interpolation),
        })
    }

    /// Uploads it, and lists the work that makes its layer.
    pub fn resample(&self, session: &mut Session, commands: &mut Commands) -> Result<DeviceLayer> {
        let [width, height] = self.window.size();
        let flow = &session.allocate(width * height)?;
        let columns = &session.upload(&self.columns)?;
        let rows = &session.upload(&self.rows)?;
        commands.cover(
            &MOSAIC_TRACE,
            [width, height, 1],
            MosaicTrace { columns, rows, flow, parameters: self.tracing },
        );

        let channels = self.bands[0].channels();
        let values = session.allocate(width * height * channels * self.bands.len())?;
        let covered = session.allocate(width * height)?;
        let near = scaling(self.shrinking, [0.0; 2]);
        for (index, band) in self.bands.iter().enumerate() {
            let warped = warp_by_device_flow(session, commands, band, flow, near, (width, height), &self.options)?;
            let arguments = MosaicGather {
                samples: &warped.words,
                validity: warped.validity(),
                values: &values,
                covered: &covered,
                parameters: Gathering { layout: warped.layout(), first_channel: (index * channels) as u32 },
            };
            commands.cover(&MOSAIC_GATHER, [width, height, 1], arguments);
        }
        Ok(DeviceLayer { values, covered })
    }
}

/// The corner and the size of the pixels within `reach` of what a window with these terms sees. There is one at least.
///
/// What its rim sees encloses the rest, unless some of the rim lies behind the camera.
fn part_seen(view: &MosaicView, columns: &[(f64, f64)], rows: &[(f64, f64)], reach: f64) -> [[usize; 2]; 2] {
    let ends = |terms: &[(f64, f64)]| [terms[0], terms[terms.len() - 1]];
    let across = columns.iter().flat_map(|&column| ends(rows).map(|row| (column, row)));
    let down = rows.iter().flat_map(|&row| ends(columns).map(|column| (column, row)));
    let seen = |((right, ahead), (down, level)): ((f64, f64), (f64, f64))| {
        view.pixel(&Vector3::new(right * level, down, ahead * level))
    };
    let Some(corners) = across.chain(down).map(seen).collect() else { return [[0; 2], view.size] };
    let [least, greatest] = crate::align::Region { corners }.bounds();
    let nearest = |at: f64, axis: usize| (at as usize).min(view.size[axis] - 1);
    let first = [0, 1].map(|axis| nearest(least[axis] - reach, axis));
    [first, [0, 1].map(|axis| nearest(greatest[axis] + reach, axis) + 1 - first[axis])]
}
