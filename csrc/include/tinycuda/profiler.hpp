#pragma once

#include "tinycuda/error.hpp"
#include "tinycuda/event.hpp"

namespace tinycuda {

/// Times work on the device.
class KernelProfiler {
 public:
  explicit KernelProfiler(int warmup = 5, int repeats = 50) : warmup_(warmup), repeats_(repeats) {
    if (warmup < 0 || repeats < 1) {
      throw std::invalid_argument("tinycuda::KernelProfiler needs warmup >= 0 and repeats >= 1");
    }
  }

  /// The mean milliseconds of `launch()`, on whatever streams it uses. Throws if a launch fails.
  template <class Launch>
  float operator()(Launch&& launch) const {
    const auto run = [&](int times) {
      for (int i = 0; i < times; ++i) {
        launch();
        CUDA_CHECK(cudaGetLastError());
      }
      CUDA_CHECK(cudaDeviceSynchronize());
    };
    Event start(cudaEventDefault), stop(cudaEventDefault);
    run(warmup_);
    start.record();
    run(repeats_);
    stop.record();
    stop.wait();
    float milliseconds;
    CUDA_CHECK(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()));
    return milliseconds / repeats_;
  }

 private:
  int warmup_, repeats_;
};

}  // namespace tinycuda
