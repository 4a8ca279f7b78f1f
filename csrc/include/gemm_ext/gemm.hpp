// gemm_ext's CUDA algorithms on device pointers, without Python.
//
// Work is queued on `stream` of the current device. A request that makes no sense throws
// std::invalid_argument, and a failure of CUDA throws tinycuda::Error.
//
// Kernels may read all of the aligned 16 bytes that hold an entry of an operand. That cannot fault, but
// compute-sanitizer reports it unless allocations are multiples of 16 bytes.
#pragma once

#include <cuda_runtime_api.h>

#include <cmath>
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

/// All but the first three keep the accuracy contract. Those from kMma16 on need compute capability 8.0.
enum class Algorithm {
  kNaive,         ///< One thread for each entry. Every type.
  kTiled,         ///< Tiles in shared memory. Every type.
  kKahan,         ///< The same, with compensated sums.
  kFma,           ///< 64 x 64 tiles in registers. Every type.
  kFmaLarge,      ///< 128 x 128 tiles in registers. float32.
  kVectors,       ///< For very few rows or columns. Every type.
  kStacks,        ///< For stacks of tiny matrices. Every type.
  kShortK,        ///< For k up to 16. Every type.
  kExactSums,     ///< Correctly rounded, one term at a time. Floating types.
  kMma16,         ///< 16 x 16 tiles on the tensor cores, in float64 but for halves. Floating types.
  kMma32,         ///< The same, 32 x 32.
  kMma64,         ///< The same, 64 x 64.
  kMma128x32,     ///< The same, 128 x 32 or 32 x 128.
  kMma128x64,     ///< The same, 128 x 64 or 64 x 128.
  kMma128,        ///< The same, 128 x 128 for large products of float64 and complex128.
  kSplit,         ///< Guarded products of 16-bit slices. float32, complex64, and halves with a wide result.
  kTensor,        ///< The tensor cores' own types: float16, bfloat16, 8-bit integers and bool.
  kTensorNarrow,  ///< The same, with the tile's short side along that of the result.
  kResidues,      ///< Products modulo small numbers. Wider integers, float64, complex128. Waits for `stream`.
  kExactResidues,  ///< The same, correctly rounded. Floating types.
};

/// A factor for a product of any type.
struct Scalar {
  Scalar(double re, double im = 0) : re(re), im(im), integer(std::abs(re) < 0x1p63 ? int64_t(re) : 0) {}

  double re, im;
  /// What integer types and bool use.
  int64_t integer;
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
  int64_t size, a, b, c, addend = 0;
};

inline constexpr int kMaxBatchAxes = 4;

/// c = alpha a b + beta addend, where a is m x k and b is k x n. `c` must not overlap `a` or `b`.
struct Product {
  Type type = Type::kFloat32;
  int64_t m = 0, k = 0, n = 0;
  Matrix<const void*> a, b;
  Matrix<void*> c;
  /// Slowest first.
  std::vector<BatchAxis> batch;
  /// Cuts k into parts that run side by side and are added in a fixed order, to fill the device.
  /// Halves keep their bound of 2 u for parts of up to 8192.
  int k_parts = 1;
  /// `c` is float32 for operands of float16 or bfloat16, or with kTensor int32 for operands of int8.
  bool wide_result = false;
  Scalar alpha = 1, beta = 0;
  /// Of the type of `c`, and may be `c` itself. Not read if beta is zero.
  Matrix<const void*> addend;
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
