//! The canvas of a mosaic, and where the images lie on it.

use std::f64::consts::{FRAC_PI_2, TAU};

use nalgebra::Vector3;

use super::view::MosaicView;
use crate::error::{Error, Result};
use crate::matrix::Matrix;
use crate::options::choice;

/// A canvas with more than this many times the pixels of all its images is nearly empty, or stretched beyond use.
const GREATEST_EMPTINESS: f64 = 100.0;
/// One of this many pixels is harmless in any case.
const HARMLESS_PIXELS: f64 = 1e8;
/// A pixel whose centre is this near to an image's edge is left out, so that rounding adds no empty row.
const EDGE: f64 = 1e-3;
/// A matrix times its inverse is nearer than this to the identity.
const ROUNDING: f64 = 1e-9;

choice! {
    /// The surface that a canvas is unrolled from.
    pub enum Projection as "projection" {
        /// Keeps lines straight.
        Plane = "plane",
        /// Keeps vertical lines straight, and holds a full circle.
        Cylinder = "cylinder",
        /// Longitude and latitude, which hold all directions.
        Sphere = "sphere",
    }
}

/// A canvas, and a view for each image that is placed.
///
/// The canvas pixel (x, y) has the coordinates (u, v) = ((x, y) + origin) / scale. They stand for the point (u, v, 1)
/// of the scene on a plane, (sin u, v, cos u) on a cylinder, and (sin u cos v, sin v, cos u cos v) on a sphere.
#[derive(Clone, Debug, PartialEq)]
pub struct MosaicLayout {
    views: Vec<Option<MosaicView>>,
    projection: Projection,
    scale: f64,
    origin: [f64; 2],
    size: [usize; 2],
}

impl MosaicLayout {
    /// With the least canvas that holds all views. One of absurd size is refused.
    pub fn new(views: Vec<Option<MosaicView>>, projection: Projection, scale: f64) -> Result<Self> {
        if !(scale > 0.0 && scale.is_finite()) {
            return Err(Error::option("scale", scale, "positive"));
        }
        let mut layout = Self { views, projection, scale, origin: [0.0; 2], size: [0; 2] };
        let boxes = Vec::from_iter((0..layout.views.len()).filter_map(|index| layout.bounds(index)));
        if boxes.is_empty() {
            return Err(Error::InvalidInput("no image is placed".into()));
        }
        let least = [0, 1].map(|axis| boxes.iter().map(|each| each[0][axis]).fold(f64::INFINITY, f64::min));
        let greatest = [0, 1].map(|axis| boxes.iter().map(|each| each[1][axis]).fold(f64::NEG_INFINITY, f64::max));
        layout.origin = least.map(|at| (at + EDGE).ceil());
        let mut size = [0, 1].map(|axis| ((greatest[axis] - EDGE).floor() - layout.origin[axis] + 1.0).max(1.0));
        let circle = (TAU * scale).round().max(1.0);
        if projection != Projection::Plane && size[0] >= circle {
            // A whole number of pixels goes around.
            layout.scale = circle / TAU;
            layout.origin[0] = (1.0 - circle) / 2.0;
            size[0] = circle;
        }
        let pixels: f64 = layout.views.iter().flatten().map(|view| view.size[0] as f64 * view.size[1] as f64).sum();
        let area = size[0] * size[1];
        if !area.is_finite() || !least.iter().chain(&greatest).all(|at| at.is_finite()) {
            let advice = "take a rounder projection, which needs the model turning";
            return Err(Error::InvalidInput(format!(
                "the images reach beyond the horizon of a {projection}; {advice}"
            )));
        }
        if area > HARMLESS_PIXELS.max(GREATEST_EMPTINESS * pixels) {
            let cause = format!("a canvas of {} × {} is absurd for images of {pixels} pixels in all", size[0], size[1]);
            return Err(Error::InvalidInput(format!("{cause}; check the positions, the model and the projection")));
        }
        layout.size = size.map(|length| length as usize);
        Ok(layout)
    }

    /// None for an image that is not placed.
    pub fn views(&self) -> &[Option<MosaicView>] {
        &self.views
    }

