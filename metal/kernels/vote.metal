#include "common.metal"

// Tells every thread of a threadgroup whether any has found something. All must call it, with a pointer to
// the same atomic in threadgroup memory.
template <typename Ballot>
inline bool any_in_group(Ballot ballot, bool found, uint thread_id) {
  if (thread_id == 0) metal::atomic_store_explicit(ballot, 0u, metal::memory_order_relaxed);
  barrier();
  if (found) metal::atomic_store_explicit(ballot, 1u, metal::memory_order_relaxed);
  barrier();
  return metal::atomic_load_explicit(ballot, metal::memory_order_relaxed) != 0;
}
