// Brings an operand of any strides into shared memory, a panel of Count lines by Depth at a time.
#pragma once

#include "kernels/problem.cuh"

namespace gemm_ext {

// A panel waits in registers between fetch() and stash(), so that its loads overlap the arithmetic on the one
// before. Neighbouring threads take neighbours in memory, whichever way the operand lies.
template <class T, int Count, int Depth, int Threads>
class PanelLoader {
 public:
  DEVICE PanelLoader(const Lines<T>& lines, int64_t first_line)
      : along_k_(lines.runs_along_k()),
        line_(along_k_ ? threadIdx.x / Depth : threadIdx.x % Count),
        k_(along_k_ ? threadIdx.x % Depth : threadIdx.x / Count),
        lines_left_(int(smaller<int64_t>(lines.count - first_line, Count)) - line_),
        next_(lines.at(first_line + line_, k_)),
        between_entries_(along_k_ ? kLineStep * lines.line_stride : kKStep * lines.k_stride),
        between_panels_(Depth * lines.k_stride) {}

  // Loads the next panel, of which `depth` along k is inside the matrix. The rest is zero.
  DEVICE void fetch(int64_t depth) {
    const int k_left = int(smaller<int64_t>(depth, Depth)) - k_;
    const int inside = along_k_ ? (k_left > 0 ? (lines_left_ + kLineStep - 1) / kLineStep : 0)
                                : (lines_left_ > 0 ? (k_left + kKStep - 1) / kKStep : 0);
    gather(entries_, next_, between_entries_, inside);
    next_ += between_panels_;
  }

  // Calls put(line, k, entry) for this thread's share of the panel.
  template <class Put>
  DEVICE void stash(Put put) const {
    if (along_k_) {
#pragma unroll
      for (int i = 0; i < kEntries; ++i) put(line_ + i * kLineStep, k_, entries_[i]);
    } else {
#pragma unroll
      for (int i = 0; i < kEntries; ++i) put(line_, k_ + i * kKStep, entries_[i]);
    }
  }

 private:
  static_assert(Threads % Depth == 0 && Threads % Count == 0 && Count * Depth % Threads == 0);
  static constexpr int kEntries = Count * Depth / Threads, kLineStep = Threads / Depth,
                       kKStep = Threads / Count;

  bool along_k_;
  int line_, k_, lines_left_;
  const T* next_;
  int64_t between_entries_, between_panels_;
  T entries_[kEntries];
};

}  // namespace gemm_ext
