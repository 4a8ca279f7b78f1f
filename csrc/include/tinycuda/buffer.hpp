#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "tinycuda/error.hpp"

namespace tinycuda {

/// Host memory that it borrows, and a copy on the device that it owns. Move-only.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>, "a Buffer is copied byte by byte");

 public:
  /// `host` must outlive the buffer. Nothing is allocated before to_gpu().
  Buffer(T* host, size_t count) : host_(host), count_(count) {
    if (count && !host) throw std::invalid_argument("tinycuda::Buffer: null host memory for a nonzero count");
    if (count > PTRDIFF_MAX / sizeof(T)) throw std::length_error("tinycuda::Buffer: the count is too large");
  }

  Buffer(Buffer&& other) noexcept { *this = std::move(other); }

  Buffer& operator=(Buffer&& other) noexcept {
    host_ = std::exchange(other.host_, nullptr);
    count_ = std::exchange(other.count_, 0);
    on_gpu_ = std::exchange(other.on_gpu_, false);
    device_ = std::move(other.device_);
    return *this;
  }

  /// Copies the host's values to the device.
  void to_gpu() {
    if (count_) {
      if (!device_) {
        void* memory;
        CUDA_CHECK(cudaMalloc(&memory, (count_ * sizeof(T) + 15) / 16 * 16));  // whole words for wide loads
        device_.reset(static_cast<T*>(memory));
      }
      CUDA_CHECK(cudaMemcpy(device_.get(), host_, count_ * sizeof(T), cudaMemcpyHostToDevice));
    }
    on_gpu_ = true;
  }

  /// Copies the device's values to the host, after the work queued on the default stream.
  /// Before to_gpu() the host's values are the only ones, and stay.
  void to_cpu() {
    if (device_) CUDA_CHECK(cudaMemcpy(host_, device_.get(), count_ * sizeof(T), cudaMemcpyDeviceToHost));
  }

  T* cpu_data() const noexcept { return host_; }
  /// Null before to_gpu(), and for a count of 0.
  T* gpu_data() const noexcept { return device_.get(); }
  size_t size() const noexcept { return count_; }
  /// Whether the device has a copy.
  bool on_gpu() const noexcept { return on_gpu_; }

 private:
  struct Free {
    void operator()(T* memory) const noexcept { cudaFree(const_cast<std::remove_const_t<T>*>(memory)); }
  };

  T* host_ = nullptr;
  size_t count_ = 0;
  bool on_gpu_ = false;
  std::unique_ptr<T, Free> device_;
};

}  // namespace tinycuda
