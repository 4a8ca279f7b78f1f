// The packed panels of one ROWS x COLUMNS tile, as both kinds of main loop read them.
#include "product.metal"
#include "vote.metal"

constant constexpr uint kAStage = STEP * ROWS / 4;
constant constexpr uint kBStage = STEP * COLUMNS / 4;

struct Panels {
  uint a, b;
};

inline Panels panels_of(constant Parameters& p, Task task) {
  return {start_of(p, p.a, task.matrix) + task.row / ROWS,
          start_of(p, p.b, task.matrix) + task.column / COLUMNS};
}

// Whether the tile is this kernel's to do: the CAREFUL one takes those whose panels are marked.
template <typename Ballot>
inline bool claims(constant Parameters& p, device const Quad* a, device const Quad* b, Task task,
                   Ballot ballot, uint thread_id) {
  if (is_mirrored(p, task, COLUMNS)) return false;
  if (KIND != kFloat) return true;
  const Panels panels = panels_of(p, task);
  Word marks = 0;
  for (uint i = task.k_begin / PACKED_DEPTH + thread_id; i < ceil_div(task.k_end, PACKED_DEPTH);
       i += THREADS) {
    marks |= a[p.a.plane + panels.a * p.a.column + i].words[0];
    marks |= b[p.b.plane + panels.b * p.b.column + i].words[0];
  }
  return any_in_group(ballot, marks != 0, thread_id) == (CAREFUL != 0);
}

// A thread's share of one STEP of k, on its way from device memory to threadgroup memory.
struct Fetched {
  Quad a[A_LOADS];
  Quad b[B_LOADS];
};

// Past the end of the task it repeats the last step, and threads to spare repeat the others' loads.
inline Fetched fetch(constant Parameters& p, device const Quad* a, device const Quad* b, Task task,
                     Panels panels, uint k, uint thread_id) {
  const uint number = metal::min(k, task.k_end - 1) / STEP;
  Fetched next;
  UNROLLED for (uint i = 0; i < A_LOADS; ++i) {
    next.a[i] = a[panels.a * p.a.row + number * kAStage + thread_id % kAStage + i * THREADS];
  }
  UNROLLED for (uint i = 0; i < B_LOADS; ++i) {
    next.b[i] = b[panels.b * p.b.row + number * kBStage + thread_id % kBStage + i * THREADS];
  }
  return next;
}
