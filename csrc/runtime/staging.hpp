// Copies between ordinary host memory and a device, through pinned buffers that several threads fill.
#pragma once

#include "runtime/host_array.hpp"
#include "runtime/memory.hpp"
#include "tinycuda/event.hpp"

namespace gemm_ext {

// A C-ordered copy on the current device, ready for what is queued on `stream` afterwards. It does not wait
// for what was queued before.
Allocation upload(const HostArray& source, cudaStream_t stream, int threads);

// Waits only for `ready`, not for what was queued after it.
void download(const void* source, const tinycuda::Event& ready, const HostArray& target, int threads);

// Frees the pinned buffers of the current device.
void release_staging();

}  // namespace gemm_ext
