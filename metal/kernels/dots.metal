// Products that memory bounds, read where they lie. A team of threads shares k for a block of ROWS x COLUMNS
// entries: one for a matrix times a vector, 4 x 4 for a thin product. For a stack of small matrices, a team
// is one thread. A block's rows, and its columns, lie far apart, so that neighbouring teams' lie together.
#include "lanes.metal"
#include "operands.metal"

struct Block {
  uint a_start, b_start;
  uint rows[ROWS], columns[COLUMNS];
};

// Returns whether it met a subnormal.
template <bool careful>
inline bool add_terms(constant Parameters& p, device const Stored* a, device const Stored* b, Block block,
                      uint k, thread Sum* sums) {
  bool tiny = false;
  UNROLLED for (uint e = 0; e < ROWS * COLUMNS; ++e) {
    const Word x = load_a(p, a, block.a_start, block.rows[e / COLUMNS], k);
    const Word y = load_b(p, b, block.b_start, k, block.columns[e % COLUMNS]);
    sums[e] = careful ? multiply_add_carefully(x, y, sums[e]) : multiply_add(x, y, sums[e]);
    tiny |= is_subnormal(x);
    tiny |= is_subnormal(y);
  }
  return tiny;
}

inline void sum_lane(constant Parameters& p, device const Stored* a, device const Stored* b, Block block,
                     uint begin, uint end, thread Sum* sums) {
  uint k = begin;
  bool tiny = false;
  for (; k + (UNROLL - 1) * LANES < end; k += UNROLL * LANES) {
    UNROLLED for (uint i = 0; i < UNROLL; ++i) tiny |= add_terms<false>(p, a, b, block, k + i * LANES, sums);
  }
  // Care costs more than the loads do, so it is spent only on a second try, and on the last few terms.
  if (tiny) {
    UNROLLED for (uint e = 0; e < ROWS * COLUMNS; ++e) sums[e] = 0;
    k = begin;
  }
  for (; k < end; k += LANES) add_terms<true>(p, a, b, block, k, sums);
}

KERNEL(device Sum* c [[buffer(2)]], device const Stored* a [[buffer(3)]],
       device const Stored* b [[buffer(4)]]) {
  threadgroup Sum lane_sums[THREADS];
  const uint down = ceil_div(p.m, ROWS), across = ceil_div(p.n, COLUMNS),
             teams = p.parts * p.count * down * across;
  const uint own_team = team_of(first_group + group_in_slice, thread_id), lane = lane_of(thread_id);
  // Teams past the end repeat the last one's work, since they must reach the barriers.
  const uint team = metal::min(own_team, teams - 1), matrix = team / (down * across);
  const Task task = task_at(p, matrix % p.count, team / across % down, team % across, matrix / p.count);

  // Lines beyond the edge repeat the last one; their sums are never stored.
  Block block = {start_of(p, p.a, task.matrix), start_of(p, p.b, task.matrix), {}, {}};
  UNROLLED for (uint i = 0; i < ROWS; ++i) block.rows[i] = metal::min(task.row + i * down, p.m - 1);
  UNROLLED for (uint j = 0; j < COLUMNS; ++j) block.columns[j] =
      metal::min(task.column + j * across, p.n - 1);
  Sum sums[ROWS * COLUMNS] = {};
  sum_lane(p, a, b, block, task.k_begin + lane, task.k_end, sums);

  const uint start = result_start(p, task, task.part);
  UNROLLED for (uint e = 0; e < ROWS * COLUMNS; ++e) {
    const Sum total = add_lanes(sums[e], lane_sums, thread_id);
    if (lane == 0 && own_team < teams) {
      store(p, c, start, task.row + e / COLUMNS * down, task.column + e % COLUMNS * across, total);
    }
  }
}
