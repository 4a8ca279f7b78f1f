// Scalar helpers for both host and device. Nothing in this folder needs CUDA, so it is tested everywhere.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__ __forceinline__
#define DEVICE __device__ __forceinline__
#else
#define HOST_DEVICE inline
#endif

// Device code that may use Hopper's own instructions.
#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define GEMM_EXT_HOPPER
#endif

namespace gemm_ext {

template <class To, class From>
HOST_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

HOST_DEVICE constexpr int64_t ceil_div(int64_t total, int64_t part) { return (total + part - 1) / part; }
HOST_DEVICE constexpr int64_t round_up(int64_t total, int64_t part) { return ceil_div(total, part) * part; }

template <class T>
HOST_DEVICE constexpr T smaller(T x, T y) {
  return x < y ? x : y;
}

HOST_DEVICE constexpr int64_t magnitude(int64_t x) { return x < 0 ? -x : x; }

// For exponents from -126 to 127.
HOST_DEVICE float power_of_two(int exponent) { return bit_cast<float>((exponent + 127) << 23); }

// Ordered like |x|, with infinity above the finite numbers and NaN above that.
HOST_DEVICE uint32_t magnitude_bits(float x) { return bit_cast<uint32_t>(x) & 0x7fffffff; }

inline constexpr uint32_t kInfinityBits = 0x7f800000;

}  // namespace gemm_ext
