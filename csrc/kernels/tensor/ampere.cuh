// The main loop for sm_80 and later, on mma.sync. All eight warps load stages ahead with cp.async, and each
// multiplies 32 x 64 of a 128 x 128 tile. It fits the 99 KiB of shared memory that the smaller cards have.
#pragma once

#include "kernels/fragment.cuh"
#include "kernels/launch.cuh"
#include "kernels/tensor/work.cuh"
#include "ptx/mma.cuh"

namespace gemm_ext::tensor::ampere {

constexpr int kSide = 128, kThreads = 256, kStages = 3;
constexpr int kOperandBytes = kSide * 128, kStageBytes = 2 * kOperandBytes;

// Bytes of each line in a stage: whole sets of slices.
template <class Product>
constexpr int kStageDepth = Product::kSlices == 3 ? 96 : 128;

// An operand's stage is 128 rows of 8 chunks of 16 bytes. The swizzle spreads a column over all banks.
DEVICE int chunk_offset(int row, int chunk) { return row * 128 + (chunk ^ row % 8) * 16; }

// Rows are lines; or, Across, two groups of 64 values of k, each for 64 of the lines.
template <bool Across, int Depth>
class Loader {
 public:
  DEVICE Loader(const Operand& x, int matrix, int64_t line, int64_t first_byte)
      : base_(static_cast<const char*>(x.data)), pitch_(x.row_pitch) {
    const int64_t row = (Across ? first_byte / 2 : line) + threadIdx.x / 8;
    const int64_t byte = (Across ? 2 * line : first_byte) + threadIdx.x % 8 * 16;
    next_ = base_ + matrix * x.matrix_pitch + row * pitch_ + byte;
    rows_left_ = int(x.rows - row), bytes_left_ = int(x.row_bytes - byte);
  }

  DEVICE void load(uint32_t stage) {
    // No warp multiplies while it loads, so the arithmetic of the edges is kept from the inside.
    if (down(3) < rows_left_ && along(3) + 16 <= bytes_left_) {
      copy<false>(stage);
    } else {
      copy<true>(stage);
    }
    if (Across) {
      next_ += 64 * pitch_, rows_left_ -= 64;
    } else {
      next_ += Depth, bytes_left_ -= Depth;
    }
  }

 private:
  // Where each of a thread's four chunks lies, in rows and bytes from its first.
  static DEVICE int down(int i) { return 32 * (Across ? i % 2 : i); }
  static DEVICE int along(int i) { return Across ? i / 2 * 128 : 0; }

  template <bool AtEdge>
  DEVICE void copy(uint32_t stage) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int bytes = !AtEdge ? 16 : down(i) < rows_left_ ? max(0, min(bytes_left_ - along(i), 16)) : 0;
      ptx::copy_async_if(threadIdx.x % 8 * 16 < Depth,
                         stage + chunk_offset(threadIdx.x / 8, threadIdx.x % 8) + i * 32 * 128,
                         bytes ? next_ + down(i) * pitch_ + along(i) : base_, bytes);
    }
  }

  const char *base_, *next_;
  int64_t pitch_;
  int rows_left_, bytes_left_;
};

// One unit of 16 lines, as four 8 x 8 matrices, in the order of registers that the instruction takes: for `a`
// the lines' halves alternate, and for `b` the halves of k.
template <bool Across, bool OfB>
DEVICE void load_unit(uint32_t (&registers)[4], uint32_t stage, int first_line, int unit) {
  const int lane = threadIdx.x % 32, inner = lane / 8 % 2, outer = lane / 16;
  const int line = first_line + 8 * (OfB ? outer : inner), half = OfB ? inner : outer;
  const int offset = Across ? chunk_offset(line / 64 * 64 + 16 * unit + 8 * half + lane % 8, line % 64 / 8)
                            : chunk_offset(line + lane % 8, 2 * unit + half);
  ptx::load_matrices<Across>(registers, stage + offset);
}

