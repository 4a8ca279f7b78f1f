// Multiplies two float32 matrices on the tensor cores, checks one entry and prints the rate.
#include <cstdio>
#include <random>
#include <vector>

#include "gemm_ext/gemm.hpp"
#include "tinycuda/tinycuda.hpp"

int main() try {
  constexpr int64_t n = 4096;
  std::vector<float> a(n * n), b(n * n), c(n * n);
  std::mt19937 random;
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (int64_t i = 0; i < n * n; ++i) a[i] = uniform(random), b[i] = uniform(random);

  tinycuda::Buffer<float> x(a.data(), a.size()), y(b.data(), b.size()), z(c.data(), c.size());
  x.to_gpu(), y.to_gpu(), z.to_gpu();
  const gemm_ext::Product product{gemm_ext::Type::kFloat32, n, n, n, {x.gpu_data(), n}, {y.gpu_data(), n},
                                  {z.gpu_data(), n}};
  const float milliseconds =
      tinycuda::KernelProfiler()([&] { gemm_ext::multiply(gemm_ext::Algorithm::kSplit, product); });
  z.to_cpu();

  double expected = 0;
  for (int64_t k = 0; k < n; ++k) expected += double(a[k]) * b[k * n];
  std::printf("%.0f TFLOP/s; c[0][0] = %.7g, and %.7g in double\n", 2e-9 * n * n * n / milliseconds, c[0],
              expected);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
