// A float32 as a sum of 16-bit slices, and the guard that says when their products are not good enough.
//
// A line is a row of A or a column of B. It is scaled by a power of two, so that its largest entry lies in
// [2^kTop, 2^(kTop + 1)). Entries that are then below 2^kTiny are held only roughly, and each adds a bound on
// its error to the line's loss. docs/accuracy.md has the proof.
#pragma once

#include "arithmetic/basics.hpp"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace gemm_ext::split {

// Rounds to nearest even at `digits` bits, but no finer than 2^finest. The host's stand-in for a conversion.
inline float round_to(float x, int digits, int finest) {
  if (x == 0 || !std::isfinite(x)) return x;
  const int last = std::ilogb(x) - digits + 1 > finest ? std::ilogb(x) - digits + 1 : finest;
  return std::ldexp(std::nearbyint(std::ldexp(x, -last)), last);
}

// x = high + low / 2^11 in float16, to 23 of its 24 bits. Three products.
struct Float16Pair {
  static constexpr int kSlices = 2, kTop = 14, kTiny = -13;
  static constexpr float kLift = 2048;  // keeps the low slice clear of float16's underflow
  static constexpr bool kExact = false;
  // A tiny entry costs 2^-36 by rounding and 2^-36 by the dropped low x low. The tensor core takes a
  // subnormal for 2^-14 when it aligns its terms, which costs the others 2^-35 more.
  static constexpr int kWorstLoss = -33;

  HOST_DEVICE static float round(float x) {
#ifdef __CUDA_ARCH__
    return __half2float(__float2half_rn(x));
#else
    return round_to(x, 11, -24);
#endif
  }

  // Returns whether the slices hold all of x.
  HOST_DEVICE static bool slice(float x, float (&slices)[kSlices]) {
    slices[0] = round(x);
    const float rest = (x - slices[0]) * kLift;
    slices[1] = round(rest);
    return slices[1] == rest;
  }
};

// A float16 or bfloat16, scaled into the normal range of float16. One product.
struct Float16Single {
  static constexpr int kSlices = 1, kTop = 14, kTiny = -14;
  static constexpr float kLift = 1;
  static constexpr bool kExact = true;
  static constexpr int kWorstLoss = -24;  // 2^-25 by rounding, and less by the alignment of subnormals

  HOST_DEVICE static bool slice(float x, float (&slices)[kSlices]) {
    slices[0] = Float16Pair::round(x);
    return true;
  }
};

// x = high + middle + low in bfloat16, exactly, over three times the range. Six products.
struct Bfloat16Triple {
  static constexpr int kSlices = 3, kTop = 46, kTiny = -40;  // no product overflows or is subnormal
  static constexpr float kLift = 1;
  static constexpr bool kExact = true;
  static constexpr int kWorstLoss = kTiny;  // a tiny entry is dropped

  HOST_DEVICE static float round(float x) {
#ifdef __CUDA_ARCH__
    return __bfloat162float(__float2bfloat16_rn(x));
#else
    return round_to(x, 8, -133);
#endif
  }

  HOST_DEVICE static bool slice(float x, float (&slices)[kSlices]) {
    if (fabsf(x) < power_of_two(kTiny)) x = 0;
    for (float& part : slices) x -= part = round(x);
    return true;
  }
};

enum Flag : uint16_t {
  kFractional = 1,  // not all entries are whole numbers
  kInexact = 2,     // the slices do not hold all bits of all entries
  kWideOdd = 4,   // has an odd number between 2^11 and 2^12, the only kind whose low x low counts below 2^23
  kSelects = 8,   // has one nonzero entry, a power of two, as in an identity or one-hot matrix
  kUnusual = 16,  // its entries of C need in_doubt(), and an exponent outside float32's
};

// What the epilogue needs to know about a line.
struct alignas(8) Line {
  float floor;       // scaled results below this are too small beside the line's loss
  int16_t exponent;  // undoes the scaling
  uint16_t flags;
};

// The sums over a line's entries. They are integers, so that the order of adding them does not matter.
struct Tally {
  unsigned long long loss = 0;  // in units of 2^-kLossBits of the worst that one entry can cost
  unsigned nonzeros = 0;        // need not be counted past 2
  unsigned flags = 0;
};

// Slices the entries of one line.
template <class Format>
class Slicer {
 public:
  // `largest` is the greatest magnitude_bits() in the line.
  HOST_DEVICE explicit Slicer(uint32_t largest) : largest_(largest) {
    exponent_ = largest && largest < kInfinityBits ? ilogbf(bit_cast<float>(largest)) - Format::kTop : 0;
    scale_[0] = power_of_two(-exponent_ / 2);
    scale_[1] = power_of_two(-exponent_ - -exponent_ / 2);
  }

