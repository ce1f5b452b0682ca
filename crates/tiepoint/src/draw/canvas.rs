//! The surface that all pictures are drawn on.

use tiny_skia::{Color, FillRule, Paint, Path, PathBuilder, Pixmap, Stroke, Transform};

use crate::image::{Grey, each_sample_type};
use crate::{Error, Image, Result, Sample};

/// Red, green, blue and opacity.
pub(crate) type Colour = [u8; 4];

/// What shows between images and where they have no data.
const BACKGROUND: [u8; 3] = [24, 24, 28];
const LONGEST_SIDE: usize = 4096;
const SHORTEST_LONG_SIDE: usize = 64;
/// Shapes that reach farther than this are left out; the rasteriser works in fixed point.
const FARTHEST_POINT: f32 = 1e6;

/// Where an image lies on a canvas.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub left: usize,
    pub top: usize,
    /// Canvas pixels for each pixel of the image.
    pub zoom: f64,
}

impl Placement {
    /// The zoom at which a picture of `width × height` pixels has a size that viewers can show.
    pub fn fitting_zoom(width: usize, height: usize) -> f64 {
        let side = width.max(height);
        side.clamp(SHORTEST_LONG_SIDE, LONGEST_SIDE) as f64 / side as f64
    }

    /// The canvas pixels that `pixels` of the image cover.
    pub fn length(&self, pixels: usize) -> usize {
        ((pixels as f64 * self.zoom).round() as usize).max(1)
    }

    /// The canvas position of a position in the image.
    pub fn point(&self, [x, y]: [f64; 2]) -> [f32; 2] {
        [self.left as f64 + (x + 0.5) * self.zoom, self.top as f64 + (y + 0.5) * self.zoom].map(|value| value as f32)
    }
}

/// Positions on a canvas have the top-left corner of the first pixel at (0, 0).
pub(crate) struct Canvas {
    pixmap: Pixmap,
    /// The width of lines in pixels, which starts out suited to the size of the canvas.
    pub line_width: f32,
}

impl Canvas {
    pub fn new(width: usize, height: usize) -> Result<Self> {
        let fits = width.saturating_mul(height) <= 1 << 28;
        let mut pixmap = fits
            .then(|| Pixmap::new(width as u32, height as u32))
            .flatten()
            .ok_or_else(|| Error::InvalidInput(format!("a picture of {width} × {height} pixels cannot be drawn")))?;
        pixmap.fill(Color::from_rgba8(BACKGROUND[0], BACKGROUND[1], BACKGROUND[2], 255));
        Ok(Self { pixmap, line_width: (width.max(height) as f32 / 1400.0).max(1.0) })
    }

    /// A canvas that shows `images` in a row, and where each lies.
    pub fn showing<const N: usize>(images: [&Image<'_>; N]) -> Result<(Self, [Placement; N])> {
        let tallest = images.iter().map(|image| image.height()).max().unwrap_or(1);
        let zoom = Placement::fitting_zoom(images.iter().map(|image| image.width()).sum(), tallest);
        let mut next = Placement { left: 0, top: 0, zoom };
        let placements = images.map(|image| {
            let placement = next;
            next.left += next.length(image.width());
            placement
        });
        let mut canvas = Self::new(next.left, next.length(tallest))?;
        images.iter().zip(placements).for_each(|(image, placement)| canvas.paste(image, placement));
        Ok((canvas, placements))
    }

    /// Shows an image of any type, from its black to its white.
    pub fn paste(&mut self, image: &Image<'_>, placement: Placement) {
        each_sample_type!(image.samples(), values => self.paste_samples(image, values, placement));
    }

    /// Each canvas pixel is the mean of the image's pixels under it.
    fn paste_samples<T: Sample>(&mut self, image: &Image<'_>, values: &[T], placement: Placement) {
        let ((black, white), channels) = (Grey::range_of(image), image.channels());
        let spans = |pixels: usize| {
            let length = placement.length(pixels);
            (0..length).map(move |at| at * pixels / length..((at + 1) * pixels / length).max(at * pixels / length + 1))
        };
        let colour = |pixel: &[T]| {
            let rgb = [0, 1, 2].map(|channel| -> f64 { pixel[if channels < 3 { 0 } else { channel }].into() });
            let is_clear = channels % 2 == 0 && pixel[channels - 1].into() == 0.0;
            if is_clear || !rgb.iter().all(|value| value.is_finite()) {
                return BACKGROUND.map(f64::from);
            }
            rgb.map(|value| ((value - black) * (255.0 / (white - black))).clamp(0.0, 255.0))
        };
        let (columns, width): (Vec<_>, _) = (spans(image.width()).collect(), self.pixmap.width() as usize);
        let lines = self.pixmap.data_mut().as_chunks_mut::<4>().0.chunks_exact_mut(width).skip(placement.top);
        for (line, rows) in lines.zip(spans(image.height())) {
            for (out, columns) in line.iter_mut().skip(placement.left).zip(&columns) {
                let mut sum = [0.0; 3];
                for y in rows.clone() {
                    let row = &values[y * image.stride()..][columns.start * channels..columns.end * channels];
                    for rgb in row.chunks_exact(channels).map(colour) {
                        sum = [sum[0] + rgb[0], sum[1] + rgb[1], sum[2] + rgb[2]];
                    }
                }
                out[..3].copy_from_slice(&sum.map(|sum| (sum / (rows.len() * columns.len()) as f64 + 0.5) as u8));
            }
        }
    }

    /// Joins `points` with straight lines.
    pub fn line(&mut self, points: &[[f32; 2]], colour: Colour) {
        let mut path = PathBuilder::new();
        for (index, &[x, y]) in points.iter().enumerate() {
            if index == 0 { path.move_to(x, y) } else { path.line_to(x, y) }
        }
        self.stroke(path.finish(), colour);
    }

    pub fn circle(&mut self, [x, y]: [f32; 2], radius: f32, colour: Colour) {
        self.stroke(PathBuilder::from_circle(x, y, radius), colour);
    }

    /// A filled circle.
    pub fn dot(&mut self, [x, y]: [f32; 2], radius: f32, colour: Colour) {
        if let Some(path) = PathBuilder::from_circle(x, y, radius).filter(is_near) {
            self.pixmap.fill_path(&path, &paint(colour), FillRule::Winding, Transform::identity(), None);
        }
    }

    fn stroke(&mut self, path: Option<Path>, colour: Colour) {
        if let Some(path) = path.filter(is_near) {
            let stroke = Stroke { width: self.line_width, ..Stroke::default() };
            self.pixmap.stroke_path(&path, &paint(colour), &stroke, Transform::identity(), None);
        }
    }

    pub fn finish(self) -> Result<Image<'static>> {
        let pixels = self.pixmap.data().as_chunks::<4>().0;
        let rgb: Vec<[u8; 3]> = pixels.iter().map(|&[red, green, blue, _]| [red, green, blue]).collect();
        Image::new(self.pixmap.width() as usize, self.pixmap.height() as usize, 3, rgb.into_flattened())
    }
}

fn is_near(path: &Path) -> bool {
    path.points().iter().all(|point| point.x.abs() < FARTHEST_POINT && point.y.abs() < FARTHEST_POINT)
}

fn paint([red, green, blue, alpha]: Colour) -> Paint<'static> {
    let mut paint = Paint::default();
    paint.set_color_rgba8(red, green, blue, alpha);
    paint
}
