// The interface of the kernels in `tensor.cu`, for descriptors of up to 128 and up to 288 bytes.
#include "neighbours.slang"

// For each kernel: the words of a packed row, and the rows of a workgroup.
[Shared] static const uint SHORT_DEPTH = 32;
[Shared] static const uint SHORT_ROWS = 256;
[Shared] static const uint LONG_DEPTH = 72;
[Shared] static const uint LONG_ROWS = 128;

[CudaBody("tensor.cu")][Arguments("MatchDense")][Occupancy(3)]
[shader("compute")][numthreads(128, 1, 1)]
void match_tensor_128(uniform StructuredBuffer<Pair> pairs,
                      uniform StructuredBuffer<uint> arena,
                      uniform StructuredBuffer<int2> norms,
                      uniform RWStructuredBuffer<uint4> rows,
                      uniform RWStructuredBuffer<uint2> columns,
                      uniform Shape p) {}

[CudaBody("tensor.cu")][Arguments("MatchDense")][Occupancy(3)]
[shader("compute")][numthreads(128, 1, 1)]
void match_tensor_288(uniform StructuredBuffer<Pair> pairs,
                      uniform StructuredBuffer<uint> arena,
                      uniform StructuredBuffer<int2> norms,
                      uniform RWStructuredBuffer<uint4> rows,
                      uniform RWStructuredBuffer<uint2> columns,
                      uniform Shape p) {}
