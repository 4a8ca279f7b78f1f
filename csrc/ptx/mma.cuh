// Warp-wide matrix products and the loads that feed them, for sm_80 and later.
#pragma once

#include "kernels/scalars.cuh"

namespace gemm_ext::ptx {

// Copies `bytes` (0 to 16) to shared memory in the background, and fills the rest of the 16 with zeros.
DEVICE void copy_async_if(bool wanted, uint32_t target, const void* source, int bytes) {
  asm volatile(
      "{ .reg .pred wanted; setp.ne.b32 wanted, %3, 0;"
      "@wanted cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2; }" ::"r"(target),
      "l"(source), "r"(bytes), "r"(int(wanted))
      : "memory");
}
DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until all but the newest Pending groups have ended.
template <int Pending>
DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Four 8 x 8 matrices of 16-bit entries. Each lane gives the address of one of their rows.
template <bool Transposed>
DEVICE void load_matrices(uint32_t (&d)[4], uint32_t row) {
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(d[0]), "=r"(d[1]), "=r"(d[2]), "=r"(d[3])
                 : "r"(row));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(d[0]), "=r"(d[1]), "=r"(d[2]), "=r"(d[3])
                 : "r"(row));
  }
}

#define MMA(types, c)                                                                                   \
  asm("mma.sync.aligned.m16n8" types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : c(d[0]), c(d[1]), c(d[2]), c(d[3])                                                              \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// d += a b, for 16 rows, 8 columns and 32 bytes of k.
template <class Input, class S>
DEVICE void mma(S* d, const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  if constexpr (std::is_same_v<Input, Half>) {
    MMA("k16.row.col.f32.f16.f16.f32", "+f");
  } else if constexpr (std::is_same_v<Input, Bfloat16>) {
    MMA("k16.row.col.f32.bf16.bf16.f32", "+f");
  } else {
    static_assert(std::is_same_v<Input, int8_t>);
    MMA("k32.row.col.s32.s8.s8.s32", "+r");
  }
}

#undef MMA

// d += a b, for 16 rows, 8 columns and 8 values of k.
DEVICE void mma_double(double* d, const double (&a)[4], const double (&b)[2]) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9},"
      " {%0, %1, %2, %3};"
      : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(d[i % 2 * 2]), "+d"(d[i % 2 * 2 + 1])
        : "d"(a[i]), "d"(b[i / 2]));
  }
#endif
}

}  // namespace gemm_ext::ptx
