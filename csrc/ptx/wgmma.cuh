// Hopper's asynchronous matrix products, issued by a warpgroup of 128 threads.
#pragma once

#include "kernels/scalars.cuh"

namespace gemm_ext::ptx {

// Describes a tile of 128-byte rows in shared memory, swizzled as the copy engine does: eight rows to an
// atom. If the rows run across the lines instead of along k, the next 64 lines are `box_bytes` further on.
DEVICE uint64_t describe_tile(uint32_t address, int box_bytes) {
  constexpr uint64_t kAtomBytes = 1024, kSwizzle128 = 1;
  return (address & 0x3ffff) / 16 | uint64_t(box_bytes / 16) << 16 | kAtomBytes / 16 << 32 |
         kSwizzle128 << 62;
}

// Orders earlier accesses to the accumulators before the products that follow.
DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until all but the newest Pending groups have ended.
template <int Pending>
DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Keeps the compiler from moving accesses to these registers across a fence or a wait.
template <class S, int N>
DEVICE void pin(S (&registers)[N]) {
#pragma unroll
  for (S& x : registers) {
    if constexpr (std::is_same_v<S, float>) {
      asm volatile("" : "+f"(x)::"memory");
    } else {
      asm volatile("" : "+r"(x)::"memory");
    }
  }
}

// Moves registers between the warpgroups of a block.
template <int Count>
DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}
template <int Count>
DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

// clang-format off
#define NAMES_64 \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, " \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_128 NAMES_64 ", " \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, " \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define BIND_4(c, i) c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3])
#define BIND_16(c, i) BIND_4(c, i), BIND_4(c, i + 4), BIND_4(c, i + 8), BIND_4(c, i + 12)
#define BIND_64(c, i) BIND_16(c, i), BIND_16(c, i + 16), BIND_16(c, i + 32), BIND_16(c, i + 48)
#define WGMMA_128(types, options, c) \
  asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %66, 0; wgmma.mma_async.sync.aligned.m64n128" types \
               " {" NAMES_64 "}, %64, %65, keep" options "; }" \
               : BIND_64(c, 0) : "l"(a), "l"(b), "r"(int(keep)), "n"(int(AcrossA)), "n"(int(AcrossB)))
#define WGMMA_256(types, options, c) \
  asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %130, 0; wgmma.mma_async.sync.aligned.m64n256" types \
               " {" NAMES_128 "}, %128, %129, keep" options "; }" \
               : BIND_64(c, 0), BIND_64(c, 64) \
               : "l"(a), "l"(b), "r"(int(keep)), "n"(int(AcrossA)), "n"(int(AcrossB)))
// clang-format on

// d = a b + (keep ? d : 0), for 64 rows, 2 N columns and 32 bytes of k. Only 16-bit types may run across
// lines.
template <class Input, bool AcrossA = false, bool AcrossB = false, class S, int N>
DEVICE void wgmma(S (&d)[N], uint64_t a, uint64_t b, bool keep) {
  static_assert(N == 64 || N == 128);
  if constexpr (std::is_same_v<Input, Half> && N == 64) {
    WGMMA_128("k16.f32.f16.f16", ", 1, 1, %67, %68", "+f");
  } else if constexpr (std::is_same_v<Input, Half>) {
    WGMMA_256("k16.f32.f16.f16", ", 1, 1, %131, %132", "+f");
  } else if constexpr (std::is_same_v<Input, Bfloat16> && N == 64) {
    WGMMA_128("k16.f32.bf16.bf16", ", 1, 1, %67, %68", "+f");
  } else if constexpr (std::is_same_v<Input, Bfloat16>) {
    WGMMA_256("k16.f32.bf16.bf16", ", 1, 1, %131, %132", "+f");
  } else {
    static_assert(std::is_same_v<Input, int8_t> && N == 128 && !AcrossA && !AcrossB);
    WGMMA_256("k32.s32.s8.s8", "", "+r");
  }
}

#undef NAMES_64
#undef NAMES_128
#undef BIND_4
#undef BIND_16
#undef BIND_64
#undef WGMMA_128
#undef WGMMA_256

}  // namespace gemm_ext::ptx
