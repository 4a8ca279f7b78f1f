// Tiles of several shapes on the tensor cores, straight from the operands, in one pass.
//
// The arithmetic is wide enough to hold every entry as it is, so there is nothing to scale and nothing to
// guard: halves stay as they are, and all else becomes float64. On cards with fast float64 tensor cores that
// is quicker than float32 on the ordinary cores.
#include <optional>

#include "algorithms/algorithms.cuh"
#include "algorithms/repack.cuh"
#include "kernels/async_panel.cuh"
#include "kernels/fragment.cuh"
#include "kernels/mma_unit.cuh"
#include "kernels/tiles.cuh"

namespace gemm_ext {
namespace {

// All sizes count real numbers: see embedded().
template <class T, int Height, int Width, int WarpHeight, int WarpWidth>
struct Tiling {
  using Entry = T;
  using Real = decltype(component(T{}));
  using Sums = Fragment<std::conditional_t<kIsHalf<T>, float, double>, WarpHeight / 8, WarpWidth / 8>;
  static constexpr int kHeight = Height, kWidth = Width, kWarpHeight = WarpHeight, kWarpWidth = WarpWidth;
  static constexpr int kThreads = 32 * (Height / WarpHeight) * (Width / WarpWidth);
  // Sums of doubles have two levels, where the registers allow it.
  static constexpr bool kTwoLevels = std::is_same_v<Real, double> && sizeof(Sums) <= 256;
  static constexpr int kSumRegisters = sizeof(Sums) / 4 * (kTwoLevels ? 2 : 1);
  static constexpr int kBlocks = (kSumRegisters > 64 ? 256 : kSumRegisters > 32 ? 384 : 512) / kThreads;

  // A block that has a multiprocessor to itself leaves it idle for about 400 cycles at each barrier, so it
  // takes deep panels. A single warp of halves takes shallow ones, so that each thread's rows share their
  // shift.
  static constexpr int kDepthBytes = kBlocks == 1 ? 256 : kIsHalf<T> && kThreads == 32 ? 64 : 128;
  using PanelA = AsyncPanel<T, Height, kDepthBytes, kThreads>;
  using PanelB = AsyncPanel<T, Width / kReals<T>, kDepthBytes, kThreads>;
  static constexpr int kStageBytes = PanelA::kBytes + PanelB::kBytes;
  static constexpr int kStaging = staging_bytes(WarpWidth * sizeof(Sum<Real>), 16);
  static constexpr int kStages = kBlocks == 1 ? 3 : 2;
  static constexpr int kSharedBytes = std::max(kStages * kStageBytes, kThreads / 32 * kStaging);
};

template <class Tiles>
__global__ __launch_bounds__(Tiles::kThreads,
                             Tiles::kBlocks) void mma_tiles(const __grid_constant__ Problem problem,
                                                            TileOrder tiles, bool a_along_k, bool b_along_k,
                                                            bool is_small) {
#if __CUDA_ARCH__ >= 800
  using T = typename Tiles::Entry;
  using Sums = typename Tiles::Sums;
  constexpr int kParts = kReals<T>, kDepth = Tiles::PanelA::kDepth,
                kDown = Tiles::kHeight / Tiles::kWarpHeight;
  extern __shared__ __align__(16) char stages[];
  uint32_t ring = ptx::shared_address(stages);
  asm volatile("" : "+r"(ring));  // or the compiler reads it from a slow special register for every panel
  char* memory = static_cast<char*>(__cvta_shared_to_generic(ring));
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);  // tells the compiler that it is uniform
  const int row = warp % kDown * Tiles::kWarpHeight, column = warp / kDown * Tiles::kWarpWidth;
  const int least_inner_depth = kIsComplex<T> || (sizeof(T) == 8 && is_small) ? 32 : 4 * kDepth;
  await_earlier_kernels();

