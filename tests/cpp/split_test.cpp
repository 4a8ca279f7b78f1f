#include "arithmetic/split.hpp"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace gemm_ext::split {
namespace {

constexpr int kDepth = 64;
using Floats = float[kDepth];

template <class Format>
struct Sliced {
  explicit Sliced(const Floats& entries) {
    uint32_t largest = 0;
    for (float x : entries) largest = std::max(largest, magnitude_bits(x));
    const Slicer<Format> slicer(largest);
    Tally tally;
    slicer.slice(entries, tally, [&](int k, int slice, float part) {
      slices[slice][k] = part / (slice ? Format::kLift : 1);
    });
    line = slicer.summarise(tally, tolerance_for(kDepth));
  }

  double slices[Format::kSlices][kDepth];
  Line line;
};

struct Outcome {
  double value;
  bool doubted;
};

// The kernel's terms, summed without the tensor core's truncation.
template <class Format>
Outcome dot(const Floats& x, const Floats& y) {
  const Sliced<Format> a(x), b(y);
  long double sum = 0;
  for (int i = 0; i < Format::kSlices; ++i) {
    for (int j = 0; i + j < Format::kSlices; ++j) {
      for (int k = 0; k < kDepth; ++k) sum += a.slices[i][k] * b.slices[j][k];
    }
  }
  const int exponent = a.line.exponent + b.line.exponent;
  const bool doubted = in_doubt(a.line, b.line, float(sum), unscale(float(sum), exponent));
  EXPECT_TRUE(!doubted || (a.line.flags | b.line.flags) & kUnusual) << "the epilogue would not have asked";
  return {double(std::ldexp(sum, exponent)), doubted};
}

template <class Format>
class SplitTest : public testing::Test {};
using Formats = testing::Types<Float16Pair, Bfloat16Triple>;
TYPED_TEST_SUITE(SplitTest, Formats);

TYPED_TEST(SplitTest, WhatTheGuardPassesIsWithinItsShareOfTheBound) {
  std::mt19937 random(1);
  int passed = 0, doubted = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    std::normal_distribution<float> normal;
    std::uniform_int_distribution<int> spread(-(trial % 60), trial % 60);
    Floats x, y;
    long double truth = 0, size = 0;
    for (int k = 0; k < kDepth; ++k) {
      const int exponent = spread(random);
      x[k] = std::ldexp(normal(random), exponent);
      y[k] = std::ldexp(normal(random), trial % 7 ? spread(random) / 4 - exponent : 0);
      truth += (long double)x[k] * y[k], size += std::abs((long double)x[k] * y[k]);
    }
    const Outcome outcome = dot<TypeParam>(x, y);
    ++(outcome.doubted ? doubted : passed);
    // Slicing may cost 8 u, and the losses the tolerance.
    if (!outcome.doubted)
      ASSERT_LE(std::abs(outcome.value - truth), (8 + tolerance_for(kDepth)) * 0x1p-24 * size);
  }
  EXPECT_GT(passed, 2000);
  EXPECT_GT(doubted, 2000);
}

TYPED_TEST(SplitTest, ExactCasesAreExactOrDoubted) {
  struct Case {
    Floats x, y;
    double expected;
  };
  for (const Case& c : std::vector<Case>{{{0x1p40f, 0, 1}, {0, 0x1p40f, 1}, 1},
                                         {{1, 0x1.000004p-28f}, {0, 1}, 0x1.000004p-28},
                                         {{1.3f, 0x1.ffeffep0f}, {0, 1}, 0x1.ffeffep0},
                                         {{0x1p50f, 4194305}, {0, 1}, 4194305},
                                         {{0x1p40f, 4194305, 1}, {0, 1, 1}, 4194306},
                                         {{2049, 1}, {2049, 1}, 2049 * 2049 + 1},
                                         {{1e30f, 1e-25f}, {0, 1}, 1e-25f},
                                         {{1e-40f, 3e-41f}, {1, 0}, 1e-40f}}) {
    for (const Outcome outcome : {dot<TypeParam>(c.x, c.y), dot<TypeParam>(c.y, c.x)}) {
      EXPECT_TRUE(outcome.doubted || outcome.value == c.expected) << outcome.value << " for " << c.expected;
    }
  }
}

TYPED_TEST(SplitTest, OrdinaryLinesAreNotDoubted) {
  EXPECT_FALSE(dot<TypeParam>({1.1e35f, -2.3e34f}, {1.7e-30f, 0.9e-30f}).doubted);
  EXPECT_FALSE(dot<TypeParam>({1, 0, 1}, {0, 1, 0}).doubted);
}

TYPED_TEST(SplitTest, NanSpreadsAndInfinityIsDoubted) {
  EXPECT_TRUE(std::isnan(dot<TypeParam>({NAN, 1}, {0, 1}).value));
  EXPECT_TRUE(dot<TypeParam>({INFINITY, 1}, {0, 1}).doubted);
}

TEST(Unscale, ReachesEveryExponent) {
  for (int exponent = -390; exponent <= 230; ++exponent) {
    for (float sum : {0x1p-100f, 1.f, 0x1p100f}) EXPECT_EQ(unscale(sum, exponent), std::ldexp(sum, exponent));
  }
}

}  // namespace
}  // namespace gemm_ext::split
