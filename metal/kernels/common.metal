// What every kernel needs. Names in capitals that no file declares are a kernel's compile-time parameters.
// The kernels follow their namesakes in WGSL, and take the same parameters.
#include <metal_stdlib>

enum Kind { kBoolean, kUnsigned, kSigned, kFloat };

template <uint bits>
using Unsigned = metal::conditional_t<
    bits == 8, uchar,
    metal::conditional_t<bits == 16, ushort, metal::conditional_t<bits == 32, uint, ulong>>>;

#define UNROLLED _Pragma("clang loop unroll(full)")

// The host may cut a dispatch into slices, to keep each command buffer short; `first_group` is where one
// starts.
#define KERNEL(...)                                                                                         \
  [[max_total_threads_per_threadgroup(THREADS)]] kernel void entry(                                         \
      constant Parameters& p [[buffer(0)]], constant uint& first_group [[buffer(1)]],                       \
      uint group_in_slice [[threadgroup_position_in_grid]], uint thread_id [[thread_index_in_threadgroup]], \
      __VA_ARGS__)

inline uint ceil_div(uint total, uint part) { return (total + part - 1) / part; }

inline void barrier() { metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup); }
