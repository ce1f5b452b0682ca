//! A CUDA stream with pinned staging and graph replay.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys;

use super::{Context, address, argument, check};
use crate::Result;
use crate::device::commands::{Dispatch, Step, key};
use crate::device::driver::{Memory, Queue, Recordings};

const STAGING_BYTES: usize = 2 << 20;
/// Smaller transfers go through our pinned memory, where they need not wait. For larger ones the driver's own
/// staging is a fifth faster than any size of piece that we can choose.
const DIRECT_BYTES: usize = 512 << 10;

pub(super) struct Stream {
    context: Arc<Context>,
    main: sys::CUstream,
    /// Takes the steps of a fork.
    side: sys::CUstream,
    /// Orders one stream after another.
    fence: sys::CUevent,
    /// Events that can be timed. The first `2 * timed_runs` are in use.
    events: Vec<sys::CUevent>,
    timed_runs: usize,
    /// Pinned memory, of which the first `staged` bytes may be in flight.
    staging: *mut u8,
    staged: usize,
    busy: bool,
    /// `None` marks steps seen once: a graph costs more than it saves unless they come again.
    graphs: Recordings<Option<Graph>>,
}

// SAFETY: the handles and the staging memory belong to this value alone, and are tied to no thread.
unsafe impl Send for Stream {}

struct Graph(sys::CUgraphExec);

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the handle is valid, and the driver defers the release of a graph in flight.
        unsafe { sys::cuGraphExecDestroy(self.0) };
    }
}

impl Stream {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        let mut stream = Self {
            context: context.clone(),
            main: null_mut(),
            side: null_mut(),
            fence: null_mut(),
            events: Vec::new(),
            timed_runs: 0,
            staging: null_mut(),
            staged: 0,
            busy: false,
            graphs: Recordings::new(),
        };
        let non_blocking = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the pointers are to fields, which `drop` releases where they were set.
        context.enter(|| unsafe {
            check(sys::cuStreamCreateWithPriority(&mut stream.main, non_blocking, 0))?;
            check(sys::cuStreamCreateWithPriority(&mut stream.side, non_blocking, -1))?;
            check(sys::cuEventCreate(&mut stream.fence, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
            check(sys::cuMemHostAlloc((&raw mut stream.staging).cast(), STAGING_BYTES, 0))
        })?;
        Ok(stream)
    }

    fn enter<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.context.clone().enter(|| work(self))
    }

    /// Makes later work on `second` wait for the work so far on `first`.
    fn order(&self, first: sys::CUstream, second: sys::CUstream) -> Result<()> {
        // SAFETY: the handles are valid.
        unsafe {
            check(sys::cuEventRecord(self.fence, first))?;
            check(sys::cuStreamWaitEvent(second, self.fence, 0))
        }
    }

    fn launch(&self, dispatch: &Dispatch, stream: sys::CUstream) -> Result<()> {
        let function = self.context.function(dispatch.kernel)?;
        let buffers: Vec<_> = dispatch.buffers.iter().map(argument).collect();
        let mut arguments: Vec<*mut c_void> = buffers.iter().map(|buffer| buffer.as_ptr().cast_mut().cast()).collect();
        arguments.push(dispatch.scalars.as_ptr().cast_mut().cast());
        let ([x, y, z], [width, height, depth]) = (dispatch.groups, dispatch.kernel.threads);
        let arguments = arguments.as_mut_ptr();
        // SAFETY: every kernel takes its buffers and then its scalars, which the driver copies before it returns.
        check(unsafe { sys::cuLaunchKernel(function, x, y, z, width, height, depth, 0, stream, arguments, null_mut()) })
    }

    /// A fork that is cut off from its join, as when stages are timed alone, runs in line.
    fn issue(&self, steps: &[Step]) -> Result<()> {
        let (mut stream, mut forked) = (self.main, false);
        for (position, step) in steps.iter().enumerate() {
            match step {
                Step::Dispatch(dispatch) => self.launch(dispatch, stream)?,
                Step::Clear { buffer, bytes } => {
                    // SAFETY: a buffer's capacity covers its bytes rounded up to a word.
                    check(unsafe { sys::cuMemsetD32Async(address(buffer.memory()), 0, bytes / 4, stream) })?;
                }
                Step::Copy { from, from_offset, to, to_offset, bytes } => {
                    let from = address(from.memory()) + *from_offset as u64;
                    let to = address(to.memory()) + *to_offset as u64;
                    // SAFETY: both are device addresses, and the driver checks the ranges.
                    check(unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, *bytes, stream) })?;
                }
                Step::Fork if steps[position..].iter().any(|later| matches!(later, Step::Join)) => {
                    self.order(self.main, self.side)?;
                    (stream, forked) = (self.side, true);
                }
                Step::Resume => stream = self.main,
                Step::Join if std::mem::take(&mut forked) => self.order(self.side, self.main)?,
                Step::Fork | Step::Join => {}
            }
        }
        Ok(())
    }

    fn capture(&self, steps: &[Step]) -> Result<Graph> {
        const USE_NODE_PRIORITY: u64 = 8;
        let _capturing = crate::device::lock(&self.context.capturing);
        let (mut graph, mut executable) = (null_mut(), null_mut());
        // SAFETY: the capture is always ended, and the graph destroyed once its executable form exists.
        unsafe {
            check(sys::cuStreamBeginCapture_v2(self.main, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED))?;
            let issued = self.issue(steps);
            issued.and(check(sys::cuStreamEndCapture(self.main, &mut graph)))?;
            let status = sys::cuGraphInstantiateWithFlags(&mut executable, graph, USE_NODE_PRIORITY);
            sys::cuGraphDestroy(graph);
            check(status)?;
        }
        Ok(Graph(executable))
    }

    /// Records the event `index` on the main stream.
    fn mark(&mut self, index: usize) -> Result<()> {
        while self.events.len() <= index {
            let mut event = null_mut();
            // SAFETY: the pointer is to a local.
            check(unsafe { sys::cuEventCreate(&mut event, 0) })?;
            self.events.push(event);
        }
        // SAFETY: the handles are valid.
        check(unsafe { sys::cuEventRecord(self.events[index], self.main) })
    }

    fn synchronize(&mut self) -> Result<()> {
        (self.staged, self.busy) = (0, false);
        // SAFETY: the handle is valid.
        check(unsafe { sys::cuStreamSynchronize(self.main) })
    }
}

