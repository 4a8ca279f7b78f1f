// A sum of products without any rounding: a fixed-point number that spans every product of two Reals.
#pragma once

#include "arithmetic/rounding.hpp"

namespace gemm_ext {

template <class Real>
struct ExactSum {
  static constexpr bool kDouble = sizeof(Real) == 8;
  static constexpr int kLowest = kDouble ? -2148 : -350, kDigits = kDouble ? 135 : 22;
  static constexpr unsigned kPlusInfinity = 1, kMinusInfinity = 2, kNan = 3;

  int64_t digits[kDigits] = {};  // 32 bits apart, with room for the carries that total() resolves
  unsigned specials = 0;

  HOST_DEVICE void add_product(Real x, Real y) {
    const double product = double(x) * y;  // exact for floats
    if (x - x != 0 || y - y != 0) {
      specials |= product > 0 ? kPlusInfinity : product < 0 ? kMinusInfinity : kNan;
    } else if (x == 0 || y == 0) {
      return;
    } else if constexpr (kDouble) {
      const Dyadic p = decompose(x), q = decompose(y);
      const unsigned __int128 whole = (unsigned __int128)p.mantissa * q.mantissa;
      add({p.negative != q.negative, uint64_t(whole), p.exponent + q.exponent});
      add({p.negative != q.negative, uint64_t(whole >> 64), p.exponent + q.exponent + 64});
    } else {
      add(decompose(product));
    }
  }

  // Must be called at least every 2^29 terms, or sums of sums, so that no digit overflows.
  HOST_DEVICE void settle() {
    const int64_t sign = carry(1);
    digits[kDigits - 1] += sign * (int64_t(1) << 32);
  }

  // Rounded as by to_double(): to odd for floats. Uses the sum up.
  HOST_DEVICE double total() {
    if (specials) return specials == kNan ? NAN : specials == kPlusInfinity ? INFINITY : -INFINITY;
    const bool negative = carry(1) < 0;
    if (negative) carry(-1);
    int top = kDigits - 1;
    while (top > 3 && !digits[top]) --top;
    uint32_t limbs[4] = {0, uint32_t(digits[top - 2]), uint32_t(digits[top - 1]), uint32_t(digits[top])};
    for (int i = 0; i <= top - 3; ++i) limbs[0] |= uint32_t(digits[i]);
    return to_double(leading_bits(negative, limbs, kLowest + 32 * (top - 3)), !kDouble);
  }

 private:
  HOST_DEVICE void add(Dyadic x) {
    const unsigned place = x.exponent - kLowest, shift = place % 32;
    const uint64_t low = x.mantissa << shift, high = x.mantissa >> 1 >> (63 - shift);
    const int64_t pieces[] = {uint32_t(low), int64_t(low >> 32), int64_t(high)};
    for (int i = 0; i < 3; ++i) digits[place / 32 + i] += x.negative ? -pieces[i] : pieces[i];
  }

  // Multiplies by `sign`, and brings each digit into [0, 2^32). Returns what is carried out of the last.
  HOST_DEVICE int64_t carry(int sign) {
    int64_t carried = 0;
    for (int64_t& digit : digits) {
      carried += sign * digit;
      digit = uint32_t(carried);
      carried >>= 32;
    }
    return carried;
  }
};

}  // namespace gemm_ext
