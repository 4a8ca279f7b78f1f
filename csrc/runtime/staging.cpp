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
constexpr int64_t kSlotBytes = 16 << 20, kShortestSegment = 2 << 20, kPiece = 64 << 10;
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

  // Has the threads call work(first, count) for pieces that make up `bytes`. The caller does `aside` first.
  template <class Work, class Aside>
  void share(int64_t bytes, int64_t piece, int threads, Work work, Aside aside) {
    std::atomic<int64_t> taken{0};
    workers.run(int(std::clamp<int64_t>(bytes / piece, 1, std::min(threads, kMaxThreads))), [&](int place) {
      if (place == 0) aside();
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
  const int64_t segments = (total + segment - 1) / segment, first_turn = staging.next_turn;
  const auto size_of = [=](int64_t index) { return std::min(segment, total - index * segment); };
  const auto send = [&](int64_t index) {
    Slot& slot = staging.slot(first_turn + index);
    CUDA_CHECK(cudaMemcpyAsync(target.data(index * segment), slot.data, size_of(index),
                               cudaMemcpyHostToDevice, staging.up));
    slot.idle.record(staging.up);
    slot.idle.hold(stream);  // each time, since an exception would free the target on that stream
  };
  for (int64_t index = 0; index < segments; ++index) {
    Slot& slot = staging.slot(staging.next_turn++);
    slot.idle.wait();
    staging.share(
        size_of(index), kPiece, threads,
        [&](int64_t first, int64_t count) {
          source.gather(index * segment + first, count, slot.data + first);
        },
        [&] { index ? send(index - 1) : void(); });
  }
  if (segments) send(segments - 1);
  return target;
}

void download(const void* source, const tinycuda::Event& ready, const HostArray& target, int threads) {
  Staging& staging = current_staging();
  const int64_t total = target.bytes(), segment = segment_for(total),
                segments = (total + segment - 1) / segment;
  const auto size_of = [=](int64_t index) { return std::min(segment, total - index * segment); };
  std::unique_lock lock(staging.mutex);
  // Mapping fresh pages is the slowest part. It needs many threads on separate pages, and not yet the data.
  if (total >= 4 * kHugePage) {
    staging.share(
        total, kHugePage, threads, [&](int64_t first, int64_t count) { target.touch(first, count); }, [] {});
  }
  lock.unlock();  // other threads' transfers need not wait for this product
  ready.wait();
  lock.lock();

  int64_t fetched = 0;
  const auto fetch_up_to = [&](int64_t end) {
    for (; fetched < std::min(segments, end); ++fetched) {
      Slot& slot = staging.slot(fetched);
      if (fetched < kSlots) slot.idle.wait();  // an upload may still be reading it
      CUDA_CHECK(cudaMemcpyAsync(slot.data, static_cast<const char*>(source) + fetched * segment,
                                 size_of(fetched), cudaMemcpyDeviceToHost, staging.down));
      slot.idle.record(staging.down);
    }
  };
  fetch_up_to(kSlots);
  for (int64_t index = 0; index < segments; ++index) {
    Slot& slot = staging.slot(index);
    slot.idle.wait();
    staging.share(
        size_of(index), kPiece, threads,
        [&](int64_t first, int64_t count) {
          target.scatter(index * segment + first, count, slot.data + first);
        },
        [&] { fetch_up_to(index + kSlots); });
  }
}

void release_staging() {
  Staging& staging = current_staging();
  std::lock_guard lock(staging.mutex);
  CUDA_CHECK(cudaStreamSynchronize(staging.up));
  for (auto& slot : staging.slots) slot.reset();
}

}  // namespace gemm_ext
