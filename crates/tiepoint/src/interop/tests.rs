//! Pixels on a CUDA device give the bytes that the same pixels give on the host.

use bytemuck::Pod;

use crate::device::{Buffer, Device};
use crate::engine::Engine;
use crate::features::tests::bytes;
use crate::features::{Budget, Detector, Sift};
use crate::flow::FlowOptions;
use crate::image::{CudaImage, CudaSample, Image, Sample};
use crate::testing::{cuda_engines, texture};

/// More pixels than the sample from which a range is estimated.
const WIDTH: usize = 523;
const HEIGHT: usize = 301;

/// The same samples on both sides.
struct Twins<T> {
    host: Image<'static>,
    device: CudaImage,
    _memory: Buffer<T>,
}

/// `sample(x, y, channel, shade)` makes a sample from a shade of about 0 to 1.
fn twins<T: Sample + Pod>(
    engine: &Engine,
    sample_type: CudaSample,
    channels: usize,
    shift: f64,
    sample: &impl Fn(usize, usize, usize, f64) -> T,
) -> Twins<T> {
    let mut values = Vec::new();
    for y in 0..HEIGHT {
        for x in 0..WIDTH {
            let shade = |channel: usize| texture(1, x as f64 + shift + channel as f64, y as f64);
            values.extend((0..channels).map(|channel| sample(x, y, channel, shade(channel))));
        }
    }
    let memory = engine.session(&engine.gpu().unwrap().unwrap()).unwrap().upload(&values).unwrap();
    let Device::Cuda(ordinal) = engine.device().device else { unreachable!() };
    let strides = [WIDTH * channels, channels, 1].map(|stride| stride as i64);
    // SAFETY: the memory holds every sample, and lives as long as the image.
    let device = unsafe {
        CudaImage::new(ordinal, memory.bytes().cuda_address(), sample_type, [HEIGHT, WIDTH, channels], strides)
    };
    Twins { host: Image::new(WIDTH, HEIGHT, channels, values).unwrap(), device: device.unwrap(), _memory: memory }
}

fn check<T: Sample + Pod>(sample_type: CudaSample, channels: usize, sample: impl Fn(usize, usize, usize, f64) -> T) {
    for engine in cuda_engines() {
        let [first, second] = [0.0, 2.0].map(|shift| twins(engine, sample_type, channels, shift, &sample));
        let spread = Sift::default().max_features(Some(50)).budget(Budget::Spread);
        let methods = ["sift", "surf"].iter().filter_map(|name| name.parse::<Detector>().ok());
        for detector in methods.chain([spread.into()]) {
            let on_host = engine.detect(&first.host, &detector).unwrap();
            let on_device = engine.detect_cuda(&first.device, &detector).unwrap();
            assert_eq!(on_device.range(), on_host.range(), "{:?}", first.host);
            assert!(!on_host.is_empty() && bytes(&on_device) == bytes(&on_host), "{:?}, {detector}", first.host);
        }
        let on_host = engine.flow(&first.host, &second.host, &FlowOptions::default()).unwrap();
        let on_device = engine.flow_cuda(&first.device, &second.device, &FlowOptions::default()).unwrap();
        assert!(on_device.vectors().unwrap() == on_host.vectors().unwrap(), "{:?}", first.host);
    }
}

fn is_in_hole(x: usize, y: usize) -> bool {
    (100..180).contains(&x) && (50..90).contains(&y)
}

#[test]
fn bytes_with_any_channels() {
    for channels in 1..=4 {
        check(CudaSample::U8, channels, |_, _, _, shade| ((255.0 * shade) as u8).max(1));
    }
    check(CudaSample::U8, 4, |x, y, channel, shade| match channel {
        3 => u8::from(!is_in_hole(x, y)),
        _ => (255.0 * shade) as u8,
    });
}

#[test]
fn deeper_samples_whose_range_is_estimated() {
    check(CudaSample::U16, 1, |_, _, _, shade| (30_000.0 + 900.0 * shade) as u16);
    check(CudaSample::I16, 3, |_, _, _, shade| (20_000.0 * shade - 9_000.0) as i16);
    check(CudaSample::F64, 3, |_, _, _, shade| 0.01 * shade);
    check(CudaSample::F32, 1, |x, y, _, shade| if is_in_hole(x, y) { f32::NAN } else { 40.0 * shade as f32 });
}

#[test]
fn a_speck_on_a_flat_image_whose_range_is_that_of_all_pixels() {
    check(CudaSample::U16, 1, |x, y, _, _| if x.abs_diff(200) < 4 && y.abs_diff(100) < 4 { 700u16 } else { 100 });
}
