// The main loop for Hopper. One thread feeds a ring of stages in shared memory through the copy engine, and
// two warpgroups multiply them, each 64 rows of the tile. Blocks stay resident and work in pairs, one above
// the other, that share each load of B: at full rate the card is limited by power, so fewer bytes moved is
// speed.
#pragma once

#include "kernels/fragment.cuh"
#include "kernels/launch.cuh"
#include "kernels/tensor/work.cuh"
#include "ptx/wgmma.cuh"

namespace gemm_ext::tensor::hopper {

constexpr int kHeight = 128, kConsumerWarps = 8, kThreads = 384;
constexpr int kStageDepth = 128;                     // bytes of each line
constexpr int kBoxLines = 64, kBoxBytes = 64 * 128;  // of one load
constexpr int kRingBytes = 192 << 10, kStagingBytes = staging_bytes(kLongestStagedRow);
constexpr int kSharedBytes = kRingBytes + kConsumerWarps * kStagingBytes + 128;

// Rounded sums need up to three sets of accumulators.
template <class Product>
constexpr int kWidth = Product::kRounds ? 128 : 256;

// A place in the ring. A stage is the boxes of A and then those of B, with a barrier each for full and empty.
template <class Product>
struct Cursor {
  static constexpr int kStageBytes = (kHeight + kWidth<Product>)*kStageDepth,
                       kStages = kRingBytes / kStageBytes;

  uint32_t ring;
  int stage = 0, parity = 0;

  DEVICE uint32_t a() const { return ring + stage * kStageBytes; }
  DEVICE uint32_t b() const { return a() + kHeight * kStageDepth; }
  DEVICE uint32_t full() const { return ring + kRingBytes + kConsumerWarps * kStagingBytes + 16 * stage; }
  DEVICE uint32_t empty() const { return full() + 8; }
  DEVICE void advance() {
    if (++stage == kStages) stage = 0, parity ^= 1;
  }
};

// The tensor core truncates its sum, so that of the first slices is taken out after this many instructions
// and added with rounding. More would show as a bias on positive data.
template <class Product>
constexpr int kUnitsPerSum = Product::kSlices == 2 ? 2 : 4;
template <class Product>
constexpr int kStagesPerStep = kUnitsPerSum<Product> * Product::kSlices * kUnitBytes / kStageDepth;

template <class Product>
DEVICE int steps_for(const Work::Share& share) {
  return int(ceil_div(share.bytes, kStagesPerStep<Product> * kStageDepth));
}

template <class Product>
class Producer {
 public:
  DEVICE Producer(uint32_t ring, int cluster) : next_{ring, 0, 1}, cluster_(cluster) {}

  DEVICE void load_tile(const CUtensorMap& a, const CUtensorMap& b, Tile tile, const Work::Share& share) {
    int byte = int(share.first_byte);
    for (int left = steps_for<Product>(share) * kStagesPerStep<Product>; left; --left, byte += kStageDepth) {
      ptx::barrier_wait(next_.empty(), next_.parity);
      ptx::barrier_expect(next_.full(), next_.kStageBytes);
#pragma unroll
      for (int box = 0; box < kHeight / kBoxLines; ++box) {
        const int3 at = place<Product::kAcrossA>(int(tile.row) + box * kBoxLines, byte, share.a);
        ptx::load_box(next_.a() + box * kBoxBytes, a, at, next_.full());
      }
      for (int box = blockIdx.x & (cluster_ - 1); box < kWidth<Product> / kBoxLines; box += cluster_) {
        const int3 at = place<Product::kAcrossB>(int(tile.column) + box * kBoxLines, byte, share.b);
        if (cluster_ == 2) {
          ptx::load_box_into_pair(next_.b() + box * kBoxBytes, b, at, next_.full());
        } else {
          ptx::load_box(next_.b() + box * kBoxBytes, b, at, next_.full());
        }
      }
      next_.advance();
    }
  }

  // The block must not end while the other one may still arrive at its barriers.
  DEVICE void drain() {
    for (int i = 0; i < next_.kStages; ++i, next_.advance()) ptx::barrier_wait(next_.empty(), next_.parity);
  }

 private:
  template <bool Across>
  DEVICE static int3 place(int line, int byte, int matrix) {
    return Across ? int3{2 * line, byte / 2, matrix} : int3{byte, line, matrix};
  }

