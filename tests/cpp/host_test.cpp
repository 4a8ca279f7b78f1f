// The host's side of transfers and launches.
#include <gtest/gtest.h>

#include <numeric>
#include <set>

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

TEST(StreamingCopy, CopiesExactlyItsBytesAtAnyAlignment) {
  std::vector<char> from(6000);
  for (size_t i = 0; i < from.size(); ++i) from[i] = char(1 + i % 101);
  for (int offset = 0; offset < 70; ++offset) {
    for (const int bytes : {0, 1023, 1024, 1279, 1280, 1343, 4096, 5001}) {
      std::vector<char> to(from.size()), expected(from.size());
      streaming_copy(&to[offset], &from[offset % 7], bytes);
      finish_streaming();
      std::copy_n(&from[offset % 7], bytes, &expected[offset]);
      ASSERT_EQ(to, expected) << offset << " " << bytes;
    }
  }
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

TEST(Workers, RunEachTaskOnceAndOnlyWhenLet) {
  Workers workers;
  for (int round = 0; round < 500; ++round) {
    std::vector<int> runs(round % 100);
    std::atomic<int64_t> let{0}, early{0};
    int64_t last = -1;
    const auto task = [&](int64_t index) { ++runs[index], early += index >= let; };
    workers.run(runs.size(), 1 + round % 5, task, [&](int64_t ended) {
      EXPECT_EQ(std::count(runs.begin(), runs.begin() + ended, 1), ended);
      return let = (last = ended) + 1 + round % 7;
    });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
    ASSERT_EQ(last, runs.size());
    ASSERT_EQ(early, 0);
  }
}

TEST(Workers, UseNoMoreThreadsThanTheLatestRunAllows) {
  Workers workers;
  std::vector<std::thread::id> runners(20);
  const auto task = [&](int64_t index) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    runners[index] = std::this_thread::get_id();
  };
  for (const int threads : {6, 2, 1}) {
    workers.run(runners.size(), threads, task, [&](int64_t) { return runners.size(); });
    EXPECT_LE(std::set(runners.begin(), runners.end()).size(), threads);
  }
}

TEST(Workers, LeaveNoTaskRunningAfterAFailureAndCarryOn) {
  Workers workers;
  std::atomic<int> running{0}, ended{0};
  const auto task = [&](int64_t) {
    ++running;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    --running, ++ended;
  };
  const auto fail_soon = [](int64_t done) { return done < 5 ? 100 : throw std::range_error("failed"); };
  EXPECT_THROW(workers.run(100, 4, task, fail_soon), std::range_error);
  EXPECT_EQ(running, 0);
  ended = 0;
  workers.run(10, 4, task, [](int64_t) { return 10; });
  EXPECT_EQ(ended, 10);
}

}  // namespace
}  // namespace gemm_ext
