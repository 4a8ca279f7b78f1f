// Picks the main loop for the device.
#pragma once

#include "kernels/tensor/ampere.cuh"
#include "kernels/tensor/hopper.cuh"

namespace gemm_ext::tensor {

template <class Product, class Epilogue>
void multiply(const Shape& shape, const Work& work, const Epilogue& epilogue, const Queue& queue) {
  for (const Operand& x : {work.a, work.b}) {
    // The copy engine's coordinates have 32 bits.
    if (std::max({x.row_bytes, x.rows, x.matrices}) > (1 << 30)) {
      throw std::invalid_argument("gemm_ext::multiply: an operand is too long for the tensor cores");
    }
  }
  if (queue.capability == 90) return hopper::multiply<Product>(shape, work, epilogue, queue);
  ampere::multiply<Product>(shape, work, epilogue, queue);
}

}  // namespace gemm_ext::tensor
