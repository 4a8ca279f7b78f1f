// Writes a warp's sums by way of shared memory, in whole rows. On Hopper the copy engine takes them from
// there while the next tile is under way.
#pragma once

#include "kernels/tensor/work.cuh"
#include "ptx/barrier.cuh"
#include "ptx/tma.cuh"

namespace gemm_ext::tensor {

constexpr int kStagedRowBytes = 512;
constexpr int kStagingBytes = 8 * (kStagedRowBytes + 32);  // for each warp

// The part of a matrix that begins at a warp's first entry.
template <class Entry>
struct Window {
  Entry* data;
  int64_t row_stride, column_stride;
  int rows, columns;  // that are inside the matrix, at most 256

  template <class T>
  DEVICE Window(const Output<T>& c, int64_t m, int64_t n, int64_t row, int64_t column)
      : data(static_cast<Entry*>(c.data) + c.offset + row * c.row_stride + column * c.column_stride),
        row_stride(c.row_stride),
        column_stride(c.column_stride),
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

// Writes up to 8 rows that are `pitch` bytes apart in `staging`.
template <class Entry>
DEVICE void flush_rows(const char* staging, int pitch, Entry* target, int64_t row_stride,
                       int64_t column_stride, int rows, int columns) {
  const int lane = threadIdx.x % 32;
#if __CUDA_ARCH__ == 900
  const int bytes = columns * sizeof(Entry);
  if (column_stride == 1 &&
      (reinterpret_cast<uintptr_t>(target) | row_stride * sizeof(Entry) | bytes) % 16 == 0) {
    ptx::publish_to_copy_engine();
    __syncwarp();
    if (lane < rows && bytes > 0) {
      ptx::store_bytes(target + lane * row_stride, ptx::shared_address(staging + lane * pitch), bytes);
    }
    return;
  }
#endif
  __syncwarp();
#pragma unroll 1
  for (int column = lane; column < columns; column += 32) {
#pragma unroll
    for (int row = 0; row < 8; ++row) {
      const Entry entry = reinterpret_cast<const Entry*>(staging + row * pitch)[column];
      if (row < rows) target[row * row_stride + column * column_stride] = entry;
    }
  }
}

// pair_at(r, p) gives the bytes for two neighbouring sums of the fragment: two entries, or one complex one.
template <class Fragment, class Entry, class PairAt>
DEVICE void store_fragment(const Window<Entry>& c, char* staging, PairAt pair_at) {
  using Pair = decltype(pair_at(0, 0));
  constexpr int kGroupBytes = 4 * sizeof(Pair),
                kPairs = smaller(Fragment::kPairs, kStagedRowBytes / kGroupBytes);
  constexpr int kPitch = kStagedRowBytes + (sizeof(Pair) > 4 ? 32 : 16);  // spreads the rows over the banks
  constexpr int kColumns = kPairs * kGroupBytes / sizeof(Entry);
  Pair* mine = reinterpret_cast<Pair*>(staging + Fragment::row(0) * kPitch) + threadIdx.x % 4;
#pragma unroll
  for (int r = 0; r < Fragment::kRows; ++r) {
#pragma unroll
    for (int piece = 0; piece < Fragment::kPairs / kPairs; ++piece) {
      Pair pairs[kPairs];
#pragma unroll
      for (int p = 0; p < kPairs; ++p) pairs[p] = pair_at(r, piece * kPairs + p);
      reclaim_staging();
#pragma unroll
      for (int p = 0; p < kPairs; ++p) mine[4 * p] = pairs[p];
      flush_rows(staging, kPitch, c.data + 8 * r * c.row_stride + piece * kColumns * c.column_stride,
                 c.row_stride, c.column_stride, smaller(c.rows - 8 * r, 8),
                 smaller(c.columns - piece * kColumns, kColumns));
    }
  }
}

}  // namespace gemm_ext::tensor
