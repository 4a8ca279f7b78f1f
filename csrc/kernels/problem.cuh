// A stack of products as kernels see it. Both operands are sets of lines along k: A's rows, and B's columns.
#pragma once

#include "kernels/scalars.cuh"

namespace gemm_ext {

// N entries that lie `stride` apart. Those after the first `inside` are zero.
template <class T, int N>
DEVICE void gather(T (&entries)[N], const T* next, int64_t stride, int inside = N) {
  asm volatile(""
               : "+l"(stride));  // or the compiler keeps all N offsets in registers through the caller's loop
#pragma unroll
  for (int i = 0; i < N; ++i, next += stride) entries[i] = i < inside ? *next : T{};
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
    Packet<T, N> entries;
    gather(entries.entry, first, k_stride, int(smaller<int64_t>(left, N)));
    return entries;
  }

  // Whether neighbours in memory are neighbours along k, rather than in neighbouring lines.
  HOST_DEVICE bool runs_along_k() const {
    return count == 1 || (depth > 1 && magnitude(k_stride) <= magnitude(line_stride));
  }
};

template <class S>
DEVICE S factor_as(const Scalar& x) {
  if constexpr (std::is_same_v<S, Truth>) {
    return {x.integer != 0};
  } else if constexpr (kIsComplex<S>) {
    return convert<S>(Complex<double>{x.re, x.im});
  } else if constexpr (std::is_floating_point_v<S>) {
    return S(x.re);
  } else {
    return S(x.integer);
  }
}

// Where sums go: c = alpha sum + beta addend.
struct Destination {
  Matrix<void*> c;
  Matrix<const void*> addend;  // null if beta is zero
  Scalar alpha = 1, beta = 0;
  // A factor of 1 is left out, since (1 + 0i) inf is not inf.
  bool has_alpha = false, has_beta = false;
  bool wide = false;

  HOST_DEVICE bool is_plain() const { return !has_alpha && !addend.data; }
};

// One matrix of C, for operands of type T.
template <class T>
struct Output {
  using Wide = std::conditional_t<kIsHalf<T>, float, T>;

  const Destination& to;
  int64_t offset, addend_offset;

  template <class Stored>
  DEVICE Stored* at(int64_t row, int64_t column) const {
    return static_cast<Stored*>(to.c.data) + offset + row * to.c.row_stride + column * to.c.column_stride;
  }

  template <class S>
  DEVICE void store(int64_t row, int64_t column, S sum) const {
    kIsHalf<T>&& to.wide ? store_as<Wide>(row, column, sum) : store_as<T>(row, column, sum);
  }

  // Stores N neighbours in a row, of which the first `inside` are in the matrix.
  template <class S, int N>
  DEVICE void store(int64_t row, int64_t column, const Packet<S, N>& sums, int64_t inside) const {
    T* first = at<T>(row, column);
    if (inside >= N && to.is_plain() && !to.wide && to.c.column_stride == 1 &&
        is_aligned_for<Packet<T, N>>(first)) {
      Packet<T, N> entries;
#pragma unroll
      for (int i = 0; i < N; ++i) entries[i] = convert<T>(sums[i]);
      *reinterpret_cast<Packet<T, N>*>(first) = entries;
      return;
    }
    Packet<S, N> rest = sums;
#pragma unroll 1
    for (int i = 0; i < smaller<int64_t>(inside, N); ++i) {
      store(row, column + i, rest[0]);
#pragma unroll
      for (int j = 1; j < N; ++j) rest[j - 1] = rest[j];
    }
  }

 private:
  template <class Stored, class S>
  DEVICE void store_as(int64_t row, int64_t column, S sum) const {
    if (to.has_alpha) sum = multiply_add(factor_as<S>(to.alpha), sum, S{});
    if (to.addend.data) {
      const int64_t place = addend_offset + row * to.addend.row_stride + column * to.addend.column_stride;
      const S term = convert<S>(widen(static_cast<const Stored*>(to.addend.data)[place]));
      sum = to.has_beta ? multiply_add(factor_as<S>(to.beta), term, sum) : term + sum;
    }
    *at<Stored>(row, column) = convert<Stored>(sum);
  }
};

