// Reads the operands where they lie, widened to the bits of a `Sum`.
#include "product.metal"

using Stored = Unsigned<BITS>;

// In integers, since a conversion from half may flush subnormals.
inline uint widen_float16(uint bits) {
  const uint magnitude = bits & 0x7fff;
  const uint rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
  const uint subnormal = as_type<uint>(float(magnitude) * (1.0f / (1 << 24)));
  return (magnitude < 0x400 ? subnormal : (magnitude << 13) + (rebias << 23)) | (bits >> 15 << 31);
}

inline Word widen(Stored bits) {
  if (KIND == kBoolean) return bits != 0;
  if (KIND == kFloat && BITS == 16) return FRACTION == 10 ? widen_float16(uint(bits)) : uint(bits) << 16;
  return bits;
}

inline Word load_a(constant Parameters& p, device const Stored* a, uint start, uint row, uint k) {
  return widen(a[index_in(p.a, start, row, k)]);
}

// A complex entry stands for the block [[re, im], [-im, re]].
inline Word load_b(constant Parameters& p, device const Stored* b, uint start, uint k, uint column) {
  const uint second_row = k % COMPONENTS;
  const Word word = widen(b[index_in(p.b, start, k / COMPONENTS, column ^ second_row)]);
  return second_row > column % COMPONENTS ? word ^ kSign : word;
}
