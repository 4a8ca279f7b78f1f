#include "runtime/staging.hpp"

#include <optional>

#include "runtime/device.hpp"
#include "runtime/workers.hpp"

namespace gemm_ext {
namespace {

// A transfer goes in segments through a ring of pinned slots. All threads copy each segment, and only the
// caller talks to CUDA: with every thread queueing its own copies, the driver's lock halves the rate of short
// transfers.
constexpr int kSlots = 4, kMaxThreads = 16;
constexpr int64_t kSlotBytes = 16 << 20, kShortestSegment = 1 << 20, kPiece = 128 << 10;
constexpr int64_t kHugePage = 2 << 20;

struct Slot {
  Slot() { CUDA_CHECK(cudaMallocHost(reinterpret_cast<void**>(&data), kSlotBytes)); }
  ~Slot() { cudaFreeHost(data); }
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;

  tinycuda::Event idle;
  char* data;
};

// Short enough for the link to work beside the threads for most of the transfer.
int64_t segment_for(int64_t bytes) {
  return std::clamp(bytes / 8 / kShortestSegment * kShortestSegment, kShortestSegment, kSlotBytes);
}

struct Staging {
  Staging() {
    CUDA_CHECK(cudaStreamCreateWithFlags(&up, cudaStreamNonBlocking));
    CUDA_CHECK(cudaStreamCreateWithFlags(&down, cudaStreamNonBlocking));
  }

  Slot& slot(int64_t turn) {
    auto& wanted = slots[turn % kSlots];
    return wanted ? *wanted : wanted.emplace();
  }

  // Has the threads call work(first, count) for pieces that make up `bytes`.
  template <class Work>
  void share(int64_t bytes, int64_t piece, int threads, Work work) {
    std::atomic<int64_t> taken{0};
    workers.run(int(std::clamp<int64_t>(bytes / piece, 1, std::min(threads, kMaxThreads))), [&](int) {
      for (int64_t first; (first = taken.fetch_add(piece)) < bytes;)
        work(first, std::min(piece, bytes - first));
    });
  }

  cudaStream_t up, down;
  std::mutex mutex;  // one transfer at a time already saturates the host's memory
  Workers workers;
  std::array<std::optional<Slot>, kSlots> slots;
  int64_t next_turn = 0;
};

Staging& current_staging() {
  static PerDevice<Staging> stagings;
  return stagings.get(current_device(), [] { return Staging(); });
}

}  // namespace

Allocation upload(const HostArray& source, cudaStream_t stream, int threads) {
  Staging& staging = current_staging();
  std::lock_guard lock(staging.mutex);
  const int64_t total = source.bytes(), segment = segment_for(total);
  Allocation target(total, stream, staging.up);
  for (int64_t start = 0; start < total; start += segment) {
    const int64_t bytes = std::min(segment, total - start);
    Slot& slot = staging.slot(staging.next_turn++);
    slot.idle.wait();
    staging.share(bytes, kPiece, threads, [&](int64_t first, int64_t count) {
      source.gather(start + first, count, slot.data + first);
    });
    CUDA_CHECK(cudaMemcpyAsync(target.data(start), slot.data, bytes, cudaMemcpyHostToDevice, staging.up));
    slot.idle.record(staging.up);
    slot.idle.hold(stream);  // each time, since an exception would free the target on that stream
  }
  return target;
}

void download(const void* source, const tinycuda::Event& ready, const HostArray& target, int threads) {
  Staging& staging = current_staging();
  const int64_t total = target.bytes(), segment = segment_for(total);
  std::unique_lock lock(staging.mutex);
  // Mapping fresh pages is the slowest part. It needs many threads on separate pages, and not yet the data.
  if (total >= 4 * kHugePage) {
    staging.share(total, kHugePage, threads,
                  [&](int64_t first, int64_t count) { target.touch(first, count); });
  }
  lock.unlock();  // other threads' transfers need not wait for this product
  ready.wait();
  lock.lock();

  const int64_t segments = (total + segment - 1) / segment, first_turn = staging.next_turn;
  for (int64_t fetched = 0, done = 0; done < segments; ++done) {
    for (; fetched < std::min(segments, done + kSlots); ++fetched) {
      Slot& slot = staging.slot(first_turn + fetched);
      if (fetched < kSlots) slot.idle.hold(staging.down);  // an upload may still be reading it
      CUDA_CHECK(cudaMemcpyAsync(slot.data, static_cast<const char*>(source) + fetched * segment,
                                 std::min(segment, total - fetched * segment), cudaMemcpyDeviceToHost,
                                 staging.down));
      slot.idle.record(staging.down);
    }
    Slot& slot = staging.slot(first_turn + done);
    slot.idle.wait();
    staging.share(std::min(segment, total - done * segment), kPiece, threads,
                  [&](int64_t first, int64_t count) {
                    target.scatter(done * segment + first, count, slot.data + first);
                  });
  }
}

void release_staging() {
  Staging& staging = current_staging();
  std::lock_guard lock(staging.mutex);
  CUDA_CHECK(cudaStreamSynchronize(staging.up));
  for (auto& slot : staging.slots) slot.reset();
}

}  // namespace gemm_ext
