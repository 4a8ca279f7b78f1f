#pragma once

#include <memory>

#include "tinycuda/error.hpp"

namespace tinycuda {

/// A point in a stream. Move-only.
class Event {
 public:
  explicit Event(unsigned flags = cudaEventDisableTiming) {
    cudaEvent_t event;
    CUDA_CHECK(cudaEventCreateWithFlags(&event, flags));
    event_.reset(event);
  }

  void record(cudaStream_t stream = nullptr) { CUDA_CHECK(cudaEventRecord(get(), stream)); }
  /// Blocks the host until the recorded point is reached.
  void wait() const { CUDA_CHECK(cudaEventSynchronize(get())); }
  /// Whether the recorded point is reached. It does not block.
  bool is_reached() const {
    const cudaError_t status = cudaEventQuery(get());
    CUDA_CHECK(status == cudaErrorNotReady ? cudaSuccess : status);
    return status == cudaSuccess;
  }
  /// Holds back what is queued on `stream` from now on until the recorded point is reached.
  void hold(cudaStream_t stream) const { CUDA_CHECK(cudaStreamWaitEvent(stream, get())); }
  cudaEvent_t get() const noexcept { return event_.get(); }

 private:
  struct Destroy {
    void operator()(cudaEvent_t event) const noexcept { cudaEventDestroy(event); }
  };
  std::unique_ptr<CUevent_st, Destroy> event_;
};

}  // namespace tinycuda
