// Integers, float64 and complex128 on the int8 tensor cores. The data decides the number of moduli.
#include "algorithms/engine.cuh"
#include "kernels/residues/guard.cuh"
#include "kernels/tensor/multiply.cuh"

namespace gemm_ext {
namespace residues {

void multiply_planes(const tensor::Operand& a, const tensor::Operand& b, const Basis* basis,
                     const Results& results, bool symmetric, const Queue& queue) {
  const Batch planes{1, {{a.matrices, 1, 1, 0}}, a.matrices};
  const tensor::Work work{a, b, planes, results.parts, a.row_bytes, kLongestSum};
  tensor::multiply<tensor::PlainProduct<int8_t>>({a.rows, b.rows, a.matrices * results.parts, symmetric},
                                                 work, Reduce(basis, results), queue);
  if (results.parts > 1)
    queue.launch<add_up_parts>({ceil_div(results.rows * results.pitch, 64), 256}, basis, results);
}

namespace {

template <class T>
void multiply_integers(const Problem& problem, const Queue& queue) {
  if (is_being_recorded(queue)) return multiply_fma(problem, queue);
  const Engine<T> engine(problem, queue);
  const auto& [a, b] = engine.summaries.entry;
  const bool sums_fit = problem.k <= kLongestSum || sizeof(T) <= 4;  // or wrap as the result does
  if (!a.exceeds_byte && !b.exceeds_byte && sums_fit) return engine.multiply_bytes();
  engine.multiply({a.need, b.need}, *basis_for(a.need + b.need, false));
}

// The least precision at which rounding the operands costs at most 30 u |A||B|, or twice that for complex.
template <class T>
int guarded_precision(const Engine<T>& engine, const Problem& problem, const Queue& queue) {
  // Leaving out the rest of k saves time, and the 1.4 bits that it adds keep the typical error below
  // cuBLAS's.
  constexpr double kShare = 0.375;
  const int64_t depth = round_up(std::clamp<int64_t>(problem.k * kShare, 1, kLongestSum), 128);
  const double surplus = std::max(1., std::min(depth, problem.k) / (kShare * problem.k));
  uint8_t* magnitudes;
  float* worst;
  Arena arena;
  arena.reserve(magnitudes, (problem.m + problem.n) * depth);
  arena.reserve(worst, 1);
  const Allocation scratch = arena.allocate(queue.stream);
  CUDA_CHECK(cudaMemsetAsync(worst, 0, sizeof(float), queue.stream));
  tensor::Operand operands[2];
  for (int side = 0; side < engine.sides(); ++side) {
    const Source<T> source = engine.source(problem, side);
    const Strips strips(source, source.lines.count, 8, queue);
    uint8_t* target = magnitudes + side * problem.m * depth;
    queue.launch<pack_magnitudes<T>>({strips.count(), Strips::kThreads}, source, strips, engine.lines[side],
                                     target, int(depth));
    operands[side] = operands[1] = tensor::packed(target, depth, source.lines.count, 1);
  }
  tensor::multiply<tensor::PlainProduct<int8_t>>(
      problem, {operands[0], operands[1], {}, 1, depth, depth},
      WorstRatio{{}, engine.lines[0], engine.lines[1], problem.m, problem.n, worst}, queue);
  // For complex, the error is larger by the root of 2, and |re| + |im| overstates each of two magnitudes by
  // as much.
  const double ratio =
      read_back(worst, queue) * surplus * kUnitsPerMean * problem.k * (kIsComplex<T> ? std::sqrt(2.) : 1);
  return int(std::clamp<double>(std::ceil(kEighths * (53 + std::log2(ratio / 30))), 53 * kEighths, kTooWide));
}

// Beyond this many planes, the float64 tensor cores are quicker.
int most_planes(bool complex, const Queue& queue) {
  const int capability = queue.device.capability;
  return (capability == 90 ? 20 : capability == 80 ? 26 : kMaxPlanes) * (complex ? 4 : 1);
}

// Returns false, with C untouched, if the data is not fit for residues.
template <class T>
bool try_floating(const Problem& problem, const Queue& queue) {
  if (is_being_recorded(queue)) return false;
  const Engine<T> engine(problem, queue);
  const auto& [a, b] = engine.summaries.entry;
  if (std::max(a.need, b.need) >= kTooWide) return false;

  Both<int> precisions{a.need, b.need};
  // With an identity or one-hot line no bit may be lost, and whole numbers must stay what they are.
  if (a.need + b.need > 112 * kEighths && !a.selects && !b.selects) {
    const int enough = guarded_precision(engine, problem, queue);
    for (int side = 0; side < 2; ++side) {
      precisions[side] =
          std::min(precisions[side], std::max(enough, engine.summaries[side].need_of_whole_lines));
    }
  }
  const Basis* basis = basis_for(precisions[0] + precisions[1], kIsComplex<T>);
  if (!basis || basis->count > most_planes(kIsComplex<T>, queue)) return false;
  const int spare = (basis->capacity - precisions[0] - precisions[1]) / 2;
  engine.multiply({precisions[0] + spare, precisions[1] + spare}, *basis);
  return true;
}

}  // namespace
}  // namespace residues

void multiply_residues(const Problem& stack, const Queue& queue) {
  with_type_among<int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t, double, Complex<double>>(
      stack.type, [&](auto zero) {
        using T = decltype(zero);
        for (int64_t index = 0; index < stack.batch.count; ++index) {
          const Problem problem = stack.single<T>(index);
          if constexpr (std::is_integral_v<T>) {
            residues::multiply_integers<std::make_signed_t<T>>(problem,
                                                               queue);  // the smaller of two equal residues
          } else if (!residues::try_floating<T>(problem, queue)) {
            multiply_mma(Algorithm::kMma128, problem, queue);
          }
        }
      });
}

}  // namespace gemm_ext
