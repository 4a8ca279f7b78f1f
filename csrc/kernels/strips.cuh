// How packing kernels walk an operand of any strides: each block owns a strip of whole lines, so that it can
// measure them and then convert them without waiting for any other block.
#pragma once

#include "kernels/launch.cuh"
#include "kernels/tensor/work.cuh"

namespace gemm_ext {

// The distinct matrices of an operand, with k in parts.
template <class T>
struct Source {
  Source(const Problem& problem, const Problem::Operand& operand, int64_t count, const Batch& matrices)
      : lines{static_cast<const T*>(operand.data), count, problem.k, operand.line_stride, operand.k_stride},
        matrices(matrices),
        parts(problem.parts),
        part_depth(problem.part_depth) {}

  Lines<T> lines;
  Batch matrices;
  int parts;
  int64_t part_depth;
};

// A warp takes 8 lines by 4 runs of k at a time: whole sectors of memory, whichever way the operand lies.
class Strips {
 public:
  static constexpr int kThreads = 512, kMaxLines = kThreads / 4;

  struct Place {
    int64_t matrix, part, line;
    int slot;  // the line's number within the strip
  };

  Strips() = default;

  // `run` is the number of entries that a thread takes at once.
  template <class T>
  Strips(const Source<T>& source, int64_t lines, int run, const Queue& queue) : parts_(source.parts) {
    const int64_t pieces = source.matrices.count * source.parts;
    // Narrow strips stay in L2 between the two passes. Wider ones give short lines enough threads, and lines
    // that lie side by side longer reads.
    const auto blocks = [&](int width) { return pieces * ceil_div(lines, width); };
    while (width_ < kMaxLines && width_ < lines &&
           (kThreads / width_ * run * 2 > source.part_depth ||
            (!source.lines.runs_along_k() && width_ * sizeof(T) < 64 &&
             blocks(2 * width_) >= queue.device.multiprocessors * 9 / 10))) {
      width_ *= 2;
    }
    per_piece_ = ceil_div(lines, width_), count_ = blocks(width_);
  }

  HOST_DEVICE int64_t count() const { return count_; }

  DEVICE Place place(int64_t strip) const {
    const int64_t piece = strip / per_piece_;
    const int slot = threadIdx.x / 4 % width_;
    return {piece / parts_, piece % parts_, (strip - piece * per_piece_) * width_ + slot, slot};
  }

  // Whether this thread speaks for its line.
  DEVICE bool leads() const { return threadIdx.x % 4 == 0 && threadIdx.x / 4 < width_; }

  // Calls visit(k, run) for this thread's runs of one line that begin below `depth`, which may include
  // padding. A second pass goes Backwards, to begin with what the first left in the caches.
  template <int Run, bool Backwards, class T, class Visit>
  DEVICE void for_each_run(const Lines<T>& lines, int64_t line, int depth, Visit visit) const {
    using Entries = Packet<T, Run>;
    constexpr int kInFlight = smaller<int>(Backwards ? 2 : 4, 128 / sizeof(Entries));
    const int step = this->step(Run), first = this->first(Run);
    const int whole_runs = (smaller(int(lines.depth), depth) - first - Run + step) / step;
    const int rounds = max(whole_runs, 0) / kInFlight;
    const T* start = lines.at(line, 0);
    const bool in_packets = lines.k_stride == 1 && is_aligned_for<Entries>(start);

    for (int round = 0; round < rounds; ++round) {
      const int k = first + (Backwards ? rounds - 1 - round : round) * kInFlight * step;
      Entries runs[kInFlight];
      if (in_packets) {
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) runs[i] = *reinterpret_cast<const Entries*>(start + k + i * step);
      } else {
#pragma unroll
        for (int i = 0; i < kInFlight; ++i)
          gather(runs[i].entry, start + (k + i * step) * lines.k_stride, lines.k_stride);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) visit(k + i * step, runs[i]);
    }
    for_each_single_run<Run>(lines, line, depth, visit, rounds * kInFlight * step);
  }

  // The same with one read in flight, for a visit that takes long.
  template <int Run, class T, class Visit>
  DEVICE void for_each_single_run(const Lines<T>& lines, int64_t line, int depth, Visit visit,
                                  int from = 0) const {
#pragma unroll 1
    for (int k = from + first(Run); k < depth; k += step(Run)) visit(k, lines.template run<Run>(line, k));
  }

 private:
  DEVICE int first(int run) const { return (threadIdx.x / 4 / width_ * 4 + threadIdx.x % 4) * run; }
  DEVICE int step(int run) const { return kThreads / width_ * run; }

  int width_ = 8, parts_ = 1;
  int64_t per_piece_ = 0, count_ = 0;
};

// The lines of the matrix and part that a thread is at.
template <class T>
DEVICE Lines<T> lines_at(const Source<T>& source, const Strips::Place& place) {
  Lines<T> lines = source.lines;
  const int64_t first = place.part * source.part_depth;
  lines.data += source.matrices.at(place.matrix).a + first * lines.k_stride;
  lines.depth = smaller(source.part_depth, lines.depth - first);
  return lines;
}

}  // namespace gemm_ext
