//! One block of the picture, blended on a GPU. Only its samples come back. Kernels: `block.slang`.

use super::block::Plan;
use super::gpu_layer::{DeviceLayer, Source};
use super::kernels::{
    Banding, Collapsing, FIRST_BAND, FIRST_DIFFERENCE, Halving, MOSAIC_ADD_BAND, MOSAIC_CLAIM, MOSAIC_COLLAPSE,
    MOSAIC_CORRECT, MOSAIC_DIFFERENCES, MOSAIC_HALVE, MOSAIC_PACK, MosaicAddBand, MosaicClaim, MosaicCollapse,
    MosaicCorrect, MosaicDifferences, MosaicHalve, MosaicPack, Packing, Placing,
};
use super::layer::Window;
use crate::device::{Buffer, Commands, Limits, Session};
use crate::error::Result;
use crate::image::{DeviceImage, Sample, SampleType};

/// A pixel of a layer or of the block takes at most these bytes, and these more for each channel.
const PIXEL_BYTES: usize = 16;
const CHANNEL_BYTES: usize = 12;
/// A GPU works on this many blocks at once.
const BLOCKS_AT_ONCE: usize = 4;
/// Kernels number the samples with 32-bit integers.
const MOST_SAMPLES: usize = 1 << 30;

/// Whether kernels can read the samples, and `limits` leave room.
pub(super) fn fits(plan: &Plan<'_>, sources: &[Source], limits: Limits) -> bool {
    let mut pixels = plan.window.area();
    let mut source_samples = 0;
    for source in sources {
        if !source.bands.iter().all(|band| DeviceImage::fits(band, 0, 0, limits)) {
            return false;
        }
        pixels += source.window.area();
        source_samples += source.bands[0].width() * source.bands[0].height() * plan.channels;
    }
    let bytes = pixels * (PIXEL_BYTES + CHANNEL_BYTES * plan.channels) + size_of::<f32>() * source_samples;
    // A flow is as large as two channels.
    let largest = plan.window.area() * plan.channels.max(2);
    let has_room = size_of::<f32>() * largest < limits.binding && bytes <= limits.memory / BLOCKS_AT_ONCE;
    !sources.is_empty() && largest <= MOST_SAMPLES && has_room
}

/// The samples of the block without its margin. `sources` must [fit](fits).
pub(super) fn paint<T: Sample>(session: &mut Session, plan: &Plan<'_>, sources: &[Source]) -> Result<Vec<T>> {
    let area = plan.window.area();
    let owners = session.allocate(area)?;
    let composite = session.allocate(area * plan.channels)?;
    let mut work = Work { session, commands: Commands::default(), plan, owners, composite };
    work.commands.stage("resample");
    let mut layers = Vec::new();
    for (place, source) in sources.iter().enumerate() {
        layers.push(work.resample(source, place)?);
    }
    work.commands.stage("blend");
    work.claim(&layers)?;
    if plan.bands > 0 && layers.len() > 1 {
        work.blend(&layers)?;
    }
    work.finish(SampleType::of(sources[0].bands[0].samples()).expect("it fits"))
}

/// The commands of one block, while they are listed.
struct Work<'a> {
    session: &'a mut Session,
    commands: Commands,
    plan: &'a Plan<'a>,
    /// For each pixel, the place of a layer counted from 1, or 0.
    owners: Buffer<u32>,
    /// C, with a plane of floats for each channel.
    composite: Buffer<u32>,
}

struct Placed {
    layer: DeviceLayer,
    gains: Buffer<f32>,
    placing: Placing,
}

/// The size or the corner of something at a level, from that at the first.
fn at_level(lengths: [u32; 2], level: usize) -> [u32; 2] {
    lengths.map(|length| length >> level)
}

/// A thread for each cell of each plane.
fn threads([width, height]: [u32; 2], planes: usize) -> [usize; 3] {
    [width as usize, height as usize, planes]
}

fn size_of_window(window: &Window) -> [u32; 2] {
    window.size().map(|length| length as u32)
}

