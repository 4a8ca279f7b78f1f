// The tensor cores' own types. Operands are read where they lie if the copy engine can address them, and are
// otherwise copied first.
#include <optional>

#include "algorithms/algorithms.cuh"
#include "algorithms/repack.cuh"
#include "kernels/tensor/multiply.cuh"
#include "kernels/tensor/store.cuh"

namespace gemm_ext {
namespace {

// A as the main loop takes it. For B, transpose the problem.
class Feed {
 public:
  Feed(Problem problem, const Queue& queue) {
    // Only 16-bit entries can be transposed on their way into the tensor cores.
    across = size_of(problem.type) == 2 && !problem.a_runs_along_k();
    if (describe(problem) && problem.type != Type::kBool) return;
    copy_.emplace(repack_a(problem, !across, queue));
    describe(problem);
  }

  tensor::Operand operand;
  bool across;

 private:
  // Returns whether the copy engine can address it so.
  bool describe(const Problem& problem) {
    const int size = size_of(problem.type);
    const auto [data, line_stride, k_stride] = problem.a;
    const auto [length, step, rows, row_stride] =
        across ? std::array{problem.m, line_stride, problem.k, k_stride}
               : std::array{problem.k, k_stride, problem.m, line_stride};
    const Batch matrices = tensor::DistinctMatrices(problem.batch).a;
    const int64_t row_pitch = rows > 1 ? row_stride * size : round_up(length * size, 16);
    const int64_t matrix_pitch = matrices.axes ? matrices.axis[0].a * size : row_pitch;
    operand = {data, length * size, rows, matrices.count, row_pitch, matrix_pitch};
    for (int i = 1; i < matrices.axes; ++i) {
      if (matrices.axis[i].a != matrices.axis[i - 1].a * matrices.axis[i - 1].size) return false;
    }
    return (step == 1 || length == 1) && row_pitch >= length * size && matrix_pitch > 0 &&
           (reinterpret_cast<uintptr_t>(data) | row_pitch | matrix_pitch) % 16 == 0;
  }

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
    const Feed a(problem, queue), b(problem.transposed(), queue);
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
