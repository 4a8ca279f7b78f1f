// Measures each line of an operand: how large it is, and how many bits it would take to hold it exactly.
#pragma once

#include "arithmetic/residues.hpp"
#include "kernels/strips.cuh"

namespace gemm_ext::residues {

constexpr int kTooWide = 32 * kMaxWords * kEighths;  // also stands for a line that is not finite
constexpr int kUnitsPerMean = 16;

// Scaled to a precision p, a line is a vector of integers whose 2-norm is at most 2^(p / 8).
struct Line {
  int log_norm;  // in eighths, rounded up
  int need;      // the least precision that loses no bit
  // For the guard, in units of 1/16 of the mean |entry|. NaN for a line of zeros.
  float norm_in_units;
  double to_units;

  // The power of two that scales the line.
  DEVICE int exponent(int precision) const { return (precision - log_norm) >> 3; }
};

struct Summary {
  int need, need_of_whole_lines;               // the greatest among the lines
  int selects;                                 // whether a line's only nonzero is a power of two
  int exceeds_byte;                            // whether an entry may be outside [-127, 127]
  int lines_by_need[kTooWide / kEighths + 1];  // in whole bits, rounded up
};

template <class T>
DEVICE double as_double(T entry, int part) {
  if constexpr (std::is_integral_v<T>) {
    return double(entry);
  } else {
    return component(widen(entry), part);
  }
}

template <class T>
DEVICE double size_of_entry(T entry) {
  return fabs(as_double(entry, 0)) + (kIsComplex<T> ? fabs(as_double(entry, 1)) : 0);
}

// One thread's sums over a line, times 2^-exponent so that they cannot overflow.
struct Measures {
  int exponent = -960, lowest_bit = INT32_MAX, nonzeros = 0;
  double sizes = 0, squares = 0;

  DEVICE static double power(int exponent) { return __hiloint2double(max(exponent + 1023, 0) << 20, 0); }

  DEVICE void raise_to(int higher) {
    if (higher <= exponent) return;
    const double factor = power(min(exponent, 1022) - min(higher, 1022));
    sizes *= factor, squares *= factor * factor, exponent = higher;
  }

  template <class T, int N>
  DEVICE void add(const Packet<T, N>& run) {
    double values[N * kReals<T>];
    int top = 0;
#pragma unroll
    for (int i = 0; i < N * kReals<T>; ++i) {
      values[i] = fabs(as_double(run[i / kReals<T>], i % kReals<T>));
      top = max(top, __double2hiint(values[i]) & 0x7fffffff);
    }
    raise_to((top >> 20) - 1023);
    const double scale = power(-min(exponent, 1022));
#pragma unroll
    for (const double value : values) {
      const double scaled = value * scale;
      sizes += scaled, squares = fma(scaled, scaled, squares);
      if constexpr (!std::is_integral_v<T>) {
        const Dyadic parts = decompose(value);
        if (parts.mantissa)
          ++nonzeros, lowest_bit = min(lowest_bit, parts.exponent + __ffsll(parts.mantissa) - 1);
      }
    }
    if (std::is_integral_v<T> && top) lowest_bit = 0;
  }
};

template <class T>
__global__ __launch_bounds__(Strips::kThreads, 2) void survey(const __grid_constant__ Source<T> source,
                                                              Strips strips, Line* lines, Summary* summary) {
  // The threads' sums meet in fixed point, rounded up, so that their order does not matter.
  constexpr double kFixed = 0x1p30;
  __shared__ struct {
    unsigned long long sizes, squares;
    int exponent, lowest_bit, nonzeros;
  } totals[Strips::kMaxLines];
  await_earlier_kernels();
  for (int64_t strip = blockIdx.x; strip < strips.count(); strip += gridDim.x) {
    const Strips::Place place = strips.place(strip);
    const int depth = place.line < source.lines.count ? int(source.lines.depth) : 0;
    auto& total = totals[place.slot];
    Measures mine;
    if (strips.leads()) total = {0, 0, mine.exponent, mine.lowest_bit, 0};
    __syncthreads();
    constexpr int kRun = smaller<int>(16, 64 / sizeof(T));
    strips.for_each_single_run<kRun>(source.lines, place.line, depth,
                                     [&](int, const auto& run) { mine.add(run); });
    atomicMax(&total.exponent, mine.exponent);
    __syncthreads();
    if (mine.lowest_bit != INT32_MAX) {
      mine.raise_to(total.exponent);
      atomicAdd(&total.sizes, __double2ull_ru(mine.sizes * kFixed) + 1);
      atomicAdd(&total.squares, __double2ull_ru(mine.squares * kFixed) + 1);
      atomicMin(&total.lowest_bit, mine.lowest_bit);
      atomicAdd(&total.nonzeros, mine.nonzeros);
    }
    __syncthreads();
    if (strips.leads() && depth) {
      Line line{0, 0, NAN, 0};
      if (total.exponent > 1023) {
        line.need = kTooWide;
      } else if (total.lowest_bit != INT32_MAX) {
        const int exponent = min(total.exponent, 1022);
        const float norm = sqrtf(total.squares / kFixed) * 1.0001f,
                    to_units = kUnitsPerMean * kFixed * depth / total.sizes;
        line.log_norm = kEighths * exponent + int(ceilf(kEighths * log2f(norm)));
        line.need = min(line.log_norm - kEighths * total.lowest_bit, kTooWide);
        line.norm_in_units = norm * to_units;
        line.to_units = to_units * Measures::power(-exponent);
        if (total.lowest_bit >= 0) atomicMax(&summary->need_of_whole_lines, line.need);
        if (total.nonzeros == 1 && total.lowest_bit >= total.exponent) summary->selects = true;
        if (total.exponent >= 7) summary->exceeds_byte = true;
      }
      lines[place.line] = line;
      atomicMax(&summary->need, line.need);
      atomicAdd(&summary->lines_by_need[ceil_div(line.need, kEighths)], 1);
    }
    __syncthreads();
  }
}

// Lists, in any order, the lines that `precision` does not hold exactly.
static __global__ void list_wide_lines(const Line* lines, int count, int precision, int* listed, int* list) {
  await_earlier_kernels();
  const int line = blockIdx.x * blockDim.x + threadIdx.x;
  if (line < count && lines[line].need > precision) list[atomicAdd(listed, 1)] = line;
}

}  // namespace gemm_ext::residues
