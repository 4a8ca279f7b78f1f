// Integer products by the Chinese remainder theorem (after Ozaki, Uchino and Imamura, 2025).
//
// A plane is one int8 product. Its operands are a linear form of the entries' real and imaginary parts,
// modulo a number up to 256. A weighted sum of the planes' results, modulo the product of the moduli, is the
// exact answer.
#pragma once

#include "arithmetic/rounding.hpp"

namespace gemm_ext::residues {

constexpr int kMaxWords = 8;  // of 32 bits, in a scaled entry or a result
constexpr int kMaxPlanes = 84;
constexpr int64_t kLongestSum = 130944;  // terms of up to 2^14 that fit an int32, in whole stages

// Sizes are logarithms in eighths of a bit, so that little is lost by rounding them up.
constexpr int kEighths = 8;

struct alignas(16) Plane {
  uint32_t powers[2][kMaxWords];  // for each part: the form's coefficient times each power of 256, as bytes
  uint32_t offsets[kMaxWords];    // for entries of 1, 2, ... words
  uint32_t modulus, reciprocal;   // 2^32 / modulus, rounded up
};

// The weights of four planes for one part of the result, in digits of 16 bits. The first two digits are the
// weight's share of the product of the moduli, in units of 2^-32.
struct alignas(16) Weights {
  uint32_t digits[2 + 2 * kMaxWords][2];  // each holds two planes'
};

struct Basis {
  int count;
  int capacity;  // in eighths, of the results that it tells apart
  uint32_t product[kMaxWords];
  Weights weights[kMaxPlanes / 4][2];
  Plane planes[kMaxPlanes];
};

HOST_DEVICE uint32_t high_product(uint32_t x, uint32_t y) { return uint32_t(uint64_t(x) * y >> 32); }

HOST_DEVICE uint32_t add_byte_products(uint32_t x, uint32_t y, uint32_t sum) {
#ifdef __CUDA_ARCH__
  return __dp4a(x, y, sum);
#else
  for (int shift = 0; shift < 32; shift += 8) sum += (x >> shift & 255) * (y >> shift & 255);
  return sum;
#endif
}

// Adds four digits of 16 bits, each times a byte.
HOST_DEVICE uint32_t add_digit_products(const uint32_t (&digits)[2], uint32_t bytes, uint32_t sum) {
#ifdef __CUDA_ARCH__
  return __dp2a_hi(digits[1], bytes, __dp2a_lo(digits[0], bytes, sum));
#else
  for (int i = 0; i < 4; ++i) sum += (digits[i / 2] >> i % 2 * 16 & 0xffff) * (bytes >> 8 * i & 255);
  return sum;
#endif
}

// A signed integer plus 2^(32 Count - 1), which makes all its bytes unsigned.
template <int Count>
struct Words {
  uint32_t word[Count];

  // value 2^shift, for a shift that is not negative
  HOST_DEVICE static Words of(int64_t value, int shift = 0) {
    Words result;
    for (int i = 0; i < Count; ++i) {
      const int down = 32 * i - shift;
      const uint64_t bits = down >= 0 ? value >> smaller(down, 63) : uint64_t(value) << smaller(-down, 32);
      result.word[i] = uint32_t(bits);
    }
    result.word[Count - 1] ^= 1u << 31;
    return result;
  }

  // The integer nearest to x 2^exponent.
  HOST_DEVICE static Words nearest(double x, int exponent) {
    const Dyadic parts = decompose(x);
    const int shift = parts.exponent + exponent, down = shift < 0 ? smaller(-shift, 60) : 0;
    const int64_t size = ((parts.mantissa << 1 >> down) + 1) >> 1;
    return of(parts.negative ? -size : size, shift < 0 ? 0 : shift);
  }
};

// The plane's operand for an entry, plus 128: a byte.
template <int Count, int Parts>
HOST_DEVICE uint32_t residue_of(const Words<Count> (&parts)[Parts], const Plane& plane) {
  uint32_t sum = plane.offsets[Count - 1];
  for (int part = 0; part < Parts; ++part) {
    for (int i = 0; i < Count; ++i) sum = add_byte_products(parts[part].word[i], plane.powers[part][i], sum);
  }
  return sum - high_product(sum, plane.reciprocal) * plane.modulus;  // the quotient is exact below 2^24
}

// Reduces the sums of a plane's product.
class Reducer {
 public:
  HOST_DEVICE explicit Reducer(const Plane& plane)
      : modulus_(plane.modulus), reciprocal_(plane.reciprocal), bias_(((reciprocal_ - 1) / 2) * modulus_) {}

  HOST_DEVICE uint32_t operator()(int sum) const {
    const uint32_t positive = uint32_t(sum) + bias_;
    const uint32_t rest = positive - high_product(positive, reciprocal_) * modulus_;  // or one modulus less
    return smaller(rest, rest + modulus_);
  }

 private:
  uint32_t modulus_, reciprocal_, bias_;
};

// Gathers one part of one result from its residues, modulo 2^(32 Limbs).
template <int Limbs>
class Reconstruction {
 public:
  // `residues` has a byte for each of four planes.
  HOST_DEVICE void add(uint32_t residues, const Weights& weights) {
    for (int i = 0; i < 2 + 2 * Limbs; ++i)
      sums_[i] = add_digit_products(weights.digits[i], residues, sums_[i]);
  }

  // Takes off the nearest multiple of the product. The basis leaves a margin, so the shares cannot miss it.
  HOST_DEVICE void finish(const Basis& basis, uint32_t (&limbs)[Limbs]) const {
    const int multiple = (sums_[1] + (sums_[0] >> 16) + (1 << 15)) >> 16;
    int carried = 0;  // no digit's sum reaches 2^31
    for (int i = 0; i < 2 * Limbs; ++i) {
      carried += int(sums_[2 + i]) - multiple * int(basis.product[i / 2] >> i % 2 * 16 & 0xffff);
      limbs[i / 2] = i % 2 ? limbs[i / 2] | uint32_t(carried) << 16 : carried & 0xffff;
      carried >>= 16;
    }
  }

  HOST_DEVICE uint64_t wrapped(const Basis& basis) const {
    uint32_t limbs[Limbs];
    finish(basis, limbs);
    return uint64_t(limbs[1]) << 32 | limbs[0];
  }

  // The result times 2^exponent, rounded as by to_double(). The basis's product must fit in the limbs.
  HOST_DEVICE double rounded(const Basis& basis, int exponent, bool narrower) const {
    uint32_t limbs[Limbs];
    finish(basis, limbs);
    const uint32_t sign = int32_t(limbs[Limbs - 1]) >> 31;
    uint64_t carried = sign & 1;
    for (uint32_t& limb : limbs) limb = uint32_t(carried += limb ^ sign), carried >>= 32;
    return to_double(leading_bits(sign != 0, limbs, exponent), narrower);
  }

 private:
  uint32_t sums_[2 + 2 * Limbs] = {};
};

}  // namespace gemm_ext::residues