impl Queue for Stream {
    fn write(&mut self, memory: &Memory, offset: usize, bytes: &[u8]) -> Result<()> {
        self.enter(|this| {
            let mut source = bytes.as_ptr();
            if bytes.len() < DIRECT_BYTES {
                if this.staged + bytes.len() > STAGING_BYTES {
                    this.synchronize()?;
                }
                // SAFETY: the bytes fit in the part of the staging memory that no transfer is using.
                unsafe {
                    this.staging.add(this.staged).copy_from_nonoverlapping(source, bytes.len());
                    source = this.staging.add(this.staged);
                }
                this.staged += bytes.len().next_multiple_of(256);
            }
            this.busy = true;
            // SAFETY: the driver is done with pageable memory when it returns. The caller's memory may be pinned, and is
            // then read later, but each call waits for its session before it gives that memory back.
            check(unsafe {
                sys::cuMemcpyHtoDAsync_v2(address(memory) + offset as u64, source.cast(), bytes.len(), this.main)
            })
        })
    }

    fn run(&mut self, steps: &[Step], timed: bool) -> Result<()> {
        self.enter(|this| {
            this.busy = true;
            let key = key(steps);
            let graph = match this.graphs.take(&key) {
                // Another library that waits for the whole device spoils a capture; the steps then run one by one.
                Some(None) if steps.len() > 2 => this.capture(steps).ok(),
                known => known.flatten(),
            };
            if timed {
                this.mark(2 * this.timed_runs)?;
            }
            match &graph {
                // SAFETY: equal keys mean the same buffers, which `steps` keeps alive.
                Some(graph) => check(unsafe { sys::cuGraphLaunch(graph.0, this.main) })?,
                None => this.issue(steps)?,
            }
            if timed {
                this.mark(2 * this.timed_runs + 1)?;
                this.timed_runs += 1;
            }
            this.graphs.put(key, graph);
            Ok(())
        })
    }

    fn read(&mut self, memory: &Memory, offset: usize, out: &mut [MaybeUninit<u8>]) -> Result<()> {
        self.enter(|this| {
            let is_staged = out.len() < DIRECT_BYTES;
            let target = if is_staged { this.staging } else { out.as_mut_ptr().cast() };
            // SAFETY: the target has room, earlier uploads from the staging memory come first in the stream, and the
            // copy is complete before anything reads it.
            unsafe {
                check(sys::cuMemcpyDtoHAsync_v2(target.cast(), address(memory) + offset as u64, out.len(), this.main))?;
                this.synchronize()?;
                if is_staged {
                    out.as_mut_ptr().copy_from_nonoverlapping(target.cast(), out.len());
                }
            }
            Ok(())
        })
    }

    fn wait(&mut self) -> Result<()> {
        if self.busy { self.enter(Self::synchronize) } else { Ok(()) }
    }

    fn follow_default_stream(&mut self) -> Result<()> {
        self.enter(|this| this.order(null_mut(), this.main))
    }

    fn take_times(&mut self) -> Result<Vec<Duration>> {
        let runs = std::mem::take(&mut self.timed_runs);
        self.enter(|this| {
            this.synchronize()?;
            let elapsed = |pair: &[sys::CUevent]| {
                let mut milliseconds = 0.0;
                // SAFETY: both events were recorded and have passed.
                check(unsafe { sys::cuEventElapsedTime(&mut milliseconds, pair[0], pair[1]) })?;
                Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1e3))
            };
            this.events.chunks(2).take(runs).map(elapsed).collect()
        })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        _ = self.enter(|this| {
            this.graphs = Recordings::new();
            // SAFETY: each handle that is not null came from `new` or `mark`, and no work is pending between sessions.
            unsafe {
                for &event in this.events.iter().chain([&this.fence]).filter(|event| !event.is_null()) {
                    sys::cuEventDestroy_v2(event);
                }
                for stream in [this.main, this.side].into_iter().filter(|stream| !stream.is_null()) {
                    sys::cuStreamDestroy_v2(stream);
                }
                check(sys::cuMemFreeHost(this.staging.cast()))
            }
        });
    }
}
