//! The `tiepoint` command.

fn main() -> std::process::ExitCode {
    if cfg!(target_os = "linux") && std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // With no desktop, the driver layer by which Mesa orders Vulkan devices complains on stderr.
        // SAFETY: no other thread exists yet.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    tiepoint_cli::run(std::env::args_os()).into()
}

/// The system allocator returns large blocks at once, and faulting them in again costs more than a GPU's work.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
