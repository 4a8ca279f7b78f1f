// Adds up the partial sums over the parts of k, in a fixed order and with compensation.
#include "lanes.metal"
#include "product.metal"

KERNEL(device Sum* c [[buffer(2)]], device const Sum* planes [[buffer(3)]]) {
  threadgroup Sum lane_sums[THREADS];
  const uint number = team_of(first_group + group_in_slice, thread_id), lane = lane_of(thread_id);
  Compensated sum = {};
  for (uint plane = lane; plane < p.parts && number < entry_count(p); plane += LANES) {
    sum = add_compensated(sum, planes[plane * entry_count(p) + number], p.zero);
  }
  const Sum total = add_lanes(sum.value + sum.correction, lane_sums, thread_id);
  if (lane == 0 && number < entry_count(p)) {
    const Task task = entry_task(p, number);
    store(p, c, result_start(p, task, 0), task.row, task.column, total);
  }
}
