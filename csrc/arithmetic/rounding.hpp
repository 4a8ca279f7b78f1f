// From exact integers to floating-point numbers, with one rounding.
#pragma once

#include "arithmetic/basics.hpp"

namespace gemm_ext {

HOST_DEVICE int leading_zeros(uint64_t x) {
#ifdef __CUDA_ARCH__
  return __clzll(x);
#else
  return x ? __builtin_clzll(x) : 64;
#endif
}

// ±mantissa 2^exponent
struct Dyadic {
  bool negative;
  uint64_t mantissa;
  int exponent;
};

// For finite x.
HOST_DEVICE Dyadic decompose(double x) {
  const uint64_t bits = bit_cast<uint64_t>(x), implicit = uint64_t(1) << 52;
  const int biased = bits >> 52 & 0x7ff;
  return {bool(bits >> 63), (bits & (implicit - 1)) | (biased ? implicit : 0), (biased ? biased : 1) - 1075};
}

// The leading 64 bits of ±limbs 2^exponent, the last of them set if any further one is. Limbs are lowest
// first.
template <int Limbs>
HOST_DEVICE Dyadic leading_bits(bool negative, uint32_t (&limbs)[Limbs], int exponent) {
  static_assert(Limbs >= 3);
  for (int step = 1; step < Limbs; ++step) {
    if (limbs[Limbs - 1]) break;
    for (int i = Limbs - 1; i >= 0; --i) limbs[i] = i ? limbs[i - 1] : 0;
    exponent -= 32;
  }
  const uint64_t high = uint64_t(limbs[Limbs - 1]) << 32 | limbs[Limbs - 2];
  const int shift = leading_zeros(high) % 64;
  const uint64_t next = uint64_t(limbs[Limbs - 3]) << shift;
  uint32_t rest = uint32_t(next);
  for (int i = 0; i < Limbs - 3; ++i) rest |= limbs[i];
  return {negative, high << shift | next >> 32 | (rest != 0), exponent + 32 * (Limbs - 2) - shift};
}

// Rounds leading_bits() to nearest even. If `narrower`, rounds to odd instead, after which a conversion to a
// shorter type gives what rounding to that at once would. A true zero is +0.
HOST_DEVICE double to_double(Dyadic x, bool narrower) {
  if (!x.mantissa) return 0;
  const int top = x.exponent + 63, field = top < -1022 ? -1022 : top, dropped = 11 + field - top;
  uint64_t bits = 0;
  if (top > 1023) {
    bits = uint64_t(0x7ff) << 52;
  } else if (dropped <= 64) {
    const uint64_t kept = x.mantissa >> 1 >> (dropped - 1), rest = x.mantissa << (64 - dropped);
    const uint64_t rounded = narrower ? kept | (rest != 0) : kept + (rest > (uint64_t(1) << 63) - (kept & 1));
    bits = (uint64_t(field + 1022) << 52) + rounded;  // the leading bit, and any carry, go into the exponent
  }
  return bit_cast<double>(bits | uint64_t(x.negative) << 63);
}

}  // namespace gemm_ext
