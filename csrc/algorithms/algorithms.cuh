// Each algorithm queues the passes that fill C for every item of a problem. No extent is zero.
#pragma once

#include "kernels/launch.cuh"
#include "kernels/problem.cuh"
#include "kernels/tensor/work.cuh"

namespace gemm_ext {

void multiply_naive(const Problem& problem, const Queue& queue);
void multiply_tiled(const Problem& problem, const Queue& queue);
void multiply_kahan(const Problem& problem, const Queue& queue);
void multiply_fma(const Problem& problem, const Queue& queue);
void multiply_fma_large(const Problem& problem, const Queue& queue);
void multiply_vectors(const Problem& problem, const Queue& queue);
void multiply_stacks(const Problem& problem, const Queue& queue);
void multiply_short_k(const Problem& problem, const Queue& queue);
void multiply_exact_sums(const Problem& problem, const Queue& queue);
void multiply_mma(Algorithm tiles, const Problem& problem, const Queue& queue);
void multiply_tensor(const Problem& problem, const Queue& queue);
void multiply_residues(const Problem& problem, const Queue& queue);
// These two may write an entry twice, so C must not be its own addend.
void multiply_split(const Problem& problem, const Queue& queue);
void multiply_exact_residues(const Problem& problem, const Queue& queue);

// Fills C, whose entries are of type `result`, from operands that `work` has as int8.
void multiply_int8(const Problem& problem, Type result, const tensor::Work& work, const Queue& queue);

// How many parts of k multiply_vectors needs to fill the device, which depends on how the matrix lies.
int vector_parts(const Problem& problem, const Queue& queue);

// multiply_exact_sums for the `count` rows listed on the device.
void redo_rows_exactly(const Problem& problem, const int* rows, int64_t count, const Queue& queue);

// Copies each matrix of C's upper triangle onto its lower one.
void mirror(const Problem& problem, const Queue& queue);

}  // namespace gemm_ext
