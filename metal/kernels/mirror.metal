// Copies the upper triangle of the result onto the lower.
#include "product.metal"

KERNEL(device Word* c [[buffer(2)]]) {
  const uint number = (first_group + group_in_slice) * THREADS + thread_id;
  if (number >= entry_count(p)) return;

  const Task task = entry_task(p, number);
  const uint start = result_start(p, task, 0), column = task.column / COMPONENTS;
  if (task.row > column) {
    const uint twin = index_in(p.c, start, column, task.row * COMPONENTS + task.column % COMPONENTS);
    c[index_in(p.c, start, task.row, task.column)] = c[twin];
  }
}
