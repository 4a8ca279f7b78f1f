// The pinned memory between the host's threads and a device's copy engines.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <utility>

#include "arithmetic/basics.hpp"
#include "tinycuda/event.hpp"

namespace gemm_ext {

// Transfers use it in turn, cut into segments. Positions count up for ever, and wrap only to become
// addresses. Each transfer starts where the last ended, since a GPU writes lines that cores still cache at
// half speed.
class Ring {
 public:
  static constexpr int64_t kBytes = 64 << 20;

  Ring() { CUDA_CHECK(cudaMallocHost(reinterpret_cast<void**>(&data_), kBytes)); }
  ~Ring() { cudaFreeHost(data_); }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;

  char* at(int64_t position) const { return data_ + position % kBytes; }

  // Where a transfer starts. `segment` divides kBytes, so that none wraps.
  int64_t reserve(int64_t bytes, int64_t segment) {
    const int64_t start = round_up(head_, segment);
    head_ = start + bytes;
    return start;
  }

 private:
  char* data_;
  int64_t head_ = 0;
};

// One direction of the link, and the segments of the ring that it has yet to carry.
class Lane {
 public:
  Lane() { CUDA_CHECK(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking)); }

  cudaStream_t stream() const { return stream_; }

  // Queues a copy to or from the segment at `position`, and gives the point where it ends.
  const tinycuda::Event& carry(void* to, const void* from, int64_t bytes, int64_t position) {
    tinycuda::Event& done = queued_.emplace_back(position, tinycuda::Event()).second;
    CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_));
    done.record(stream_);
    return done;
  }

  // The position, at most `limit`, below which it has finished with the ring.
  int64_t finished_below(int64_t limit) {
    while (!queued_.empty() && queued_.front().second.is_reached()) queued_.pop_front();
    return queued_.empty() ? limit : std::min(queued_.front().first, limit);
  }

  void drain() {
    CUDA_CHECK(cudaStreamSynchronize(stream_));
    queued_.clear();
  }

 private:
  cudaStream_t stream_;
  std::deque<std::pair<int64_t, tinycuda::Event>> queued_;
};

}  // namespace gemm_ext
