// The residue engine's arithmetic and the exact sums, against each other and against the processor's own fma.
#include <gtest/gtest.h>

#include <cfloat>
#include <random>

#include "arithmetic/basis.hpp"
#include "arithmetic/exact_sum.hpp"

namespace gemm_ext::residues {
namespace {

template <class Real>
Real exact_dot(const std::vector<std::pair<Real, Real>>& terms) {
  ExactSum<Real> sum;
  for (const auto& [x, y] : terms) sum.add_product(x, y);
  return Real(sum.total());
}

template <class Real>
class ExactSumTest : public testing::Test {};
using Reals = testing::Types<float, double>;
TYPED_TEST_SUITE(ExactSumTest, Reals);

TYPED_TEST(ExactSumTest, RoundsAsFmaDoesOverTheWholeRange) {
  using Limits = std::numeric_limits<TypeParam>;
  std::mt19937_64 random(2);
  const auto draw = [&](int exponent) {
    const int digits = 1 + random() % Limits::digits;  // short mantissas make ties
    return std::ldexp(TypeParam(int64_t(random()) >> (64 - digits) | 1), exponent - digits);
  };
  for (int trial = 0; trial < 100000; ++trial) {
    const int exponent = int(random() % (2 * Limits::max_exponent + 120)) - Limits::max_exponent - 80;
    const TypeParam x = draw(exponent / 2), y = draw(exponent - exponent / 2), huge = Limits::max();
    const TypeParam z = draw(std::min<int>(exponent + random() % 100 - 50, Limits::max_exponent));
    ASSERT_EQ(exact_dot<TypeParam>({{huge, huge}, {x, y}, {z, 1}, {-huge, huge}}), std::fma(x, y, z));
  }
}

TYPED_TEST(ExactSumTest, SpecialValues) {
  const TypeParam inf = INFINITY;
  EXPECT_EQ(exact_dot<TypeParam>({{inf, -1}, {1, 1}}), -inf);
  EXPECT_TRUE(std::isnan(exact_dot<TypeParam>({{inf, 0}})));
  EXPECT_TRUE(std::isnan(exact_dot<TypeParam>({{inf, 1}, {inf, -1}})));
  EXPECT_FALSE(std::signbit(exact_dot<TypeParam>({{-1, 1}, {1, 1}})));
}

int signed_residue(uint32_t biased) { return int(biased) - 128; }

// One entry of a product, of the real or the complex kind, by the steps that the kernels take.
template <int Parts>
void check_every_basis() {
  constexpr int kDepth = 16;
  std::mt19937_64 random(3);
  for (const Basis& basis : bases(Parts == 2)) {
    ASSERT_LE(basis.count, kMaxPlanes);
    const int bits = std::max(0, basis.capacity / kEighths - 5) / 2;
    for (int trial = 0; trial < 20; ++trial) {
      double values[2][kDepth][2] = {};
      Words<kMaxWords> words[2][kDepth][Parts];
      for (int i = 0; i < 2 * kDepth * Parts; ++i) {
        // The first trial is the largest result that the basis must hold.
        const double whole = std::trunc(std::ldexp(trial ? int64_t(random()) : 0x1p63, bits - 63));
        values[i % 2][i / 2 % kDepth][i / 2 / kDepth] = whole / 1024;
        words[i % 2][i / 2 % kDepth][i / 2 / kDepth] = Words<kMaxWords>::nearest(whole / 1024, 10);
      }
      Reconstruction<kMaxWords> sums[Parts];
      for (int p = 0; p < basis.count; ++p) {
        const Plane& plane = basis.planes[p];
        int sum = 0;
        for (int k = 0; k < kDepth; ++k) {
          sum +=
              signed_residue(residue_of(words[0][k], plane)) * signed_residue(residue_of(words[1][k], plane));
        }
        for (int part = 0; part < Parts; ++part)
          sums[part].add(Reducer(plane)(sum) << p % 4 * 8, basis.weights[p / 4][part]);
      }
      for (int part = 0; part < Parts; ++part) {
        std::vector<std::pair<double, double>> terms;
        for (int k = 0; k < kDepth; ++k) {
          terms.emplace_back(values[0][k][0], values[1][k][part]);
          terms.emplace_back(part ? values[0][k][1] : -values[0][k][1], values[1][k][1 - part]);
        }
        ASSERT_EQ(sums[part].rounded(basis, -20, false), exact_dot(terms)) << basis.count << " planes";
      }
    }
  }
}

TEST(Residues, EveryRealBasisGivesTheExactSum) { check_every_basis<1>(); }
TEST(Residues, EveryComplexBasisGivesTheExactSum) { check_every_basis<2>(); }

TEST(Residues, IntegersWrap) {
  const Basis& basis = *basis_for(126 * kEighths, false);
  for (const auto& [x, y] :
       {std::pair<int64_t, int64_t>{INT64_MIN, INT64_MAX}, {(1ll << 62) + 1, 4}, {-3, 5}}) {
    const Words<2> a[] = {Words<2>::of(x)}, b[] = {Words<2>::of(y)};
    Reconstruction<2> sum;
    for (int p = 0; p < basis.count; ++p) {
      const Plane& plane = basis.planes[p];
      const int product = signed_residue(residue_of(a, plane)) * signed_residue(residue_of(b, plane));
      sum.add(Reducer(plane)(product) << p % 4 * 8, basis.weights[p / 4][0]);
    }
    EXPECT_EQ(sum.wrapped(basis), uint64_t(x) * uint64_t(y));
  }
}

TEST(Residues, TheLongestSumsAreReduced) {
  for (const bool complex : {false, true}) {
    const Basis& basis = bases(complex).back();
    for (int p = 0; p < basis.count; ++p) {
      const int64_t modulus = basis.planes[p].modulus, most = kLongestSum << 14;
      for (const int64_t edge : {-most, int64_t(-300), most - 600}) {
        for (int64_t sum = edge; sum <= edge + 600; ++sum) {
          ASSERT_EQ(Reducer(basis.planes[p])(int(sum)), (sum % modulus + modulus) % modulus);
        }
      }
    }
  }
}

TEST(Residues, ScalingRoundsToTheNearestInteger) {
  for (const double x : {0.0, 0.49, 0.51, -2.6, 1e-300, 123456789.7, DBL_TRUE_MIN}) {
    const Words<2> words = Words<2>::nearest(x, 0);
    EXPECT_EQ(int64_t(uint64_t(words.word[1] ^ 1u << 31) << 32 | words.word[0]), std::llround(x));
  }
}

}  // namespace
}  // namespace gemm_ext::residues
