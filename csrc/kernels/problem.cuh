// A stack of products as kernels see it. Both operands are sets of lines along k: A's rows, and B's columns.
#pragma once

#include "kernels/scalars.cuh"

namespace gemm_ext {

// N entries that lie `stride` apart. Those after the first `inside` are zero.
template <int N, class T>
DEVICE Packet<T, N> gather(const T* next, int64_t stride, int inside = N) {
  Packet<T, N> entries;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    __builtin_assume(__isGlobal(next));
    entries[i] = i < inside ? *next : T{};
    next += stride;
    asm("" : "+l"(next));  // or the compiler keeps all N offsets in registers
  }
  return entries;
}

template <class T>
struct Lines {
  const T* data;
  int64_t count, depth;
  int64_t line_stride, k_stride;

  DEVICE const T* at(int64_t line, int64_t k) const { return data + line * line_stride + k * k_stride; }

  // Zero outside the matrix.
  DEVICE T get(int64_t line, int64_t k) const { return line < count && k < depth ? *at(line, k) : T{}; }

  // N entries along k, and zero outside the matrix.
  template <int N>
  DEVICE Packet<T, N> run(int64_t line, int64_t k) const {
    const T* first = at(line, k);
    const int64_t left = line < count ? depth - k : 0;
    if (left >= N && k_stride == 1 && is_aligned_for<Packet<T, N>>(first)) {
      return *reinterpret_cast<const Packet<T, N>*>(first);
    }
    return gather<N>(first, k_stride, int(smaller<int64_t>(left, N)));
  }

  // Whether neighbours in memory are neighbours along k, rather than in neighbouring lines.
  HOST_DEVICE bool runs_along_k() const {
    return count == 1 || (depth > 1 && magnitude(k_stride) <= magnitude(line_stride));
  }
};

// One matrix of C, for operands of type T.
template <class T>
struct Output {
  void* data;
  int64_t offset, row_stride, column_stride;
  bool wide, accumulate;

  // Stores N neighbours in a row, of which the first `inside` are in the matrix.
  template <int N, class S>
  DEVICE void store(int64_t row, int64_t column, const Packet<S, N>& values, int64_t inside) const {
    if (kIsHalf<T> && wide)
      return store_as<std::conditional_t<kIsHalf<T>, float, T>>(row, column, values, inside);
    store_as<T>(row, column, values, inside);
  }

  template <class S>
  DEVICE void store(int64_t row, int64_t column, S value) const {
    store(row, column, Packet<S, 1>{value}, 1);
  }

 private:
  template <class Stored, int N, class S>
  DEVICE void store_as(int64_t row, int64_t column, Packet<S, N> values, int64_t inside) const {
    Stored* first = static_cast<Stored*>(data) + offset + row * row_stride + column * column_stride;
    if (N > 1 && inside >= N && !accumulate && column_stride == 1 &&
        is_aligned_for<Packet<Stored, N>>(first)) {
      Packet<Stored, N> entries;
#pragma unroll
      for (int i = 0; i < N; ++i) entries[i] = convert<Stored>(values[i]);
      *reinterpret_cast<Packet<Stored, N>*>(first) = entries;
      return;
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i >= inside) break;
      Stored& entry = first[i * column_stride];
      entry = convert<Stored>(accumulate ? values[i] + convert<S>(widen(entry)) : values[i]);
    }
  }
};

struct Batch {
  struct Offsets {
    int64_t a, b, c;
  };

  int axes = 0;
  BatchAxis axis[kMaxBatchAxes] = {};  // fastest first
  int64_t count = 1;

  DEVICE Offsets at(int64_t index) const {
    Offsets offsets{};
#pragma unroll
    for (int i = 0; i < kMaxBatchAxes; ++i) {
      if (i == axes) break;
      const int64_t outer = i + 1 == axes ? 0 : index / axis[i].size, position = index - outer * axis[i].size;
      offsets = {offsets.a + position * axis[i].a, offsets.b + position * axis[i].b,
                 offsets.c + position * axis[i].c};
      index = outer;
    }
    return offsets;
  }
};

// One product of the stack, over one part of k.
template <class T>
struct Item {
  Lines<T> a, b;
  Output<T> c;
};

struct Problem {
  struct Operand {
    const void* data;
    int64_t line_stride, k_stride;
  };

  Type type;
  int64_t m, k, n;
  Operand a, b;
  Matrix<void*> c;
  Batch batch;
  int parts;            // each part of k has a C of its own,
  int64_t part_depth;   // a multiple of kPartAlignment if there are several
  int64_t part_stride;  // this many entries after the last one's
  bool wide, accumulate;
  bool symmetric;  // entries below the diagonal may be left out

  static constexpr int kPartAlignment = 128;

  HOST_DEVICE int64_t items() const { return batch.count * parts; }

  template <class T>
  DEVICE Item<T> item(int64_t index) const {
    const int64_t matrix = parts == 1 ? index : index / parts, part = index - matrix * parts;
    const int64_t first = part * part_depth, depth = smaller(part_depth, k - first);
    const Batch::Offsets offsets = batch.at(matrix);
    return {
        {static_cast<const T*>(a.data) + offsets.a + first * a.k_stride, m, depth, a.line_stride, a.k_stride},
        {static_cast<const T*>(b.data) + offsets.b + first * b.k_stride, n, depth, b.line_stride, b.k_stride},
        {c.data, offsets.c + part * part_stride, c.row_stride, c.column_stride, wide, accumulate}};
  }

  // The same memory as C' = B' A'.
  Problem transposed() const {
    Problem other = *this;
    std::swap(other.m, other.n);
    std::swap(other.a, other.b);
    std::swap(other.c.row_stride, other.c.column_stride);
    for (BatchAxis& axis : other.batch.axis) std::swap(axis.a, axis.b);
    return other;
  }
};

}  // namespace gemm_ext
