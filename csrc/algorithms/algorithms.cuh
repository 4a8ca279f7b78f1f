// Each algorithm queues the passes that fill C for every item of a problem. No extent is zero.
#pragma once

#include "kernels/launch.cuh"
#include "kernels/problem.cuh"

namespace gemm_ext {

void multiply_naive(const Problem& problem, const Queue& queue);
void multiply_tiled(const Problem& problem, const Queue& queue);
void multiply_kahan(const Problem& problem, const Queue& queue);
void multiply_fma(const Problem& problem, const Queue& queue);
void multiply_fma_large(const Problem& problem, const Queue& queue);
// May write an entry twice, so it cannot accumulate.
void multiply_split(const Problem& problem, const Queue& queue);

// Copies each matrix of C's upper triangle onto its lower one. Its entries have `size` bytes.
void mirror(const Problem& problem, int size, const Queue& queue);

}  // namespace gemm_ext
