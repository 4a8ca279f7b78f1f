// The main kernel for integers, for devices without simdgroup_matrix, and (if CAREFUL) for tiles that meet a
// subnormal. A tile stays in the threads' registers. While one STEP of k is multiplied out of threadgroup
// memory, the next is on its way; with two stages, one barrier a step is enough.
#include "panels.metal"

constant constexpr uint kThreadsDown = THREADS / THREADS_ACROSS;

inline void add_outer_product(Quad a, Quad b, thread Sum* sums) {
  UNROLLED for (uint i = 0; i < 16; ++i) {
    const Word x = a.words[i / 4], y = b.words[i % 4];
    sums[i] = CAREFUL ? multiply_add_carefully(x, y, sums[i]) : multiply_add(x, y, sums[i]);
  }
}

KERNEL(device Sum* c [[buffer(2)]], device const Quad* a [[buffer(3)]], device const Quad* b [[buffer(4)]]) {
  threadgroup metal::atomic_uint ballot;
  threadgroup Quad a_stages[2][kAStage];
  threadgroup Quad b_stages[2][kBStage];
  const Task task = tile_task(p, first_group + group_in_slice, ROWS, COLUMNS);
  if (!claims(p, a, b, task, &ballot, thread_id)) return;

  const Panels panels = panels_of(p, task);
  const uint down = thread_id / THREADS_ACROSS, across = thread_id % THREADS_ACROSS;
  Sum sums[QUADS_DOWN][QUADS_ACROSS][16] = {};
  Fetched next = fetch(p, a, b, task, panels, task.k_begin, thread_id);
  for (uint k = task.k_begin; k < task.k_end; k += STEP) {
    const uint stage = k / STEP % 2;
    UNROLLED for (uint i = 0; i < A_LOADS; ++i) {
      if (thread_id < kAStage) a_stages[stage][thread_id + i * THREADS] = next.a[i];
    }
    UNROLLED for (uint i = 0; i < B_LOADS; ++i) {
      if (thread_id < kBStage) b_stages[stage][thread_id + i * THREADS] = next.b[i];
    }
    barrier();
    next = fetch(p, a, b, task, panels, k + STEP, thread_id);
    for (uint depth = 0; depth < STEP; ++depth) {
      UNROLLED for (uint i = 0; i < QUADS_DOWN; ++i) {
        UNROLLED for (uint j = 0; j < QUADS_ACROSS; ++j) {
          add_outer_product(a_stages[stage][depth * (ROWS / 4) + down + i * kThreadsDown],
                            b_stages[stage][depth * (COLUMNS / 4) + across + j * THREADS_ACROSS], sums[i][j]);
        }
      }
    }
  }

  const uint start = result_start(p, task, task.part);
  UNROLLED for (uint i = 0; i < QUADS_DOWN; ++i) {
    UNROLLED for (uint j = 0; j < QUADS_ACROSS; ++j) {
      const uint row = task.row + 4 * (down + i * kThreadsDown);
      const uint column = task.column + 4 * (across + j * THREADS_ACROSS);
      UNROLLED for (uint e = 0; e < 16; ++e) store(p, c, start, row + e / 4, column + e % 4, sums[i][j][e]);
    }
  }
}