  Cursor<Product> next_;
  int cluster_;
};

template <class Product>
class Consumer {
 public:
  using Sums = Fragment<Accumulator<Product>, 2, kWidth<Product> / 8>;

  DEVICE Consumer(uint32_t ring, int cluster, int group)
      : next_{ring}, oldest_{ring}, cluster_(cluster), group_(group) {}

  DEVICE void multiply(Sums& sums, int steps) {
    if constexpr (!Product::kRounds) {
      multiply_plain(sums.value, steps);
    } else {
      multiply_slices(sums.value, steps);
    }
  }

 private:
  using Input = typename Product::Input;
  using Registers = decltype(Sums::value);
  static constexpr int kUnitsPerStage = kStageDepth / kUnitBytes;

  struct Stage {
    uint64_t a_tile, b_tile;
    // A unit is 32 bytes further along each row, or 16 rows further down. Descriptors count 16 bytes.
    DEVICE uint64_t a(int unit) const { return a_tile + unit * (Product::kAcrossA ? 128 : 2); }
    DEVICE uint64_t b(int unit) const { return b_tile + unit * (Product::kAcrossB ? 128 : 2); }
  };

  DEVICE void multiply_plain(Registers& sums, int steps) {
    for (int step = 0; step < steps; ++step) {
      const Stage stage = acquire();
      ptx::wgmma_fence();
#pragma unroll
      for (int unit = 0; unit < kUnitsPerStage; ++unit) {
        ptx::wgmma<Input, Product::kAcrossA, Product::kAcrossB>(sums, stage.a(unit), stage.b(unit),
                                                                step || unit);
      }
      ptx::wgmma_commit();
      ptx::wgmma_wait<1>();
      if (step) release_step();
    }
    ptx::wgmma_wait<0>();
    ptx::pin(sums);
    release_step();
  }

  DEVICE void multiply_slices(Registers& sums, int steps) {
    constexpr int kSlices = Product::kSlices;
    constexpr bool kDrains =
        kStagesPerStep<Product> > 1;  // half the ring is too much to hold a moment longer
    Registers first, cross = {};
    for (float& sum : sums) sum = 0;
    ptx::pin(cross);
    for (int step = 0; step < steps; ++step) {
      Stage stages[kStagesPerStep<Product>];
#pragma unroll
      for (Stage& stage : stages) stage = acquire();
      const auto multiply = [&](Registers& into, int unit, int i, int j, bool keep) {
        const int x = unit * kSlices + i, y = unit * kSlices + j;
        ptx::wgmma<Input>(into, stages[x / kUnitsPerStage].a(x % kUnitsPerStage),
                          stages[y / kUnitsPerStage].b(y % kUnitsPerStage), keep);
      };
      ptx::pin(first);
      ptx::wgmma_fence();
#pragma unroll
      for (int unit = 0; unit < kUnitsPerSum<Product>; ++unit) multiply(first, unit, 0, 0, unit > 0);
      ptx::wgmma_commit();
#pragma unroll
      for (int term = 0; term < kUnitsPerSum<Product> * kSlices * kSlices; ++term) {
        const int i = term / kSlices % kSlices, j = term % kSlices;
        if (0 < i + j && i + j < kSlices) multiply(cross, term / kSlices / kSlices, i, j, true);
      }
      ptx::wgmma_commit();
      // The cross terms keep the tensor cores busy during the addition.
      ptx::wgmma_wait<1>();
      ptx::pin(first);
      if (!kDrains && step) release_step();
#pragma unroll
      for (int i = 0; i < kWidth<Product> / 2; ++i) sums[i] += first[i];
      if (kDrains) ptx::wgmma_wait<0>(), release_step();
    }
    ptx::wgmma_wait<0>();
    ptx::pin(cross);
    if (!kDrains) release_step();
#pragma unroll
    for (int i = 0; i < kWidth<Product> / 2; ++i) sums[i] = fmaf(cross[i], 1 / Product::kLift, sums[i]);
  }

  DEVICE Stage acquire() {
    ptx::barrier_wait(next_.full(), next_.parity);
    const Stage stage{ptx::describe_tile(next_.a() + group_ * kBoxBytes, kBoxBytes),
                      ptx::describe_tile(next_.b(), kBoxBytes)};
    next_.advance();
    return stage;
  }

