//! A warp on a GPU. Kernel: `warp.slang`.

use super::Interpolation;
use super::kernels::{WARP_IMAGE, WarpImage, Warping};
use super::task::{Mapping, Task, Warped};
use crate::device::{Buffer, Commands, Limits, Session};
use crate::error::Result;
use crate::image::Sample;
use crate::image::device_image::DeviceImage;

/// The kernel numbers samples with 32-bit integers, and positions with floats.
const MOST_SAMPLES: usize = 1 << 30;
const LONGEST_SIDE: usize = 1 << 22;

pub(super) fn fits<T>(task: &Task<'_, T>, limits: Limits) -> bool {
    let pixels = (task.width * task.height).next_multiple_of(4);
    let samples = pixels * task.image.channels();
    let result = samples * size_of::<T>();
    let flow = if let Mapping::Flow { vectors: flow, .. } = task.mapping { size_of_val(*flow) } else { 0 };
    let longest_side = task.width.max(task.height).max(task.image.width()).max(task.image.height());
    samples <= MOST_SAMPLES
        && longest_side <= LONGEST_SIDE
        && DeviceImage::fits(task.image, result + flow + pixels, result.max(flow), limits)
}

pub(super) fn warp<T: Sample>(session: &mut Session, task: &Task<'_, T>) -> Result<Warped<T>> {
    let flow: &[[f32; 2]] = if let Mapping::Flow { vectors: flow, .. } = task.mapping { flow } else { &[] };
    let flow = session.upload(flow)?.cast();
    let mut commands = Commands::default();
    commands.stage("warp");
    let warped = list(session, &mut commands, task, &flow, task.is_marked())?;
    session.run(commands)?;
    let pixels = task.width * task.height;
    let read_validity = |session: &mut Session| session.read(&warped.validity().cast().view(0..pixels));
    Ok(Warped {
        samples: session.read(&warped.words.cast().view(0..pixels * warped.channels))?,
        validity: task.is_marked().then(|| read_validity(session)).transpose()?,
    })
}

/// Uploads the image and lists its warp. The validity of the result is made only if it `is_marked`.
fn list<T: Sample>(
    session: &mut Session,
    commands: &mut Commands,
    task: &Task<'_, T>,
    flow: &Buffer<[u32; 2]>,
    is_marked: bool,
) -> Result<DeviceImage> {
    let image = DeviceImage::upload(session, task.image)?;
    let pixels = task.width * task.height;
    let quads = pixels.div_ceil(4);
    let warped = session.allocate::<T>(4 * quads * image.channels)?.words();
    let validity = session.allocate::<u8>(if is_marked { pixels } else { 1 })?.words();
    let arguments = WarpImage {
        samples: &image.words,
        validity: image.validity(),
        patches: &session.upload(&task.patches())?,
        flow,
        warped: &warped,
        warped_validity: &validity,
        parameters: Warping {
            layout: image.layout(),
            size: [task.width as u32, task.height as u32],
            taps: match task.interpolation {
                Interpolation::Nearest => 1,
                Interpolation::Linear => 2,
                Interpolation::Cubic => 4,
            },
            is_by_flow: matches!(task.mapping, Mapping::Flow { .. }).into(),
            is_filtered: task.shrinking.is_some().into(),
            fill: bits_of(task.fill),
            no_data: bits_of(task.no_data),
            is_marked: is_marked.into(),
        },
    };
    commands.cover_list(&WARP_IMAGE, quads, arguments);
    Ok(image.with_samples(warped, [task.width, task.height], validity))
}

/// Lists the warp of an image that [fits](DeviceImage::fits) by a flow on the device that stays near `near`.
///
/// The validity of the result shows where the image covers it with data.
#[cfg(feature = "mosaic")]
pub(crate) fn warp_by_device_flow(
    session: &mut Session,
    commands: &mut Commands,
    image: &crate::image::Image<'_>,
    flow: &Buffer<[u32; 2]>,
    near: crate::matrix::Matrix,
    size: (usize, usize),
    options: &super::WarpOptions,
) -> Result<DeviceImage> {
    let mapping = Mapping::Flow { vectors: &[], near: Some(near) };
    crate::image::each_sample_type!(image.samples(), values => {
        list(session, commands, &Task::new(image, values, &mapping, size, options)?, flow, true)
    })
}

/// Of a sample of at most four bytes.
fn bits_of<T: Sample>(sample: T) -> u32 {
    let mut bytes = [0; 4];
    bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&sample));
    u32::from_le_bytes(bytes)
}
