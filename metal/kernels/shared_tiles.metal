// The second kernel in every textbook: a threadgroup shares square tiles of both operands, and each thread
// sums one entry. If COMPENSATED, by Kahan's method, with the correction kept in a plane of its own.
#include "operands.metal"

inline Compensated add_term(Compensated sum, Word x, Word y, uint zero) {
  if (COMPENSATED) return add_compensated(sum, multiply_add_carefully(x, y, Sum(0)), zero);
  return {multiply_add(x, y, sum.value), Sum(0)};
}

KERNEL(device Sum* c [[buffer(2)]], device const Stored* a [[buffer(3)]],
       device const Stored* b [[buffer(4)]]) {
  threadgroup Word a_tile[EDGE][EDGE];
  threadgroup Word b_tile[EDGE][EDGE];
  const Task task = tile_task(p, first_group + group_in_slice, EDGE, EDGE);
  if (is_mirrored(p, task, EDGE)) return;

  const uint y = thread_id / EDGE, x = thread_id % EDGE, row = task.row + y, column = task.column + x;
  // A thread outside the matrix must not return: the others need its loads, and it must reach the barriers.
  const bool inside = row < p.m && column < p.n;
  const uint a_start = start_of(p, p.a, task.matrix), b_start = start_of(p, p.b, task.matrix);
  const uint value_index = index_in(p.c, result_start(p, task, 2 * task.part), row, column);
  const uint correction_index = value_index + p.c.plane * COMPONENTS;

  Compensated sum = {};
  if (COMPENSATED && inside && p.accumulate != 0) sum = {c[value_index], c[correction_index]};
  for (uint k = task.k_begin; k < task.k_end; k += EDGE) {
    a_tile[y][x] = row < p.m && k + x < task.k_end ? load_a(p, a, a_start, row, k + x) : 0;
    b_tile[y][x] = column < p.n && k + y < task.k_end ? load_b(p, b, b_start, k + y, column) : 0;
    barrier();
    for (uint i = 0; i < EDGE; ++i) sum = add_term(sum, a_tile[y][i], b_tile[i][x], p.zero);
    barrier();
  }

  if (!COMPENSATED) {
    store(p, c, result_start(p, task, task.part), row, column, sum.value);
  } else if (inside) {
    c[value_index] = sum.value;
    c[correction_index] = sum.correction;
  }
}
