// Hopper's copy engine, the tensor memory accelerator.
#pragma once

#include <cuda.h>

#include "arithmetic/basics.hpp"

namespace gemm_ext::ptx {

// Loads the box at (x, y, z), with zeros where it leaves the tensor, and counts its bytes on `barrier`.
DEVICE void load_box(uint32_t target, const CUtensorMap& map, int3 at, uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(target),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(barrier)
      : "memory");
}

// The same, into both blocks of a cluster of two, for one read of L2.
DEVICE void load_box_into_pair(uint32_t target, const CUtensorMap& map, int3 at, uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(target),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(barrier), "h"(uint16_t(0b11))
      : "memory");
}

DEVICE void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Lets the copy engine see what this thread has written to shared memory.
DEVICE void publish_to_copy_engine() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Both addresses and the size are multiples of 16.
DEVICE void store_bytes(void* target, uint32_t source, int bytes) {
  asm volatile(
      "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
      "cp.async.bulk.commit_group;" ::"l"(target),
      "r"(source), "r"(bytes)
      : "memory");
}

// Waits until this thread's stores have read their shared memory.
DEVICE void wait_for_stores() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

}  // namespace gemm_ext::ptx
