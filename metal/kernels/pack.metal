// Copies an operand into panels of WIDTH lines (rows of a, or columns of b) for each k, widened and padded
// with zeros, so that the main loop sees one layout and no edges. Each stretch of a panel gets a mark, set if
// it holds a subnormal.
#include "operands.metal"
#include "vote.metal"

constant constexpr uint kQuads = WIDTH / 4;
constant constexpr uint kRun =
    16;  // of k read by neighbouring threads, where that is the way the operand lies

KERNEL(device Quad* packed [[buffer(2)]], device const Stored* a [[buffer(3)]],
       device const Stored* b [[buffer(4)]]) {
  threadgroup metal::atomic_uint ballot;
  const uint group = first_group + group_in_slice;
  const uint lines = IS_B ? p.n : p.m, panels = ceil_div(lines, WIDTH);
  const uint stretches = p.c.column, panel = group / stretches;
  const uint start = IS_B ? start_of(p, p.b, panel / panels) : start_of(p, p.a, panel / panels);

  bool tiny = false;
  for (uint item = thread_id; item < kQuads * PACKED_DEPTH; item += THREADS) {
    const uint quad = (ALONG_K ? item / kRun : item) % kQuads;
    const uint depth = ALONG_K ? item / (kRun * kQuads) * kRun + item % kRun : item / kQuads;
    const uint k = group % stretches * PACKED_DEPTH + depth;
    Quad loaded = {};
    UNROLLED for (uint i = 0; i < 4; ++i) {
      const uint line = panel % panels * WIDTH + 4 * quad + i;
      if (line < lines && k < p.k) {
        loaded.words[i] = IS_B ? load_b(p, b, start, k, line) : load_a(p, a, start, line, k);
      }
      tiny = tiny || is_subnormal(loaded.words[i]);
    }
    if (k < p.part_depth) packed[panel * p.c.row + k * kQuads + quad] = loaded;
  }

  const bool marked = any_in_group(&ballot, tiny, thread_id);
  if (thread_id == 0) packed[p.c.plane + group].words[0] = marked;
}
