// Products with k up to 16, which take as long as writing C. A thread keeps its columns of B in registers,
// and its warp walks down the rows, writing each in one piece.
#include "algorithms/algorithms.cuh"
#include "arithmetic/divisor.hpp"

namespace gemm_ext {
namespace {

constexpr int kThreads = 128, kWarps = kThreads / 32, kMaxDepth = 16;

// A warp's task is `height` rows of `width` x Columns columns. Narrow rows share the warp, `together` at a
// time.
struct Tasks {
  Tasks(const Problem& p, int columns, const Queue& queue)
      : width(int(std::min<int64_t>(p.n, 32))), together(32 / width), across(ceil_div(p.n, width * columns)) {
    const auto tasks = [&] { return ceil_div(p.m, height) * across.value() * p.items(); };
    while (height < 256 && height < p.m && tasks() > 256 * queue.device.multiprocessors) height *= 2;
    down = ceil_div(p.m, height), count = tasks();
  }

  int width, together, height = 32;
  Divisor across, down;
  int64_t count;
};

template <class T, int Columns>
__global__ __launch_bounds__(kThreads) void short_k(const __grid_constant__ Problem problem, Tasks tasks) {
  using S = Sum<T>;
  using Four = Packet<S, 4>;
  __shared__ Four staged[kWarps][kMaxDepth / 4][33];  // 32 rows of A
  const int lane = threadIdx.x % 32, depth = int(problem.k), first_row = lane / tasks.width;
  auto& rows = staged[threadIdx.x / 32];
  const auto four_of = [&](const Lines<T>& lines, int64_t line, int k) {
    T entries[4];
    gather(entries, lines.at(line, k), lines.k_stride, line < lines.count ? depth - k : 0);
    return Four{widen(entries[0]), widen(entries[1]), widen(entries[2]), widen(entries[3])};
  };
  await_earlier_kernels();
  for (int64_t task = int64_t(blockIdx.x) * kWarps + threadIdx.x / 32; task < tasks.count;
       task += int64_t(gridDim.x) * kWarps) {
    const auto [rest, across] = tasks.across.divide(task);
    const auto [index, down] = tasks.down.divide(rest);
    const Item<T> item = problem.item<T>(index);
    const int64_t column = across * tasks.width * Columns + lane % tasks.width;
    const int inside =
        first_row < tasks.together ? int(smaller<int64_t>(problem.n - column, 32 * Columns)) : 0;
    Four b[kMaxDepth / 4][Columns];
#pragma unroll
    for (int q = 0; q < kMaxDepth / 4; ++q) {
      if (4 * q >= depth) break;
#pragma unroll
      for (int j = 0; j < Columns; ++j) b[q][j] = four_of(item.b, column + 32 * j, 4 * q);
    }

    const int64_t end = smaller<int64_t>((down + 1) * tasks.height, problem.m);
    for (int64_t top = down * tasks.height; top < end; top += 32) {
      __syncwarp();
#pragma unroll
      for (int q = 0; q < kMaxDepth / 4; ++q) {
        if (4 * q < depth) rows[q][lane] = four_of(item.a, top + lane, 4 * q);
      }
      __syncwarp();
      T* target = item.c.template at<T>(top + first_row, column);
      const int count = int(smaller<int64_t>(end - top, 32));
#pragma unroll 2
      for (int row = first_row; row < count;
           row += tasks.together, target += tasks.together * problem.to.c.row_stride) {
        S sums[Columns] = {};
#pragma unroll
        for (int q = 0; q < kMaxDepth / 4; ++q) {
          if (q && 4 * q >= depth) break;
          const Four a = rows[q][row];
#pragma unroll
          for (int i = 0; i < 4 * Columns; ++i)
            sums[i % Columns] =
                multiply_add(a[i / Columns], b[q][i % Columns][i / Columns], sums[i % Columns]);
        }
#pragma unroll
        for (int j = 0; j < Columns; ++j) {
          if (32 * j < inside) target[32 * j] = convert<T>(sums[j]);
        }
      }
    }
  }
}

template <class T, int Columns>
void launch(const Problem& problem, const Queue& queue) {
  const Tasks tasks(problem, Columns, queue);
  queue.launch<short_k<T, Columns>>({ceil_div(tasks.count, kWarps), kThreads}, problem, tasks);
}

}  // namespace

void multiply_short_k(const Problem& problem, const Queue& queue) {
  const Destination& to = problem.to;
  if (problem.k > kMaxDepth || !to.is_plain() || to.wide || (to.c.column_stride != 1 && problem.n > 1)) {
    return multiply_fma(problem, queue);
  }
  with_wrapping_type(problem.type, [&](auto zero) {
    using T = decltype(zero);
    constexpr int kColumns = 16 / sizeof(Sum<T>);
    problem.n > 16 * kColumns ? launch<T, kColumns>(problem, queue) : launch<T, 1>(problem, queue);
  });
}

}  // namespace gemm_ext
