// What all algorithms share: checks, the orientation of C, parts of k, and the mirror.
#include "algorithms/algorithms.cuh"
#include "runtime/memory.hpp"

namespace gemm_ext {
namespace {

constexpr int kThreads = 256;

// C = the sum of the partial results, which lie densely as [matrix][part][row][column].
// `lanes` threads share an entry, each adding every lanes-th part.
template <class T, class Partial>
__global__ __launch_bounds__(kThreads) void add_parts(const Partial* partials, int parts, int lanes,
                                                      const __grid_constant__ Problem problem) {
  await_earlier_kernels();
  const int64_t entries = problem.m * problem.n, total = entries * problem.batch.count;
  const int per_block = kThreads / lanes;
  for (int64_t first = int64_t(blockIdx.x) * per_block; first < total;
       first += int64_t(gridDim.x) * per_block) {
    const int64_t index = first + threadIdx.x / lanes;
    const int64_t matrix = index < entries ? 0 : index / entries, entry = index - matrix * entries;
    LongSum<Sum<T>> sum{};
#pragma unroll 4
    for (int part = threadIdx.x % lanes; part < parts && index < total; part += lanes) {
      sum = sum + convert<decltype(sum)>(widen(partials[(matrix * parts + part) * entries + entry]));
    }
    sum = sum_over_lanes(sum, lanes);
    if (index < total && threadIdx.x % lanes == 0) {
      problem.item<T>(matrix).c.store(entry / problem.n, entry % problem.n, sum);
    }
  }
}

void run(Algorithm algorithm, const Problem& problem, const Queue& queue) {
  // clang-format off
  switch (algorithm) {
    case Algorithm::kNaive: return multiply_naive(problem, queue);
    case Algorithm::kTiled: return multiply_tiled(problem, queue);
    case Algorithm::kKahan: return multiply_kahan(problem, queue);
    case Algorithm::kFma: return multiply_fma(problem, queue);
    case Algorithm::kFmaLarge: return multiply_fma_large(problem, queue);
    case Algorithm::kVectors: return multiply_vectors(problem, queue);
    case Algorithm::kStacks: return multiply_stacks(problem, queue);
    case Algorithm::kShortK: return multiply_short_k(problem, queue);
    case Algorithm::kExactSums: return multiply_exact_sums(problem, queue);
    case Algorithm::kMma16:
    case Algorithm::kMma32:
    case Algorithm::kMma64:
    case Algorithm::kMma128:
    case Algorithm::kMma128x32:
    case Algorithm::kMma128x64: return multiply_mma(algorithm, problem, queue);
    case Algorithm::kSplit: return multiply_split(problem, queue);
    case Algorithm::kTensor: return multiply_tensor(problem, queue);
    case Algorithm::kTensorNarrow: return multiply_tensor(problem.m > problem.n ? problem.transposed() : problem, queue);
    case Algorithm::kResidues: return multiply_residues(problem, queue);
    case Algorithm::kExactResidues: return multiply_exact_residues(problem, queue);
  }
  // clang-format on
  throw std::invalid_argument("gemm_ext::multiply: no such algorithm");
}

template <class T>
void run_in_parts(Algorithm algorithm, const Problem& whole, int wanted_parts, const Queue& queue) {
  using Partial = std::conditional_t<kIsHalf<T>, float, T>;
  Problem problem = whole;
  problem.part_depth = round_up(ceil_div(whole.k, wanted_parts), algorithm >= Algorithm::kSplit ? 128 : 32);
  problem.parts = int(ceil_div(whole.k, problem.part_depth));
  problem.part_stride = whole.m * whole.n;
  int64_t entries = problem.part_stride * problem.parts;
  for (int i = 0; i < problem.batch.axes; ++i) {
    problem.batch.axis[i].c = entries;
    entries *= problem.batch.axis[i].size;
  }
  const Allocation partials(entries * sizeof(Partial), queue.stream);
  problem.to = {{partials.data(), whole.n, 1}};
  problem.to.wide = kIsHalf<T> || whole.to.wide;
  run(algorithm, problem, queue);

  const int64_t results = entries / problem.parts;
  int lanes = 1;
  while (lanes < 32 && 8 * lanes <= problem.parts && results * lanes < 1024 * queue.device.multiprocessors) {
    lanes *= 2;
  }
  queue.launch_persistent<add_parts<T, Partial>>({ceil_div(results * lanes, kThreads), kThreads},
                                                 partials.data<Partial>(), problem.parts, lanes, whole);
}

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(std::string("gemm_ext::multiply: ") + message);
}

Destination destination_of(const Product& product) {
  const bool whole_numbers = product.type < Type::kFloat16;
  const auto differs = [&](const Scalar& x, int from) {
    return whole_numbers ? x.integer != from : x.re != from || x.im != 0;
  };
  Destination to{product.c,
                 {},
                 product.alpha,
                 product.beta,
                 differs(product.alpha, 1),
                 differs(product.beta, 1),
                 product.wide_result};
  if (differs(product.beta, 0)) {
    require(product.addend.data, "beta is not zero, and there is no addend");
    to.addend = product.addend;
  }
  return to;
}

Problem describe(Algorithm algorithm, const Product& product) {
  require(product.m >= 0 && product.k >= 0 && product.n >= 0, "m, k and n must not be negative");
  require(product.k_parts >= 1, "k_parts must be at least 1");
  require(product.k_parts == 1 || (algorithm != Algorithm::kExactSums && algorithm < Algorithm::kResidues),
          "this algorithm does not take k in parts");
  require(product.batch.size() <= kMaxBatchAxes, "too many batch axes");
  require(!product.symmetric || product.m == product.n, "a symmetric product must be square");
  require(!product.wide_result || product.type == Type::kFloat16 || product.type == Type::kBfloat16 ||
              (product.type == Type::kInt8 && algorithm == Algorithm::kTensor),
          "this type and algorithm have no wide result");
  Batch batch;
  for (auto axis = product.batch.rbegin(); axis != product.batch.rend(); ++axis) {
    require(axis->size >= 0, "a batch size must not be negative");
    batch.axis[batch.axes++] = *axis;
    batch.count *= axis->size;
  }
  const auto &a = product.a, &b = product.b;
  const Problem problem{product.type,
                        product.m,
                        product.k,
                        product.n,
                        {a.data, a.row_stride, a.column_stride},
                        {b.data, b.column_stride, b.row_stride},
                        destination_of(product),
                        batch,
                        /*parts=*/1,
                        /*part_depth=*/product.k,
                        /*part_stride=*/0,
                        product.symmetric};
  // Kernels write along rows.
  const bool by_columns = magnitude(product.c.row_stride) < magnitude(product.c.column_stride);
  return by_columns && product.m > 1 && product.n > 1 ? problem.transposed() : problem;
}

}  // namespace

void multiply(Algorithm algorithm, const Product& product, cudaStream_t stream) {
  const Problem problem = describe(algorithm, product);
  if (problem.m * problem.n * problem.batch.count == 0) return;
  const Queue queue(stream, product.most_capability);
  require(algorithm < Algorithm::kMma16 || queue.capability >= 80,
          "the algorithm needs compute capability 8.0");

  // As far as C is concerned, a wide product of int8 is one of int32.
  Problem sums = problem;
  if (product.wide_result && product.type == Type::kInt8) sums.type = Type::kInt32, sums.to.wide = false;
  if (problem.k == 0) return multiply_naive(sums, queue);

  const int parts =
      std::max(product.k_parts, algorithm == Algorithm::kVectors ? vector_parts(problem, queue) : 1);
  const bool rewrites = algorithm == Algorithm::kSplit || algorithm == Algorithm::kExactResidues;
  if (parts > 1 || (rewrites && problem.to.addend.data == problem.to.c.data)) {
    with_wrapping_type(sums.type,
                       [&](auto zero) { run_in_parts<decltype(zero)>(algorithm, problem, parts, queue); });
  } else {
    run(algorithm, problem, queue);
  }
  if (problem.symmetric) mirror(problem, queue);
}

}  // namespace gemm_ext
