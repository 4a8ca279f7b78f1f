// A warp's sums as the tensor cores leave them, and their way to C: through shared memory, so that they are
// written in whole rows. On Hopper the copy engine takes them from there while the next tile is under way.
#pragma once

#include "kernels/problem.cuh"
#include "ptx/barrier.cuh"
#include "ptx/tma.cuh"

namespace gemm_ext {

// A thread's share of its warp's 8 Rows x 8 Pairs sums: in each 8 x 8, two neighbours in a row.
template <class S, int Rows, int Pairs>
struct Fragment {
  static constexpr int kRows = Rows, kPairs = Pairs;

  S value[Rows * Pairs * 2];

  DEVICE S& at(int r, int p, int e) { return value[(r / 2 * Pairs + p) * 4 + r % 2 * 2 + e]; }
  // Counted from the warp's first entry.
  DEVICE static int row(int r) { return 8 * r + threadIdx.x % 32 / 4; }
  DEVICE static int column(int p) { return 8 * p + threadIdx.x % 4 * 2; }
};

constexpr int kLongestStagedRow = 512;

// What one warp needs.
HOST_DEVICE constexpr int staging_bytes(int row_bytes, int rows = 8) {
  return rows * (smaller(row_bytes, kLongestStagedRow) + 32);
}

// How many rows a warp stages at a time, and who writes them.
enum class Flush {
  kBySixteen,
  // On Hopper the caller must reclaim_staging() before its block ends, or uses that memory otherwise.
  kByEightInBackground,
};

// The part of C that begins at a warp's first entry.
template <class T>
struct Window {
  Output<T> c;
  int64_t row, column;
  int rows, columns;  // that are inside the matrix, at most 256

  DEVICE Window(const Output<T>& c, int64_t m, int64_t n, int64_t row, int64_t column)
      : c(c),
        row(row),
        column(column),
        rows(int(smaller<int64_t>(m - row, 256))),
        columns(int(smaller<int64_t>(n - column, 256))) {}
};

// Waits until the warp's staging area is free.
DEVICE void reclaim_staging() {
#ifdef GEMM_EXT_HOPPER
  ptx::wait_for_stores();
#endif
  __syncwarp();
}

// Writes pieces of Rows x Columns of a window, whose rows are Pitch bytes apart in `staging`.
template <class Entry, int Rows, int Columns, int Pitch, bool InBackground, class T>
class RowWriter {
 public:
  DEVICE RowWriter(const Window<T>& window, const char* staging)
      : window_(window),
        to_(window.c.to.c),
        staging_(staging),
        first_(window.c.template at<Entry>(window.row, window.column)) {
    const Destination& to = window.c.to;
    as_staged_ = to.is_plain() && (std::is_same_v<Entry, T> || to.wide);
    aligned_ =
        as_staged_ && to_.column_stride == 1 &&
        (reinterpret_cast<uintptr_t>(first_) | (to_.row_stride | window.columns) * sizeof(Entry)) % 16 == 0;
  }

  DEVICE void write(int top, int left) const {
    const int lane = threadIdx.x % 32;
    const int rows = smaller(window_.rows - top, Rows), columns = smaller(window_.columns - left, Columns);
    Entry* target = first_ + top * to_.row_stride + left;
    if constexpr (InBackground) {
      if (aligned_) ptx::publish_to_copy_engine();
    }
    __syncwarp();
    if (aligned_) {
      if constexpr (InBackground) {
        if (lane < rows && columns > 0) {
          ptx::store_bytes(target + lane * to_.row_stride, ptx::shared_address(staged(lane, 0)),
                           columns * sizeof(Entry));
        }
      } else {
        copy_rows<uint4>(target, rows, columns);
      }
    } else if (as_staged_ && to_.column_stride == 1) {
      copy_rows<Entry>(target, rows, columns);
    } else if (as_staged_ && to_.row_stride == 1) {
      constexpr int kAbreast = 32 / Rows;
      target = first_ + top + lane % Rows + (left + lane / Rows) * to_.column_stride;
#pragma unroll 4
      for (int column = lane / Rows; column < columns;
           column += kAbreast, target += kAbreast * to_.column_stride) {
        if (lane % Rows < rows) *target = *staged(lane % Rows, column);
      }
    } else {
#pragma unroll 1
      for (int i = lane; i < rows * Columns; i += 32) {
        const int row = i / Columns, column = i % Columns;
        if (column >= columns) continue;
        window_.c.store(window_.row + top + row, window_.column + left + column, widen(*staged(row, column)));
      }
    }
  }

