// Correctly rounded products: enough moduli to lose no bit, and exact sums for the rare line that needs too
// many.
#include "algorithms/engine.cuh"

namespace gemm_ext {
namespace residues {
namespace {

// One term of an exact sum takes about as long as this many of a plane.
constexpr double kPlanesPerExactSum = 10000;

struct Choice {
  const Basis* basis = nullptr;  // null if exact sums alone are quickest
  Both<int> precisions{}, wide_lines{};
};

Choice choose(const Both<Summary>& summaries, const Problem& problem, bool complex) {
  constexpr int kBits = kTooWide / kEighths;
  std::array<int, kBits> wider[2];  // how many lines need more than so many bits
  for (int side = 0; side < 2; ++side) {
    for (int bits = kBits - 1, count = 0; bits >= 0; --bits)
      wider[side][bits] = count += summaries[side].lines_by_need[bits + 1];
  }
  const double exact_sums = kPlanesPerExactSum * (complex ? 4 : 1);
  Choice best;
  double least = exact_sums;
  for (const Basis& basis : bases(complex)) {
    const int total = basis.capacity / kEighths;
    for (int i = 0; i <= total && basis.count < least; ++i) {
      const int rows = wider[0][i], columns = wider[1][total - i];
      // Among equals, an even division takes the fewest words and lets a symmetric product share its planes.
      const double cost = basis.count +
                          exact_sums * (double(rows) / problem.m + double(columns) / problem.n) +
                          1e-4 * std::abs(2 * i - total);
      if (cost < least)
        least = cost, best = {&basis, {i * kEighths, (total - i) * kEighths}, {rows, columns}};
    }
  }
  return best;
}

template <class T>
void multiply_exactly(const Problem& problem, const Queue& queue) {
  const Engine<T> engine(problem, queue);
  const Choice choice = choose(engine.summaries, problem, kIsComplex<T>);
  if (!choice.basis) return multiply_exact_sums(problem, queue);
  engine.multiply(choice.precisions, *choice.basis);
  for (int side = 0; side < 2; ++side) {
    if (!choice.wide_lines[side]) continue;
    const Problem by_rows = side ? problem.transposed() : problem;
    const Allocation list((choice.wide_lines[side] + 1) * sizeof(int), queue.stream);
    int* listed = list.data<int>();
    CUDA_CHECK(cudaMemsetAsync(listed, 0, sizeof(int), queue.stream));
    queue.launch<list_wide_lines>({ceil_div(by_rows.m, 256), 256}, engine.lines[side], int(by_rows.m),
                                  choice.precisions[side], listed, listed + 1);
    redo_rows_exactly(by_rows, listed + 1, choice.wide_lines[side], queue);
  }
}

}  // namespace
}  // namespace residues

void multiply_exact_residues(const Problem& stack, const Queue& queue) {
  if (residues::is_being_recorded(queue)) return multiply_exact_sums(stack, queue);
  with_floating_type(stack.type, [&](auto zero) {
    using T = decltype(zero);
    for (int64_t index = 0; index < stack.batch.count; ++index)
      residues::multiply_exactly<T>(stack.single<T>(index), queue);
  });
}

}  // namespace gemm_ext
