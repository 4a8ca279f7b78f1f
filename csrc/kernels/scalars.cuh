// The entry types as kernels see them, and the arithmetic of their sums.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <stdexcept>
#include <type_traits>

#include "arithmetic/basics.hpp"
#include "gemm_ext/gemm.hpp"

namespace gemm_ext {

using Half = __half;
using Bfloat16 = __nv_bfloat16;

// Any byte but zero is true, as in NumPy.
struct Bool {
  uint8_t byte;
};

// A sum of Bools: 0 or 1.
struct Truth {
  uint32_t bit;
};

// Its product is the plain formula, without the standard library's slow search for infinities.
template <class Real>
struct alignas(2 * sizeof(Real)) Complex {
  Real re, im;
};

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Half> || std::is_same_v<T, Bfloat16>;
template <class T>
inline constexpr bool kIsComplex = std::is_same_v<T, Complex<float>> || std::is_same_v<T, Complex<double>>;

// How many real numbers an entry is.
template <class T>
inline constexpr int kReals = kIsComplex<T> ? 2 : 1;

template <class T>
HOST_DEVICE T component(T x, int = 0) {
  return x;
}
template <class Real>
HOST_DEVICE Real component(Complex<Real> z, int which = 0) {
  return which ? z.im : z.re;
}

// A complex product is a real one of twice the depth. A line of A has (re, im) for each entry. Each line of B
// is `doubled` into (re, -im) and (im, re), which give the two halves of an entry of C.
template <class S>
HOST_DEVICE auto embedded(S x, bool doubled, int line, int k) {
  if (!kIsComplex<S> || !doubled) return component(x, k);
  return line ? component(x, 1 - k) : k ? -component(x, 1) : component(x, 0);
}

// An entry as a term of a sum. Signed integers are taken as unsigned, since both wrap to the same bits.
template <class T>
HOST_DEVICE auto widen(T x) {
  if constexpr (std::is_same_v<T, Bool>) {
    return Truth{x.byte != 0};
  } else if constexpr (kIsHalf<T>) {
    return float(x);
  } else if constexpr (std::is_integral_v<T> && sizeof(T) < 4) {
    return uint32_t(x);
  } else {
    return x;
  }
}

template <class T>
using Sum = decltype(widen(T{}));

// The type for adding up few but long partial sums: double precision for every floating type.
template <class S>
using LongSum = std::conditional_t<std::is_same_v<S, float>, double,
                                   std::conditional_t<std::is_same_v<S, Complex<float>>, Complex<double>, S>>;

// Converts between an entry, its Sum and its LongSum, rounding once.
template <class To, class From>
HOST_DEVICE To convert(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {uint8_t(x.bit)};
  } else if constexpr (kIsComplex<To>) {
    return {decltype(To::re)(x.re), decltype(To::im)(x.im)};
  } else {
    return To(x);
  }
}

HOST_DEVICE Truth operator+(Truth x, Truth y) { return {x.bit | y.bit}; }

template <class Real>
HOST_DEVICE Complex<Real> operator+(Complex<Real> x, Complex<Real> y) {
  return {x.re + y.re, x.im + y.im};
}

// x y + sum
template <class S>
HOST_DEVICE S multiply_add(S x, S y, S sum) {
  if constexpr (std::is_same_v<S, Truth>) {
    return {(x.bit & y.bit) | sum.bit};
  } else if constexpr (kIsComplex<S>) {
    return {fma(-x.im, y.im, fma(x.re, y.re, sum.re)), fma(x.im, y.re, fma(x.re, y.im, sum.im))};
  } else if constexpr (std::is_floating_point_v<S>) {
    return fma(x, y, sum);
  } else {
    return x * y + sum;
  }
}

// Floating sums have two levels, so that the error grows with the fourth root of k. This is the length of the
// inner one: a power of two near the square root.
DEVICE int inner_sum_depth(int64_t depth) { return 1 << max(4, (64 - __clzll(depth)) / 2); }

// The sum over each group of `lanes` lanes that are `spacing` apart, in a fixed order. Every lane gets it.
template <class S>
DEVICE S sum_over_lanes(S value, int lanes = 32, int spacing = 1) {
  struct Words {
    uint32_t word[sizeof(S) / 4];
  };
  for (int distance = lanes / 2; distance; distance /= 2) {
    Words other = bit_cast<Words>(value);
    for (uint32_t& word : other.word) word = __shfl_xor_sync(~0u, word, distance * spacing);
    value = value + bit_cast<S>(other);
  }
  return value;
}

// N neighbouring entries that one instruction, or a few of 16 bytes, can move.
template <class T, int N>
struct alignas(smaller<size_t>(16, N * sizeof(T))) Packet {
  T entry[N];
  HOST_DEVICE T& operator[](int i) { return entry[i]; }
  HOST_DEVICE const T& operator[](int i) const { return entry[i]; }
};

template <class P>
HOST_DEVICE bool is_aligned_for(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % alignof(P) == 0;
}

// Calls visit(T{}) for the type that stands for `type`.
#pragma nv_exec_check_disable
template <class Visit>
HOST_DEVICE auto with_type(Type type, Visit visit) {
  // clang-format off
  switch (type) {
    case Type::kBool: return visit(Bool{});
    case Type::kInt8: return visit(int8_t{});
    case Type::kUInt8: return visit(uint8_t{});
    case Type::kInt16: return visit(int16_t{});
    case Type::kUInt16: return visit(uint16_t{});
    case Type::kInt32: return visit(int32_t{});
    case Type::kUInt32: return visit(uint32_t{});
    case Type::kInt64: return visit(int64_t{});
    case Type::kUInt64: return visit(uint64_t{});
    case Type::kFloat16: return visit(Half{});
    case Type::kBfloat16: return visit(Bfloat16{});
    case Type::kFloat32: return visit(float{});
    case Type::kFloat64: return visit(double{});
    case Type::kComplex64: return visit(Complex<float>{});
    default: return visit(Complex<double>{});
  }
  // clang-format on
}

// The same, but one kernel serves the signed and the unsigned integers of a size.
template <class Visit>
void with_wrapping_type(Type type, Visit visit) {
  with_type(type, [&](auto zero) {
    if constexpr (std::is_integral_v<decltype(zero)>) {
      visit(std::make_unsigned_t<decltype(zero)>{});
    } else {
      visit(zero);
    }
  });
}

// The same for an algorithm that has only some types.
template <class... Accepted, class Visit>
void with_type_among(Type type, Visit visit) {
  with_type(type, [&](auto zero) {
    if constexpr ((std::is_same_v<decltype(zero), Accepted> || ...)) {
      visit(zero);
    } else {
      throw std::invalid_argument("gemm_ext::multiply: the algorithm does not take this type");
    }
  });
}

template <class Visit>
void with_floating_type(Type type, Visit visit) {
  with_type_among<Half, Bfloat16, float, double, Complex<float>, Complex<double>>(type, visit);
}

inline int size_of(Type type) {
  return with_type(type, [](auto zero) { return int(sizeof(zero)); });
}

}  // namespace gemm_ext
