//! Sharing CUDA memory with other libraries: images go in, and features, matches and flow come out, on the device.
//!
//! An engine uses the device's primary context, as PyTorch and CuPy do. Work on an image starts after all that is
//! queued on the legacy default stream, and results are complete when a call returns.

mod array;
#[cfg(test)]
mod tests;

pub use array::CudaArray;

use std::sync::Arc;

use crate::device::{Device, Gpu};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::features::{Detector, Features};
use crate::flow::{Flow, FlowOptions};
use crate::image::{CudaImage, Source};
use crate::matching::MatchOptions;

/// Matches on the device.
#[derive(Debug)]
#[non_exhaustive]
pub struct CudaMatches {
    /// The number of matches.
    pub len: usize,
    /// Two `i64` rows for each.
    pub pairs: CudaArray,
    /// The `f32` distance of each.
    pub distances: CudaArray,
    /// The `f32` ratio of each.
    pub ratios: CudaArray,
}

impl Engine {
    /// [`Self::detect`] for an image on the device, with the same result.
    ///
    /// An image with missing data, one that needs tiles, and a budget other than the strongest go through the host.
    pub fn detect_cuda(&self, image: &CudaImage, detector: impl Into<Detector>) -> Result<Features> {
        self.detect_source(self.cuda_source(image)?, &detector.into())
    }

    /// [`Self::flow`] for frames on the device, with the same result. Frames with missing data go through the host.
    pub fn flow_cuda(&self, first: &CudaImage, second: &CudaImage, options: &FlowOptions) -> Result<Flow> {
        self.flow_between(self.cuda_source(first)?, self.cuda_source(second)?, None, options)
    }

    /// [`Self::match_features`], with the tests applied on the device and the result left there.
    pub fn match_cuda(&self, first: &Features, second: &Features, options: &MatchOptions) -> Result<CudaMatches> {
        let gpu = self.cuda()?;
        let matches = self.match_on_device(&gpu, first, second, options)?;
        Ok(CudaMatches {
            len: matches.len,
            pairs: CudaArray::new(&gpu, &matches.pairs),
            distances: CudaArray::new(&gpu, &matches.distances),
            ratios: CudaArray::new(&gpu, &matches.ratios),
        })
    }

    /// The keypoints on the device, each as the six `f32` of [`Keypoint`](crate::Keypoint), and the descriptors.
    /// Those that were found on this device are shared, and others uploaded.
    pub fn share_features(&self, features: &Features) -> Result<(CudaArray, Option<CudaArray>)> {
        let gpu = self.cuda()?;
        let keypoints = CudaArray::new(&gpu, &features.keypoints.device(&gpu)?);
        let descriptors = match features.descriptors() {
            Some(descriptors) => Some(CudaArray::new(&gpu, &descriptors.device_words(&gpu)?)),
            None => None,
        };
        Ok((keypoints, descriptors))
    }

    /// The vectors of a flow on the device, as `f32`, row by row.
    pub fn share_flow(&self, flow: &Flow) -> Result<CudaArray> {
        let gpu = self.cuda()?;
        Ok(CudaArray::new(&gpu, &flow.field.device(&gpu)?))
    }

    fn cuda_source<'a>(&self, image: &'a CudaImage) -> Result<Source<'a>> {
        let own = self.device().device;
        let home = Device::Cuda(image.ordinal);
        if home != own {
            return Err(Error::InvalidInput(format!("the image is on {home}, and the device is {own}")));
        }
        Ok(Source::Cuda(image))
    }

    fn cuda(&self) -> Result<Arc<Gpu>> {
        let own = self.device().device;
        match self.gpu()? {
            Some(gpu) if matches!(own, Device::Cuda(_)) => Ok(gpu),
            _ => Err(Error::option("device", own, "a CUDA one to share its memory")),
        }
    }
}
