// One int8 product, stored as bool or as integers of any width.
#include "algorithms/algorithms.cuh"
#include "kernels/tensor/multiply.cuh"
#include "kernels/tensor/store.cuh"

namespace gemm_ext {

void multiply_int8(const Problem& problem, Type result, const tensor::Work& work, const Queue& queue) {
  Problem narrow = problem;
  narrow.to.wide = false;
  const tensor::Store<Bool, uint8_t, uint16_t, uint32_t, uint64_t> store(narrow, result);
  tensor::multiply<tensor::PlainProduct<int8_t>>(problem, work, store, queue);
}

}  // namespace gemm_ext
