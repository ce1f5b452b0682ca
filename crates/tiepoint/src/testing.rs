//! Engines and scenes that the tests share.

use std::io::Write;
use std::sync::LazyLock;

use crate::device::{Device, Simd, devices};
use crate::engine::{Engine, EngineOptions};
use crate::image::Image;

/// An engine for each GPU named in `TIEPOINT_TEST_DEVICES`, such as `cuda,wgpu`; by default the first wgpu adapter.
pub fn gpu_engines() -> &'static [Engine] {
    static ENGINES: LazyLock<Vec<Engine>> = LazyLock::new(|| {
        let names = std::env::var("TIEPOINT_TEST_DEVICES").unwrap_or_else(|_| "wgpu".into());
        if names == "wgpu" && !devices().iter().any(|info| info.device == Device::Wgpu(0)) {
            let advice = "no Vulkan adapter, so GPU code is NOT tested; install one, such as mesa-vulkan-drivers";
            assert!(std::env::var_os("CI").is_none(), "{advice}");
            // Straight to the stream, because the test harness hides `eprintln!`.
            writeln!(std::io::stderr(), "warning: {advice}").unwrap();
            return Vec::new();
        }
        names.split(',').map(|name| Engine::new(name.parse().unwrap()).unwrap()).collect()
    });
    &ENGINES
}

/// The CUDA devices among [`gpu_engines`]. No software imitates one, so without any this only says so.
#[cfg(feature = "cuda")]
pub fn cuda_engines() -> Vec<&'static Engine> {
    let is_cuda = |engine: &&Engine| matches!(engine.device().device, Device::Cuda(_));
    let found: Vec<_> = gpu_engines().iter().filter(is_cuda).collect();
    if found.is_empty() {
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        writeln!(std::io::stderr(), "warning: {test} did NOT run; it needs cuda in TIEPOINT_TEST_DEVICES").unwrap();
    }
    found
}

pub fn cpu() -> &'static Engine {
    static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::new(Device::Cpu).unwrap());
    &ENGINE
}

/// The CPU, then each GPU under test.
pub fn engines() -> impl Iterator<Item = &'static Engine> {
    [cpu()].into_iter().chain(gpu_engines())
}

/// A CPU engine for each set of vector instructions that this machine has.
pub fn simd_engines() -> Vec<Engine> {
    let open = |simd| Engine::with_options(Device::Cpu, &EngineOptions::default().simd(simd)).ok();
    [Simd::Baseline, Simd::Avx2, Simd::Avx512].into_iter().filter_map(open).collect()
}

/// An endless smooth texture in about 0..1 with detail from 3 to 50 pixels, so that any warp of it is exact.
pub fn texture(seed: u64, x: f64, y: f64) -> f64 {
    // Value noise: a random value at each point of a lattice, seeded by a hash with two large odd constants.
    let lattice = |octave: u64, column: f64, row: f64| {
        let cell = (column as i64 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ (row as i64 as u64).rotate_left(32);
        fastrand::Rng::with_seed(cell.wrapping_add((seed * 8 + octave).wrapping_mul(0xd1b5_4a32_d192_ed03))).f64() - 0.5
    };
    let ease = |t: f64| t * t * (3.0 - 2.0 * t);
    let layer = |octave: u64| {
        // Each layer is turned, so that the lattice shows no direction.
        let (sin, cos) = (0.4 + octave as f64).sin_cos();
        let period = 3.1 * 2f64.powi(octave as i32);
        let u = (x * cos + y * sin) / period;
        let v = (y * cos - x * sin) / period;
        let column = u.floor();
        let row = v.floor();
        let across = ease(u - column);
        let down = ease(v - row);
        let line = |row| lattice(octave, column, row) * (1.0 - across) + lattice(octave, column + 1.0, row) * across;
        line(row) * (1.0 - down) + line(row + 1.0) * down
    };
    0.5 + 0.35 * (0..5).map(layer).sum::<f64>()
}

/// The 8-bit grey image whose pixel `(x, y)` is `shade(x, y)`, from 0 for black to 1 for white.
pub fn render(width: usize, height: usize, shade: impl Fn(f64, f64) -> f64) -> Image<'static> {
    let pixel = |index: usize| (255.0 * shade((index % width) as f64, (index / width) as f64)).round() as u8;
    Image::new(width, height, 1, (0..width * height).map(pixel).collect::<Vec<_>>()).unwrap()
}

/// A stand-in for a photo.
pub fn photo(seed: u64, width: usize, height: usize) -> Image<'static> {
    render(width, height, |x, y| texture(seed, x, y))
}
