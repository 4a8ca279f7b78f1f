// Copies between layouts and types: casts, transposes, and the mirror of a symmetric product.
#include <algorithm>

#include "algorithms/algorithms.cuh"
#include "arithmetic/divisor.hpp"

namespace gemm_ext {
namespace {

constexpr int kThreads = 256;
constexpr int kMaxAxes = 40;  // of size 2 or more: no device holds a larger array

struct Axes {
  int count = 0;
  int64_t entries = 1;
  CopyAxis axis[kMaxAxes];  // fastest first

  void add(CopyAxis next) {
    if (count == kMaxAxes) throw std::invalid_argument("gemm_ext::copy: too many axes");
    axis[count++] = next;
    entries *= next.size;
  }

  // The offsets in the source and the target.
  DEVICE longlong2 at(int64_t index) const {
    longlong2 offsets{};
    for (int i = 0; i < count; ++i) {
      const int64_t outer = i + 1 == count ? 0 : index / axis[i].size,
                    position = index - outer * axis[i].size;
      offsets = {offsets.x + position * axis[i].source, offsets.y + position * axis[i].target};
      index = outer;
    }
    return offsets;
  }
};

// As NumPy casts.
template <class To, class From>
DEVICE To cast(From x) {
  if constexpr (kIsComplex<From> && kIsComplex<To>) {
    return convert<To>(x);
  } else if constexpr (kIsComplex<From>) {
    return cast<To>(x.re);
  } else if constexpr (kIsComplex<To>) {
    return {decltype(To::re)(x), 0};
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {x != 0};
  } else if constexpr (kIsHalf<To>) {
    return To(double(x));
  } else {
    return To(x);
  }
}

// Each type has an exact image in one of three, which keeps the casts to a few dozen.
template <class T>
DEVICE auto widest(T x, bool conjugate) {
  if constexpr (kIsComplex<T>) {
    return Complex<double>{x.re, conjugate ? -x.im : x.im};
  } else if constexpr (std::is_same_v<T, Bool>) {
    return int64_t(x.byte != 0);
  } else if constexpr (std::is_integral_v<T>) {
    return std::conditional_t<std::is_same_v<T, uint64_t>, uint64_t, int64_t>(x);
  } else {
    return Complex<double>{double(widen(x)), 0};
  }
}

template <class Value>
__device__ __noinline__ void store_as(Type type, void* target, int64_t offset, Value value) {
  with_type(type,
            [=](auto zero) { static_cast<decltype(zero)*>(target)[offset] = cast<decltype(zero)>(value); });
}

__global__ __launch_bounds__(kThreads) void cast_entries(const void* source, Type source_type, void* target,
                                                         Type target_type, bool conjugate,
                                                         const __grid_constant__ Axes axes) {
  await_earlier_kernels();
  for (int64_t i = int64_t(blockIdx.x) * kThreads + threadIdx.x; i < axes.entries;
       i += int64_t(gridDim.x) * kThreads) {
    const longlong2 offsets = axes.at(i);
    with_type(source_type, [=](auto zero) {
      const auto entry = static_cast<const decltype(zero)*>(source)[offsets.x];
      store_as(target_type, target, offsets.y, widest(entry, conjugate));
    });
  }
}

// A copy of a Bool is 0 or 1, which the tensor cores can then count.
template <class Word>
DEVICE Word copy_of(Word x) {
  if constexpr (std::is_same_v<Word, Bool>) x.byte = x.byte != 0;
  return x;
}

constexpr int kRunsPerThread = 2;

// Moves runs of 16 bytes' worth of entries along `x`, the target's fastest axis.
template <class Word>
__global__ __launch_bounds__(kThreads) void move_runs(const Word* source, Word* target, CopyAxis x,
                                                      Divisor per_row, const __grid_constant__ Axes others) {
  constexpr int kLength = 16 / sizeof(Word), kPerBlock = kRunsPerThread * kThreads;
  using Run = Packet<Word, kLength>;
  await_earlier_kernels();
  const int64_t total = per_row.value() * others.entries;
  for (int64_t start = int64_t(blockIdx.x) * kPerBlock + threadIdx.x; start < total;
       start += int64_t(gridDim.x) * kPerBlock) {
    Run runs[kRunsPerThread];
    Word* to[kRunsPerThread];
    int inside[kRunsPerThread];
#pragma unroll
    for (int i = 0; i < kRunsPerThread; ++i) {
      const auto [row, run] = per_row.divide(smaller(start + i * kThreads, total - 1));
      const longlong2 offsets = others.at(row);
      runs[i] =
          Lines<Word>{source + offsets.x, 1, x.size, 0, x.source}.template run<kLength>(0, run * kLength);
      to[i] = target + offsets.y + run * kLength * x.target;
      inside[i] = start + i * kThreads < total ? int(smaller<int64_t>(x.size - run * kLength, kLength)) : 0;
    }
#pragma unroll
    for (int i = 0; i < kRunsPerThread; ++i) {
      for (Word& entry : runs[i].entry) entry = copy_of(entry);
      if (x.target == 1 && inside[i] == kLength && is_aligned_for<Run>(to[i])) {
        *reinterpret_cast<Run*>(to[i]) = runs[i];
      } else {
#pragma unroll
        for (int j = 0; j < kLength; ++j) {
          if (j < inside[i]) to[i][j * x.target] = runs[i][j];
        }
      }
    }
  }
}

template <class Word>
constexpr int kSide = sizeof(Word) > 4 ? 32 : 64;

// Reads squares along `x`, the source's fastest axis, and writes them along `y`, the target's.
// With `triangle`, only the entries whose y is below their x.
template <class Word>
__global__ __launch_bounds__(kThreads) void transpose(const Word* source, Word* target, CopyAxis x,
                                                      CopyAxis y, const __grid_constant__ Axes others,
                                                      bool triangle) {
  constexpr int kSize = kSide<Word>, kRows = kThreads / kSize;
  __shared__ Word square[kSize][kSize + (sizeof(Word) < 4 ? 4 / sizeof(Word) : 1)];
  await_earlier_kernels();
  const int64_t across = ceil_div(x.size, kSize), down = ceil_div(y.size, kSize);
  const int lane = threadIdx.x % kSize, row = threadIdx.x / kSize;
  for (int64_t index = blockIdx.x; index < across * down * others.entries; index += gridDim.x) {
    const int64_t y0 = index % down * kSize, x0 = index / down % across * kSize;
    if (triangle && y0 > x0) continue;
    const longlong2 offsets = others.at(index / down / across);
    const int width = int(smaller<int64_t>(x.size - x0, kSize)),
              height = int(smaller<int64_t>(y.size - y0, kSize));
    const bool diagonal = triangle && x0 == y0;

    const Word* from = source + offsets.x + (x0 + lane) * x.source + (y0 + row) * y.source;
    Word entries[kSize / kRows];
#pragma unroll
    for (int i = 0; i < kSize; i += kRows) {
      entries[i / kRows] = lane < width && row + i < height ? from[i * y.source] : Word{};
    }
#pragma unroll
    for (int i = 0; i < kSize; i += kRows) square[row + i][lane] = copy_of(entries[i / kRows]);
    __syncthreads();
    Word* to = target + offsets.y + (x0 + row) * x.target + (y0 + lane) * y.target;
#pragma unroll
    for (int i = 0; i < kSize; i += kRows) {
      if (lane < height && row + i < width && (!diagonal || lane < row + i))
        to[i * x.target] = square[lane][row + i];
    }
    __syncthreads();
  }
}

template <class Visit>
void with_word(Type type, Visit visit) {
  const int size = size_of(type);
  if (type == Type::kBool) return visit(Bool{});
  if (size == 1) return visit(uint8_t{});
  if (size == 2) return visit(uint16_t{});
  if (size == 4) return visit(uint32_t{});
  if (size == 8) return visit(uint64_t{});
  visit(uint4{});
}

void launch_transpose(Type type, const void* source, void* target, CopyAxis x, CopyAxis y, const Axes& others,
                      bool triangle, const Queue& queue) {
  with_word(type, [&](auto zero) {
    using Word = decltype(zero);
    const int64_t squares = ceil_div(x.size, kSide<Word>) * ceil_div(y.size, kSide<Word>) * others.entries;
    queue.launch<transpose<Word>>({squares, kThreads}, static_cast<const Word*>(source),
                                  static_cast<Word*>(target), x, y, others, triangle);
  });
}

}  // namespace

void copy(const Copy& request, cudaStream_t stream) {
  std::vector<CopyAxis> sorted;
  for (const CopyAxis& axis : request.axes) {
    if (axis.size < 0) throw std::invalid_argument("gemm_ext::copy: a size must not be negative");
    if (axis.size == 0) return;
    if (axis.size > 1) sorted.push_back(axis);
  }
  std::sort(sorted.begin(), sorted.end(),
            [](auto x, auto y) { return magnitude(x.target) < magnitude(y.target); });
  const auto read_along = std::min_element(
      sorted.begin(), sorted.end(), [](auto x, auto y) { return magnitude(x.source) < magnitude(y.source); });

  const Queue queue(stream);
  const bool casts = request.source_type != request.target_type || request.conjugate;
  // Squares pay only where both axes fill a good part of them.
  const bool transposes = read_along != sorted.begin() && std::min(read_along->size, sorted[0].size) >= 12;
  Axes others;
  for (auto axis = sorted.begin(); axis != sorted.end(); ++axis) {
    if (casts || (axis != sorted.begin() && !(transposes && axis == read_along))) others.add(*axis);
  }
  if (casts) {
    queue.launch<cast_entries>({ceil_div(others.entries, kThreads), kThreads}, request.source,
                               request.source_type, request.target, request.target_type, request.conjugate,
                               others);
  } else if (transposes) {
    launch_transpose(request.source_type, request.source, request.target, *read_along, sorted[0], others,
                     false, queue);
  } else {
    const CopyAxis x = sorted.empty() ? CopyAxis{1, 1, 1} : sorted[0];
    with_word(request.source_type, [&](auto zero) {
      using Word = decltype(zero);
      const int64_t per_row = ceil_div(x.size * sizeof(Word), 16);
      queue.launch<move_runs<Word>>({ceil_div(per_row * others.entries, kRunsPerThread * kThreads), kThreads},
                                    static_cast<const Word*>(request.source),
                                    static_cast<Word*>(request.target), x, Divisor(per_row), others);
    });
  }
}

void mirror(const Problem& problem, const Queue& queue) {
  Axes stack;
  for (int i = 0; i < problem.batch.axes; ++i) {
    const BatchAxis& axis = problem.batch.axis[i];
    stack.add({axis.size, axis.c, axis.c});
  }
  const auto [data, row_stride, column_stride] = problem.to.c;
  launch_transpose(problem.to.wide ? Type::kUInt32 : problem.type, data, data,
                   {problem.n, column_stride, row_stride}, {problem.m, row_stride, column_stride}, stack,
                   true, queue);
}

}  // namespace gemm_ext
