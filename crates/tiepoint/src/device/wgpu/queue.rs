//! Encodes steps for wgpu. All lanes share the device's one queue, so work is gathered and submitted late.

use std::mem::MaybeUninit;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use wgpu::BufferUsages;

use super::{Context, failure, raw};
use crate::Result;
use crate::device::commands::{Dispatch, Step, key};
use crate::device::driver::{Memory, Queue, Recordings};

const STAGING_BYTES: usize = 16 << 20;
/// Offsets into a uniform buffer are multiples of this on every adapter.
const UNIFORM_ALIGNMENT: usize = 256;
const MAX_TIMED_RUNS: u32 = 1024;

/// The pipeline and bindings of each dispatch in a list of steps.
type Recording = Vec<(wgpu::ComputePipeline, wgpu::BindGroup)>;

pub(super) struct Encoder {
    context: Arc<Context>,
    pending: Option<wgpu::CommandEncoder>,
    /// Whether anything was written or submitted since the last wait.
    busy: bool,
    recordings: Recordings<Recording>,
    staging: wgpu::Buffer,
    timestamps: Option<wgpu::QuerySet>,
    timed_runs: u32,
}

impl Encoder {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        Ok(Self {
            context: context.clone(),
            pending: None,
            busy: false,
            recordings: Recordings::new(),
            staging: context.buffer(STAGING_BYTES, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?,
            timestamps: None,
            timed_runs: 0,
        })
    }

    fn encoder(&mut self) -> &mut wgpu::CommandEncoder {
        self.busy = true;
        self.pending.get_or_insert_with(|| self.context.device.create_command_encoder(&Default::default()))
    }

    fn submit(&mut self) -> Option<wgpu::SubmissionIndex> {
        self.context.queue.submit(self.pending.take().map(wgpu::CommandEncoder::finish))
    }

    fn wait_for(&mut self, submission: Option<wgpu::SubmissionIndex>) -> Result<()> {
        self.busy = false;
        let wait = wgpu::PollType::Wait { submission_index: submission, timeout: None };
        self.context.health.check()?;
        self.context.device.poll(wait).map_err(failure)?;
        self.context.health.check()
    }

    fn record(&self, steps: &[Step]) -> Result<Recording> {
        let dispatches: Vec<&Dispatch> = steps
            .iter()
            .filter_map(|step| if let Step::Dispatch(dispatch) = step { Some(dispatch) } else { None })
            .collect();
        if dispatches.is_empty() {
            return Ok(Vec::new());
        }
        let (mut scalars, mut offsets) = (Vec::<u8>::new(), Vec::new());
        for dispatch in &dispatches {
            offsets.push(scalars.len() as u64);
            scalars.extend_from_slice(bytemuck::cast_slice(&dispatch.scalars));
            scalars.resize(scalars.len().next_multiple_of(UNIFORM_ALIGNMENT), 0);
        }
        let uniforms = self.context.buffer(scalars.len(), BufferUsages::UNIFORM | BufferUsages::COPY_DST)?;
        self.context.queue.write_buffer(&uniforms, 0, &scalars);
        let bind = |(dispatch, offset): (&Dispatch, u64)| {
            let compiled = self.context.pipeline(dispatch.kernel);
            let size = wgpu::BufferSize::new(4 * dispatch.scalars.len() as u64);
            let scalars = wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer: &uniforms, offset, size });
            let buffers = dispatch.buffers.iter().map(|buffer| raw(buffer.memory()).as_entire_binding());
            let entries: Vec<_> = (0..)
                .zip([scalars].into_iter().chain(buffers))
                .map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource })
                .collect();
            let label = Some(dispatch.kernel.name);
            let descriptor = wgpu::BindGroupDescriptor { label, layout: &compiled.layout, entries: &entries };
            (compiled.pipeline, self.context.device.create_bind_group(&descriptor))
        };
        Ok(dispatches.into_iter().zip(offsets).map(bind).collect())
    }

    /// Writes timestamp `index`, by way of an empty pass. Does nothing on an adapter that has no timestamps.
    fn mark(&mut self, index: u32) {
        let device = &self.context.device;
        if !device.features().contains(wgpu::Features::TIMESTAMP_QUERY) || index >= 2 * MAX_TIMED_RUNS {
            return;
        }
        let descriptor =
            wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 * MAX_TIMED_RUNS };
        let query_set = &self.timestamps.get_or_insert_with(|| device.create_query_set(&descriptor)).clone();
        let writes = wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: None,
            end_of_pass_write_index: Some(index),
        };
        self.encoder().begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes: Some(writes) });
        self.timed_runs = index.div_ceil(2);
    }

    fn download(
        &mut self,
        buffer: &wgpu::Buffer,
        offset: usize,
        bytes: usize,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<()> {
        for start in (0..bytes).step_by(STAGING_BYTES) {
            let length = STAGING_BYTES.min(bytes - start);
            let (staging, padded) = (self.staging.clone(), length.next_multiple_of(4) as u64);
            self.encoder().copy_buffer_to_buffer(buffer, (offset + start) as u64, &staging, 0, padded);
            let submission = self.submit();
            let (sender, receiver) = mpsc::channel();
            staging.map_async(wgpu::MapMode::Read, ..padded, move |mapped| _ = sender.send(mapped));
            self.wait_for(submission)?;
            receiver.recv().map_err(failure)?.map_err(failure)?;
            sink(&staging.get_mapped_range(..padded).map_err(failure)?[..length]);
            staging.unmap();
        }
        Ok(())
    }
}

