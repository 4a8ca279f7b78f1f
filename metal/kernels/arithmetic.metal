// Arithmetic in `Sum`, which is float, uint or ulong. Operands travel as `Word`, its bits, because a float
// that passes through the hardware has its subnormals flushed.
#include "common.metal"

using Word = Unsigned<BITS == 64 ? 64 : 32>;
using Sum = metal::conditional_t<KIND == kFloat, float, Word>;

// Four words that move as one.
struct alignas(16) Quad {
  Word words[4];
};

constant constexpr uint kSign = 1u << 31;
constant constexpr uint kSmallestNormal = 1u << 23;
constant constexpr uint kInfinity = kSign - kSmallestNormal;

// Zero wraps round to the largest word.
inline bool is_subnormal(Word x) { return KIND == kFloat && (uint(x) & ~kSign) - 1 < kSmallestNormal - 1; }

// x * 2^23, for a subnormal x: its fraction under a normal exponent, less the leading one.
inline Sum lifted(Word x) {
  const Word exponent = 24 * kSmallestNormal;
  return as_type<Sum>(x | exponent) - as_type<Sum>((x & kSign) | exponent);
}

inline Sum lowered(Word x) { return as_type<Sum>(x) * as_type<Sum>(Word((127 - 23) * kSmallestNormal)); }

// Safe math need not fuse unasked.
inline float fused(float a, float b, float sum) { return metal::fma(a, b, sum); }
inline Word fused(Word a, Word b, Word sum) { return a * b + sum; }

inline Sum multiply_add(Word a, Word b, Sum sum) { return fused(as_type<Sum>(a), as_type<Sum>(b), sum); }

// The same for hardware that flushes: a subnormal factor is scaled up, and its partner down by as much.
// Where that flushes the partner, the term would have underflowed anyway.
inline Sum multiply_add_carefully(Word a, Word b, Sum sum) {
  const Sum x = is_subnormal(b) ? lowered(a) : is_subnormal(a) ? lifted(a) : as_type<Sum>(a);
  const Sum y = is_subnormal(a) ? lowered(b) : is_subnormal(b) ? lifted(b) : as_type<Sum>(b);
  return fused(x, y, sum);
}

// The true sum is value + correction.
struct Compensated {
  Sum value;
  Sum correction;
};

// Hides a value behind a zero that only the host knows of, should a compiler treat floats as reals after all.
inline Sum opaque(Sum x, uint zero) { return as_type<Sum>(as_type<Word>(x) ^ zero); }

// Kahan's summation.
inline Compensated add_compensated(Compensated sum, Sum term, uint zero) {
  const Sum corrected = opaque(term + sum.correction, zero);
  const Sum value = opaque(sum.value + corrected, zero);
  const Sum correction = opaque(corrected - opaque(value - sum.value, zero), zero);
  // An infinite sum has a correction of NaN, which must not reach it.
  const bool finite = (as_type<Word>(correction) & kInfinity) != kInfinity;
  return {value, finite ? correction : Sum(0)};
}
