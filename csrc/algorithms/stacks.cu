// Stacks of tiny matrices, at the speed of memory. A block takes as many products at a time as fill its
// shared memory. Each thread works out its places once, and then only moves along the stack.
#include "algorithms/algorithms.cuh"

namespace gemm_ext {
namespace {

constexpr int kThreads = 256, kSlots = 4, kEntries = kThreads * kSlots;

// This thread's share of the loads of one operand. Shared memory keeps the operand's own order.
template <class T>
class Loads {
 public:
  DEVICE Loads(const Problem::Operand& x, int lines, int depth, int64_t matrix_stride)
      : size_(lines * depth) {
    const bool along_k = Lines<T>{nullptr, lines, depth, x.line_stride, x.k_stride}.runs_along_k();
    line_step = along_k ? depth : 1, k_step = along_k ? 1 : lines;
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
      const unsigned place = threadIdx.x + i * kThreads, entry = place % size_;
      const int line = along_k ? entry / depth : entry % lines, k = along_k ? entry % depth : entry / lines;
      from_[i] = static_cast<const T*>(x.data) + place / size_ * matrix_stride + line * x.line_stride +
                 k * x.k_stride;
    }
  }

  DEVICE void fetch(int64_t offset, int matrices) {
#pragma unroll
    for (int i = 0; i < kSlots; ++i)
      entries_[i] = threadIdx.x + i * kThreads < matrices * size_ ? from_[i][offset] : T{};
  }

  DEVICE void stash(Sum<T>* shared) const {
#pragma unroll
    for (int i = 0; i < kSlots; ++i) shared[threadIdx.x + i * kThreads] = widen(entries_[i]);
  }

  int line_step, k_step;  // in shared memory

 private:
  unsigned size_;
  const T* from_[kSlots];
  T entries_[kSlots];
};

// A round is `per_round` neighbours along the stack's fastest axis, which has `length` matrices.
template <class T>
__global__ __launch_bounds__(kThreads,
                             sizeof(T) <= 4 ? 3 : 2) void stacks(const __grid_constant__ Problem problem,
                                                                 int per_round, int64_t length,
                                                                 int64_t rounds) {
  __shared__ Sum<T> a_shared[kEntries], b_shared[kEntries];
  const int m = int(problem.m), k = int(problem.k), n = int(problem.n);
  const BatchAxis& axis = problem.batch.axis[0];
  Loads<T> a(problem.a, m, k, axis.a), b(problem.b, n, k, axis.b);
  struct Place {
    int a, b;  // in shared memory
    int64_t c;
  } places[kSlots];
  const auto entry_of = [&](int slot) {
    unsigned place = threadIdx.x + slot * kThreads;
    asm volatile("" : "+r"(place));  // or the compiler keeps the rare path's places in registers
    return uint3{place / n / m, place / n % m, place % n};
  };
#pragma unroll
  for (int i = 0; i < kSlots; ++i) {
    const auto [matrix, row, column] = entry_of(i);
    const int used = matrix < per_round ? matrix : 0;
    places[i] = {int(used * m * k + row * a.line_step), int(used * n * k + column * b.line_step),
                 matrix * axis.c + row * problem.to.c.row_stride + column * problem.to.c.column_stride};
  }

  const int64_t per_row = ceil_div(length, per_round);
  Batch::Offsets next;
  int next_count;
  const auto fetch = [&](int64_t round) {
    const int64_t row = round < per_row ? 0 : round / per_row, first = (round - row * per_row) * per_round;
    next = problem.batch.at(row * length + first),
    next_count = int(smaller<int64_t>(per_round, length - first));
    a.fetch(next.a, next_count), b.fetch(next.b, next_count);
  };
  await_earlier_kernels();
  fetch(blockIdx.x);
  for (int64_t round = blockIdx.x; round < rounds; round += gridDim.x) {
    const int64_t c_offset = next.c, addend_offset = next.addend;
    const int results = next_count * m * n;
    a.stash(a_shared), b.stash(b_shared);
    __syncthreads();
    if (round + gridDim.x < rounds) fetch(round + gridDim.x);
    Sum<T> sums[kSlots] = {};
#pragma unroll 2
    for (int j = 0; j < k; ++j) {
#pragma unroll
      for (int i = 0; i < kSlots; ++i) {
        sums[i] =
            multiply_add(a_shared[places[i].a + j * a.k_step], b_shared[places[i].b + j * b.k_step], sums[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < kSlots; ++i) {
      if (threadIdx.x + i * kThreads >= results) break;
      if (problem.to.is_plain() && !problem.to.wide) {
        static_cast<T*>(problem.to.c.data)[c_offset + places[i].c] = convert<T>(sums[i]);
      } else {
        const auto [matrix, row, column] = entry_of(i);
        Output<T>{problem.to, c_offset + matrix * axis.c, addend_offset + matrix * axis.addend}.store(
            row, column, sums[i]);
      }
    }
    __syncthreads();
  }
}

}  // namespace

void multiply_stacks(const Problem& problem, const Queue& queue) {
  const int64_t largest = std::max({problem.m * problem.k, problem.k * problem.n, problem.m * problem.n});
  if (largest > kEntries || problem.parts > 1) return multiply_fma(problem, queue);
  const int per_round = int(kEntries / largest);
  const int64_t length = problem.batch.axes ? problem.batch.axis[0].size : 1;
  const int64_t rounds = problem.batch.count / length * ceil_div(length, per_round);
  with_wrapping_type(problem.type, [&](auto zero) {
    queue.launch_persistent<stacks<decltype(zero)>>({rounds, kThreads}, problem, per_round, length, rounds);
  });
}

}  // namespace gemm_ext
