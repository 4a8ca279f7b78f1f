// One step of a warp's product on mma.sync, with operands read entry by entry from panels that may lie either
// way.
#pragma once

#include "kernels/scalars.cuh"
#include "ptx/mma.cuh"

namespace gemm_ext {

// The entries along k that one instruction takes.
template <class T>
constexpr int kUnitDepth = kIsHalf<T> ? 16 : 8 / kReals<T>;

// What a register of a fragment holds: two halves, or one real number.
template <class T>
using Register = std::conditional_t<kIsHalf<T>, uint32_t, decltype(component(T{}))>;

// Reads a thread's registers of one operand: two for each group of 8 lines. Lines are real ones: see
// embedded().
template <class T>
class UnitReader {
 public:
  template <class Panel>
  DEVICE UnitReader(const Panel& panel, int first_line, bool doubled)
      : line_step_((doubled ? 4 : 8) * panel.line_step()),
        unit_step_(kUnitDepth<T> * panel.k_step()),
        in_pairs_(panel.has_aligned_pairs()) {
    const int line = first_line + threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    const bool swaps = doubled && line % 2;
    negates_ = doubled && !swaps && t % 2;
    for (int i = 0; i < 2; ++i) {
      const int k = kIsHalf<T> ? 2 * t + i : (t + 4 * i) / kReals<T>;
      first_[i] = panel.offset(doubled ? line / 2 : line, k) + (t % kReals<T> ^ swaps) * sizeof(Register<T>);
    }
  }

  template <int Groups>
  DEVICE void read(Register<T> (&registers)[Groups][2], const char* panel, int unit, int groups) const {
    const auto fill = [&](auto value_at) {
#pragma unroll
      for (int i = 0; i < 2 * Groups; ++i) {
        if (i / 2 < groups)
          registers[i / 2][i % 2] = value_at(panel + (unit * unit_step_ + i / 2 * line_step_), i % 2);
      }
    };
    if constexpr (!kIsHalf<T>) {
      fill([&](const char* group, int half) {
        const auto x = at<Register<T>>(group + first_[half]);
        return kIsComplex<T> && negates_ ? -x : x;
      });
    } else if (in_pairs_) {
      fill([&](const char* group, int half) { return at<uint32_t>(group + first_[0] + 16 * half); });
    } else {
      fill([&](const char* group, int half) {
        const char* start = group + half * (unit_step_ >> 1);
        return __byte_perm(at<uint16_t>(start + first_[0]), at<uint16_t>(start + first_[1]), 0x5410);
      });
    }
  }

 private:
  template <class Word>
  DEVICE static Word at(const char* place) {
    return *reinterpret_cast<const Word*>(place);
  }

  int first_[2], line_step_, unit_step_;
  bool in_pairs_, negates_;
};

// Both functions take only the first `pairs` groups of columns, so that a ragged edge costs little.
template <class T, class Sums>
class Unit {
 public:
  DEVICE void read(const UnitReader<T>& a, const UnitReader<T>& b, const char* a_panel, const char* b_panel,
                   int unit, int pairs) {
    a.read(rows_, a_panel, unit, Sums::kRows);
    b.read(columns_, b_panel, unit, pairs);
  }

  DEVICE void multiply(Sums& sums, int pairs) const {
    using Number = std::conditional_t<kIsHalf<T>, uint32_t, double>;
    Number a[Sums::kRows / 2][4];
#pragma unroll
    for (int i = 0; i < 2 * Sums::kRows; ++i) a[i / 4][i % 4] = rows_[i / 4 * 2 + i % 2][i % 4 / 2];
#pragma unroll
    for (int p = 0; p < Sums::kPairs; ++p) {
      if (!kIsHalf<T> && p && p >= pairs) break;  // for halves, a branch would take as long
      const Number b[] = {columns_[p][0], columns_[p][1]};
#pragma unroll
      for (int r = 0; r < Sums::kRows; r += 2) {
        if constexpr (kIsHalf<T>) {
          ptx::mma<T>(&sums.at(r, p, 0), a[r / 2], b[0], b[1]);
        } else {
          ptx::mma_double(&sums.at(r, p, 0), a[r / 2], b);
        }
      }
    }
  }

 private:
  Register<T> rows_[Sums::kRows][2], columns_[Sums::kPairs][2] = {};
};

}  // namespace gemm_ext
