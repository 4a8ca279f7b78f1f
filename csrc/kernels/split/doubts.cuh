// The entries of C that the guard does not vouch for, and their repair.
#pragma once

#include "kernels/fma.cuh"
#include "kernels/launch.cuh"

namespace gemm_ext::split {

// A list on the device. Its order varies from run to run, but not its contents, nor whether it overflows.
struct Doubts {
  unsigned long long* count = nullptr;  // above the capacity if the list has overflowed
  int64_t* entries = nullptr;           // (item m + row) n + column
  int64_t capacity = 0;

  DEVICE bool overflowed() const { return *count > capacity; }
};

template <class T>
constexpr int kFallbackSide = std::is_same_v<T, float> ? 128 : 64;

// Computes the listed entries again, each by one warp in double precision. If there are too many for that,
// computes all of C on the ordinary cores, which take any input.
template <class T>
__global__ __launch_bounds__(fma_tiles::kThreads) void repair(const __grid_constant__ Problem problem,
                                                              TileOrder tiles, Doubts first, Doubts second) {
  await_earlier_kernels();
  const Doubts doubts = first.overflowed() ? second : first;
  if (doubts.overflowed()) return fma_tiles::multiply<T, kFallbackSide<T>>(problem, tiles);

  constexpr int kWarps = fma_tiles::kThreads / 32, kInFlight = 16;
  const int lane = threadIdx.x % 32;
  for (int64_t i = threadIdx.x / 32 * gridDim.x + blockIdx.x; i < *doubts.count; i += kWarps * gridDim.x) {
    const int64_t entry = doubts.entries[i], row = entry / problem.n % problem.m, column = entry % problem.n;
    const Item<T> item = problem.item<T>(entry / problem.n / problem.m);
    using Long = LongSum<Sum<T>>;
    Long sum{};
    for (int64_t k = lane; k < item.a.depth; k += 32 * kInFlight) {
      T x[kInFlight], y[kInFlight];
#pragma unroll
      for (int j = 0; j < kInFlight; ++j)
        x[j] = item.a.get(row, k + 32 * j), y[j] = item.b.get(column, k + 32 * j);
#pragma unroll
      for (int j = 0; j < kInFlight; ++j)
        sum = multiply_add(convert<Long>(widen(x[j])), convert<Long>(widen(y[j])), sum);
    }
    sum = sum_over_lanes(sum);
    if (lane == 0) item.c.store(row, column, sum);
  }
}

}  // namespace gemm_ext::split
