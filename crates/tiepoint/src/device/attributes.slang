// What a kernel may tell `cargo xtask kernels`. `docs/adding-a-kernel.md` shows their use.
#pragma once

// On an entry point: the name of the Rust struct of its arguments, which kernels with the same arguments may share.
[__AttributeUsage(_AttributeTargets.Function)]
struct ArgumentsAttribute { string name; };

// On an entry point: leave registers for this many workgroups on a CUDA multiprocessor.
[__AttributeUsage(_AttributeTargets.Function)]
struct OccupancyAttribute { int workgroups; };

// On an entry point with an empty body: the CUDA C++ file that has the body. wgpu then lacks the kernel.
[__AttributeUsage(_AttributeTargets.Function)]
struct CudaBodyAttribute { string file; };

// On a struct: the Rust type, from the crate's root, that has the same fields. The build checks that it does.
[__AttributeUsage(_AttributeTargets.Struct)]
struct HostAttribute { string path; };

// On an integer constant at the start of a line: the host gets it too.
[__AttributeUsage(_AttributeTargets.Var)]
struct SharedAttribute {};
