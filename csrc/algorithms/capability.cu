#include "kernels/launch.cuh"

namespace gemm_ext {
namespace {

#if defined(GEMM_EXT_HOPPER)
#define WARPS 3
#elif __CUDA_ARCH__ >= 800
#define WARPS 2
#else
#define WARPS 1
#endif

// Never runs: its bound on threads tells the host which version of the code the driver has loaded.
__global__ __launch_bounds__(32 * WARPS) void marker() {}

}  // namespace

int capability_of_code(int ordinal) {
  static PerDevice<int> capabilities;
  return capabilities.get(ordinal, [] {
    cudaFuncAttributes attributes;
    CUDA_CHECK(cudaFuncGetAttributes(&attributes, marker));
    return std::array{75, 80, 90}.at(attributes.maxThreadsPerBlock / 32 - 1);
  });
}

}  // namespace gemm_ext
