//! From two images to the transform between them.

mod attempt;
mod options;
mod overlap;
mod photometric;
mod search;
#[cfg(test)]
mod tests;
mod view;

pub use self::options::AlignOptions;
use self::search::Search;
use crate::geometry::Family;
use crate::image::Grey;
use crate::matrix::{Matrix, to_rows, with_unit_corner};
use crate::{Engine, Image, Options, PointPairs, Result};

/// The transform between two images, and the matches that support it.
#[derive(Clone, Debug, PartialEq)]
pub struct Alignment {
    matrix: [[f64; 3]; 3],
    inliers: PointPairs,
    independent_inliers: usize,
    residual: f64,
    refined: bool,
}

impl Alignment {
    /// The matrix that maps the first image to the second, row by row. Its last entry is 1 where it can be.
    pub fn matrix(&self) -> [[f64; 3]; 3] {
        self.matrix
    }

    /// The matches that are within the threshold.
    pub fn inliers(&self) -> &PointPairs {
        &self.inliers
    }

    /// The evidence for the model: the inliers at distinct places whose keypoints also turn and grow as it says,
    /// before guided matching added more.
    pub fn independent_inliers(&self) -> usize {
        self.independent_inliers
    }

    /// The root mean square error of the inliers, in pixels of the second image.
    pub fn residual(&self) -> f64 {
        self.residual
    }

    /// Whether the model was polished on the pixels. That is given up where it would contradict the matches.
    pub fn refined(&self) -> bool {
        self.refined
    }
}

impl Engine {
    /// The transform that maps `first` to `second`, or [`Error::NoModel`](crate::Error::NoModel).
    ///
    /// ```no_run
    /// use tiepoint::{AlignOptions, Device, Engine, Image, WarpOptions};
    /// # fn example(a: Image, b: Image) -> tiepoint::Result<()> {
    /// let engine = Engine::new(Device::Auto)?;
    /// let alignment = engine.align(&a, &b, &AlignOptions::default().refine(true))?;
    /// let a_on_b = engine.warp(&a, &alignment.matrix(), (b.width(), b.height()), &WarpOptions::default())?;
    /// # Ok(()) }
    /// ```
    pub fn align(&self, first: &Image<'_>, second: &Image<'_>, options: &AlignOptions) -> Result<Alignment> {
        options.check()?;
        let greys = self.stage("grey", || [first, second].map(Grey::new));
        let found = Search::run(self, greys.each_ref(), options)?;
        let inliers = found.inlier_points()?;
        let mut alignment = Alignment {
            matrix: found.model.matrix(),
            independent_inliers: found.support,
            residual: found.model.residual(),
            refined: false,
            inliers,
        };
        if options.refine && !alignment.inliers.is_empty() {
            let refine =
                || photometric::refine(self, greys.each_ref(), options.model, &found.matrix(), &alignment.inliers);
            if let Some(matrix) = self.stage("refine", refine)? {
                alignment.adopt(&with_unit_corner(&matrix), &found.points, found.model.threshold())?;
            }
        }
        Ok(alignment)
    }
}

impl Alignment {
    /// Takes a polished matrix, unless it loses half of the inliers.
    fn adopt(&mut self, matrix: &Matrix, points: &PointPairs, threshold: f64) -> Result<()> {
        let error = |(&[x, y], &[u, v]): (&[f64; 2], &[f64; 2])| Family::HOMOGRAPHY.squared_error(matrix, [x, y, u, v]);
        let marks: Vec<bool> =
            points.first().iter().zip(points.second()).map(|pair| error(pair) <= threshold * threshold).collect();
        let inliers = attempt::select(points, &marks)?;
        if 2 * inliers.len() > self.inliers.len() {
            let residual =
                (inliers.first().iter().zip(inliers.second()).map(error).sum::<f64>() / inliers.len() as f64).sqrt();
            *self = Self { matrix: to_rows(matrix), inliers, residual, refined: true, ..*self };
        }
        Ok(())
    }
}
