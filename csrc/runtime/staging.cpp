#include "runtime/staging.hpp"

#include <optional>

#include "arithmetic/basics.hpp"
#include "runtime/device.hpp"
#include "runtime/ring.hpp"
#include "runtime/workers.hpp"

namespace gemm_ext {
namespace {

// Threads copy a transfer in pieces, and the link carries it in segments. Only the caller talks to CUDA: with
// every thread queueing its own copies, the driver's lock halves the rate of short transfers.
constexpr int kMaxThreads = 16;
constexpr int64_t kPiece = 64 << 10, kShortestSegment = 512 << 10, kLongestSegment = 4 << 20;
constexpr int64_t kHugePage = 2 << 20;

// Short enough for the link to work beside the threads for most of the transfer.
int64_t segment_for(int64_t bytes) {
  int64_t segment = kLongestSegment;
  while (segment > kShortestSegment && segment > bytes / 8) segment /= 2;
  return segment;
}

struct Staging {
  Ring& ring() { return pinned ? *pinned : pinned.emplace(); }

  // The position up to which the ring may be filled, if the transfer under way still needs `oldest`.
  int64_t room(int64_t oldest) { return up.finished_below(down.finished_below(oldest)) + Ring::kBytes; }

  std::mutex mutex;  // one transfer at a time already saturates the host's memory
  Lane up, down;
  Workers workers;
  std::optional<Ring> pinned;
};

Staging& current_staging() {
  static PerDevice<Staging> stagings;
  return stagings.get(current_device(), [] { return Staging(); });
}

// Mapping fresh pages is the slowest part of a download, and needs no data yet. Two threads that meet in a
// huge page both clear it, so the pieces end where the pages do.
void map_pages(const HostArray& target, Workers& workers, int threads) {
  const int64_t total = target.bytes(), skew = target.bytes_before_multiple(kHugePage) - kHugePage;
  if (total < 4 * kHugePage) return;
  const int64_t count = ceil_div(total - skew, kHugePage);
  const auto touch = [&](int64_t index) {
    const int64_t first = std::max<int64_t>(skew + index * kHugePage, 0);
    target.touch(first, std::min(skew + (index + 1) * kHugePage, total) - first);
  };
  workers.run(count, threads, touch, [=](int64_t) { return count; });
}

}  // namespace

Allocation upload(const HostArray& source, cudaStream_t stream, int threads) {
  Staging& staging = current_staging();
  std::lock_guard lock(staging.mutex);
  Ring& ring = staging.ring();
  const int64_t total = source.bytes(), segment = segment_for(total), start = ring.reserve(total, segment);
  Allocation target(total, stream, staging.up.stream());

  const auto gather = [&](int64_t index) {
    const int64_t first = index * kPiece;
    source.gather(first, std::min(kPiece, total - first), ring.at(start + first));
  };
  int64_t sent = 0, fillable = 0;
  const auto send = [&](int64_t gathered) {
    while (sent < total && std::min(sent + segment, total) <= gathered * kPiece) {
      const int64_t size = std::min(segment, total - sent);
      // The stream is held each time, since an exception would free the target on it.
      staging.up.carry(target.data(sent), ring.at(start + sent), size, start + sent).hold(stream);
      sent += size;
    }
    if (fillable < total) fillable = staging.room(start + sent) - start;
    return fillable / kPiece;
  };
  staging.workers.run(ceil_div(total, kPiece), std::min(threads, kMaxThreads), gather, send);
  return target;
}

void download(const void* source, const tinycuda::Event& ready, const HostArray& target, int threads) {
  Staging& staging = current_staging();
  threads = std::min(threads, kMaxThreads);
  std::unique_lock lock(staging.mutex);
  const bool is_early = !ready.is_reached();
  if (is_early) {
    map_pages(target, staging.workers, threads);
    lock.unlock();  // other threads' transfers need not wait for this product
    ready.wait();
    lock.lock();
  }

  Ring& ring = staging.ring();
  const int64_t total = target.bytes(), segment = segment_for(total), start = ring.reserve(total, segment);
  int64_t fetched = 0;
  const auto try_fetch = [&](int64_t scattered) {
    const int64_t size = std::min(segment, total - fetched), position = start + fetched;
    if (!size || position + size > staging.room(start + scattered * kPiece)) return false;
    staging.down.carry(ring.at(position), static_cast<const char*>(source) + fetched, size, position);
    fetched += size;
    return true;
  };
  if (!is_early) {
    while (try_fetch(0)) continue;
    map_pages(target, staging.workers, threads);
  }
  const auto scatter = [&](int64_t index) {
    const int64_t first = index * kPiece;
    target.scatter(first, std::min(kPiece, total - first), ring.at(start + first));
  };
  staging.workers.run(ceil_div(total, kPiece), threads, scatter, [&](int64_t scattered) {
    try_fetch(scattered);  // one at a time, so that the first is scattered before the last is queued
    return ceil_div(staging.down.finished_below(start + fetched) - start, kPiece);
  });
}

void release_staging() {
  Staging& staging = current_staging();
  std::lock_guard lock(staging.mutex);
  staging.up.drain();
  staging.down.drain();
  staging.pinned.reset();
}

}  // namespace gemm_ext