impl Queue for Encoder {
    fn write(&mut self, memory: &Memory, offset: usize, bytes: &[u8]) -> Result<()> {
        // A write lands at the start of the next submission, so earlier work must go first.
        if self.pending.is_some() {
            self.submit();
        }
        self.busy = true;
        let (words, tail) = bytes.split_at(bytes.len() & !3);
        if !words.is_empty() {
            self.context.queue.write_buffer(raw(memory), offset as u64, words);
        }
        if !tail.is_empty() {
            let mut word = [0; 4];
            word[..tail.len()].copy_from_slice(tail);
            self.context.queue.write_buffer(raw(memory), (offset + words.len()) as u64, &word);
        }
        self.context.health.check()
    }

    fn run(&mut self, steps: &[Step], timed: bool) -> Result<()> {
        let key = key(steps);
        let recording = self.recordings.take(&key).map_or_else(|| self.record(steps), Ok)?;
        let first_mark = 2 * self.timed_runs;
        if timed {
            self.mark(first_mark);
        }
        let encoder = self.encoder();
        let mut bindings = recording.iter();
        let is_transfer = |step: &Step| matches!(step, Step::Clear { .. } | Step::Copy { .. });
        for run in steps.chunk_by(|first, second| !is_transfer(first) && !is_transfer(second)) {
            match &run[0] {
                Step::Clear { buffer, bytes } => encoder.clear_buffer(raw(buffer.memory()), 0, Some(*bytes as u64)),
                Step::Copy { from, from_offset, to, to_offset, bytes } => {
                    let (from, to) = (raw(from.memory()), raw(to.memory()));
                    encoder.copy_buffer_to_buffer(from, *from_offset as u64, to, *to_offset as u64, *bytes as u64);
                }
                _ => {
                    let mut pass = encoder.begin_compute_pass(&Default::default());
                    for step in run {
                        if let Step::Dispatch(Dispatch { groups: [x, y, z], .. }) = step {
                            let (pipeline, group) = bindings.next().expect("one binding for each dispatch");
                            pass.set_pipeline(pipeline);
                            pass.set_bind_group(0, group, &[]);
                            pass.dispatch_workgroups(*x, *y, *z);
                        }
                    }
                }
            }
        }
        if timed {
            self.mark(first_mark + 1);
        }
        self.recordings.put(key, recording);
        self.context.health.check()
    }

    fn read(&mut self, memory: &Memory, offset: usize, mut out: &mut [MaybeUninit<u8>]) -> Result<()> {
        self.download(raw(memory), offset, out.len(), &mut |piece| {
            let target = out.split_off_mut(..piece.len()).expect("the pieces add up to the whole");
            // SAFETY: the lengths are equal, and the mapped memory is not the caller's.
            unsafe { target.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(piece.as_ptr(), piece.len()) };
        })
    }

    /// All lanes share one queue, which keeps the order by itself.
    fn publish(&mut self) -> Result<()> {
        if self.busy {
            self.submit();
        }
        self.context.health.check()
    }

    fn wait(&mut self) -> Result<()> {
        if !self.busy {
            return Ok(());
        }
        let submission = self.submit();
        self.wait_for(submission)
    }

    fn take_times(&mut self) -> Result<Vec<Duration>> {
        let marks = 2 * std::mem::take(&mut self.timed_runs);
        let Some(timestamps) = self.timestamps.clone().filter(|_| marks > 0) else { return Ok(Vec::new()) };
        let bytes = 8 * marks as usize;
        let resolved = self.context.buffer(bytes, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
        self.encoder().resolve_query_set(&timestamps, 0..marks, &resolved, 0);
        let mut ticks = Vec::<u64>::new();
        self.download(&resolved, 0, bytes, &mut |piece| ticks = bytemuck::pod_collect_to_vec(piece))?;
        let seconds_a_tick = f64::from(self.context.queue.get_timestamp_period()) * 1e-9;
        let elapsed = |pair: &[u64]| Duration::from_secs_f64(pair[1].saturating_sub(pair[0]) as f64 * seconds_a_tick);
        Ok(ticks.chunks(2).map(elapsed).collect())
    }
}
