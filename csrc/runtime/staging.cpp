#include "runtime/staging.hpp"

#include <optional>

#include "runtime/device.hpp"
#include "runtime/workers.hpp"

namespace gemm_ext {
namespace {

// Each thread has two slots, one to fill while the other is on the link: 64 MiB of pinned memory at most.
constexpr int kMaxThreads = 16;
constexpr int64_t kSlotBytes = 2 << 20;
constexpr int64_t kSmallestChunk = 256 << 10;

struct Slot {
  Slot() { CUDA_CHECK(cudaMallocHost(reinterpret_cast<void**>(&data), kSlotBytes)); }
  ~Slot() { cudaFreeHost(data); }
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;

  tinycuda::Event idle;
  char* data;
};

struct Chunk {
  int64_t first, count;
  explicit operator bool() const { return count > 0; }
};

// Deals out the bytes of one transfer.
class Chunks {
 public:
  Chunks(int64_t total, int threads) : total_(total) {
    while (size_ < kSlotBytes && 2 * size_ * threads <= total) size_ *= 2;
  }
  int64_t count() const { return (total_ + size_ - 1) / size_; }
  Chunk next() {
    const int64_t first = taken_.fetch_add(size_);
    return {first, std::min(size_, total_ - first)};
  }

 private:
  int64_t total_, size_ = kSmallestChunk;
  std::atomic<int64_t> taken_{0};
};

using Lane = std::array<Slot, 2>;

struct Staging {
  explicit Staging(int device) : device(device) {
    CUDA_CHECK(cudaStreamCreateWithFlags(&up, cudaStreamNonBlocking));
    CUDA_CHECK(cudaStreamCreateWithFlags(&down, cudaStreamNonBlocking));
  }

  // Has several threads call move(their lane, the chunks).
  template <class Move>
  void share(int64_t bytes, int threads, Move move) {
    threads = std::clamp(threads, 1, kMaxThreads);
    Chunks chunks(bytes, threads);
    workers.run(int(std::min<int64_t>(threads, chunks.count())), [&](int place) {
      ScopedDevice scope(device);
      if (!lanes[place]) lanes[place].emplace();
      move(*lanes[place], chunks);
    });
  }

  int device;
  cudaStream_t up, down;
  tinycuda::Event uploaded;
  std::mutex mutex;  // one transfer at a time already saturates the host's memory
  Workers workers;
  std::array<std::optional<Lane>, kMaxThreads> lanes;
};

Staging& current_staging() {
  static PerDevice<Staging> stagings;
  const int device = current_device();
  return stagings.get(device, [=] { return Staging(device); });
}

}  // namespace

Allocation upload(const HostArray& source, cudaStream_t stream, int threads) {
  Staging& staging = current_staging();
  std::lock_guard lock(staging.mutex);
  Allocation target(source.bytes(), stream, staging.up);
  try {
    staging.share(source.bytes(), threads, [&](Lane& lane, Chunks& chunks) {
      for (int turn = 0; const Chunk chunk = chunks.next(); turn ^= 1) {
        Slot& slot = lane[turn];
        slot.idle.wait();
        source.gather(chunk.first, chunk.count, slot.data);
        CUDA_CHECK(cudaMemcpyAsync(target.data(chunk.first), slot.data, chunk.count, cudaMemcpyHostToDevice,
                                   staging.up));
        slot.idle.record(staging.up);
      }
    });
  } catch (...) {
    cudaStreamSynchronize(staging.up);  // the target is about to be freed on another stream
    throw;
  }
  staging.uploaded.record(staging.up);
  staging.uploaded.hold(stream);
  return target;
}

void download(const void* source, const tinycuda::Event& ready, const HostArray& target, int threads) {
  ready.wait();  // before the lock, which other threads' transfers need
  Staging& staging = current_staging();
  std::lock_guard lock(staging.mutex);
  staging.share(target.bytes(), threads, [&](Lane& lane, Chunks& chunks) {
    const auto fetch = [&](Slot& slot) {
      const Chunk chunk = chunks.next();
      if (chunk) {
        slot.idle.hold(staging.down);  // an upload may still be reading it
        CUDA_CHECK(cudaMemcpyAsync(slot.data, static_cast<const char*>(source) + chunk.first, chunk.count,
                                   cudaMemcpyDeviceToHost, staging.down));
        slot.idle.record(staging.down);
      }
      return chunk;
    };
    Chunk chunk = fetch(lane[0]);
    for (int turn = 0; chunk; turn ^= 1) {
      lane[turn].idle.wait();
      // Only now, lest the first threads to start take all of a short transfer.
      const Chunk following = fetch(lane[turn ^ 1]);
      target.scatter(chunk.first, chunk.count, lane[turn].data);
      chunk = following;
    }
  });
}

void release_staging() {
  Staging& staging = current_staging();
  std::lock_guard lock(staging.mutex);
  CUDA_CHECK(cudaStreamSynchronize(staging.up));
  for (auto& lane : staging.lanes) lane.reset();
}

}  // namespace gemm_ext
