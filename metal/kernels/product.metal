// The parameters of a product, and where its entries lie. See portable/products.py.
#include "arithmetic.metal"

struct Stack {
  uint batch[4];
  uint offset, row, column, plane;
};

struct Parameters {
  Stack a, b, c;
  uint batch[4];
  uint m, k, n;
  uint parts, part_depth, run_start, run_depth;
  uint accumulate, symmetric, count, groups, zero;
};

inline uint start_of(constant Parameters& p, constant Stack& stack, uint matrix) {
  uint start = stack.offset;
  for (uint axis = 0; axis < 4 && matrix != 0; ++axis) {
    start += matrix % p.batch[axis] * stack.batch[axis];
    matrix /= p.batch[axis];
  }
  return start;
}

// Columns count components, so that a complex matrix reads as a real one of twice the width.
inline uint index_in(constant Stack& stack, uint start, uint row, uint column) {
  return (start + row * stack.row + column / COMPONENTS * stack.column) * COMPONENTS + column % COMPONENTS;
}

// A block of the result, with the stretch of k that this dispatch sums for it.
struct Task {
  uint matrix, row, column, part, k_begin, k_end;
};

inline Task task_at(constant Parameters& p, uint matrix, uint row, uint column, uint part) {
  const uint part_begin = part * p.part_depth;
  const uint part_end = part_begin + metal::min(p.part_depth, p.k - part_begin);
  const uint begin = part_begin + metal::min(p.run_start, part_end - part_begin);
  return {matrix, row, column, part, begin, begin + metal::min(p.run_depth, part_end - begin)};
}

inline uint entry_count(constant Parameters& p) { return p.count * p.m * p.n; }

// The task of one entry, counting along the rows of the whole stack.
inline Task entry_task(constant Parameters& p, uint number) {
  const uint row = number / p.n;
  return task_at(p, row / p.m, row % p.m, number % p.n, 0);
}

// The task of one tile. They are taken in bands of rows, so that those in flight share what is in the cache.
inline Task tile_task(constant Parameters& p, uint group, uint rows, uint columns) {
  const uint band = 8, down = ceil_div(p.m, rows), across = ceil_div(p.n, columns);
  const uint tile = group % (down * across), matrix = group / (down * across);
  const uint band_top = tile / (band * across) * band;
  const uint height = metal::min(band, down - band_top), within = tile - band_top * across;
  const uint row = (band_top + within % height) * rows;
  return task_at(p, matrix % p.count, row, within / height * columns, matrix / p.count);
}

// Whether `mirror` will fill the whole of a tile.
inline bool is_mirrored(constant Parameters& p, Task task, uint columns) {
  return p.symmetric != 0 && task.row * COMPONENTS >= task.column + columns;
}

inline uint result_start(constant Parameters& p, Task task, uint plane) {
  return start_of(p, p.c, task.matrix) + plane * p.c.plane;
}

// Does nothing outside the matrix.
inline void store(constant Parameters& p, device Sum* c, uint start, uint row, uint column, Sum sum) {
  if (row < p.m && column < p.n) {
    const uint index = index_in(p.c, start, row, column);
    c[index] = p.accumulate != 0 ? c[index] + sum : sum;
  }
}
