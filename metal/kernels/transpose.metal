// Copies where the destination runs along axis 0 and the source along axis 1. A tile is turned in threadgroup
// memory, so that both are touched in whole lines.
#include "entries.metal"

KERNEL(device Entry* destination [[buffer(2)]], device const From* source [[buffer(3)]]) {
  threadgroup Entry tile[EDGE][EDGE + 1];  // the spare column spreads a column over the banks
  const uint group = first_group + group_in_slice;
  const uint across = ceil_div(p.axes[0].size, EDGE), down = ceil_div(p.axes[1].size, EDGE);
  const uint left = group % across * EDGE, top = group / across % down * EDGE;
  const uint width = metal::min(p.axes[0].size - left, uint(EDGE));
  const uint height = metal::min(p.axes[1].size - top, uint(EDGE));
  const Offsets corner =
      advanced(advanced(locate(p, group / (across * down), 2), p.axes[0], left), p.axes[1], top);
  const uint fast = thread_id % EDGE;

  for (uint slow = thread_id / EDGE; slow < width && fast < height; slow += THREADS / EDGE) {
    tile[slow][fast] = load(source, advanced(advanced(corner, p.axes[0], slow), p.axes[1], fast).source);
  }
  barrier();
  for (uint slow = thread_id / EDGE; slow < height && fast < width; slow += THREADS / EDGE) {
    destination[advanced(advanced(corner, p.axes[0], fast), p.axes[1], slow).destination] = tile[fast][slow];
  }
}