  // Tells the producers of both blocks, since each writes into the other's ring.
  DEVICE void release_step() {
#pragma unroll
    for (int i = 0; i < kStagesPerStep<Product>; ++i, oldest_.advance()) {
      if (threadIdx.x % 32 < cluster_) ptx::barrier_arrive_at(oldest_.empty(), threadIdx.x % 32);
    }
  }

  Cursor<Product> next_, oldest_;
  int cluster_, group_;
};

template <class Product, class Epilogue>
__global__ __launch_bounds__(kThreads, 1) void main_loop(const __grid_constant__ CUtensorMap a,
                                                         const __grid_constant__ CUtensorMap b,
                                                         const __grid_constant__ Work work, TileOrder tiles,
                                                         int cluster,
                                                         const __grid_constant__ Epilogue epilogue) {
#ifdef GEMM_EXT_HOPPER
  extern __shared__ __align__(1024) char swizzled[];
  const uint32_t ring = ptx::shared_address(swizzled);
  const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);  // tells the compiler that it is uniform
  if (threadIdx.x < Cursor<Product>::kStages) {
    const Cursor<Product> mine{ring, int(threadIdx.x)};
    ptx::barrier_init(mine.full(), 1);
    ptx::barrier_init(mine.empty(), kConsumerWarps * cluster);
    ptx::prefetch_map(threadIdx.x % 2 ? a : b);
  }
  ptx::publish_barriers();
  await_earlier_kernels();

  const auto for_each_tile = [&, count = epilogue.tiles_to_run(tiles.count())](auto visit) {
    for (int64_t index = blockIdx.x / cluster; index < count; index += gridDim.x / cluster) {
      Tile tile = tiles[index];
      tile.row += (blockIdx.x & (cluster - 1)) * kHeight;
      visit(tile, work.share(tile.item));
    }
  };
  if (warp >= kConsumerWarps) {
    ptx::shrink_registers<40>();
    if (threadIdx.x == 32 * kConsumerWarps) {
      Producer<Product> producer(ring, cluster);
      for_each_tile([&](Tile tile, const Work::Share& share) { producer.load_tile(a, b, tile, share); });
      producer.drain();
    }
  } else {
    ptx::grow_registers<232>();
    Consumer<Product> consumer(ring, cluster, warp / 4);
    for_each_tile([&](Tile tile, const Work::Share& share) {
      tile.row += 16 * warp;
      epilogue.prefetch(tile);
      typename Consumer<Product>::Sums sums;
      consumer.multiply(sums, steps_for<Product>(share));
      epilogue.finish(sums, tile, swizzled + kRingBytes + warp * kStagingBytes);
    });
    reclaim_staging();
  }
#else
  __trap();
#endif
}

inline CUtensorMap tensor_map(const Operand& x) {
  static auto* encode = driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  const cuuint64_t sizes[] = {cuuint64_t(x.row_bytes), cuuint64_t(x.rows), cuuint64_t(x.matrices)};
  const cuuint64_t pitches[] = {cuuint64_t(x.row_pitch), cuuint64_t(x.matrix_pitch)};
  const cuuint32_t box[] = {kStageDepth, kBoxLines, 1}, steps[] = {1, 1, 1};
  CUtensorMap map;
  CUDA_CHECK(
      cudaError_t(encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 3, const_cast<void*>(x.data), sizes, pitches,
                         box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                         CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)));
  return map;
}

template <class Product, class Epilogue>
void multiply(const Shape& shape, const Work& work, const Epilogue& epilogue, const Queue& queue) {
  // Pairs gain a few percent, which an idle block in the last row must not eat up.
  const auto rounds = [&](int cluster) {
    const int64_t count = TileOrder(shape, cluster * kHeight, kWidth<Product>).count();
    return ceil_div(count * cluster, queue.device.multiprocessors);
  };
  const int cluster = shape.m > kHeight && rounds(2) <= 1.03 * rounds(1) ? 2 : 1;
  const TileOrder tiles(shape, cluster * kHeight, kWidth<Product>);
  queue.launch_persistent<main_loop<Product, Epilogue>>(
      {tiles.count() * cluster, kThreads, kSharedBytes, cluster}, tensor_map(work.a), tensor_map(work.b),
      work, tiles, cluster, epilogue);
}

}  // namespace gemm_ext::tensor::hopper
