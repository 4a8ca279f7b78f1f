// Copies between any two layouts and types, an entry to a thread.
#include "entries.metal"

KERNEL(device Entry* destination [[buffer(2)]], device const From* source [[buffer(3)]]) {
  const uint number = (first_group + group_in_slice) * THREADS + thread_id;
  if (number >= p.entries) return;
  const Offsets offsets = locate(p, number, 0);
  destination[offsets.destination] = load(source, offsets.source);
}
