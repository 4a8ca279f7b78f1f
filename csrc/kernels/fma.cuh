// Tiles of C in the registers of ordinary cores, for every type.
#pragma once

#include "kernels/panel.cuh"
#include "kernels/tiles.cuh"

namespace gemm_ext::fma_tiles {

constexpr int kThreads = 256;  // 16 x 16, each with 4 x 4 entries in every 64 x 64 of the tile

// Computes this block's share of the Side x Side tiles.
template <class T, int Side>
DEVICE void multiply(const Problem& problem, const TileOrder& tiles) {
  using S = Sum<T>;
  using Four = Packet<S, 4>;
  constexpr int kDepth = sizeof(S) > 8 ? 8 : 16, kGroups = Side / 64;
  constexpr bool kTwoLevels = std::is_floating_point_v<S> || kIsComplex<S>;
  __shared__ Four
      panels[2][2][kDepth][Side / 4 + 1];  // [turn][operand][k][line], padded against bank conflicts
  const int y = threadIdx.x / 64 * 4 + threadIdx.x % 32 / 8, x = threadIdx.x / 32 % 2 * 8 + threadIdx.x % 8;

  for (int64_t index = blockIdx.x; index < tiles.count(); index += gridDim.x) {
    const Tile tile = tiles[index];
    const Item<T> item = problem.item<T>(tile.item);
    PanelLoader<T, Side, kDepth, kThreads> a(item.a, tile.row), b(item.b, tile.column);
    Four inner[4 * kGroups][kGroups] = {}, outer[4 * kGroups][kGroups] = {};
    const auto for_each_entry = [&](auto visit) {
#pragma unroll
      for (int i = 0; i < 4 * kGroups; ++i) {
#pragma unroll
        for (int j = 0; j < 4 * kGroups; ++j) visit(i, j, inner[i][j / 4][j % 4], outer[i][j / 4][j % 4]);
      }
    };

    const int inner_depth = inner_sum_depth(item.a.depth / kReals<T>);
    a.fetch(item.a.depth), b.fetch(item.a.depth);
    int turn = 0;
    for (int64_t done = kDepth;; done += kDepth, turn ^= 1) {
      auto& [a_panel, b_panel] = panels[turn];
      a.stash([p = a_panel](int line, int k, T entry) { reinterpret_cast<S*>(p[k])[line] = widen(entry); });
      b.stash([p = b_panel](int line, int k, T entry) { reinterpret_cast<S*>(p[k])[line] = widen(entry); });
      __syncthreads();
      const int64_t left = item.a.depth - done;
      if (left > 0) a.fetch(left), b.fetch(left);
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
        Four rows[kGroups], columns[kGroups];
#pragma unroll
        for (int g = 0; g < kGroups; ++g)
          rows[g] = a_panel[k][16 * g + y], columns[g] = b_panel[k][16 * g + x];
        for_each_entry([&](int i, int j, S& sum, S&) {
          sum = multiply_add(rows[i / 4][i % 4], columns[j / 4][j % 4], sum);
        });
      }
      if (left <= 0) break;
      if (kTwoLevels && (done & (inner_depth - 1)) == 0) {
        for_each_entry([](int, int, S& sum, S& total) { total = total + sum, sum = S{}; });
      }
    }
    __syncthreads();  // before the next tile's first panel

    for_each_entry([](int, int, S& sum, S& total) { total = total + sum; });
#pragma unroll
    for (int i = 0; i < 4 * kGroups; ++i) {
#pragma unroll
      for (int g = 0; g < kGroups; ++g) {
        const int64_t row = tile.row + i / 4 * 64 + 4 * y + i % 4, column = tile.column + 64 * g + 4 * x;
        if (row < problem.m) item.c.store(row, column, outer[i][g], problem.n - column);
      }
    }
  }
}

}  // namespace gemm_ext::fma_tiles
