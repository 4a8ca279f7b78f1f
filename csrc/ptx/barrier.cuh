// Barriers in shared memory, and between the blocks of a cluster. Addresses are those of shared_address().
#pragma once

#include "arithmetic/basics.hpp"

namespace gemm_ext::ptx {

DEVICE uint32_t shared_address(const void* pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }

DEVICE void barrier_init(uint32_t barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

// Makes new barriers visible to the copy engine and to the other blocks of the cluster.
DEVICE void publish_barriers() {
  asm volatile(
      "fence.mbarrier_init.release.cluster;"
      "barrier.cluster.arrive.relaxed.aligned;"
      "barrier.cluster.wait.aligned;" ::
          : "memory");
}

// Waits until the phase of that parity has ended.
DEVICE void barrier_wait(uint32_t barrier, int parity) {
  asm volatile(
      "{ .reg .pred done;"
      "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
      "@!done bra again; }" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// Arrives, and makes the phase wait for `bytes` from the copy engine too.
DEVICE void barrier_expect(uint32_t barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

// Arrives at the barrier with the same address in block `rank` of the cluster.
DEVICE void barrier_arrive_at(uint32_t barrier, int rank) {
  asm volatile(
      "{ .reg .b32 remote;"
      "mapa.shared::cluster.u32 remote, %0, %1;"
      "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier),
      "r"(rank)
      : "memory");
}

}  // namespace gemm_ext::ptx
