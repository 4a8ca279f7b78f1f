#pragma once

#include <pybind11/pybind11.h>

namespace gemm_ext {

void bind_dlpack(pybind11::module_ module);
void bind_cuda(pybind11::module_ module);

}  // namespace gemm_ext