  for (int64_t index = blockIdx.x; index < tiles.count(); index += gridDim.x) {
    const Tile tile = tiles[index];
    const Item<T> item = problem.item<T>(tile.item);
    typename Tiles::PanelA a(item.a, a_along_k, tile.row);
    typename Tiles::PanelB b(item.b, b_along_k, tile.column);
    const int depth = int(item.a.depth);
    const int whole_depth = max(a.whole_depth, b.whole_depth);
    int unloaded = depth;
    const auto load = [&](int turn) {
      const uint32_t stage = ring + turn * Tiles::kStageBytes;
      if (unloaded >= whole_depth) {
        a.template load<true>(stage, unloaded), b.template load<true>(stage + a.kBytes, unloaded);
      } else if (unloaded > 0) {
        a.template load<false>(stage, unloaded), b.template load<false>(stage + a.kBytes, unloaded);
      }
      ptx::commit_copies();
      unloaded -= kDepth;
    };
#pragma unroll 1
    for (int turn = 0; turn < Tiles::kStages; ++turn) load(turn);

    const UnitReader<T> a_reader(a, row, false), b_reader(b, column, kIsComplex<T>);
    const Window<T> c(item.c, problem.m, problem.n, tile.row + row, tile.column + column / kParts);
    const bool has_work = c.rows > 0 && c.columns > 0;
    const int pairs = (c.columns * kParts + 7) / 8;
    const int inner_depth = max(inner_sum_depth(depth / kParts), least_inner_depth);
    Sums sums{}, outer{};
    // The last unit of a panel is multiplied after the next barrier, so that the tensor cores need not wait
    // there.
    Unit<T, Sums> unit;
    // Each tensor core serves two of eight warps. One loads while the other multiplies, and then they swap.
    const bool loads_first = Tiles::kStages == 2 || warp < 4;
    for (int k = 0, turn = 0, last = 0; k < depth; k += kDepth) {
      k ? ptx::wait_for_copies<Tiles::kStages - 2>() : ptx::wait_for_copies<Tiles::kStages - 1>();
      __syncthreads();  // this stage has arrived, and every warp has left the one before
      if (k) {
        if (loads_first) load(last);
        if (has_work) unit.multiply(sums, pairs);
        if (!loads_first) load(last);
        if (Tiles::kTwoLevels && (k & (inner_depth - 1)) == 0) {
#pragma unroll
          for (int i = 0; i < sizeof(sums) / 8; ++i) outer.value[i] += sums.value[i], sums.value[i] = 0;
        }
      }
      const char* stage = memory + turn * Tiles::kStageBytes;
      last = turn, turn = turn + 1 == Tiles::kStages ? 0 : turn + 1;
      if (!has_work) continue;
      if (depth - k >= kDepth && pairs >= Sums::kPairs) {
#pragma unroll
        for (int i = 0; i < kDepth / kUnitDepth<T>; ++i) {
          if (i) unit.multiply(sums, Sums::kPairs);
          unit.read(a_reader, b_reader, stage, stage + a.kBytes, i, Sums::kPairs);
        }
      } else {
#pragma unroll 1
        for (int i = 0; i * kUnitDepth<T> < min(depth - k, kDepth); ++i) {
          if (i) unit.multiply(sums, pairs);
          unit.read(a_reader, b_reader, stage, stage + a.kBytes, i, pairs);
        }
      }
    }
    if (has_work) unit.multiply(sums, pairs);
    if constexpr (Tiles::kTwoLevels) {
#pragma unroll
      for (int i = 0; i < sizeof(sums) / 8; ++i) sums.value[i] += outer.value[i];
    }
    __syncthreads();  // the stages now serve for staging
    if (has_work) store_sums<Flush::kBySixteen>(c, memory + warp * Tiles::kStaging, sums);
    __syncthreads();
  }
#endif
}

template <class T>
using Largest = Tiling<T, 128, 128, 32, 64>;

// Which way A is contiguous. If it is neither way, it is copied.
struct Orientation {
  Orientation(Problem& problem, const Queue& queue) {
    const Problem::Operand& a = problem.a;
    const bool across = (a.line_stride == 1 || problem.m == 1) && a.k_stride > 0;
    along_k = (a.k_stride == 1 && problem.k > 1) || (!across && problem.k == 1);
    if (along_k || across) return;
    along_k = magnitude(a.k_stride) <= magnitude(a.line_stride);
    copy.emplace(repack_a(problem, along_k, queue));
  }

  bool along_k;
  std::optional<Allocation> copy;
};

template <class Tiles>
void launch(Problem problem, const Queue& queue) {
  if (problem.part_depth > 1 << 30)
    throw std::invalid_argument("gemm_ext::multiply: k is too long for one part");
  const Orientation a(problem, queue);
  problem = problem.transposed();
  const Orientation b(problem, queue);
  problem = problem.transposed();
  const TileOrder tiles(problem, Tiles::kHeight, Tiles::kWidth / kReals<typename Tiles::Entry>);
  // cuBLAS cuts the k of such a product into short sums, so float64 needs short ones too to match its error.
  const bool is_small = problem.parts > 1 || 2 * tiles.count() <= queue.device.multiprocessors;
  queue.launch<mma_tiles<Tiles>>(
      {tiles.count(), Tiles::kThreads, Tiles::kSharedBytes, 1, Tiles::kBlocks == 1}, problem, tiles,
      a.along_k, b.along_k, is_small);
}

}  // namespace

void multiply_mma(Algorithm tiles, const Problem& problem, const Queue& queue) {
  with_floating_type(problem.type, [&](auto zero) {
    using T = decltype(zero);
    if (tiles == Algorithm::kMma16) return launch<Tiling<T, 16, 16, 16, 16>>(problem, queue);
    if (tiles == Algorithm::kMma32) return launch<Tiling<T, 32, 32, 16, 32>>(problem, queue);
    if (tiles == Algorithm::kMma128x32) return launch<Tiling<T, 128, 32, 32, 32>>(problem.upright(), queue);
    if constexpr (sizeof(T) / kReals<T> < 8) {
      if (tiles != Algorithm::kMma64) return launch<Tiling<T, 128, 64, 32, 64>>(problem.upright(), queue);
    } else if (tiles != Algorithm::kMma64 && Largest<T>::kSharedBytes <= queue.device.shared_memory) {
      // The largest tile's sums have one level, as cuBLAS's do once a product fills the device.
      const bool fills =
          problem.m * problem.n * kReals<T> * problem.items() >= 192 * 128 * queue.device.multiprocessors;
      if (tiles == Algorithm::kMma128 && fills) return launch<Largest<T>>(problem, queue);
      return launch<Tiling<T, 128, 64, 32, 32>>(problem.upright(), queue);
    }
    launch<Tiling<T, 64, 64, 32, 32>>(problem, queue);
  });
}

}  // namespace gemm_ext
