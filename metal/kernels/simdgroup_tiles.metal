// The main kernel for floats on Apple's own GPUs. Four SIMD-groups each keep a quarter of the tile as 8 x 8
// matrices, which the hardware multiplies with fewer reads of registers than scalar code needs.
#include "panels.metal"

using Matrix = metal::simdgroup_float8x8;

constant constexpr uint kBlocks = ROWS / 16;  // matrices along each side of a quarter
constant constexpr uint kPitch = ROWS + 4;    // the spare words spread a transposed load over the banks
static_assert(ROWS == COLUMNS && THREADS == 4 * 32 && STEP == 16, "the result leaves through the stages");

KERNEL(device float* c [[buffer(2)]], device const Quad* a [[buffer(3)]], device const Quad* b [[buffer(4)]],
       uint simdgroup [[simdgroup_index_in_threadgroup]]) {
  threadgroup metal::atomic_uint ballot;
  threadgroup float a_stage[STEP * kPitch];
  threadgroup float b_stage[STEP * kPitch];
  const Task task = tile_task(p, first_group + group_in_slice, ROWS, COLUMNS);
  if (!claims(p, a, b, task, &ballot, thread_id)) return;

  const Panels panels = panels_of(p, task);
  const uint top = simdgroup / 2 * (ROWS / 2), left = simdgroup % 2 * (COLUMNS / 2);
  Matrix sums[kBlocks][kBlocks];
  UNROLLED for (uint i = 0; i < kBlocks * kBlocks; ++i) {
    sums[i / kBlocks][i % kBlocks] = metal::make_filled_simdgroup_matrix<float, 8, 8>(0.0f);
  }

  Fetched next = fetch(p, a, b, task, panels, task.k_begin, thread_id);
  for (uint k = task.k_begin; k < task.k_end; k += STEP) {
    UNROLLED for (uint i = 0; i < 4 * A_LOADS; ++i) {
      const uint word = 4 * (thread_id + i / 4 * THREADS) + i % 4;
      a_stage[word / ROWS * kPitch + word % ROWS] = as_type<float>(next.a[i / 4].words[i % 4]);
      b_stage[word / ROWS * kPitch + word % ROWS] = as_type<float>(next.b[i / 4].words[i % 4]);
    }
    barrier();
    next = fetch(p, a, b, task, panels, k + STEP, thread_id);
    UNROLLED for (uint depth = 0; depth < STEP; depth += 8) {
      Matrix x[kBlocks], y[kBlocks];
      UNROLLED for (uint i = 0; i < kBlocks; ++i) {
        // A panel has a line for each k, so a is transposed as it is loaded.
        metal::simdgroup_load(x[i], a_stage + depth * kPitch + top + 8 * i, kPitch, ulong2(0, 0), true);
        metal::simdgroup_load(y[i], b_stage + depth * kPitch + left + 8 * i, kPitch);
      }
      UNROLLED for (uint i = 0; i < kBlocks; ++i) {
        UNROLLED for (uint j = 0; j < kBlocks; ++j) {
          metal::simdgroup_multiply_accumulate(sums[i][j], x[i], y[j], sums[i][j]);
        }
      }
    }
    barrier();
  }

  // Which thread holds which entry of a matrix is not documented. So they pass through threadgroup memory,
  // eight rows of each half of the tile at a time, to be stored with any strides.
  const uint start = result_start(p, task, task.part);
  UNROLLED for (uint i = 0; i < kBlocks; ++i) {
    UNROLLED for (uint j = 0; j < kBlocks; ++j) {
      metal::simdgroup_store(sums[i][j], a_stage + simdgroup / 2 * 8 * kPitch + left + 8 * j, kPitch);
    }
    barrier();
    for (uint item = thread_id; item < 16 * COLUMNS; item += THREADS) {
      const uint line = item / COLUMNS, column = item % COLUMNS;
      const uint row = line / 8 * (ROWS / 2) + 8 * i + line % 8;
      store(p, c, start, task.row + row, task.column + column, a_stage[line * kPitch + column]);
    }
    barrier();
  }
}
