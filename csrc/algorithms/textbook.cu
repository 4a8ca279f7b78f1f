// The three kernels of the textbooks: baselines to compare with and to learn from.
#include "algorithms/algorithms.cuh"
#include "kernels/tiles.cuh"

namespace gemm_ext {
namespace {

constexpr int kSide = 16;  // a block is kSide x kSide threads, each with one entry of C

template <class S>
struct PlainSum {
  S sum{};
  DEVICE void add_product(S x, S y) { sum = multiply_add(x, y, sum); }
  DEVICE S total() const { return sum; }
};

// Kahan's sum: what rounding drops from one term is added to the next. Integers drop nothing.
template <class S, class = void>
struct CompensatedSum : PlainSum<S> {};

template <class S>
struct CompensatedSum<S, std::enable_if_t<std::is_floating_point_v<S>>> {
  S sum{}, dropped{};
  DEVICE void add_product(S x, S y) {
    const S term = fma(x, y, dropped), next = sum + term;
    dropped = isfinite(next) ? term - (next - sum) : 0;  // inf - inf would turn an infinite sum into NaN
    sum = next;
  }
  DEVICE S total() const { return sum; }
};

template <class Real>
struct CompensatedSum<Complex<Real>> {
  CompensatedSum<Real> re, im;
  DEVICE void add_product(Complex<Real> x, Complex<Real> y) {
    re.add_product(x.re, y.re), re.add_product(-x.im, y.im);
    im.add_product(x.re, y.im), im.add_product(x.im, y.re);
  }
  DEVICE Complex<Real> total() const { return {re.total(), im.total()}; }
};

// Every thread reads its whole row and column from global memory.
template <class T>
__global__ __launch_bounds__(kSide* kSide) void naive(const __grid_constant__ Problem problem,
                                                      TileOrder tiles) {
  await_earlier_kernels();
  for (int64_t index = blockIdx.x; index < tiles.count(); index += gridDim.x) {
    const Tile tile = tiles[index];
    const auto [a, b, c] = problem.item<T>(tile.item);
    const int64_t row = tile.row + threadIdx.x / kSide, column = tile.column + threadIdx.x % kSide;
    if (row >= problem.m || column >= problem.n) continue;
    PlainSum<Sum<T>> sum;
    for (int64_t k = 0; k < a.depth; ++k) sum.add_product(widen(*a.at(row, k)), widen(*b.at(column, k)));
    c.store(row, column, sum.total());
  }
}

// The block reads a square of each operand once, into shared memory, and uses each entry kSide times.
template <class T, class Summation>
__global__ __launch_bounds__(kSide* kSide) void tiled(const __grid_constant__ Problem problem,
                                                      TileOrder tiles) {
  __shared__ Sum<T> a_square[kSide][kSide], b_square[kSide][kSide];
  await_earlier_kernels();
  const int y = threadIdx.x / kSide, x = threadIdx.x % kSide;
  for (int64_t index = blockIdx.x; index < tiles.count(); index += gridDim.x) {
    const Tile tile = tiles[index];
    const auto [a, b, c] = problem.item<T>(tile.item);
    const int64_t row = tile.row + y, column = tile.column + x;
    Summation sum;
    // Threads outside C take part too: they load for the others, and must reach the barriers.
    for (int64_t k = 0; k < a.depth; k += kSide) {
      a_square[y][x] = widen(a.get(row, k + x));
      b_square[y][x] = widen(b.get(column, k + y));
      __syncthreads();
      for (int i = 0; i < kSide; ++i) sum.add_product(a_square[y][i], b_square[i][x]);
      __syncthreads();
    }
    if (row < problem.m && column < problem.n) c.store(row, column, sum.total());
  }
}

template <auto Kernel>
void launch(const Problem& problem, const Queue& queue) {
  const TileOrder tiles(problem, kSide, kSide);
  queue.launch<Kernel>({tiles.count(), kSide * kSide}, problem, tiles);
}

}  // namespace

void multiply_naive(const Problem& problem, const Queue& queue) {
  with_wrapping_type(problem.type, [&](auto zero) { launch<naive<decltype(zero)>>(problem, queue); });
}

void multiply_tiled(const Problem& problem, const Queue& queue) {
  with_wrapping_type(problem.type, [&](auto zero) {
    launch<tiled<decltype(zero), PlainSum<Sum<decltype(zero)>>>>(problem, queue);
  });
}

void multiply_kahan(const Problem& problem, const Queue& queue) {
  with_wrapping_type(problem.type, [&](auto zero) {
    launch<tiled<decltype(zero), CompensatedSum<Sum<decltype(zero)>>>>(problem, queue);
  });
}

}  // namespace gemm_ext
