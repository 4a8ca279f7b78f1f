// Matrix times vector, at the speed of memory in either order. More columns are taken one by one, close
// enough in time for the matrix to come from the caches.
#include "algorithms/algorithms.cuh"
#include "arithmetic/divisor.hpp"

namespace gemm_ext {
namespace {

constexpr int kThreads = 128, kWarps = kThreads / 32;
constexpr int kLines = 4;         // for each thread, which share its loads of the vector
constexpr int kWarpsToFill = 24;  // for each multiprocessor

// How a warp spreads over the matrix: `lanes` threads share a line, and neighbours read neighbours in memory.
struct Spread {
  explicit Spread(const Problem& p) : along_k(p.a_runs_along_k()), columns(p.n) {
    // Each row that one load touches costs the cache a cycle, so lanes share a line only if they must.
    const auto wants_more = [&] {
      return along_k ? 8 * lanes < p.k || 32 / lanes >= p.m : 32 / lanes * kLines >= 2 * p.m;
    };
    while (lanes < 32 && lanes < p.k && wants_more()) lanes *= 2;
    groups = ceil_div(p.m, 32 / lanes * kLines), warps = groups.value() * p.n * p.items();
  }

  bool along_k;
  int lanes = 1;
  Divisor columns, groups;
  int64_t warps;
};

template <class T>
__global__ __launch_bounds__(kThreads) void vectors(const __grid_constant__ Problem problem, Spread spread) {
  constexpr int kInFlight = sizeof(T) <= 4 ? 8 : 32 / sizeof(T);
  await_earlier_kernels();
  const int lane = threadIdx.x % 32, lanes = spread.lanes, slots = 32 / lanes;
  const int slot = spread.along_k ? lane / lanes : lane % slots,
            first_k = spread.along_k ? lane % lanes : lane / slots;
  for (int64_t warp = int64_t(blockIdx.x) * kWarps + threadIdx.x / 32; warp < spread.warps;
       warp += int64_t(gridDim.x) * kWarps) {
    const auto [rest, column] = spread.columns.divide(warp);
    const auto [index, group] = spread.groups.divide(rest);
    const int64_t row = group * slots * kLines + slot;
    const Item<T> item = problem.item<T>(index);
    const int64_t a_step = lanes * item.a.k_stride, b_step = lanes * item.b.k_stride;
    const T *a[kLines], *b = item.b.at(column, first_k);
#pragma unroll
    for (int i = 0; i < kLines; ++i) a[i] = item.a.at(row + i * slots, first_k);
    const int lines_left = int(smaller<int64_t>(problem.m - row, 32 * kLines));

    Sum<T> sums[kLines] = {};
    const auto add_terms = [&](int inside) {
      T x[kLines][kInFlight], y[kInFlight];
#pragma unroll
      for (int i = 0; i < kLines; ++i)
        gather(x[i], a[i], a_step, i * slots < lines_left ? inside : 0), a[i] += kInFlight * a_step;
      gather(y, b, b_step, inside), b += kInFlight * b_step;
#pragma unroll
      for (int i = 0; i < kLines; ++i) {
        Sum<T> inner{};
#pragma unroll
        for (int j = 0; j < kInFlight; ++j) inner = multiply_add(widen(x[i][j]), widen(y[j]), inner);
        sums[i] = sums[i] + inner;
      }
    };
    int64_t left = (item.a.depth - first_k + lanes - 1) >> (__ffs(lanes) - 1);
    for (; left >= kInFlight; left -= kInFlight) add_terms(kInFlight);
    if (left > 0) add_terms(int(left));

#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      const Sum<T> sum = sum_over_lanes(sums[i], lanes, spread.along_k ? 1 : slots);
      if (first_k == 0 && i * slots < lines_left) item.c.store(row + i * slots, column, sum);
    }
  }
}

}  // namespace

int vector_parts(const Problem& problem, const Queue& queue) {
  const Spread spread(problem.upright());
  const int64_t wanted = int64_t(kWarpsToFill) * queue.device.multiprocessors;
  // Several rounds of short parts end more evenly than one of long ones, if they can pay for being added up.
  const int64_t most = problem.k / (32 * spread.lanes);
  const int64_t filling = ceil_div(wanted, spread.warps),
                even = std::min(4 * wanted / spread.warps, most / 4);
  return most < 4 ? 1 : int(std::min(std::max(filling, even), spread.lanes > 1 ? most : most / 2));
}

void multiply_vectors(const Problem& problem, const Queue& queue) {
  const Problem upright = problem.upright();
  const Spread spread(upright);
  with_wrapping_type(problem.type, [&](auto zero) {
    queue.launch<vectors<decltype(zero)>>({ceil_div(spread.warps, kWarps), kThreads}, upright, spread);
  });
}

}  // namespace gemm_ext
