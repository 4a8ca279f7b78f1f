#include <vector>

#include "gpu.hpp"
#include "tinycuda/tinycuda.hpp"

namespace {

using tinycuda::Buffer;
using Tinycuda = GpuTest;

__global__ void add_one(int* values) { ++values[threadIdx.x]; }

static_assert(!std::is_copy_constructible_v<Buffer<int>> && std::is_nothrow_move_assignable_v<Buffer<int>>);

TEST(CudaCheck, NamesTheFileAndTheLine) {
  const std::string place = "tinycuda_test.cu:" + std::to_string(__LINE__ + 2);
  try {
    CUDA_CHECK(cudaErrorInvalidValue);
    FAIL() << "nothing was thrown";
  } catch (const tinycuda::Error& error) {
    EXPECT_NE(std::string(error.what()).find(place), std::string::npos) << error.what();
    EXPECT_EQ(error.code(), cudaErrorInvalidValue);
  }
}

TEST(Buffer, MayBeEmpty) {
  Buffer<int> empty(nullptr, 0);
  empty.to_gpu(), empty.to_cpu();
  EXPECT_TRUE(empty.on_gpu());
  EXPECT_EQ(empty.size(), 0);
  EXPECT_THROW(Buffer<int>(nullptr, 1), std::invalid_argument);
}

TEST_F(Tinycuda, BufferMovesAndMakesTheRoundTrip) {
  std::vector<int> host{1, 2, 3};
  Buffer<int> first(host.data(), host.size());
  EXPECT_FALSE(first.on_gpu());
  first.to_gpu();
  Buffer<int> second = std::move(first);
  EXPECT_EQ(first.gpu_data(), nullptr);
  EXPECT_EQ(second.cpu_data(), host.data());
  add_one<<<1, 3>>>(second.gpu_data());
  second.to_cpu();
  EXPECT_EQ(host, (std::vector<int>{2, 3, 4}));
}

TEST_F(Tinycuda, ProfilerRunsEveryRepeatAndReportsAFailedLaunch) {
  int count = 0;
  Buffer<int> counter(&count, 1);
  counter.to_gpu();
  const tinycuda::KernelProfiler profile(2, 7);
  EXPECT_GT(profile([&] { add_one<<<1, 1>>>(counter.gpu_data()); }), 0);
  counter.to_cpu();
  EXPECT_EQ(count, 9);
  EXPECT_THROW(profile([&] { add_one<<<1, 4096>>>(counter.gpu_data()); }), tinycuda::Error);
}

}  // namespace