 private:
  DEVICE const Entry* staged(int row, int column) const {
    return reinterpret_cast<const Entry*>(staging_ + row * Pitch) + column;
  }

  template <class Word>
  DEVICE void copy_rows(Entry* target, int rows, int columns) const {
    constexpr int kRun = sizeof(Word) / sizeof(Entry), kAcross = smaller(Columns / kRun, 32),
                  kDown = 32 / kAcross;
    const int first_row = threadIdx.x % 32 / kAcross, first_column = threadIdx.x % kAcross * kRun;
    target += first_row * to_.row_stride + first_column;
    const Entry* source = staged(first_row, first_column);
#pragma unroll(Columns / kRun > 64 ? 1 : 4)
    for (int row = first_row; row < rows;
         row += kDown, target += kDown * to_.row_stride, source += kDown * Pitch / sizeof(Entry)) {
#pragma unroll
      for (int column = 0; column < Columns; column += kAcross * kRun) {
        if (first_column + column < columns)
          *reinterpret_cast<Word*>(target + column) = *reinterpret_cast<const Word*>(source + column);
      }
    }
  }

  const Window<T>& window_;
  const Matrix<void*>& to_;
  const char* staging_;
  Entry* first_;
  bool as_staged_, aligned_;
};

// pair_at(r, p) gives the bytes of two neighbouring sums of the fragment as Entries: two, or one complex one.
template <class Fragment, class Entry, Flush How = Flush::kByEightInBackground, class T, class PairAt>
DEVICE void store_fragment(const Window<T>& window, char* staging, PairAt pair_at) {
  using Pair = decltype(pair_at(0, 0));
  constexpr int kPairs = smaller<int>(Fragment::kPairs, kLongestStagedRow / (4 * sizeof(Pair)));
  constexpr int kRowBytes = kPairs * 4 * sizeof(Pair), kColumns = kRowBytes / sizeof(Entry);
  constexpr int kPitch = kRowBytes + (sizeof(Pair) > 4 ? 32 : 16);  // spreads the rows over the banks
  constexpr int kGroups = How == Flush::kBySixteen ? 2 : 1;
#ifdef GEMM_EXT_HOPPER
  constexpr bool kInBackground =
      How == Flush::kByEightInBackground && Fragment::kPairs >= 16;  // for long rows
#else
  constexpr bool kInBackground = false;
#endif
  const RowWriter<Entry, 8 * kGroups, kColumns, kPitch, kInBackground, T> writer(window, staging);
  Pair* mine = reinterpret_cast<Pair*>(staging + Fragment::row(0) * kPitch) + threadIdx.x % 4;
#pragma unroll
  for (int r = 0; r < Fragment::kRows; r += kGroups) {
#pragma unroll
    for (int piece = 0; piece < Fragment::kPairs / kPairs; ++piece) {
      if (8 * r >= window.rows || piece * kColumns >= window.columns) break;
      kInBackground ? reclaim_staging() : __syncwarp();
#pragma unroll
      for (int i = 0; i < kGroups * kPairs; ++i) {
        mine[i / kPairs * 8 * kPitch / sizeof(Pair) + i % kPairs * 4] =
            pair_at(r + i / kPairs, piece * kPairs + i % kPairs);
      }
      writer.write(8 * r, piece * kColumns);
    }
  }
}

// Stores sums that need nothing but rounding to the type of C.
template <Flush How = Flush::kByEightInBackground, class T, class Fragment>
DEVICE void store_sums(const Window<T>& window, char* staging, Fragment& sums) {
  const auto store_as = [&](auto zero) {
    using Entry = decltype(zero);
    using Number = decltype(component(zero));
    store_fragment<Fragment, Entry, How>(window, staging, [&](int r, int p) {
      if constexpr (std::is_same_v<Entry, Bool>) {
        return Packet<Bool, 2>{{{sums.at(r, p, 0) != 0}, {sums.at(r, p, 1) != 0}}};
      } else {
        return Packet<Number, 2>{Number(sums.at(r, p, 0)), Number(sums.at(r, p, 1))};
      }
    });
  };
  if constexpr (kIsHalf<T>) {
    if (window.c.to.wide || !window.c.to.is_plain()) return store_as(float{});  // to be rounded once, later
  }
  store_as(T{});
}

}  // namespace gemm_ext
