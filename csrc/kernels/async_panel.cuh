// Brings an operand into shared memory in the background, a panel of Count lines by DepthBytes of k at a
// time.
//
// The operand must be contiguous along k or across its lines with a positive stride along k, and the panel's
// rows run the same way. Copies are whole aligned chunks of 16 bytes, so an unaligned row lands a few bytes
// into its place: readers add that shift.
#pragma once

#include "kernels/problem.cuh"
#include "ptx/mma.cuh"

namespace gemm_ext {

template <class T, int Count, int DepthBytes, int Threads>
class AsyncPanel {
 public:
  static constexpr int kDepth = DepthBytes / sizeof(T);
  // The padding takes the shift, and spreads the entries of a fragment over the banks.
  static constexpr int kAlongPitch = DepthBytes + (sizeof(T) / kReals<T> == 8 ? 32 : 16);
  static constexpr int kAcrossPitch = Count * sizeof(T) + (sizeof(T) == 2 ? 16 : 32);
  static constexpr int kBytes = std::max(Count * kAlongPitch, kDepth* kAcrossPitch);

  DEVICE AsyncPanel(const Lines<T>& lines, bool along_k, int64_t first_line)
      : along_k_(along_k), row_stride_((along_k ? lines.line_stride : lines.k_stride) * sizeof(T)) {
    const char* first = reinterpret_cast<const char*>(lines.at(first_line, 0));
    const int count = int(smaller<int64_t>(lines.count - first_line, Count));
    misalignment_ = unsigned(reinterpret_cast<uintptr_t>(first));
    const auto copier = [&](int row, int chunk) {
      const int byte = 16 * chunk - shift(row), bytes = (along_k ? 0 : count * int(sizeof(T))) - byte;
      const int rows = along_k ? count - row : bytes > 0 ? kDepth - row : 0;
      return Copier{first + row * row_stride_ + byte, row * pitch() + 16 * chunk, row, bytes, rows};
    };
    main_ = along_k ? copier(threadIdx.x / kAlongChunks, threadIdx.x % kAlongChunks)
                    : copier(threadIdx.x / kAcrossChunks, threadIdx.x % kAcrossChunks);
    spill_ = copier(threadIdx.x, along_k ? kAlongChunks : kAcrossChunks);
    const bool aligned = (misalignment_ | unsigned(row_stride_)) % 16 == 0;
    if (aligned) spill_.rows = 0;
    row_step_ = along_k ? Threads / kAlongChunks : Threads / kAcrossChunks;
    target_step_ = row_step_ * pitch(), source_step_ = row_step_ * row_stride_;
    panel_step_ = along_k ? DepthBytes : kDepth * row_stride_;
    whole_depth = kDepth + (aligned && (along_k || count * sizeof(T) % 16 == 0) ? 0 : 16 / sizeof(T));
    // Or the compiler works these out again for every panel, while the tensor cores wait.
    asm volatile(""
                 : "+r"(row_step_), "+r"(target_step_), "+l"(source_step_), "+l"(panel_step_),
                   "+r"(main_.target), "+r"(main_.rows), "+r"(spill_.target), "+r"(spill_.rows));
  }

  // With this much of k left, whole chunks cannot reach past the end of the matrix.
  int whole_depth;

  // Starts to copy the next panel, where `depth` of k is left: Whole if that is at least whole_depth.
  // What is beyond k becomes zero, and lines outside the matrix are left as they are.
  template <bool Whole>
  DEVICE void load(uint32_t panel, int depth) {
    copy<Count * kAlongChunks / Threads, Whole>(main_, panel, depth);
    copy<1, Whole>(spill_, panel, depth);
  }

  // In bytes from the panel's start. Eight rows further on, the shift is the same.
  DEVICE int offset(int line, int k) const {
    return shift(along_k_ ? line : k) + line * line_step() + k * k_step();
  }
  // Whether two neighbours along k, from an even one, can be read as one word.
  DEVICE bool has_aligned_pairs() const {
    return along_k_ && (misalignment_ | unsigned(row_stride_)) % (2 * sizeof(T)) == 0;
  }
  DEVICE int line_step() const { return along_k_ ? kAlongPitch : sizeof(T); }
  DEVICE int k_step() const { return along_k_ ? sizeof(T) : kAcrossPitch; }

 private:
  static constexpr int kAlongChunks = DepthBytes / 16, kAcrossChunks = Count * sizeof(T) / 16;
  static_assert(Threads / std::max(kAlongChunks, kAcrossChunks) * sizeof(T) % 16 == 0,
                "rows must share their shift");
  static_assert(Threads >= std::max(Count, kDepth) && Count * kAlongChunks % Threads == 0);

  // One thread's chunk in each of several rows.
  struct Copier {
    const char* source;
    int target, row;
    int bytes;  // from the chunk to the row's end, to which the depth is added if the row runs along k
    int rows;   // from this one to the last that is wanted
  };

  DEVICE int pitch() const { return along_k_ ? kAlongPitch : kAcrossPitch; }
  DEVICE int shift(int row) const { return (misalignment_ + row * unsigned(row_stride_)) % 16; }

  template <int Copies, bool Whole>
  DEVICE void copy(Copier& x, uint32_t panel, int depth) const {
    const int bytes = max(0, min(x.bytes + (along_k_ ? min(depth, kDepth) * int(sizeof(T)) : 0), 16));
    const int filled_rows = along_k_ ? Count : depth - x.row;
    const char* source = x.source;
#pragma unroll
    for (int i = 0; i < Copies; ++i, source += source_step_) {
      const int size = Whole ? 16 : i * row_step_ < filled_rows ? bytes : 0;
      ptx::copy_async_if(i * row_step_ < x.rows, panel + x.target + i * target_step_, source, size);
    }
    x.source += panel_step_;
  }

  bool along_k_;
  int row_step_, target_step_;
  int64_t row_stride_, source_step_, panel_step_;
  unsigned misalignment_;
  Copier main_, spill_;  // the second takes what the shift pushes past a row's last chunk
};

}  // namespace gemm_ext
