// What the tensor-core main loops are given: operands in one layout, and two policies.
//
// A Product says how the bytes of a line are multiplied:
//   Input     Half, Bfloat16 or int8_t
//   kSlices   1, or the number of slices of each entry. Every 32 bytes of a line then hold one slice of 16
//             entries. Slices i and j are multiplied where i + j < kSlices.
//   kRounds   whether to keep the running sum outside the tensor core, which truncates
//   kLift     if so: by what factor all slices but the first are stored too large
//   kAcrossA, kAcrossB   whether an operand's lines lie side by side, instead of each along k
//
// An Epilogue says what becomes of the sums:
//   int64_t tiles_to_run(int64_t all) const    fewer if that was decided on the device
//   void prefetch(Tile) const                  before the tile's first product
//   void finish(Fragment&, Tile, char* staging) const
#pragma once

#include "kernels/tiles.cuh"

namespace gemm_ext::tensor {

constexpr int kUnitBytes = 32;  // of each line, for one instruction

template <class InputType, bool AcrossA = false, bool AcrossB = false>
struct PlainProduct {
  using Input = InputType;
  static constexpr int kSlices = 1;
  static constexpr bool kRounds = false, kAcrossA = AcrossA, kAcrossB = AcrossB;
};

template <class Product>
using Accumulator = std::conditional_t<std::is_same_v<typename Product::Input, int8_t>, int, float>;

// A stack of matrices whose rows are contiguous. The address and both pitches are multiples of 16 bytes.
struct Operand {
  const void* data;
  int64_t row_bytes, rows, matrices;
  int64_t row_pitch, matrix_pitch;
};

struct Work {
  Operand a, b;
  Batch matrices;  // its strides count whole matrices of `a` and `b`
  int parts;
  int64_t line_bytes, part_bytes;  // of k: in all, and in each part

  struct Share {
    int a, b;  // which matrices
    int64_t first_byte, bytes;
  };

  DEVICE Share share(int64_t item) const {
    const int64_t matrix = parts == 1 ? item : item / parts, first = (item - matrix * parts) * part_bytes;
    const Batch::Offsets which = matrices.at(matrix);
    return {int(which.a), int(which.b), first, smaller(part_bytes, line_bytes - first)};
  }
};

// Lines that follow each other without gaps, as packing leaves them.
inline Operand packed(const void* data, int64_t line_bytes, int64_t lines, int64_t matrices) {
  return {data, line_bytes, lines, matrices, line_bytes, lines * line_bytes};
}

// Numbers the distinct matrices of each operand, so that a broadcast one is packed once.
struct DistinctMatrices {
  explicit DistinctMatrices(const Batch& batch) : numbers(batch) {
    for (int i = 0; i < batch.axes; ++i) {
      const BatchAxis& axis = batch.axis[i];
      numbers.axis[i].a = axis.a ? a.count : 0;
      numbers.axis[i].b = axis.b ? b.count : 0;
      if (axis.a) a.axis[a.axes++] = {axis.size, axis.a, 0, 0}, a.count *= axis.size;
      if (axis.b) b.axis[b.axes++] = {axis.size, axis.b, 0, 0}, b.count *= axis.size;
    }
  }

  Batch numbers;  // from a place in the stack to the numbers
  Batch a, b;     // from a number to its offset in the operand, which is `.a` of the result for both
};

}  // namespace gemm_ext::tensor
