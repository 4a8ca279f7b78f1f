// float32 and complex64 on the tensor cores, as products of 16-bit slices (after Ootomo and Yokota, 2022).
//
// All five kernels are always queued, and each decides on the device whether it has work: waiting for the
// verdict on the host would cost much of a small product.
#include "algorithms/algorithms.cuh"
#include "kernels/split/epilogue.cuh"
#include "kernels/tensor/multiply.cuh"
#include "runtime/memory.hpp"

namespace gemm_ext {
namespace split {
namespace {

// Repairing one entry costs about as much as this many in the second attempt.
constexpr int kEntriesPerDoubt = 512;

template <class T>
class Multiplication {
 public:
  Multiplication(const Problem& problem, const Queue& queue)
      : problem_(problem),
        queue_(queue),
        distinct_(problem.batch),
        one_operand_(problem.symmetric && !kIsComplex<T>),
        a_(packing_of(problem.a, problem.m, distinct_.a, false)),
        b_(packing_of(problem.b, problem.n, distinct_.b, kIsComplex<T>)) {}

  void run() {
    const Allocation scratch = allocate();
    attempt<std::conditional_t<kIsHalf<T>, Float16Single, Float16Pair>>({}, doubts_[0]);
    attempt<Bfloat16Triple>(doubts_[0], doubts_[1]);
    const int side = kFallbackSide<T>;
    queue_.launch_persistent<repair<T>>({INT32_MAX, fma_tiles::kThreads}, problem_,
                                        TileOrder(problem_, side, side), doubts_[0], doubts_[1]);
  }

 private:
  // Fills C, unless an `earlier` attempt left few enough doubts.
  template <class Format>
  void attempt(Doubts earlier, Doubts doubts) const {
    const int64_t line_bytes = Product<Format>::bytes(problem_.k * kReals<T>);
    Packet<Packing<T>, 2> operands{b_, a_};  // B first: its strips are the longer ones as a rule
    if (one_operand_) operands[0].strips = {};
    const Grid grid{operands[0].strips.count() + operands[1].strips.count(), Strips::kThreads};
    const float tolerance = tolerance_for(problem_.part_depth);
    if (earlier.count) {
      queue_.launch_persistent<pack<Format, T>>(grid, operands, line_bytes, tolerance, earlier, doubts);
    } else {
      queue_.launch<pack<Format, T>>(grid, operands, line_bytes, tolerance, earlier, doubts);
    }

    const auto packed = [&](const Packing<T>& x) {
      return tensor::packed(x.slices, line_bytes, x.lines, x.source.matrices.count);
    };
    const int64_t part_bytes = Product<Format>::bytes(problem_.part_depth * kReals<T>);
    const tensor::Work work{packed(a_),     packed(b_), distinct_.numbers,
                            problem_.parts, line_bytes, part_bytes};
    tensor::multiply<Product<Format>>(
        {a_.lines, b_.lines, problem_.items(), one_operand_}, work,
        Epilogue<Sum<T>>{problem_, distinct_.numbers, a_.summaries, b_.summaries, earlier, doubts}, queue_);
  }

  Packing<T> packing_of(const Problem::Operand& operand, int64_t count, const Batch& matrices,
                        bool doubled) const {
    const Source<T> source(problem_, operand, count, matrices);
    const int64_t lines = doubled ? 2 * count : count;
    return {source, lines, doubled, Strips(source, lines, kRun / kReals<T>, queue_)};
  }

  Allocation allocate() {
    const int64_t line_bytes = Product<Bfloat16Triple>::bytes(problem_.k * kReals<T>);
    const int64_t a_lines = a_.lines * distinct_.a.count,
                  b_lines = one_operand_ ? 0 : b_.lines * distinct_.b.count;
    const int64_t capacity = problem_.items() * problem_.m * problem_.n / kEntriesPerDoubt + 64;
    Arena arena;
    arena.reserve(a_.slices, (a_lines + b_lines) * line_bytes);
    arena.reserve(a_.summaries, (a_lines + b_lines) * problem_.parts + 256);
    arena.reserve(doubts_[0].count, 2);
    arena.reserve(doubts_[0].entries, capacity);
    Allocation scratch = arena.allocate(queue_.stream);
    b_.slices = a_.slices + (one_operand_ ? 0 : a_lines * line_bytes);
    b_.summaries = a_.summaries + (one_operand_ ? 0 : a_lines * problem_.parts);
    doubts_[0].capacity = capacity;
    doubts_[1] = {doubts_[0].count + 1, doubts_[0].entries, capacity};
    return scratch;
  }

  const Problem& problem_;
  const Queue& queue_;
  tensor::DistinctMatrices distinct_;
  bool one_operand_;
  Packing<T> a_, b_;
  Doubts doubts_[2];
};

}  // namespace
}  // namespace split

void multiply_split(const Problem& problem, const Queue& queue) {
  if (size_of(problem.type) == 2 && !problem.to.wide) {
    throw std::invalid_argument("gemm_ext::multiply: the split takes halves only with a wide result");
  }
  with_type_among<Half, Bfloat16, float, Complex<float>>(
      problem.type, [&](auto zero) { split::Multiplication<decltype(zero)>(problem, queue).run(); });
}

}  // namespace gemm_ext
