//! The options of an engine.

use crate::device::Simd;
use crate::options::options;

options! {
    /// What an [`Engine`](super::Engine) may use.
    pub struct EngineOptions {
        group "Computing":
        /// CPU threads; none means one for each core. Results do not depend on it.
        threads: Option<usize> = None; 1..=1024,
        /// Working memory of one call, in MiB. Larger images go through it in tiles. None means a quarter of
        /// the GPU's memory (1024 where the driver does not tell it), and 16384 on the CPU.
        memory_budget: Option<usize> = None; 1..=1 << 24,
        /// The widest vector instructions to use on the CPU.
        simd: Simd = Simd::Best,
    }
}
