//! From what a rung found to the answer: polishing, the choice of the model, and the deformation.

use super::ladder::{Found, Ladder};
use super::prior::Prior;
use super::region::{Region, Sizes, distance};
use super::selection::Fitted;
use super::ties::Tie;
use super::{AlignOptions, Alignment, elastic, photometric};
use crate::error::{Error, Result};
use crate::geometry::PointPairs;
use crate::matrix::{Matrix, from_rows, inverse, project, to_rows, with_unit_corner};

/// Edges lie a little differently under another sensor. That moves blocks alike by up to about this many pixels.
const BLOCK_BIAS: f64 = 0.2;
/// A result may pass `max_shift` by this many pixels, so that a bound of zero can be met.
const ROUNDING: f64 = 0.01;

impl Found {
    /// The answer, with the model that the ties support.
    pub fn into_alignment(self, sizes: Sizes, prior: &Prior, options: &AlignOptions) -> Result<Alignment> {
        let threshold = options.robust.transfer_threshold();
        let selected = self.fitted.select(sizes, threshold);
        if options.robust.refuse && !prior.allows(sizes, &selected.matrix, ROUNDING) {
            return Err(Error::NoModel("the transform that fits moves the overlap by more than max_shift".into()));
        }
        let inliers = self.within_threshold(&selected.matrix);
        let uncertainty = selected.uncertainty.max(self.fitted.shortfall(&selected.matrix, sizes, threshold));
        let mut alignment = Alignment {
            model: selected.model,
            matrix: to_rows(&with_unit_corner(&selected.matrix)),
            deformation: None,
            rung: self.rung,
            inliers: PointPairs::default(),
            independent_inliers: self.independent_inliers,
            residual: 0.0,
            uncertainty: uncertainty.hypot(if self.is_by_area { BLOCK_BIAS } else { 0.0 }),
            alternative: self.rival.map(|rival| to_rows(&with_unit_corner(&rival))),
            map_shift: None,
            refined: false,
        };
        alignment.set_inliers(&inliers)?;
        Ok(alignment)
    }

    fn within_threshold(&self, matrix: &Matrix) -> Vec<Tie> {
        self.pairs.iter().filter(|tie| tie.residual(matrix).norm() <= self.threshold).copied().collect()
    }
}

impl Alignment {
    fn set_inliers(&mut self, ties: &[Tie]) -> Result<()> {
        let squares: f64 = ties.iter().map(|tie| distance(self.transform(tie.first), tie.second).powi(2)).sum();
        self.residual = (squares / ties.len().max(1) as f64).sqrt();
        self.inliers = Tie::points(ties)?;
        Ok(())
    }
}

impl Ladder<'_> {
    pub fn finish(&self, mut found: Found) -> Result<Alignment> {
        let sizes = self.sizes();
        let is_refined = self.options.refine && self.engine.stage("refine", || self.refine(&mut found))?;
        let mut alignment = found.into_alignment(sizes, &self.prior, self.options)?;
        alignment.refined = is_refined;

        let matrix = from_rows(&alignment.matrix);
        let overlap = Region::overlap(sizes, &matrix);
        if self.options.elastic {
            self.deform(&mut alignment)?;
        }
        if let [Some(first), Some(second)] = self.images.map(|image| image.georeference.as_ref())
            && first.has_system_of(second)
            && overlap.area() > 0.0
        {
            let from = project(&(first.matrix() * inverse(&matrix)), overlap.centre());
            let to = project(&second.matrix(), overlap.centre());
            alignment.map_shift = Some([to[0] - from[0], to[1] - from[1]]);
        }
        Ok(alignment)
    }

    /// Adds the deformation, and takes the blocks that agree with it for the inliers.
    pub fn deform(&self, alignment: &mut Alignment) -> Result<()> {
        let matrix = from_rows(&alignment.matrix);
        if Region::overlap(self.sizes(), &matrix).area() < 1.0 {
            return Ok(());
        }
        let deformed = self.engine.stage("elastic", || elastic::find(&self.pair()?, &matrix, elastic::FINE))?;
        alignment.deformation = Some(deformed.deformation);
        if !deformed.inliers.is_empty() {
            alignment.set_inliers(&deformed.inliers)?;
        }
        Ok(())
    }

    /// Polishes on the grey values, or on their gradients' directions if brightness is unrelated. Says whether it did.
    fn refine(&self, found: &mut Found) -> Result<bool> {
        if found.fitted.ties.is_empty() {
            return Ok(false);
        }
        if let Some(polished) = self.by_brightness(found)? {
            found.fitted = polished;
            return Ok(true);
        }
        if found.is_by_area {
            return Ok(true);
        }
        let by_area = self.pair()?.confirm(&found.fitted.matrix, &self.prior)?;
        let Some(by_area) = by_area.filter(|by_area| self.is_borne_out(found, &by_area.fitted)) else {
            return Ok(false);
        };
        found.fitted = by_area.fitted;
        Ok(true)
    }

    fn by_brightness(&self, found: &Found) -> Result<Option<Fitted>> {
        let Fitted { family, matrix, ties, .. } = &found.fitted;
        let greys = self.images.map(|image| image.pixels());
        let polished = photometric::refine(self.engine, greys, *family, matrix, &Tie::points(ties)?)?;
        Ok(polished.filter(|polished| self.is_borne_out(found, polished)))
    }

    /// Whether a polished fit keeps half of the inliers, or is as near to that of blocks as their uncertainties allow.
    fn is_borne_out(&self, found: &Found, polished: &Fitted) -> bool {
        let matrix = &found.fitted.matrix;
        if found.is_by_area {
            let in_first = Region::overlap_in_first(self.sizes(), matrix);
            let [by_blocks, own] = [&found.fitted, polished].map(|each| each.uncertainty(self.sizes()));
            let uncertainty = by_blocks.hypot(BLOCK_BIAS).hypot(own.min(by_blocks));
            return in_first.largest_gap(matrix, &polished.matrix) <= 2.0 * uncertainty;
        }
        2 * found.within_threshold(&polished.matrix).len() > found.within_threshold(matrix).len()
    }
}
