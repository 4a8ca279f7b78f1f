// How much rounding the operands to integers can cost, beside a lower bound of |A||B|.
//
// At precision p an entry of line a is off by at most 2^(-p / 8) |a|_2. So an entry of C is off by at most
// 2^(-p / 8) (|a|_2 |b|_1 + |a|_1 |b|_2). The lower bound is an int8 product of magnitudes, rounded down.
#pragma once

#include "kernels/residues/survey.cuh"
#include "kernels/tensor/store.cuh"

namespace gemm_ext::residues {

// Writes the first `line_bytes` entries of each line, in its units. Capping them keeps the bound a lower one.
template <class T>
__global__ __launch_bounds__(Strips::kThreads) void pack_magnitudes(const __grid_constant__ Source<T> source,
                                                                    Strips strips, const Line* lines,
                                                                    uint8_t* target, int line_bytes) {
  constexpr int kRun = 8;
  await_earlier_kernels();
  for (int64_t strip = blockIdx.x; strip < strips.count(); strip += gridDim.x) {
    const int64_t line = strips.place(strip).line;
    if (line >= source.lines.count) continue;
    const double to_units = lines[line].to_units;
    strips.for_each_single_run<kRun>(source.lines, line, line_bytes, [&](int k, const auto& run) {
      Packet<uint8_t, kRun> bytes;
#pragma unroll
      for (int i = 0; i < kRun; ++i) bytes[i] = min(__double2uint_rz(size_of_entry(run[i]) * to_units), 127u);
      *reinterpret_cast<decltype(bytes)*>(target + line * line_bytes + k) = bytes;
    });
  }
}

// Finds the greatest (|a|_2 + |b|_2) / sum, in the lines' units, in which every 1-norm is 16 k.
struct WorstRatio : tensor::BasicEpilogue {
  const Line *rows, *columns;
  int64_t m, n;
  float* worst;

  template <class Fragment>
  DEVICE void finish(Fragment& sums, Tile tile, char*) const {
    const auto norm = [](const Line* lines, int64_t line, int64_t count) {
      return line < count ? lines[line].norm_in_units : NAN;
    };
    float row_norms[Fragment::kRows], ratio = 0;
#pragma unroll
    for (int r = 0; r < Fragment::kRows; ++r) row_norms[r] = norm(rows, tile.row + Fragment::row(r), m);
#pragma unroll
    for (int i = 0; i < 2 * Fragment::kPairs; ++i) {
      const float column_norm = norm(columns, tile.column + Fragment::column(i / 2) + i % 2, n);
#pragma unroll
      for (int r = 0; r < Fragment::kRows; ++r) {
        ratio = fmaxf(ratio,
                      __fdividef(row_norms[r] + column_norm, float(sums.at(r, i / 2, i % 2))));  // skips NaN
      }
    }
#if __CUDA_ARCH__ >= 800
    const int bits = __reduce_max_sync(~0u, __float_as_int(ratio));
    if (threadIdx.x % 32 == 0) atomicMax(reinterpret_cast<int*>(worst), bits);
#endif
  }
};

}  // namespace gemm_ext::residues
