// The epilogue that only stores.
#pragma once

#include "kernels/fragment.cuh"
#include "kernels/tiles.cuh"

namespace gemm_ext::tensor {

// What most epilogues leave as it is.
struct BasicEpilogue {
  DEVICE int64_t tiles_to_run(int64_t all) const { return all; }
  DEVICE void prefetch(Tile) const {}
};

// Stores the sums as entries of `type`, which is one of Entries. They share a kernel, to keep the build
// short.
template <class... Entries>
struct Store : BasicEpilogue {
  Store(const Problem& problem, Type type)
      : problem(problem), size(size_of(type)), is_bool(type == Type::kBool) {}

  template <class Fragment>
  DEVICE void finish(Fragment& sums, Tile tile, char* staging) const {
    (finish_as<Entries>(sums, tile, staging), ...);
  }

  Problem problem;
  int size;
  bool is_bool;

 private:
  template <class T, class Fragment>
  DEVICE void finish_as(Fragment& sums, Tile tile, char* staging) const {
    if (sizeof...(Entries) > 1 && (sizeof(T) != size || std::is_same_v<T, Bool> != is_bool)) return;
    const Window<T> c(problem.item<T>(tile.item).c, problem.m, problem.n, tile.row, tile.column);
    if (c.rows > 0 && c.columns > 0) store_sums(c, staging, sums);
  }
};

}  // namespace gemm_ext::tensor
