// Chooses the moduli, and works out each plane's constants.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "arithmetic/residues.hpp"

namespace gemm_ext::residues {
namespace detail {

struct Wide {
  std::array<uint32_t, kMaxWords> limbs{1};

  Wide times(uint32_t factor) const {
    Wide result = *this;
    uint64_t carried = 0;
    for (uint32_t& limb : result.limbs) limb = uint32_t(carried += uint64_t(limb) * factor), carried >>= 32;
    return result;
  }
};

// The least x with holds(x), or 0.
template <class Holds>
int solve(int modulus, Holds holds) {
  for (int x = 1; x < modulus; ++x) {
    if (holds(x)) return x;
  }
  return 0;
}

inline int inverse(int x, int modulus) {
  return solve(modulus, [=](int y) { return x * y % modulus == 1; });
}

inline int root_of_minus_one(int modulus) {
  return modulus % 2 ? solve(modulus, [=](int x) { return x * x % modulus == modulus - 1; }) : 0;
}

// What a plane multiplies, and how much of its result goes into the real and the imaginary part.
struct Form {
  int in[2], out[2];
};

inline std::vector<Form> forms_for(int modulus, bool complex) {
  if (!complex) return {{{1, 0}, {1, 0}}};
  const int root = root_of_minus_one(modulus), minus_one = modulus - 1;
  // Karatsuba's three products; or two, where a residue can stand for i.
  if (!root) return {{{1, 0}, {1, minus_one}}, {{0, 1}, {minus_one, minus_one}}, {{1, 1}, {0, 1}}};
  const int half = inverse(2, modulus), half_over_root = inverse(2 * root % modulus, modulus);
  return {{{1, root}, {half, half_over_root}}, {{1, modulus - root}, {half, modulus - half_over_root}}};
}

// Pairwise coprime, those with the most bits for each plane first, as far as their product fits kMaxWords.
inline std::vector<int> all_moduli(bool complex) {
  std::vector<int> moduli;
  double bits = 0;
  for (const bool needs_root : {complex, false}) {
    for (int modulus = 256; modulus > 48; --modulus) {
      const bool coprime =
          std::all_of(moduli.begin(), moduli.end(), [=](int x) { return std::gcd(x, modulus) == 1; });
      if (!coprime || (needs_root && !root_of_minus_one(modulus))) continue;
      if ((bits += std::log2(modulus)) >= 32 * kMaxWords) return moduli;
      moduli.push_back(modulus);
    }
  }
  return moduli;
}

inline void add_plane(Basis& basis, int modulus, const Form& form, const std::vector<int>& moduli) {
  const int index = basis.count++;
  Plane& plane = basis.planes[index];
  plane.modulus = modulus;
  plane.reciprocal = uint32_t(ceil_div(int64_t(1) << 32, modulus));
  Wide others;
  int others_reduced = 1;
  for (const int other : moduli) {
    if (other != modulus) others = others.times(other), others_reduced = others_reduced * other % modulus;
  }
  for (int part = 0; part < 2; ++part) {
    const int factor = form.out[part] * inverse(others_reduced, modulus) % modulus;
    const Wide weight = others.times(factor);
    for (int i = 0; i < 2 + 2 * kMaxWords; ++i) {
      const uint32_t limb = i < 2 ? uint32_t((uint64_t(factor) << 32) / modulus) : weight.limbs[i / 2 - 1];
      basis.weights[index / 4][part].digits[i][index / 2 % 2] |= (limb >> i % 2 * 16 & 0xffff)
                                                                 << index % 2 * 16;
    }
    for (int byte = 0, power = form.in[part]; byte < 4 * kMaxWords; ++byte, power = power * 256 % modulus) {
      plane.powers[part][byte / 4] |= uint32_t(power) << byte % 4 * 8;
    }
  }
  for (int i = 0; i < kMaxWords; ++i) {
    // Adds 128, and takes off the 128 that Words adds to the top byte of each part.
    const int top_powers = (plane.powers[0][i] >> 24) + (plane.powers[1][i] >> 24);
    plane.offsets[i] = 128 * (1 + 2 * modulus - top_powers) % modulus;
  }
}

inline std::vector<Basis> all_bases(bool complex) {
  std::vector<Basis> bases;
  std::vector<int> moduli;
  Wide product;
  double bits = 0;
  for (const int next : all_moduli(complex)) {
    moduli.push_back(next), product = product.times(next), bits += std::log2(next);
    Basis& basis = bases.emplace_back();
    basis.capacity = int(kEighths * (bits - 1.02));  // one bit is the sign's, and the rest a margin
    std::copy_n(product.limbs.begin(), kMaxWords, basis.product);
    for (const int modulus : moduli) {
      for (const Form& form : forms_for(modulus, complex)) add_plane(basis, modulus, form, moduli);
    }
  }
  return bases;
}

}  // namespace detail

// In order of capacity.
inline const std::vector<Basis>& bases(bool complex) {
  static const std::vector<Basis> both[] = {detail::all_bases(false), detail::all_bases(true)};
  return both[complex];
}

// The smallest basis for results of up to 2^(eighths / 8), or null.
inline const Basis* basis_for(int eighths, bool complex) {
  for (const Basis& basis : bases(complex)) {
    if (basis.capacity >= eighths) return &basis;
  }
  return nullptr;
}

}  // namespace gemm_ext::residues
