// Tiles of several shapes on the tensor cores, straight from operands of any strides, in one pass.
//
// The arithmetic is wide enough to hold every entry as it is, so there is nothing to scale and nothing to
// guard: float64 for float32 and float64, and tf32 for the halves. On cards with fast float64 tensor cores
// that is quicker than float32 on the ordinary cores.
#include "algorithms/algorithms.cuh"
#include "kernels/fragment.cuh"
#include "kernels/panel.cuh"
#include "kernels/tiles.cuh"
#include "ptx/mma.cuh"

namespace gemm_ext {
namespace {

// All sizes count real numbers: see embedded().
template <class T, int Height, int Width, int WarpHeight, int WarpWidth>
struct Tiling {
  using Entry = T;
  using Real = decltype(component(Sum<T>{}));
  using Number = std::conditional_t<kIsHalf<T>, float, double>;  // that the tensor cores take
  static constexpr int kHeight = Height, kWidth = Width, kWarpHeight = WarpHeight, kWarpWidth = WarpWidth;
  static constexpr int kThreads = 32 * (Height / WarpHeight) * (Width / WarpWidth);
  static constexpr bool kAlone = Height * Width == 128 * 128;  // one block fills a multiprocessor
  // Where several warps read an entry, it is converted before them.
  using Shared = std::conditional_t<(Width > WarpWidth), Number, Real>;
  static constexpr int kDepth = sizeof(Shared) == 4 && (Height > 16 || kIsHalf<T>) ? 32 : 16;
  static constexpr int kBuffers = kAlone ? 2 : 1;
  static constexpr bool kTwoLevels = std::is_same_v<Real, double> && !kAlone;
  static constexpr int kBlocks = kAlone ? 1 : (kTwoLevels ? 256 : 512) / kThreads;

