// The host's side of transfers and launches.
#include <gtest/gtest.h>

#include <numeric>

#include "arithmetic/divisor.hpp"
#include "runtime/host_array.hpp"
#include "runtime/workers.hpp"

namespace gemm_ext {
namespace {

TEST(HostArray, GathersAnyPieceOfAReversedAndSwappedView) {
  std::vector<uint16_t> memory(24);
  std::iota(memory.begin(), memory.end(), 0);
  const HostArray view(&memory[17], {{3, -12}, {2, -4}}, 2, 2);
  std::vector<uint16_t> packed(4);
  view.gather(2, 8, reinterpret_cast<char*>(packed.data()));
  EXPECT_EQ(packed, (std::vector<uint16_t>{15 << 8, 11 << 8, 9 << 8, 5 << 8}));
}

TEST(HostArray, WritesNothingButItsEntries) {
  std::vector<int> memory(6, -1), packed{1, 2, 3, 4};
  const HostArray view(memory.data(), {{2, 12}, {2, 4}}, 4, 0);
  view.touch(0, view.bytes());
  view.scatter(0, view.bytes(), reinterpret_cast<char*>(packed.data()));
  EXPECT_EQ(memory, (std::vector<int>{1, 2, -1, 3, 4, -1}));
}

TEST(Divisor, AgreesWithDivision) {
  for (const int64_t value : {1ll, 2ll, 3ll, 7ll, 4096ll, 1000003ll, (1ll << 40) + 1}) {
    for (const int64_t x :
         {int64_t(0), value - 1, value, 5 * value - 1, 5 * value, INT64_MAX / value * value, INT64_MAX}) {
      const auto [quotient, remainder] = Divisor(value).divide(x);
      EXPECT_EQ(std::pair(quotient, remainder), std::pair(x / value, x % value));
    }
  }
}

TEST(Workers, FinishEachJobBeforeTheNext) {
  Workers workers;
  for (int round = 0; round < 500; ++round) {
    std::atomic<int> taken{0};
    std::vector<int> done(100);
    workers.run(1 + round % 5, [&](int) {
      for (int i; (i = taken++) < 100;) ++done[i];
    });
    ASSERT_EQ(done, std::vector<int>(100, 1));
  }
}

TEST(Workers, PassOnAFailureAndCarryOn) {
  Workers workers;
  EXPECT_THROW(workers.run(4, [](int) { throw std::range_error("failed"); }), std::range_error);
  EXPECT_NO_THROW(workers.run(4, [](int) {}));
}

}  // namespace
}  // namespace gemm_ext
