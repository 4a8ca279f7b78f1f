// Device memory from a pool, allocated and freed in the order of a stream.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

namespace gemm_ext {

// Memory on the current device for work on `stream`. It may be destroyed while that work is still queued.
class Allocation {
 public:
  Allocation(size_t bytes, cudaStream_t stream);
  // Is ready for `filling_stream` at once, whatever is queued on `stream`.
  Allocation(size_t bytes, cudaStream_t stream, cudaStream_t filling_stream);
  ~Allocation();
  Allocation(Allocation&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)),
        stream_(other.stream_),
        device_(other.device_),
        shelf_(other.shelf_) {}
  Allocation& operator=(const Allocation&) = delete;

  template <class T = void>
  T* data(size_t byte_offset = 0) const {
    return reinterpret_cast<T*>(static_cast<char*>(data_) + byte_offset);
  }

 private:
  void* data_ = nullptr;
  cudaStream_t stream_;
  int device_;
  int shelf_ = -1;  // where it goes back to, if it is small
};

// Lays several arrays out in one Allocation.
class Arena {
 public:
  // `pointer` is set by allocate().
  template <class T>
  void reserve(T*& pointer, int64_t count) {
    arrays_.emplace_back(&pointer, bytes_);
    bytes_ += (count * sizeof(T) + kAlignment - 1) / kAlignment * kAlignment;
  }

  Allocation allocate(cudaStream_t stream) const {
    Allocation memory(bytes_, stream);
    for (const auto& [pointer, offset] : arrays_) {
      const void* address = memory.data(offset);
      std::memcpy(pointer, &address, sizeof address);
    }
    return memory;
  }

 private:
  static constexpr size_t kAlignment = 256;
  std::vector<std::pair<void*, size_t>> arrays_;
  size_t bytes_ = 0;
};

struct PoolUsage {
  uint64_t reserved, used, peak_used;
};

// Of the current device. Starts the count of the peak afresh.
PoolUsage pool_usage();

}  // namespace gemm_ext
