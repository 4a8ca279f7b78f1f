// Casts between any two of NumPy's types, in integers alone: so it serves float64, which Metal lacks, rounds
// to nearest even, and keeps subnormals.
#include "common.metal"

// A component's value: digits * 2^exponent.
struct Number {
  bool negative;
  int exponent;
  ulong digits;
};

constant constexpr int kNotFinite = 1 << 20;  // as an exponent; the digits are then 1 for infinity, 2 for NaN

// Takes any exponent, unlike a shift.
inline ulong scaled(ulong x, int exponent) {
  if (exponent <= -64 || exponent >= 64) return 0;
  return exponent < 0 ? x >> -exponent : x << exponent;
}

inline ulong low_bits(ulong x, int count) { return x & ~scaled(~ulong(0), count); }

inline int top_bit(ulong x) {
  return int(x >> 32 ? 63 - metal::clz(uint(x >> 32)) : 31 - metal::clz(uint(x)));
}

inline int highest_exponent(int bits, int fraction) { return int(low_bits(~ulong(0), bits - fraction - 1)); }

inline Number decode(ulong bits) {
  const bool negative = FROM_KIND >= kSigned && bits >> (FROM_BITS - 1) != 0;
  if (FROM_KIND == kBoolean) return {false, 0, ulong(bits != 0)};
  if (FROM_KIND != kFloat) return {negative, 0, negative ? low_bits(~bits + 1, FROM_BITS) : bits};

  const int highest = highest_exponent(FROM_BITS, FROM_FRACTION),
            biased = int(bits >> FROM_FRACTION) & highest;
  const ulong fraction = low_bits(bits, FROM_FRACTION);
  if (biased == highest) return {negative, kNotFinite, ulong(fraction != 0 ? 2 : 1)};
  const int exponent = metal::max(biased, 1) - highest / 2 - int(FROM_FRACTION);
  return {negative, exponent, fraction | ulong(biased > 0) << FROM_FRACTION};
}

inline ulong encode_magnitude(Number x) {
  if (x.digits == 0) return 0;
  const int highest = highest_exponent(TO_BITS, TO_FRACTION);
  const int biased = metal::max(x.exponent + top_bit(x.digits) + highest / 2, 1);
  if (biased >= highest) {
    const bool is_nan = x.exponent == kNotFinite && x.digits > 1;
    return scaled(2 * ulong(highest) + ulong(is_nan), int(TO_FRACTION) - 1);
  }
  const int shift = x.exponent - (biased - highest / 2 - int(TO_FRACTION));
  const ulong kept = scaled(x.digits, shift);
  const bool reaches_half = shift < 0 && (scaled(x.digits, shift + 1) & 1) != 0;
  const bool round_up = reaches_half && (low_bits(x.digits, -shift - 1) != 0 || (kept & 1) != 0);
  // The leading one, and any carry out of the fraction, add to the exponent.
  return (ulong(biased - 1) << TO_FRACTION) + kept + ulong(round_up);
}

inline ulong encode(Number x) {
  if (TO_KIND == kBoolean) return x.digits != 0;
  if (TO_KIND == kFloat) return encode_magnitude(x) | ulong(x.negative) << (TO_BITS - 1);
  const ulong whole = scaled(x.digits, x.exponent);
  return x.negative ? ~whole + 1 : whole;
}

inline ulong convert(ulong bits) {
  const bool alike = FROM_KIND == TO_KIND && FROM_BITS == TO_BITS && FROM_FRACTION == TO_FRACTION;
  return alike ? bits : encode(decode(bits));
}
