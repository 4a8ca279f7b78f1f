#pragma once

#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <cstdlib>

// Skips without a GPU, or fails if GEMM_EXT_REQUIRE_CUDA is set.
class GpuTest : public testing::Test {
 protected:
  void SetUp() override {
    int count = 0;
    if (cudaGetDeviceCount(&count) == cudaSuccess && count) return;
    ASSERT_FALSE(std::getenv("GEMM_EXT_REQUIRE_CUDA")) << "there is no CUDA device";
    GTEST_SKIP() << "there is no CUDA device";
  }
};
