//! Stitching and rendering mosaics.

use std::path::PathBuf;

use numpy::PyReadonlyArray2;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tiepoint::{
    Detector, Images, MosaicLayout, MosaicLink, MosaicView, ReadOptions, RenderOptions, StitchOptions, draw,
};

use crate::arrays::{Matrix, Table, rows, to_table};
use crate::call::compute_watched;
use crate::engines::engine_for;
use crate::errors::raise;
use crate::image::{HostImage, to_array};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(draw_layout, module)?)?;
    module.add_function(wrap_pyfunction!(image_files, module)?)?;
    module.add_function(wrap_pyfunction!(mosaic_points, module)?)?;
    module.add_function(wrap_pyfunction!(render_mosaic, module)?)?;
    module.add_function(wrap_pyfunction!(save_positions, module)?)?;
    module.add_function(wrap_pyfunction!(stitch, module)?)
}

#[derive(FromPyObject)]
enum Source<'py> {
    File(PathBuf),
    Array(HostImage<'py>),
}

#[derive(FromPyObject)]
enum Positions {
    File(PathBuf),
    Points(Vec<[f64; 2]>),
}

/// A view is a matrix, a distortion and a size.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct LayoutFields {
    views: Vec<Option<(Matrix, f64, [usize; 2])>>,
    projection: String,
    scale: f64,
}

impl LayoutFields {
    fn new(layout: &MosaicLayout) -> Self {
        let views = layout.views().iter().map(|view| view.map(|view| (view.matrix(), view.distortion(), view.size())));
        Self { views: views.collect(), projection: layout.projection().to_string(), scale: layout.scale() }
    }

    fn layout(self) -> PyResult<MosaicLayout> {
        let view = |(matrix, distortion, size)| MosaicView::new(&matrix, distortion, size);
        let views = self.views.into_iter().map(|each| each.map(view).transpose()).collect::<Result<_, _>>();
        MosaicLayout::new(views.map_err(raise)?, self.projection.parse().map_err(raise)?, self.scale).map_err(raise)
    }
}

/// Two images, the error, and whether it is dropped.
type LinkFields = (usize, usize, f64, bool);

#[derive(IntoPyObject)]
struct MosaicFields {
    layout: LayoutFields,
    size: [usize; 2],
    model: String,
    focal_lengths: Vec<Option<f64>>,
    links: Vec<LinkFields>,
    groups: Vec<Vec<usize>>,
    ambiguous: Vec<[usize; 2]>,
    names: Vec<String>,
    text: String,
}

fn images_of<'a>(sources: &'a [Source<'_>]) -> PyResult<Images<'a>> {
    let mut images = Images::default();
    for source in sources {
        match source {
            Source::File(path) => images.push_file(path),
            Source::Array(array) => images.push(array.image()?),
        }
    }
    Ok(images)
}

/// Those of a folder, or the file itself.
#[pyfunction]
fn image_files(path: PathBuf) -> PyResult<Vec<PathBuf>> {
    Ok(Images::open([path]).map_err(raise)?.files().cloned().collect())
}

#[pyfunction]
fn stitch(
    sources: Vec<Source<'_>>,
    positions: Option<Positions>,
    method: &str,
    progress: Option<Py<PyAny>>,
    device: &str,
    keywords: &Bound<'_, PyDict>,
) -> PyResult<MosaicFields> {
    let mut options = StitchOptions::default();
    let mut detector: Detector = method.parse().map_err(raise)?;
    let mut reading = ReadOptions::default();
    let engine = engine_for(device, keywords, &mut [&mut options, &mut detector, &mut reading])?;
    let images = images_of(&sources)?.read_options(reading);
    let mosaic = compute_watched(keywords.py(), &engine, |engine, watch| {
        let positions = match positions {
            Some(Positions::File(path)) => Some(images.read_positions(path)?),
            Some(Positions::Points(points)) => Some(points),
            None => None,
        };
        engine.stitch(&images, positions.as_deref(), &options.detector(detector), |it| {
            watch.report(progress.as_ref(), it)
        })
    })?;
    Ok(MosaicFields {
        text: mosaic.to_string(),
        layout: LayoutFields::new(&mosaic.layout),
        size: mosaic.layout.size(),
        model: mosaic.model.to_string(),
        focal_lengths: mosaic.layout.views().iter().map(|view| view.map(|view| view.focal_length())).collect(),
        links: mosaic.links.iter().map(|link| (link.images[0], link.images[1], link.error, link.is_dropped)).collect(),
        groups: mosaic.groups,
        ambiguous: mosaic.ambiguous,
        names: mosaic.names,
    })
}

/// With a path it saves, and gives nothing. Else it gives the picture, or one for each band.
#[pyfunction]
fn render_mosaic<'py>(
    layout: LayoutFields,
    sources: Vec<Source<'py>>,
    path: Option<PathBuf>,
    progress: Option<Py<PyAny>>,
    device: &str,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let mut options = RenderOptions::default();
    let mut reading = ReadOptions::default();
    let engine = engine_for(device, keywords, &mut [&mut options, &mut reading])?;
    let images = images_of(&sources)?.read_options(reading);
    let layout = layout.layout()?;
    let bands = compute_watched(keywords.py(), &engine, |engine, watch| {
        let report = |state| watch.report(progress.as_ref(), state);
        match path {
            Some(path) => engine.save_mosaic(&layout, &images, path, &options, report).map(|()| Vec::new()),
            None => Ok(engine.render(&layout, &images, &options, report)?.into_images()),
        }
    })?;
    bands.into_iter().map(|band| to_array(keywords.py(), band)).collect()
}

#[pyfunction]
fn mosaic_points<'py>(
    layout: LayoutFields,
    image: usize,
    points: PyReadonlyArray2<'py, f64>,
) -> PyResult<Table<'py, f64>> {
    let layout = layout.layout()?;
    let mapped: Option<Vec<[f64; 2]>> = rows(&points)?.iter().map(|&point| layout.transform(image, point)).collect();
    to_table(points.py(), &mapped.ok_or_else(|| PyValueError::new_err(format!("image {image} is not placed")))?)
}

#[pyfunction]
fn save_positions(layout: LayoutFields, names: Vec<String>, path: PathBuf) -> PyResult<()> {
    layout.layout()?.save_positions(&names, path).map_err(raise)
}

#[pyfunction]
fn draw_layout(py: Python<'_>, layout: LayoutFields, links: Vec<LinkFields>) -> PyResult<Bound<'_, PyAny>> {
    let link = |(first, second, error, is_dropped)| MosaicLink { images: [first, second], error, is_dropped };
    to_array(py, draw::layout(&layout.layout()?, &Vec::from_iter(links.into_iter().map(link))).map_err(raise)?)
}
