// A copy of an operand, for kernels that cannot read it as it lies.
#pragma once

#include "kernels/launch.cuh"
#include "kernels/problem.cuh"
#include "runtime/memory.hpp"

namespace gemm_ext {

// Replaces A by a copy in contiguous, aligned rows that run along k or across the lines. The distinct
// matrices follow each other in the order of the stack. For B, transpose the problem.
inline Allocation repack_a(Problem& problem, bool along_k, const Queue& queue) {
  const int size = size_of(problem.type);
  int64_t &entry_stride = along_k ? problem.a.k_stride : problem.a.line_stride,
          &row_stride = along_k ? problem.a.line_stride : problem.a.k_stride;
  const int64_t length = along_k ? problem.k : problem.m;
  std::vector<CopyAxis> axes{{length, std::exchange(entry_stride, 1), 1}};
  int64_t entries = round_up(length * size, length * size > 128 ? 128 : 16) / size;
  const auto add = [&](int64_t count, int64_t& stride) {
    axes.push_back({count, std::exchange(stride, entries), entries});
    entries *= count;
  };
  add(along_k ? problem.m : problem.k, row_stride);
  for (int i = 0; i < problem.batch.axes; ++i) {
    if (problem.batch.axis[i].a) add(problem.batch.axis[i].size, problem.batch.axis[i].a);
  }
  Allocation memory(entries * size, queue.stream);
  copy({std::exchange(problem.a.data, memory.data()), problem.type, memory.data(), problem.type, axes},
       queue.stream);
  return memory;
}

}  // namespace gemm_ext
