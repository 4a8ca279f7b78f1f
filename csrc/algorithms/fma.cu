#include "algorithms/algorithms.cuh"
#include "kernels/fma.cuh"

namespace gemm_ext {
namespace {

template <class T, int Side>
__global__ __launch_bounds__(fma_tiles::kThreads) void fma_kernel(const __grid_constant__ Problem problem,
                                                                  TileOrder tiles) {
  await_earlier_kernels();
  fma_tiles::multiply<T, Side>(problem, tiles);
}

template <class T, int Side>
void launch(const Problem& problem, const Queue& queue) {
  const TileOrder tiles(problem, Side, Side);
  queue.launch<fma_kernel<T, Side>>({tiles.count(), fma_tiles::kThreads}, problem, tiles);
}

}  // namespace

void multiply_fma(const Problem& problem, const Queue& queue) {
  with_wrapping_type(problem.type, [&](auto zero) { launch<decltype(zero), 64>(problem, queue); });
}

void multiply_fma_large(const Problem& problem, const Queue& queue) {
  with_type_among<float>(problem.type, [&](auto zero) { launch<decltype(zero), 128>(problem, queue); });
}

}  // namespace gemm_ext
