// From operands to planes of residues, and from the planes' products to C.
#pragma once

#include "kernels/residues/survey.cuh"
#include "kernels/tensor/store.cuh"

namespace gemm_ext::residues {

// Lines and the precision to scale them to. Integers are taken as they are.
struct Scaled {
  const Line* lines;
  int precision;

  DEVICE int exponent(int64_t line) const { return lines[line].exponent(precision); }
};

template <class T, int Count>
constexpr int kPackedRun = Count * kReals<T> <= 3   ? 16
                           : Count * kReals<T> <= 8 ? 8
                                                    : 4;

// Writes [plane][line][k], for entries of Count words.
template <class T, int Count>
__global__ __launch_bounds__(Strips::kThreads) void pack_planes(const __grid_constant__ Source<T> source,
                                                                Strips strips, Scaled scaled,
                                                                const Basis* __restrict__ basis,
                                                                uint8_t* __restrict__ target,
                                                                int line_bytes) {
  constexpr int kRun = kPackedRun<T, Count>;
  await_earlier_kernels();
  const int planes = basis->count;
  for (int64_t strip = blockIdx.x; strip < strips.count(); strip += gridDim.x) {
    const int64_t line = strips.place(strip).line;
    if (line >= source.lines.count) continue;
    const int exponent = scaled.exponent(line);
    strips.for_each_single_run<kRun>(source.lines, line, line_bytes, [&](int k, const auto& run) {
      Words<Count> entries[kRun][kReals<T>];
#pragma unroll
      for (int i = 0; i < kRun * kReals<T>; ++i) {
        Words<Count>& words = entries[i / kReals<T>][i % kReals<T>];
        if constexpr (std::is_integral_v<T>) {
          words = Words<Count>::of(run[i]);
        } else {
          words = Words<Count>::nearest(as_double(run[i / kReals<T>], i % kReals<T>), exponent);
        }
      }
      uint8_t* next = target + line * line_bytes + k;
#pragma unroll 1
      for (int p = 0; p < planes; ++p, next += source.lines.count * line_bytes) {
        const Plane plane = basis->planes[p];
        Packet<uint32_t, kRun / 4> bytes;
#pragma unroll
        for (int i = 0; i < kRun; i += 4) {
          const auto pair = [&](int j) {
            return __byte_perm(residue_of(entries[j], plane), residue_of(entries[j + 1], plane), 0x40);
          };
          bytes[i / 4] = __byte_perm(pair(i), pair(i + 2), 0x5410) ^ 0x80808080;  // takes the 128 off again
        }
        *reinterpret_cast<decltype(bytes)*>(next) = bytes;
      }
    });
  }
}

// The planes' results, as [plane][part of k][row][column].
struct Results {
  uint8_t* data;
  int64_t rows, pitch;
  int parts;
};

struct Reduce : tensor::BasicEpilogue {
  Reduce(const Basis* basis, Results results)
      : basis(basis), results(results), to{{results.data, results.pitch, 1}} {}

  template <class Fragment>
  DEVICE void finish(Fragment& sums, Tile tile, char* staging) const {
    const Reducer reduce(basis->planes[int(tile.item) / results.parts]);
    const Output<uint8_t> plane{to, tile.item * results.rows * results.pitch, 0};
    const Window<uint8_t> window(plane, results.rows, results.pitch, tile.row, tile.column);
    store_fragment<Fragment, uint8_t>(window, staging, [&](int r, int p) {
      return uint16_t(__byte_perm(reduce(sums.at(r, p, 0)), reduce(sums.at(r, p, 1)), 0x40));
    });
  }

  const Basis* basis;
  Results results;
  Destination to;
};

// Adds the results of all parts of k into those of the first.
static __global__ void add_up_parts(const Basis* basis, Results results) {
  await_earlier_kernels();
  const int64_t entries = results.rows * results.pitch, step = int64_t(gridDim.x) * blockDim.x;
  for (int64_t index = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; index < basis->count * entries;
       index += step) {
    uint8_t* first = results.data + index / entries * results.parts * entries + index % entries;
    unsigned sum = 0;
    for (int part = 0; part < results.parts; ++part) sum += first[part * entries];
    *first = sum % basis->planes[index / entries].modulus;
  }
}

constexpr int kReconstructThreads = 256, kReconstructRun = 4;

template <class T, int Limbs>
__global__ __launch_bounds__(kReconstructThreads) void reconstruct(const __grid_constant__ Problem problem,
                                                                   const Basis* __restrict__ basis,
                                                                   Results results, Scaled rows,
                                                                   Scaled columns) {
  constexpr int kRun = kReconstructRun, kInFlight = 16;
  await_earlier_kernels();
  const int64_t per_row = ceil_div(problem.n, kRun),
                plane_bytes = results.parts * results.rows * results.pitch;
  const int count = basis->count;
  for (int64_t index = int64_t(blockIdx.x) * kReconstructThreads + threadIdx.x; index < problem.m * per_row;
       index += int64_t(gridDim.x) * kReconstructThreads) {
    const int64_t row = index / per_row, column = (index - row * per_row) * kRun;
    if (problem.symmetric && column + kRun <= row) continue;
    const uint32_t* first = reinterpret_cast<const uint32_t*>(results.data + row * results.pitch + column);
    Packet<std::conditional_t<std::is_integral_v<T>, uint64_t, LongSum<Sum<T>>>, kRun> values;
#pragma unroll
    for (int part = 0; part < kReals<T>; ++part) {
      Reconstruction<Limbs> sums[kRun];
      for (int done = 0; done < count; done += kInFlight) {
        uint32_t residues[kInFlight];
        gather(residues, first + done * (plane_bytes / 4), plane_bytes / 4, count - done);
#pragma unroll
        for (int j = 0; j < kInFlight; j += 4) {
          if (done + j >= count) break;
          // From four entries for each plane to four planes for each entry.
          const uint32_t* four = residues + j;
#pragma unroll
          for (int i = 0; i < kRun; ++i) {
            const int pairs = i < 2 ? 0x5140 : 0x7362;
            sums[i].add(__byte_perm(__byte_perm(four[0], four[1], pairs),
                                    __byte_perm(four[2], four[3], pairs), i % 2 ? 0x7632 : 0x5410),
                        basis->weights[(done + j) / 4][part]);
          }
        }
      }
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        if constexpr (std::is_integral_v<T>) {
          values[i] = sums[i].wrapped(*basis);
        } else {
          const int exponent = rows.exponent(row) + columns.exponent(smaller(column + i, problem.n - 1));
          reinterpret_cast<double*>(&values[i])[part] =
              sums[i].rounded(*basis, -exponent, sizeof(T) < 8 * kReals<T>);
        }
      }
    }
    Output<T>{problem.to, 0, 0}.store(row, column, values, problem.n - column);
  }
}

}  // namespace gemm_ext::residues
