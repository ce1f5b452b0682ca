//! Sharing CUDA memory with other libraries: images go in, and features, matches and flow come out, on the device.
//!
//! An engine uses the device's primary context, as PyTorch and CuPy do. Work on an image starts after all that is
//! queued on the legacy default stream, and results are complete when a call returns.

mod array;
mod image;

pub use array::CudaArray;
pub use image::{CudaImage, CudaSample};

use std::sync::Arc;

use crate::device::Gpu;
use crate::features::Stored;
use crate::{Detector, Device, Engine, Error, Features, Flow, FlowOptions, MatchOptions, Options, Result};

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
    /// [`Self::detect`] for an image on the device.
    ///
    /// An image with missing data, one that needs tiles, and a budget other than the strongest go through the host.
    pub fn detect_cuda(&self, image: &CudaImage, detector: impl Into<Detector>) -> Result<Features> {
        let (detector, gpu) = (detector.into(), self.cuda(Some(image))?);
        detector.check()?;
        let mut session = self.session(&gpu)?;
        let grey = image.to_grey(&mut session, None)?;
        let found = if grey.has_holes { None } else { detector.run_at_once(&mut session, &grey.pixels)? };
        let features = match found {
            Some(features) => features,
            None => self.detect(&grey.download(session)?, detector)?,
        };
        Ok(features.with_image_size(grey.pixels.width, grey.pixels.height).with_range(grey.range.0, grey.range.1))
    }

    /// [`Self::flow`] for frames on the device. Frames with missing data go through the host.
    pub fn flow_cuda(&self, first: &CudaImage, second: &CudaImage, options: &FlowOptions) -> Result<Flow> {
        let gpu = self.cuda(Some(first)).and(self.cuda(Some(second)))?;
        let mut session = self.session(&gpu)?;
        let earlier = first.to_grey(&mut session, None)?;
        let later = second.to_grey(&mut session, Some(earlier.range).filter(|_| first.sample == second.sample))?;
        drop(session);
        if earlier.has_holes || later.has_holes {
            return self.flow(&earlier.download(self.session(&gpu)?)?, &later.download(self.session(&gpu)?)?, options);
        }
        self.flow_resident(&gpu, [earlier.pixels, later.pixels], earlier.range, options)
    }

    /// [`Self::match_features`], with the tests applied on the device and the result left there.
    pub fn match_cuda(&self, first: &Features, second: &Features, options: &MatchOptions) -> Result<CudaMatches> {
        let gpu = self.cuda(None)?;
        let (len, buffers) = self.match_resident(&gpu, first, second, options)?;
        let [pairs, distances, ratios] = buffers.map(|buffer| CudaArray::new(&gpu, buffer));
        Ok(CudaMatches { len, pairs, distances, ratios })
    }

    /// The keypoints on the device, each as the six `f32` of [`Keypoint`](crate::Keypoint), and the descriptors.
    /// Those that were found on this device are shared, and others uploaded.
    pub fn share_features(&self, features: &Features) -> Result<(CudaArray, Option<CudaArray>)> {
        let gpu = self.cuda(None)?;
        let descriptors = features.descriptors().map(|descriptors| match &*descriptors.stored {
            Stored::U8(values) => values.device(&gpu),
            Stored::F32(values) => values.device(&gpu),
        });
        let share = |buffer| CudaArray::new(&gpu, buffer);
        Ok((share(features.keypoints.device(&gpu)?), descriptors.transpose()?.map(share)))
    }

    /// The vectors of a flow on the device, as `f32`, row by row.
    pub fn share_flow(&self, flow: &Flow) -> Result<CudaArray> {
        let gpu = self.cuda(None)?;
        Ok(CudaArray::new(&gpu, flow.field.device(&gpu)?))
    }

    fn cuda(&self, image: Option<&CudaImage>) -> Result<Arc<Gpu>> {
        let own = self.device().device;
        match (self.gpu()?, image.map(|image| Device::Cuda(image.ordinal))) {
            (_, Some(home)) if home != own => {
                Err(Error::InvalidInput(format!("the image is on {home}, and the device is {own}")))
            }
            (Some(gpu), _) if matches!(own, Device::Cuda(_)) => Ok(gpu),
            _ => Err(Error::option("device", own, "a CUDA one to share its memory")),
        }
    }
}
