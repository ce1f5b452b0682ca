//! Choosing the CPU's vector instructions.

use fearless_simd::Level;

use crate::error::{Error, Result};
use crate::options::choice;

choice! {
    /// A set of vector instructions. Results on different sets agree up to rounding.
    pub enum Simd as "simd" {
        /// The widest that the CPU has.
        Best = "best",
        /// AVX-512 with VNNI, from Ice Lake and Zen 4 on.
        Avx512 = "avx512",
        /// AVX2 with FMA.
        Avx2 = "avx2",
        /// What every CPU of this architecture has: SSE2 or NEON.
        Baseline = "baseline",
    }
}

impl Simd {
    pub(crate) fn level(self) -> Result<Level> {
        let best = Level::new();
        let level = match self {
            Self::Best => Some(best),
            Self::Baseline => Some(Level::baseline()),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => best.as_avx512().map(Level::Avx512),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => best.as_avx2().map(Level::Avx2),
            #[cfg(not(target_arch = "x86_64"))]
            Self::Avx512 | Self::Avx2 => None,
        };
        level.ok_or_else(|| Error::Device(format!("this CPU has no {self}")))
    }
}

/// The name of a level, such as `AVX2`.
pub(super) fn name(level: Level) -> String {
    format!("{level:?}").split('(').next().unwrap_or_default().to_uppercase()
}
