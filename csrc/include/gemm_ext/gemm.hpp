// gemm_ext's CUDA algorithms on device pointers, without Python.
//
// Work is queued on `stream` of the current device. A request that makes no sense throws
// std::invalid_argument, and a failure of CUDA throws tinycuda::Error.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <vector>

namespace gemm_ext {

enum class Type {
  kBool,
  kInt8,
  kUInt8,
  kInt16,
  kUInt16,
  kInt32,
  kUInt32,
  kInt64,
  kUInt64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

enum class Algorithm {
  kNaive,     ///< One thread for each entry. Every type.
  kTiled,     ///< Tiles in shared memory. Every type.
  kKahan,     ///< The same, with compensated sums.
  kFma,       ///< 64 x 64 tiles in registers. Every type.
  kFmaLarge,  ///< 128 x 128 tiles in registers. float32.
  kSplit,     ///< Guarded products of 16-bit slices on the tensor cores. float32 and complex64.
};

/// Entry (i, j) is at data[i * row_stride + j * column_stride]. Strides count entries, and may be any
/// integer.
template <class Pointer>
struct Matrix {
  Pointer data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

/// An axis of a stack of products: its size, and the stride of each array along it.
struct BatchAxis {
  int64_t size, a, b, c;
};

inline constexpr int kMaxBatchAxes = 4;

/// c = a b, where a is m x k and b is k x n. `c` must not overlap the others.
struct Product {
  Type type = Type::kFloat32;
  int64_t m = 0, k = 0, n = 0;
  Matrix<const void*> a, b;
  Matrix<void*> c;
  /// Slowest first.
  std::vector<BatchAxis> batch;
  /// Cuts k into parts that run side by side and are added in a fixed order, to fill the device.
  int k_parts = 1;
  /// `c` is float32, while the operands are float16 or bfloat16.
  bool wide_result = false;
  /// c += a b. Otherwise `c` is never read.
  bool accumulate = false;
  /// `b` is the transposed view of `a`: one triangle is computed, and mirrored.
  bool symmetric = false;
  /// Use no kernel for a card newer than this: 80 takes mma.sync instead of Hopper's wgmma.
  int most_capability = INT32_MAX;
};

void multiply(Algorithm algorithm, const Product& product, cudaStream_t stream = nullptr);

/// An axis of a copy: its size, and the strides along it in entries.
struct CopyAxis {
  int64_t size, source, target;
};

/// A copy between any two layouts and types, so also a transpose.
struct Copy {
  const void* source = nullptr;
  Type source_type = Type::kFloat32;
  void* target = nullptr;
  Type target_type = Type::kFloat32;
  std::vector<CopyAxis> axes;
  bool conjugate = false;
};

void copy(const Copy& request, cudaStream_t stream = nullptr);

/// Gives the current device's pooled memory back to the driver.
void release_memory();

}  // namespace gemm_ext
