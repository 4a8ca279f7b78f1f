// Correctly rounded products, one term at a time: for small ones, and for any data at all.
#include "algorithms/algorithms.cuh"
#include "arithmetic/exact_sum.hpp"

namespace gemm_ext {
namespace {

constexpr int kThreads = 128;

// NumPy's NaN. CUDA's conversions give one with every bit set.
template <class T>
DEVICE T quiet_nan() {
  if constexpr (kIsHalf<T>) {
    return bit_cast<T>(uint16_t(std::is_same_v<T, Half> ? 0x7e00 : 0x7fc0));
  } else if constexpr (sizeof(T) == 4) {
    return bit_cast<T>(0x7fc00000);
  } else {
    return bit_cast<T>(0x7ff8ll << 48);
  }
}

// `lanes` threads share an entry. If `rows` is not null, only the `row_count` rows that it lists are done.
template <class T>
__global__ __launch_bounds__(kThreads) void exact_sums(const __grid_constant__ Problem problem,
                                                       const int* rows, int64_t row_count, int lanes) {
  using Number = decltype(component(T{}));
  await_earlier_kernels();
  const int64_t total = problem.items() * row_count * problem.n, per_block = kThreads / lanes;
  for (int64_t first = blockIdx.x * per_block; first < total; first += gridDim.x * per_block) {
    const int64_t index = first + threadIdx.x / lanes, entry = smaller(index, total - 1),
                  column = entry % problem.n;
    const int64_t place = entry / problem.n % row_count, row = rows ? rows[place] : place;
    const Item<T> item = problem.item<T>(entry / problem.n / row_count);
    Packet<double, kReals<T>> parts;
#pragma unroll 1
    for (int part = 0; part < kReals<T>; ++part) {
      ExactSum<decltype(component(Sum<T>{}))> sum;
      for (int64_t k = threadIdx.x % lanes; k < item.a.depth; k += lanes) {
        const Sum<T> x = widen(*item.a.at(row, k)), y = widen(*item.b.at(column, k));
        for (int i = 0; i < kReals<T>; ++i) sum.add_product(component(x, i), embedded(y, true, part, i));
        if (k % (1 << 22) >= (1 << 22) - lanes) sum.settle();
      }
      if (lanes > 1) {
#pragma unroll 1
        for (int64_t& digit : sum.digits) digit = sum_over_lanes(digit, lanes);
        for (int distance = lanes / 2; distance; distance /= 2)
          sum.specials |= __shfl_xor_sync(~0u, sum.specials, distance);
      }
      parts[part] = sum.total();
    }
    if (index >= total || threadIdx.x % lanes) continue;
    item.c.store(row, column, bit_cast<LongSum<Sum<T>>>(parts));
    for (int part = 0; part < kReals<T>; ++part) {
      if (isnan(parts[part]) && problem.to.is_plain() && !problem.to.wide) {
        reinterpret_cast<Number*>(item.c.template at<T>(row, column))[part] = quiet_nan<Number>();
      }
    }
  }
}

}  // namespace

void redo_rows_exactly(const Problem& problem, const int* rows, int64_t count, const Queue& queue) {
  const int64_t entries = problem.items() * count * problem.n;
  int lanes = 1;
  while (lanes < 32 && 64 * lanes < problem.k && entries * lanes < 1024 * queue.device.multiprocessors)
    lanes *= 2;
  with_floating_type(problem.type, [&](auto zero) {
    queue.launch<exact_sums<decltype(zero)>>({ceil_div(entries * lanes, kThreads), kThreads}, problem, rows,
                                             count, lanes);
  });
}

void multiply_exact_sums(const Problem& problem, const Queue& queue) {
  redo_rows_exactly(problem, nullptr, problem.m, queue);
}

}  // namespace gemm_ext