template <class Product, class Sums>
DEVICE void multiply_stage(Sums& sums, Sums& cross, uint32_t stage, int row, int column) {
  using Input = typename Product::Input;
  constexpr int kSlices = Product::kSlices;
#pragma unroll
  for (int unit = 0; unit < kStageDepth<Product> / kUnitBytes; unit += kSlices) {
    uint32_t a[2][kSlices][4], b[kSlices][4];
#pragma unroll
    for (int i = 0; i < 2 * kSlices; ++i) {
      load_unit<Product::kAcrossA, false>(a[i / kSlices][i % kSlices], stage, row + i / kSlices * 16,
                                          unit + i % kSlices);
    }
#pragma unroll
    for (int p = 0; p < Sums::kPairs; p += 2) {
#pragma unroll
      for (int j = 0; j < kSlices; ++j) {
        load_unit<Product::kAcrossB, true>(b[j], stage + kOperandBytes, column + 8 * p, unit + j);
      }
#pragma unroll
      for (int term = 0; term < 4 * kSlices * kSlices; ++term) {
        const int r = term % 2, q = term / 2 % 2, i = term / 4 % kSlices, j = term / 4 / kSlices;
        const auto multiply = [&](auto* into) {
          ptx::mma<Input>(into, a[r][i], b[j][2 * q], b[j][2 * q + 1]);
        };
        auto* sum = &sums.at(2 * r, p + q, 0);
        if constexpr (!Product::kRounds) {
          multiply(sum);
        } else if (i + j == 0) {
          float first[4] = {};  // the tensor core truncates, so the running sum stays outside it
          multiply(first);
#pragma unroll
          for (int e = 0; e < 4; ++e) sum[e] += first[e];
        } else if (i + j < kSlices) {
          multiply(&cross.at(2 * r, p + q, 0));
        }
      }
    }
  }
}

template <class Product, class Epilogue>
__global__ __launch_bounds__(kThreads, Product::kRounds ? 1 : 2) void main_loop(
    const __grid_constant__ Work work, TileOrder tiles, const __grid_constant__ Epilogue epilogue) {
#if __CUDA_ARCH__ >= 800
  extern __shared__ __align__(1024) char swizzled[];
  const uint32_t ring = ptx::shared_address(swizzled);
  const int warp = threadIdx.x / 32, row = warp / 2 * 32, column = warp % 2 * 64;
  await_earlier_kernels();
  const int64_t count = epilogue.tiles_to_run(tiles.count());
  for (int64_t index = blockIdx.x; index < count; index += gridDim.x) {
    const Tile tile = tiles[index];
    const Work::Share share = work.share(tile.item);
    const int steps = int(ceil_div(share.bytes, kStageDepth<Product>));
    Loader<Product::kAcrossA, kStageDepth<Product>> a(work.a, share.a, tile.row, share.first_byte);
    Loader<Product::kAcrossB, kStageDepth<Product>> b(work.b, share.b, tile.column, share.first_byte);
    const auto load = [&](int step) {
      const uint32_t stage = ring + unsigned(step) % kStages * kStageBytes;
      if (step < steps) a.load(stage), b.load(stage + kOperandBytes);
      ptx::commit_copies();
    };

    Fragment<Accumulator<Product>, 4, 8> sums{}, cross{};
    for (int step = 0; step < kStages - 1; ++step) load(step);
    for (int step = 0; step < steps; ++step) {
      ptx::wait_for_copies<kStages - 2>();
      __syncthreads();  // this stage has arrived, and every warp has left the one before
      load(step + kStages - 1);
      multiply_stage<Product>(sums, cross, ring + unsigned(step) % kStages * kStageBytes, row, column);
    }
    if constexpr (Product::kSlices > 1) {
#pragma unroll
      for (int i = 0; i < 64; ++i) sums.value[i] = fmaf(cross.value[i], 1 / Product::kLift, sums.value[i]);
    }
    __syncthreads();  // the ring now serves for staging
    epilogue.finish(sums, {tile.item, tile.row + row, tile.column + column},
                    swizzled + warp * staging_bytes(kLongestStagedRow));
    reclaim_staging();
    __syncthreads();
  }
#else
  __trap();
#endif
}

template <class Product, class Epilogue>
void multiply(const Shape& shape, const Work& work, const Epilogue& epilogue, const Queue& queue) {
  const TileOrder tiles(shape, kSide, kSide);
  queue.launch_persistent<main_loop<Product, Epilogue>>({tiles.count(), kThreads, kStages * kStageBytes},
                                                        work, tiles, epilogue);
}

}  // namespace gemm_ext::tensor::ampere
