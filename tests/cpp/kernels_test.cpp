// Each algorithm through the public header. The Python suite has the breadth.
#include <cstdio>
#include <random>

#include "gemm_ext/gemm.hpp"
#include "gpu.hpp"
#include "tinycuda/tinycuda.hpp"

namespace gemm_ext {
namespace {

template <class T>
struct Array {
  explicit Array(std::vector<T> values) : host(std::move(values)), buffer(host.data(), host.size()) {
    buffer.to_gpu();
  }
  const std::vector<T>& read() { return buffer.to_cpu(), host; }

  std::vector<T> host;
  tinycuda::Buffer<T> buffer;
};

template <class T>
Product product_of(Type type, int64_t m, int64_t k, int64_t n, Array<T>& a, Array<T>& b, Array<T>& c) {
  return {type, m, k, n, {a.buffer.gpu_data(), k}, {b.buffer.gpu_data(), n}, {c.buffer.gpu_data(), n}};
}

class Kernels : public GpuTest {
 protected:
  static bool has_tensor_cores() {
    int major;
    CUDA_CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
    return major >= 8;
  }

  static std::vector<Algorithm> for_float32() {
    std::vector<Algorithm> all{Algorithm::kExactResidues};
    for (int i = 0; i <= int(Algorithm::kSplit); ++i) all.push_back(Algorithm(i));
    const auto is_absent = [](Algorithm x) { return x >= Algorithm::kMma16 && !has_tensor_cores(); };
    all.erase(std::remove_if(all.begin(), all.end(), is_absent), all.end());
    return all;
  }

  // Small whole numbers on a ragged shape, whose product every algorithm must get exactly.
  template <class T>
  static void check_ragged(Algorithm algorithm, Type type) {
    constexpr int m = 131, k = 77, n = 259;
    std::mt19937 random(4);
    const auto draw = [&](int count) {
      std::vector<T> values(count);
      for (T& x : values) x = T(int(random() % 401) - 200);
      return values;
    };
    Array<T> a(draw(m * k)), b(draw(k * n)), c(draw(m * n));
    std::vector<T> expected(m * n);
    for (int i = 0; i < m * n; ++i) {
      int64_t sum = 0;
      for (int j = 0; j < k; ++j) sum += int64_t(a.host[i / n * k + j]) * int64_t(b.host[j * n + i % n]);
      expected[i] = T(2 * sum - 3 * int64_t(c.host[i]));
    }
    Product product = product_of(type, m, k, n, a, b, c);
    product.alpha = 2, product.beta = -3, product.addend = {c.buffer.gpu_data(), n};
    multiply(algorithm, product);
    EXPECT_EQ(c.read(), expected) << "algorithm " << int(algorithm);
  }
};

TEST_F(Kernels, OnesByTwos) {
  constexpr int n = 512;
  for (const Algorithm algorithm : for_float32()) {
    Array<float> a(std::vector<float>(n * n, 1)), b(std::vector<float>(n * n, 2)),
        c(std::vector<float>(n * n, NAN));
    const Product product = product_of(Type::kFloat32, n, n, n, a, b, c);
    const float milliseconds = tinycuda::KernelProfiler(2, 10)([&] { multiply(algorithm, product); });
    std::printf("algorithm %2d: %8.0f GFLOP/s\n", int(algorithm), 2e-6 * n * n * n / milliseconds);
    EXPECT_EQ(c.read(), std::vector<float>(n * n, 1024)) << "algorithm " << int(algorithm);
  }
}

TEST_F(Kernels, RaggedAndScaled) {
  for (const Algorithm algorithm : for_float32()) check_ragged<float>(algorithm, Type::kFloat32);
  if (!has_tensor_cores()) return;
  check_ragged<int8_t>(Algorithm::kTensor, Type::kInt8);
  check_ragged<int64_t>(Algorithm::kResidues, Type::kInt64);
  check_ragged<double>(Algorithm::kResidues, Type::kFloat64);
}

TEST_F(Kernels, Transpose) {
  constexpr int rows = 70, columns = 45;
  std::vector<int> values(rows * columns), expected(values.size());
  for (int i = 0; i < rows * columns; ++i) expected[i % columns * rows + i / columns] = values[i] = i;
  Array<int> source(values), target(values);
  copy({source.buffer.gpu_data(),
        Type::kInt32,
        target.buffer.gpu_data(),
        Type::kInt32,
        {{rows, columns, 1}, {columns, 1, rows}}});
  EXPECT_EQ(target.read(), expected);
}

TEST(Requests, ThatMakeNoSenseAreRefused) {
  Product product;
  product.m = -1;
  EXPECT_THROW(multiply(Algorithm::kFma, product), std::invalid_argument);
  product.m = 1, product.beta = 1;
  EXPECT_THROW(multiply(Algorithm::kFma, product), std::invalid_argument);
}

}  // namespace
}  // namespace gemm_ext