  // Panels lie as [k][line]. The padding and the skew keep both orders of writing, and the reading of
  // fragments, free of bank conflicts.
  HOST_DEVICE static constexpr int offset(int lines, int k) {
    return k * (lines + 32 / sizeof(Shared)) + k / 4;
  }
  static constexpr int kPanelA = kDepth * (Height + 32 / sizeof(Shared));
  static constexpr int kPanels = kPanelA + kDepth * (Width + 32 / sizeof(Shared));
  static constexpr int kStaging = staging_bytes(WarpWidth * sizeof(Real));
  static constexpr int kSharedBytes =
      std::max<int>(kBuffers * kPanels * sizeof(Shared), kThreads / 32 * kStaging);
};

// Adds the products of 8 values of k. `a` and `b` point at this thread's first entries in the panels.
template <class Tiles, class Sums>
DEVICE void multiply_unit(Sums& sums, const typename Tiles::Shared* a, const typename Tiles::Shared* b,
                          int k) {
  typename Tiles::Number rows[Sums::kRows / 2][4], columns[2];
#pragma unroll
  for (int i = 0; i < 2 * Sums::kRows; ++i) {
    rows[i / 4][i % 4] = a[Tiles::offset(Tiles::kHeight, k + i % 4 / 2 * 4) + i / 4 * 16 + i % 2 * 8];
  }
#pragma unroll
  for (int p = 0; p < Sums::kPairs; ++p) {
    columns[0] = b[Tiles::offset(Tiles::kWidth, k) + 8 * p];
    columns[1] = b[Tiles::offset(Tiles::kWidth, k + 4) + 8 * p];
#pragma unroll
    for (int r = 0; r < Sums::kRows; r += 2) ptx::mma_wide(&sums.at(r, p, 0), rows[r / 2], columns);
  }
}

template <class Tiles>
__global__ __launch_bounds__(Tiles::kThreads,
                             Tiles::kBlocks) void mma_tiles(const __grid_constant__ Problem problem,
                                                            TileOrder tiles) {
#if __CUDA_ARCH__ >= 800
  using T = typename Tiles::Entry;
  using Shared = typename Tiles::Shared;
  constexpr int kParts = kReals<T>, kDepth = Tiles::kDepth / kParts,
                kAcross = Tiles::kWidth / Tiles::kWarpWidth;
  extern __shared__ __align__(16) char memory[];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int row = warp / kAcross * Tiles::kWarpHeight, column = warp % kAcross * Tiles::kWarpWidth;
  await_earlier_kernels();

  for (int64_t index = blockIdx.x; index < tiles.count(); index += gridDim.x) {
    const Tile tile = tiles[index];
    const Item<T> item = problem.item<T>(tile.item);
    PanelLoader<T, Tiles::kHeight, kDepth, Tiles::kThreads> a(item.a, tile.row);
    PanelLoader<T, Tiles::kWidth / kParts, kDepth, Tiles::kThreads> b(item.b, tile.column);
    const auto panels = [&](int turn) { return reinterpret_cast<Shared*>(memory) + turn * Tiles::kPanels; };
    // Stashes the panel that waits in registers, and fetches the one after it, where `left` of k remains.
    const auto advance = [&](int turn, int64_t left) {
      a.stash([&](int line, int k, T entry) {
        for (int i = 0; i < kParts; ++i) {
          panels(turn)[Tiles::offset(Tiles::kHeight, kParts * k + i) + line] = component(widen(entry), i);
        }
      });
      b.stash([&](int line, int k, T entry) {
        for (int i = 0; i < kParts * kParts; ++i) {
          const int place =
              Tiles::offset(Tiles::kWidth, kParts * k + i / kParts) + kParts * line + i % kParts;
          panels(turn)[Tiles::kPanelA + place] = embedded(widen(entry), true, i % kParts, i / kParts);
        }
      });
      if (left > 0) a.fetch(left), b.fetch(left);
    };

    Fragment<typename Tiles::Number, Tiles::kWarpHeight / 8, Tiles::kWarpWidth / 8> sums{}, outer{};
    const int inner_depth = inner_sum_depth(item.a.depth / kParts);
    const bool has_work = tile.row + row < problem.m && tile.column + column / kParts < problem.n;
    a.fetch(item.a.depth), b.fetch(item.a.depth);
    advance(0, item.a.depth - kDepth);
    __syncthreads();
    int turn = 0;
    for (int64_t left = item.a.depth; left > 0; left -= kDepth, turn = (turn + 1) % Tiles::kBuffers) {
      const Shared* my_a = panels(turn) + Tiles::offset(Tiles::kHeight, lane % 4) + row + lane / 4;
      const Shared* my_b =
          panels(turn) + Tiles::kPanelA + Tiles::offset(Tiles::kWidth, lane % 4) + column + lane / 4;
#pragma unroll
      for (int k = 0; k < Tiles::kDepth; k += 8) {
        if (Tiles::kAlone || (has_work && k < kParts * left)) multiply_unit<Tiles>(sums, my_a, my_b, k);
        // With no other block to fill the gap, the next panel is stashed in the shadow of this one's
        // products.
        if (Tiles::kAlone && k == 0) advance(turn ^ 1, left - 2 * kDepth);
      }
      if (Tiles::kTwoLevels && ((item.a.depth - left + kDepth) & (inner_depth - 1)) == 0) {
#pragma unroll
        for (int i = 0; i < sizeof(sums) / 8; ++i) outer.value[i] += sums.value[i], sums.value[i] = 0;
      }
      __syncthreads();
      if (!Tiles::kAlone && left > kDepth) {
        advance(0, left - 2 * kDepth);
        __syncthreads();
      }
    }
    if constexpr (Tiles::kTwoLevels) {
#pragma unroll
      for (int i = 0; i < sizeof(sums) / 8; ++i) sums.value[i] += outer.value[i];
    }
    if (has_work) {
      const Window<T> c(item.c, problem.m, problem.n, tile.row + row, tile.column + column / kParts);
      store_sums<false>(c, memory + warp * Tiles::kStaging, sums);
    }
    __syncthreads();
  }
#endif
}

template <class Tiles>
void launch(const Problem& problem, const Queue& queue) {
  const TileOrder tiles(problem, Tiles::kHeight, Tiles::kWidth / kReals<typename Tiles::Entry>);
  queue.launch_persistent<mma_tiles<Tiles>>({tiles.count(), Tiles::kThreads, Tiles::kSharedBytes}, problem,
                                            tiles);
}

}  // namespace

void multiply_mma(Algorithm tiles, const Problem& problem, const Queue& queue) {
  with_floating_type(problem.type, [&](auto zero) {
    using T = decltype(zero);
    if (tiles == Algorithm::kMma16) return launch<Tiling<T, 16, 16, 16, 16>>(problem, queue);
    if (tiles == Algorithm::kMma32) return launch<Tiling<T, 32, 32, 16, 32>>(problem, queue);
    if (tiles == Algorithm::kMmaNarrow)
      return launch<Tiling<T, 128 / kReals<T>, 16, 32, 16>>(problem.upright(), queue);
    if constexpr (!kIsHalf<T>) {
      if (tiles == Algorithm::kMma128) return launch<Tiling<T, 128, 128, 32, 64>>(problem, queue);
    }
    launch<Tiling<T, 64, 64, 32, 32>>(problem, queue);
  });
}

}  // namespace gemm_ext
