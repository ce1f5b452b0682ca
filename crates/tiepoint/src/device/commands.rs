//! Lists of GPU work, as plain data.

use bytemuck::Pod;

use super::Buffer;

/// A generated kernel. Make one with [`kernel!`].
///
/// Its entry point takes buffers, then one struct of scalars. Line 2 of its text states the interface, as in
/// `// threads 64 1 1; buffers r r w`.
pub(crate) struct Kernel {
    pub name: &'static str,
    pub ptx: &'static str,
    /// Empty for a kernel that only CUDA has.
    pub wgsl: &'static str,
    pub threads: [u32; 3],
}

/// The `&'static Kernel` for a Slang entry point, or with `cuda` before the name for a `.cu` one.
macro_rules! kernel {
    ($name:literal) => {
        $crate::device::kernel!(@new $name, $crate::device::kernel!(@text $name ".wgsl"))
    };
    (cuda $name:literal) => {
        $crate::device::kernel!(@new $name, "")
    };
    (@new $name:literal, $wgsl:expr) => {{
        static KERNEL: $crate::device::Kernel =
            $crate::device::Kernel::new($name, $crate::device::kernel!(@text $name ".ptx"), $wgsl);
        &KERNEL
    }};
    (@text $name:literal $extension:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/generated/", $name, $extension))
    };
}
pub(crate) use kernel;

impl Kernel {
    pub const fn new(name: &'static str, ptx: &'static str, wgsl: &'static str) -> Self {
        let text = ptx.as_bytes();
        let mut at = 0;
        while text[at] != b'\n' {
            at += 1;
        }
        at += "\n// threads ".len();
        let (mut threads, mut axis) = ([0; 3], 0);
        while text[at] != b';' {
            if text[at] == b' ' {
                axis += 1;
            } else {
                threads[axis] = threads[axis] * 10 + (text[at] - b'0') as u32;
            }
            at += 1;
        }
        let (ptx, wgsl) =
            (if cfg!(feature = "cuda") { ptx } else { "" }, if cfg!(feature = "wgpu") { wgsl } else { "" });
        Self { name, ptx, wgsl, threads }
    }

    /// For each buffer, whether the kernel may write to it.
    pub(super) fn writes(&self) -> impl Iterator<Item = bool> {
        let interface = self.wgsl.lines().nth(1).and_then(|line| line.split_once("buffers"));
        interface.map_or("", |(_, buffers)| buffers).split_whitespace().map(|access| access == "w")
    }
}

pub(super) struct Dispatch {
    pub kernel: &'static Kernel,
    pub groups: [u32; 3],
    pub buffers: Vec<Buffer>,
    /// Padded to a multiple of 16 bytes.
    pub scalars: Vec<u32>,
}

/// Offsets and lengths are in bytes.
pub(super) enum Step {
    Dispatch(Dispatch),
    Clear {
        buffer: Buffer,
        bytes: usize,
    },
    Copy {
        from: Buffer,
        from_offset: usize,
        to: Buffer,
        to_offset: usize,
        bytes: usize,
    },
    /// The steps up to `Resume` may run beside those after it, until `Join`.
    Fork,
    Resume,
    Join,
}

/// Words that are equal exactly when two lists of steps do the same.
pub(super) fn key(steps: &[Step]) -> Vec<u64> {
    let mut key = Vec::with_capacity(steps.len() * 24);
    for step in steps {
        match step {
            Step::Dispatch(Dispatch { kernel, groups, buffers, scalars }) => {
                key.push(std::ptr::from_ref::<Kernel>(kernel).addr() as u64);
                key.extend(buffers.iter().map(Buffer::id));
                key.extend(groups.iter().chain(scalars).map(|&word| u64::from(word)));
            }
            Step::Clear { buffer, bytes } => key.extend([0, buffer.id(), *bytes as u64]),
            Step::Copy { from, from_offset, to, to_offset, bytes } => {
                key.extend([1, from.id(), *from_offset as u64, to.id(), *to_offset as u64, *bytes as u64]);
            }
            Step::Fork => key.push(2),
            Step::Resume => key.push(3),
            Step::Join => key.push(4),
        }
    }
    key
}

/// Work for [`Session::run`](super::Session::run). Each step sees the results of those before it.
#[derive(Default)]
pub(crate) struct Commands {
    pub(super) steps: Vec<Step>,
    /// The name and first step of each stage.
    pub(super) stages: Vec<(&'static str, usize)>,
}

impl Commands {
    /// Names the steps that follow, for timings.
    pub fn stage(&mut self, name: &'static str) {
        self.stages.push((name, self.steps.len()));
    }

    /// Runs `groups` workgroups, at most 65,535 along each axis. No buffer may be given twice.
    ///
    /// `scalars` mirrors the kernel's struct: 4-byte fields, and `float4` arrays only at multiples of 16 bytes.
    pub fn dispatch(&mut self, kernel: &'static Kernel, groups: [usize; 3], buffers: &[&Buffer], scalars: &impl Pod) {
        if groups.contains(&0) {
            return;
        }
        let mut scalars: Vec<u32> = bytemuck::pod_collect_to_vec(bytemuck::bytes_of(scalars));
        scalars.resize(scalars.len().next_multiple_of(4), 0);
        let buffers = buffers.iter().map(|&buffer| buffer.clone()).collect();
        self.steps.push(Step::Dispatch(Dispatch {
            kernel,
            groups: groups.map(|count| count as u32),
            buffers,
            scalars,
        }));
    }

    /// Runs enough workgroups to have at least `threads` threads along each axis.
    pub fn cover(&mut self, kernel: &'static Kernel, threads: [usize; 3], buffers: &[&Buffer], scalars: &impl Pod) {
        let groups = [0, 1, 2].map(|axis| threads[axis].div_ceil(kernel.threads[axis] as usize));
        self.dispatch(kernel, groups, buffers, scalars);
    }

    /// Sets a buffer to zero.
    pub fn clear(&mut self, buffer: &Buffer) {
        self.steps.push(Step::Clear { buffer: buffer.clone(), bytes: buffer.bytes().next_multiple_of(4) });
    }

    /// Copies `len` elements of `T` between two buffers. Offsets count elements and fall on multiples of 4 bytes.
    pub fn copy<T>(&mut self, from: &Buffer, from_offset: usize, to: &Buffer, to_offset: usize, len: usize) {
        let [from_offset, to_offset, bytes] = [from_offset, to_offset, len].map(|count| count * size_of::<T>());
        let bytes = bytes.next_multiple_of(4);
        if bytes > 0 {
            self.steps.push(Step::Copy { from: from.clone(), from_offset, to: to.clone(), to_offset, bytes });
        }
    }

    /// Lists steps that may run beside those that follow, with priority, until [`Self::join`].
    pub fn fork(&mut self, side: impl FnOnce(&mut Self)) {
        self.steps.push(Step::Fork);
        side(self);
        self.steps.push(Step::Resume);
    }

    /// Makes the steps that follow wait for the last [`Self::fork`].
    pub fn join(&mut self) {
        self.steps.push(Step::Join);
    }
}