    /// The surface.
    pub fn projection(&self) -> Projection {
        self.projection
    }

    /// Canvas pixels for each pixel of a flat scene, or for each radian of a panorama.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// Canvas pixels for each pixel of the images, if the scene is flat. A flat scene is measured in the pixels of one
    /// image, whose view is thus a shift.
    pub(super) fn flat_scale(&self) -> Option<f64> {
        let is_shift = |view: &MosaicView| (view.to_scene - Matrix::identity()).columns(0, 2).amax() < ROUNDING;
        let is_flat = self.projection == Projection::Plane && self.views.iter().flatten().any(is_shift);
        is_flat.then_some(self.scale)
    }

    /// The width and height of the canvas.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// Whether the right edge of the canvas meets its left.
    pub fn is_full_circle(&self) -> bool {
        self.projection != Projection::Plane && self.size[0] as f64 > TAU * self.scale - 0.5
    }

    /// Where a point of an image lies on the canvas. None if there is no such image, or it is not placed.
    pub fn transform(&self, image: usize, point: [f64; 2]) -> Option<[f64; 2]> {
        let [x, y] = self.unrolled(self.views.get(image)?.as_ref()?, point);
        let x = if self.is_full_circle() { (x + 0.5).rem_euclid(self.size[0] as f64) - 0.5 } else { x };
        Some([x, y])
    }

    /// The edge of an image on the canvas, in one piece even where it leaves a full circle.
    pub(crate) fn outline(&self, image: usize) -> Vec<[f64; 2]> {
        let Some(view) = &self.views[image] else { return Vec::new() };
        view.outline().into_iter().map(|point| self.unrolled(view, point)).collect()
    }

    /// Within half a circle of the view's centre. It is infinite beyond the horizon of a plane.
    pub(super) fn unrolled(&self, view: &MosaicView, point: [f64; 2]) -> [f64; 2] {
        let ray = view.ray(point);
        let heading = view.axis().x.atan2(view.axis().z);
        let longitude = heading + (ray.x.atan2(ray.z) - heading + TAU / 2.0).rem_euclid(TAU) - TAU / 2.0;
        let coordinates = match self.projection {
            Projection::Plane if ray.z > 0.0 => [ray.x / ray.z, ray.y / ray.z],
            Projection::Plane => [f64::INFINITY; 2],
            Projection::Cylinder => [longitude, ray.y / ray.x.hypot(ray.z)],
            Projection::Sphere => [longitude, ray.y.atan2(ray.x.hypot(ray.z))],
        };
        [0, 1].map(|axis| coordinates[axis] * self.scale - self.origin[axis])
    }

    /// The least and the greatest canvas coordinates of an image that is placed.
    pub(super) fn bounds(&self, image: usize) -> Option<[[f64; 2]; 2]> {
        let view = self.views[image].as_ref()?;
        let mut points = self.outline(image);
        for pole in [-1.0, 1.0] {
            let is_seen = view.pixel(&Vector3::new(0.0, pole, 0.0)).is_some_and(|pixel| view.depth(pixel) > 0.0);
            if is_seen && self.projection != Projection::Plane {
                let latitude = if self.projection == Projection::Sphere { FRAC_PI_2 } else { f64::INFINITY };
                let [x, _] = self.unrolled(view, view.centre());
                let y = pole * latitude * self.scale - self.origin[1];
                points.extend([-0.5, 0.5].map(|turns| [x + turns * TAU * self.scale, y]));
            }
        }
        Some(crate::align::Region { corners: points }.bounds())
    }

    /// The terms (a, b) of a column, for the point (a c, d, b c) of the scene.
    pub(super) fn column_terms(&self, x: f64) -> (f64, f64) {
        let u = (x + self.origin[0]) / self.scale;
        if self.projection == Projection::Plane { (u, 1.0) } else { u.sin_cos() }
    }

    /// Likewise (d, c) of a row.
    pub(super) fn row_terms(&self, y: f64) -> (f64, f64) {
        let v = (y + self.origin[1]) / self.scale;
        if self.projection == Projection::Sphere { v.sin_cos() } else { (v, 1.0) }
    }
}