impl Work<'_> {
    fn corner_of(&self, part: &Window) -> [u32; 2] {
        self.plan.window.corner_of(part).map(|at| at as u32)
    }

    fn allocate(&mut self, size: [u32; 2], planes: usize) -> Result<Buffer<f32>> {
        self.session.allocate(threads(size, planes).iter().product())
    }

    fn resample(&mut self, source: &Source, place: usize) -> Result<Placed> {
        let pyramid = self.plan.pyramid_window(&source.window);
        Ok(Placed {
            layer: source.resample(self.session, &mut self.commands)?,
            gains: self.session.upload(&self.plan.gains[source.image])?,
            placing: Placing {
                corner: self.corner_of(&source.window),
                size: size_of_window(&source.window),
                block_size: size_of_window(&self.plan.window),
                pyramid_corner: self.corner_of(&pyramid),
                pyramid_size: at_level(size_of_window(&pyramid), 1),
                channels: self.plan.channels as u32,
                owner: place as u32 + 1,
                image: source.image as u32,
                padding: 0,
            },
        })
    }

    fn claim(&mut self, layers: &[Placed]) -> Result<()> {
        let cell_columns = &self.session.upload(&self.plan.chosen.columns)?;
        let cell_rows = &self.session.upload(&self.plan.chosen.rows)?;
        let chosen = &self.session.upload(&self.plan.chosen.images)?;
        self.commands.clear(&self.owners);
        for Placed { layer, gains, placing } in layers {
            let arguments = MosaicClaim {
                values: &layer.values,
                covered: &layer.covered,
                gains,
                cell_columns,
                cell_rows,
                chosen,
                owners: &self.owners,
                composite: &self.composite,
                parameters: *placing,
            };
            self.commands.cover(&MOSAIC_CLAIM, threads(placing.size, 1), arguments);
        }
        Ok(())
    }

    fn blend(&mut self, layers: &[Placed]) -> Result<()> {
        let pyramids: Vec<Vec<Buffer<f32>>> = layers.iter().map(|each| self.pyramid(each)).collect::<Result<_>>()?;
        let mut blended = None;
        for level in (0..self.plan.bands).rev() {
            blended = Some(self.blend_level(layers, &pyramids, level, blended)?);
        }
        let blended = &blended.expect("there are bands");
        for (Placed { placing, .. }, levels) in layers.iter().zip(&pyramids) {
            let arguments = MosaicCorrect {
                owners: &self.owners,
                level: &levels[0],
                coarser: &levels[1],
                blended,
                composite: &self.composite.cast(),
                parameters: *placing,
            };
            self.commands.cover(&MOSAIC_CORRECT, threads(placing.size, self.plan.channels), arguments);
        }
        Ok(())
    }

    /// A layer at half the resolution and below.
    fn pyramid(&mut self, Placed { layer, gains, placing }: &Placed) -> Result<Vec<Buffer<f32>>> {
        let planes = FIRST_DIFFERENCE as usize + self.plan.channels;
        let mut levels = vec![self.allocate(placing.pyramid_size, planes)?];
        let arguments = MosaicDifferences {
            values: &layer.values.cast(),
            covered: &layer.covered,
            gains,
            owners: &self.owners,
            composite: &self.composite.cast(),
            level: &levels[0],
            parameters: *placing,
        };
        self.commands.cover(&MOSAIC_DIFFERENCES, threads(placing.pyramid_size, planes), arguments);
        for level in 1..self.plan.bands {
            let size = at_level(placing.pyramid_size, level);
            levels.push(self.allocate(size, planes)?);
            let arguments =
                MosaicHalve { finer: &levels[level - 1], coarser: &levels[level], parameters: Halving { size } };
            self.commands.cover(&MOSAIC_HALVE, threads(size, planes), arguments);
        }
        Ok(levels)
    }

    /// The blend of a level, on top of that of the `coarser` ones.
    fn blend_level(
        &mut self,
        layers: &[Placed],
        pyramids: &[Vec<Buffer<f32>>],
        level: usize,
        coarser: Option<Buffer<f32>>,
    ) -> Result<Buffer<f32>> {
        let channels = self.plan.channels;
        let block_size = at_level(size_of_window(&self.plan.window), level + 1);
        let has_coarser = coarser.is_some().into();
        let sums = &self.allocate(block_size, FIRST_BAND as usize + channels)?;
        self.commands.clear(sums);
        for (Placed { placing, .. }, levels) in layers.iter().zip(pyramids) {
            let corner = at_level(placing.pyramid_corner, level + 1);
            let size = at_level(placing.pyramid_size, level);
            let arguments = MosaicAddBand {
                level: &levels[level],
                coarser: levels.get(level + 1).unwrap_or(&levels[level]),
                sums,
                parameters: Banding { corner, size, block_size, has_coarser, padding: 0 },
            };
            self.commands.cover(&MOSAIC_ADD_BAND, threads(size, channels), arguments);
        }
        let blended = self.allocate(block_size, channels)?;
        let parameters = Collapsing { size: block_size, has_coarser, padding: 0 };
        let arguments =
            MosaicCollapse { sums, coarser: coarser.as_ref().unwrap_or(sums), blended: &blended, parameters };
        self.commands.cover(&MOSAIC_COLLAPSE, threads(block_size, channels), arguments);
        Ok(blended)
    }

    fn finish<T: Sample>(mut self, sample_type: SampleType) -> Result<Vec<T>> {
        let Plan { window, inner, channels, fill, .. } = self.plan;
        let samples = self.session.allocate::<T>(inner.area() * channels)?;
        let words = &samples.words();
        let parameters = Packing {
            corner: self.corner_of(inner),
            size: size_of_window(inner),
            block_size: size_of_window(window),
            channels: *channels as u32,
            sample_type: sample_type.for_kernels(),
            fill: (*fill as f32).to_bits(),
            padding: 0,
        };
        let arguments = MosaicPack { owners: &self.owners, composite: &self.composite, samples: words, parameters };
        self.commands.cover_list(&MOSAIC_PACK, words.len(), arguments);
        self.session.run(self.commands)?;
        self.session.read(&samples)
    }
}
