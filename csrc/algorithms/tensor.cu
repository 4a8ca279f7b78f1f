// The tensor cores' own types. Operands are read where they lie if the copy engine can address them, and are
// otherwise copied first.
#include <optional>

#include "algorithms/algorithms.cuh"
#include "kernels/tensor/multiply.cuh"
#include "kernels/tensor/store.cuh"
#include "runtime/memory.hpp"

namespace gemm_ext {
namespace {

// An operand as the main loop takes it.
class Feed {
 public:
  Feed(const Problem& problem, const Problem::Operand& x, int64_t lines, const Batch& matrices,
       const Queue& queue) {
    const int size = size_of(problem.type);
    // Only 16-bit entries can be transposed on their way into the tensor cores.
    across = size == 2 && !Lines<char>{nullptr, lines, problem.k, x.line_stride, x.k_stride}.runs_along_k();
    CopyAxis along{problem.k, x.k_stride, 1}, rows{lines, x.line_stride, 0};
    if (across) along = {lines, x.line_stride, 1}, rows = {problem.k, x.k_stride, 0};

    const int64_t row_bytes = along.size * size,
                  dense_pitch = round_up(row_bytes, row_bytes > 128 ? 128 : 16);
    const int64_t row_pitch = rows.size > 1 ? rows.source * size : dense_pitch;
    const int64_t matrix_pitch = matrices.axes ? matrices.axis[0].a * size : row_pitch;
    operand = {x.data, row_bytes, rows.size, matrices.count, row_pitch, matrix_pitch};
    if (problem.type != Type::kBool && (along.source == 1 || along.size == 1) && matrices.axes <= 1 &&
        row_pitch >= row_bytes && matrix_pitch > 0 &&
        (reinterpret_cast<uintptr_t>(x.data) | row_pitch | matrix_pitch) % 16 == 0) {
      return;
    }

    rows.target = dense_pitch / size;
    std::vector<CopyAxis> axes{along, rows};
    for (int i = 0; i < matrices.axes; ++i) {
      axes.push_back({matrices.axis[i].size, matrices.axis[i].a, axes.back().size * axes.back().target});
    }
    copy_.emplace(matrices.count * rows.size * dense_pitch, queue.stream);
    copy({x.data, problem.type, copy_->data(), problem.type, axes}, queue.stream);
    operand = {copy_->data(), row_bytes, rows.size, matrices.count, dense_pitch, rows.size * dense_pitch};
  }

  tensor::Operand operand;
  bool across;

 private:
  std::optional<Allocation> copy_;
};

template <class T, bool AcrossA, bool AcrossB>
void multiply_halves(const Problem& problem, const tensor::Work& work, const Queue& queue) {
  tensor::multiply<tensor::PlainProduct<T, AcrossA, AcrossB>>(problem, work,
                                                              tensor::Store<T>(problem, problem.type), queue);
}

}  // namespace

void multiply_tensor(const Problem& problem, const Queue& queue) {
  with_type_among<Bool, int8_t, uint8_t, Half, Bfloat16>(problem.type, [&](auto zero) {
    using T = decltype(zero);
    const tensor::DistinctMatrices distinct(problem.batch);
    const Feed a(problem, problem.a, problem.m, distinct.a, queue),
        b(problem, problem.b, problem.n, distinct.b, queue);
    const tensor::Work work{a.operand,
                            b.operand,
                            distinct.numbers,
                            problem.parts,
                            int64_t(problem.k * sizeof(T)),
                            int64_t(problem.part_depth * sizeof(T))};
    if constexpr (kIsHalf<T>) {
      const auto multiply =
          a.across ? (b.across ? multiply_halves<T, true, true> : multiply_halves<T, true, false>)
                   : (b.across ? multiply_halves<T, false, true> : multiply_halves<T, false, false>);
      multiply(problem, work, queue);
    } else {
      // Signed or not, the low byte of the sum is the same.
      multiply_int8(problem, problem.to.wide ? Type::kInt32 : problem.type, work, queue);
    }
  });
}

}  // namespace gemm_ext
