// The first kernel in every textbook: each thread reads a row and a column from device memory.
#include "operands.metal"

KERNEL(device Sum* c [[buffer(2)]], device const Stored* a [[buffer(3)]],
       device const Stored* b [[buffer(4)]]) {
  const Task task = tile_task(p, first_group + group_in_slice, EDGE, EDGE);
  const uint row = task.row + thread_id / EDGE, column = task.column + thread_id % EDGE;
  if (is_mirrored(p, task, EDGE) || row >= p.m || column >= p.n) return;

  const uint a_start = start_of(p, p.a, task.matrix), b_start = start_of(p, p.b, task.matrix);
  Sum sum = 0;
  for (uint k = task.k_begin; k < task.k_end; ++k) {
    sum = multiply_add(load_a(p, a, a_start, row, k), load_b(p, b, b_start, k, column), sum);
  }
  store(p, c, result_start(p, task, task.part), row, column, sum);
}