  // Calls put(i, slice, value) for each slice of each entry.
  template <int N, class Put>
  HOST_DEVICE void slice(const float (&entries)[N], Tally& tally, Put put) const {
    bool inexact = false, wide_odd = false;
    float scaled[N], least = INFINITY;
    for (int i = 0; i < N; ++i) {
      // A NaN spreads to the right entries by itself. An infinity would not, so its line is left to the
      // repair.
      scaled[i] = largest_ == kInfinityBits ? 0 : entries[i] * scale_[0] * scale_[1];
      least = fminf(least, fabsf(scaled[i]));
      float slices[Format::kSlices];
      inexact |= !Format::slice(scaled[i], slices);
      for (int slice = 0; slice < Format::kSlices; ++slice) put(i, slice, slices[slice]);
    }
    if (inexact) tally.flags |= kInexact;

    // Ordinary data settles the other questions with its first few entries, or never raises them.
    if (!(tally.flags & kFractional) || tally.nonzeros < 2) {
      for (float x : entries) {
        if (x != truncf(x)) tally.flags |= kFractional;
        wide_odd |=
            (bit_cast<uint32_t>(x) & 0x7f801fff) == 0x45001000;  // exponent 11, and the units bit last
        tally.nonzeros += x != 0;
      }
      if (wide_odd && !Format::kExact) tally.flags |= kWideOdd;
    }
    if (least < power_of_two(Format::kTiny)) {
      unsigned loss = 0;
      for (int i = 0; i < N; ++i) {
        // No entry costs more than twice itself. The last unit pays for rounding down here, and for
        // underflow.
        const float share = fminf(fabsf(scaled[i]) * power_of_two(1 - Format::kWorstLoss), 1);
        const bool tiny = entries[i] != 0 && fabsf(scaled[i]) < power_of_two(Format::kTiny);
        loss += tiny ? unsigned(share * (1 << kLossBits)) + 1 : 0;
      }
      tally.loss += loss;
    }
  }

  // A result is trusted if the loss, times the other line's largest entry, is below `tolerance` u of it.
  HOST_DEVICE Line summarise(const Tally& tally, float tolerance) const {
    const float loss = float(tally.loss) * power_of_two(Format::kWorstLoss - kLossBits);
    const float floor = loss * power_of_two(Format::kTop + 1 + 24) / tolerance;
    unsigned flags = tally.flags;
    if (tally.nonzeros == 1 && is_power_of_two(bit_cast<float>(largest_))) flags |= kSelects;
    if (tally.loss) flags |= kInexact;
    const bool wide_whole = (flags & (kWideOdd | kFractional)) == kWideOdd;
    if (tally.loss || (flags & kSelects) || wide_whole || exponent_ < -63 || exponent_ > 63)
      flags |= kUnusual;
    if (largest_ == kInfinityBits) return {INFINITY, 0, uint16_t(flags | kUnusual)};
    return {floor, int16_t(exponent_), uint16_t(flags)};
  }

 private:
  static constexpr int kLossBits = 10;

  HOST_DEVICE bool is_power_of_two(float x) const {
    return x * scale_[0] * scale_[1] == power_of_two(Format::kTop);
  }

  uint32_t largest_;
  int exponent_;
  float scale_[2];  // in two steps, since a subnormal line needs more than 2^127
};

// What remains of the bound max(k, 32) u for the losses, after slicing and the tensor core have had 29 u.
HOST_DEVICE float tolerance_for(int64_t k) { return k <= 32 ? 2 : smaller(2 + (k - 32) / 4.f, 16.f); }

// sum 2^exponent. Rounds only if the result is subnormal.
HOST_DEVICE float unscale(float sum, int exponent) {
  if (exponent < -360) exponent = -360;  // the result is zero either way
  const float step = power_of_two(exponent / 3);
  return sum * step * step * power_of_two(exponent - exponent / 3 * 2);
}

// Whether an entry of C must be computed another way. `value` is `scaled` with the scaling undone.
HOST_DEVICE bool in_doubt(Line row, Line column, float scaled, float value) {
  if (value != value) return false;  // one of the lines holds a NaN
  const float floor = row.floor + column.floor;
  if (fabsf(scaled) < floor) return true;
  if ((row.flags & kSelects && column.flags & kInexact) ||
      (column.flags & kSelects && row.flags & kInexact)) {
    return true;
  }
  const bool whole = !((row.flags | column.flags) & kFractional);
  return whole && (floor > 0 || row.flags & column.flags & kWideOdd) && fabsf(value) < 0x1p24f;
}

}  // namespace gemm_ext::split