struct Batch {
  struct Offsets {
    int64_t a, b, c, addend;
  };

  int axes = 0;
  BatchAxis axis[kMaxBatchAxes] = {};  // fastest first
  int64_t count = 1;

  HOST_DEVICE Offsets at(int64_t index) const {
    Offsets sum{};
    const auto move = [&](const BatchAxis& x, int64_t by) {
      sum = {sum.a + by * x.a, sum.b + by * x.b, sum.c + by * x.c, sum.addend + by * x.addend};
    };
    if (axes <= 1) return move(axis[0], index), sum;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int i = 0; i < axes; ++i) {
      const int64_t outer = index / axis[i].size;
      move(axis[i], index - outer * axis[i].size);
      index = outer;
    }
    return sum;
  }
};

// One product of the stack, over one part of k.
template <class T>
struct Item {
  Lines<T> a, b;
  Output<T> c;
};

// Kernels take it as a __grid_constant__, since they index it and refer to it.
struct Problem {
  struct Operand {
    const void* data;
    int64_t line_stride, k_stride;
  };

  Type type;
  int64_t m, k, n;
  Operand a, b;
  Destination to;
  Batch batch;
  int parts;            // each part of k has a C of its own,
  int64_t part_depth;   // whole stages of the main loops, if they get several,
  int64_t part_stride;  // this many entries after the last one's
  bool symmetric;       // entries below the diagonal may be left out

  HOST_DEVICE int64_t items() const { return batch.count * parts; }

  template <class T>
  DEVICE Item<T> item(int64_t index) const {
    const int64_t matrix = parts == 1 ? index : index / parts, part = index - matrix * parts;
    const int64_t first = part * part_depth, depth = smaller(part_depth, k - first);
    const Batch::Offsets offsets = batch.at(matrix);
    return {
        {static_cast<const T*>(a.data) + offsets.a + first * a.k_stride, m, depth, a.line_stride, a.k_stride},
        {static_cast<const T*>(b.data) + offsets.b + first * b.k_stride, n, depth, b.line_stride, b.k_stride},
        {to, offsets.c + part * part_stride, offsets.addend}};
  }

  // The same memory as C' = B' A'.
  Problem transposed() const {
    Problem other = *this;
    std::swap(other.m, other.n);
    std::swap(other.a, other.b);
    std::swap(other.to.c.row_stride, other.to.c.column_stride);
    std::swap(other.to.addend.row_stride, other.to.addend.column_stride);
    for (BatchAxis& axis : other.batch.axis) std::swap(axis.a, axis.b);
    return other;
  }

  // One product of the stack, or a block of its C.
  template <class T>
  Problem single(int64_t index) const {
    Problem one = moved<T>(batch.at(index));
    one.batch = {};
    return one;
  }

  template <class T>
  Problem block(int64_t row, int64_t rows, int64_t column, int64_t columns) const {
    const auto offset = [=](const auto& x) { return row * x.row_stride + column * x.column_stride; };
    Problem part = moved<T>({row * a.line_stride, column * b.line_stride, offset(to.c), offset(to.addend)});
    part.m = rows, part.n = columns;
    return part;
  }

  template <class T>
  Problem moved(Batch::Offsets by) const {
    const int64_t size = to.wide ? sizeof(typename Output<T>::Wide) : sizeof(T);
    Problem other = *this;
    other.a.data = static_cast<const T*>(a.data) + by.a;
    other.b.data = static_cast<const T*>(b.data) + by.b;
    other.to.c.data = static_cast<char*>(to.c.data) + by.c * size;
    if (to.addend.data) other.to.addend.data = static_cast<const char*>(to.addend.data) + by.addend * size;
    return other;
  }

  bool a_runs_along_k() const { return Lines<char>{nullptr, m, k, a.line_stride, a.k_stride}.runs_along_k(); }

  // With no more columns than rows.
  Problem upright() const { return n > m ? transposed() : *this; }
};

}  // namespace gemm_ext
