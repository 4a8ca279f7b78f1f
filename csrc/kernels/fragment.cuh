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
HOST_DEVICE constexpr int staging_bytes(int row_bytes) {
  return 8 * (smaller(row_bytes, kLongestStagedRow) + 32);
}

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
#if __CUDA_ARCH__ == 900
  ptx::wait_for_stores();
#endif
  __syncwarp();
}

// Writes the first 8 x Columns of a window, whose rows are Pitch bytes apart in `staging`.
template <class Entry, int Columns, int Pitch, bool InBackground, class T>
DEVICE void flush_rows(const char* staging, const Window<T>& window) {
  const Destination& to = window.c.to;
  const int lane = threadIdx.x % 32, rows = smaller(window.rows, 8),
            columns = smaller(window.columns, Columns);
  const int64_t row_stride = to.c.row_stride, column_stride = to.c.column_stride;
  const int bytes = columns * sizeof(Entry);
  Entry* target = window.c.template at<Entry>(window.row, window.column);
  const bool as_staged = to.is_plain() && (std::is_same_v<Entry, T> || to.wide);
  const bool aligned = as_staged && column_stride == 1 &&
                       (reinterpret_cast<uintptr_t>(target) | row_stride * sizeof(Entry) | bytes) % 16 == 0;
#if __CUDA_ARCH__ == 900
  if (InBackground && aligned) {
    ptx::publish_to_copy_engine();
    __syncwarp();
    if (lane < rows && bytes > 0) {
      ptx::store_bytes(target + lane * row_stride, ptx::shared_address(staging + lane * Pitch), bytes);
    }
    return;
  }
#endif
  __syncwarp();
  const auto staged = [&](int row, int column) {
    return reinterpret_cast<const Entry*>(staging + row * Pitch) + column;
  };
  if (!InBackground && aligned) {
    constexpr int kRun = 16 / sizeof(Entry), kRuns = Columns / kRun;
#pragma unroll
    for (int i = 0; i < 8 * kRuns; i += 32) {
      const int row = (i + lane) / kRuns, column = (i + lane) % kRuns * kRun;
      if (row < rows && column < columns) {
        *reinterpret_cast<uint4*>(target + row * row_stride + column) =
            *reinterpret_cast<const uint4*>(staged(row, column));
      }
    }
  } else if (as_staged && column_stride == 1) {
    constexpr int kAcross = smaller(Columns, 32), kDown = 32 / kAcross;
#pragma unroll 1
    for (int row = lane / kAcross; row < rows; row += kDown) {
#pragma unroll
      for (int i = 0; i < Columns; i += kAcross) {
        const int column = i + lane % kAcross;
        if (column < columns) target[row * row_stride + column] = *staged(row, column);
      }
    }
  } else {
    const bool by_columns = magnitude(row_stride) < magnitude(column_stride);
#pragma unroll 1
    for (int i = lane; i < 8 * Columns; i += 32) {
      const int row = by_columns ? i % 8 : i / Columns, column = by_columns ? i / 8 : i % Columns;
      if (row < rows && column < columns)
        window.c.store(window.row + row, window.column + column, widen(*staged(row, column)));
    }
  }
}

// pair_at(r, p) gives the bytes of two neighbouring sums of the fragment as Entries: two, or one complex one.
// InBackground, the caller must reclaim_staging() before its block ends or uses that memory otherwise.
template <class Fragment, class Entry, bool InBackground = true, class T, class PairAt>
DEVICE void store_fragment(const Window<T>& window, char* staging, PairAt pair_at) {
  using Pair = decltype(pair_at(0, 0));
  constexpr int kPairs = smaller<int>(Fragment::kPairs, kLongestStagedRow / (4 * sizeof(Pair)));
  constexpr int kRowBytes = kPairs * 4 * sizeof(Pair), kColumns = kRowBytes / sizeof(Entry);
  constexpr int kPitch = kRowBytes + (sizeof(Pair) > 4 ? 32 : 16);  // spreads the rows over the banks
#if __CUDA_ARCH__ == 900
  constexpr bool kBackground =
      InBackground && Fragment::kRows == 2;  // short rows are not worth a request each
#else
  constexpr bool kBackground = false;
#endif
  Pair* mine = reinterpret_cast<Pair*>(staging + Fragment::row(0) * kPitch) + threadIdx.x % 4;
#pragma unroll
  for (int r = 0; r < Fragment::kRows; ++r) {
#pragma unroll
    for (int piece = 0; piece < Fragment::kPairs / kPairs; ++piece) {
      kBackground ? reclaim_staging() : __syncwarp();
#pragma unroll
      for (int p = 0; p < kPairs; ++p) mine[4 * p] = pair_at(r, piece * kPairs + p);
      Window<T> part = window;
      part.row += 8 * r, part.rows -= 8 * r;
      part.column += piece * kColumns, part.columns -= piece * kColumns;
      flush_rows<Entry, kColumns, kPitch, kBackground>(staging, part);
    }
  }
}

// Stores sums that need nothing but rounding to the type of C.
template <bool InBackground = true, class T, class Fragment>
DEVICE void store_sums(const Window<T>& window, char* staging, Fragment& sums) {
  const auto store_as = [&](auto zero) {
    using Entry = decltype(zero);
    using Number = decltype(component(zero));
    store_fragment<Fragment, Entry, InBackground>(window, staging, [&](int r, int p) {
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
