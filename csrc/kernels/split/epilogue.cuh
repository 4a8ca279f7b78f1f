// Undoes the scaling, stores the entries, and lists those that the guard doubts.
#pragma once

#include "kernels/fragment.cuh"
#include "kernels/split/pack.cuh"

namespace gemm_ext::split {

template <class T>
struct Epilogue {
  Problem problem;
  Batch matrices;
  const Line *rows, *columns;  // as packing left them, with room to read a tile past the end
  Doubts earlier, doubts;

  DEVICE int64_t tiles_to_run(int64_t all) const { return earlier.count && !earlier.overflowed() ? 0 : all; }

  DEVICE void prefetch(Tile tile) const {
    const auto [my_rows, my_columns] = lines_of(tile);
    const int lane = threadIdx.x % 32;
    asm volatile("prefetch.global.L1 [%0];" ::"l"(lane == 0 ? my_rows : my_columns + 4 * lane));
  }

  template <class Fragment>
  DEVICE void finish(Fragment& sums, Tile tile, char* staging) const {
    const Window<T> c(problem.item<T>(tile.item).c, problem.m, problem.n, tile.row, tile.column / kReals<T>);
    if (c.rows <= 0 || c.columns <= 0) return;
    const LinePointers lines = lines_of(tile);
    Line my_rows[Fragment::kRows];
    unsigned flags = 0;
#pragma unroll
    for (int r = 0; r < Fragment::kRows; ++r) {
      my_rows[r] = Fragment::row(r) < c.rows ? lines.rows[Fragment::row(r)] : Line{};
      flags |= my_rows[r].flags;
    }
#pragma unroll
    for (int column = threadIdx.x % 32, i = 0; i < Fragment::kPairs / 4; ++i, column += 32) {
      if (column < c.columns * kReals<T>) flags |= lines.columns[column].flags;
    }

    const auto for_each_sum = [&](auto visit) {
#pragma unroll
      for (int i = 0; i < 2 * Fragment::kPairs; ++i) {
        const Line column = lines.columns[Fragment::column(i / 2) + i % 2];
#pragma unroll
        for (int r = 0; r < Fragment::kRows; ++r) {
          visit(sums.at(r, i / 2, i % 2), my_rows[r], column,
                r * 2 * Fragment::kPairs + i / kReals<T> * kReals<T>);
        }
      }
    };
    if (__any_sync(~0u, flags & kUnusual)) {
      uint64_t doubted = 0;
      for_each_sum([&](float& sum, Line row, Line column, int bit) {
        const float value = unscale(sum, row.exponent + column.exponent);
        doubted |= uint64_t(in_doubt(row, column, sum, value)) << bit;
        sum = value;
      });
      if (__any_sync(~0u, doubted != 0)) list<Fragment>(doubted, tile, c.rows, c.columns);
    } else {
      for_each_sum([](float& sum, Line row, Line column, int) {
        sum *= power_of_two(row.exponent + column.exponent);
      });
    }
    store_sums(c, staging, sums);
  }

 private:
  struct LinePointers {
    const Line *rows, *columns;
  };

  DEVICE LinePointers lines_of(Tile tile) const {
    const int64_t matrix = problem.parts == 1 ? tile.item : tile.item / problem.parts;
    const int64_t part = tile.item - matrix * problem.parts;
    const Batch::Offsets which = matrices.at(matrix);
    return {rows + (which.a * problem.parts + part) * problem.m + tile.row,
            columns + (which.b * problem.parts + part) * problem.n * kReals<T> + tile.column};
  }

  // `doubted` has a bit for each of this thread's sums, row by row.
  template <class Fragment>
  DEVICE void list(uint64_t doubted, Tile tile, int rows_inside, int columns_inside) const {
    constexpr int kPerRow = 2 * Fragment::kPairs;
    // Pair p is inside for this thread if 8 p plus its first column is.
    const int inside = max(0, columns_inside * kReals<T> - Fragment::column(0));
    const uint64_t row_mask = (uint64_t(1) << min(inside / 8 * 2 + min(inside % 8, 2), kPerRow)) - 1;
    uint64_t mask = 0;
    for (int r = 0; r < Fragment::kRows; ++r)
      mask |= Fragment::row(r) < rows_inside ? row_mask << r * kPerRow : 0;
    doubted &= mask;
    // One atomic for each warp, and none once the list has overflowed: hostile input would flood the counter.
    const int lane = threadIdx.x % 32, mine = __popcll(doubted);
    int so_far = mine;
    for (int distance = 1; distance < 32; distance *= 2) {
      const int below = __shfl_up_sync(~0u, so_far, distance);
      if (lane >= distance) so_far += below;
    }
    int64_t place = 0;
    if (lane == 31) {
      place = __ldcg(doubts.count);
      if (place <= doubts.capacity) place = atomicAdd(doubts.count, so_far);
    }
    place = __shfl_sync(~0u, place, 31) + so_far - mine;
    for (; doubted && place < doubts.capacity; doubted &= doubted - 1) {
      const int bit = __ffsll(doubted) - 1;
      const int64_t row = tile.row + Fragment::row(bit / kPerRow);
      const int64_t column = tile.column + Fragment::column(bit % kPerRow / 2) + bit % 2;
      doubts.entries[place++] = (tile.item * problem.m + row) * problem.n + column / kReals<T>;
    }
  }
};

}  // namespace gemm_ext::split
